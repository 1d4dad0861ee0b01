# GNU Libtasn1, built by autotools and libtool as a shared library and its programs.
name: libtasn1
source: upstream
matrix: {os: [linux, windows]}

parts:
  app:
    tools: [make, pkg-config]
    run:
      - [./configure, --prefix=/, "--host={triple}", --disable-doc, --disable-valgrind-tests]
      - [make]
      - [make, install, "DESTDIR={out}"]

smoke:
  - name: encodes a record as DER
    data: {types: point.asn, values: point.txt}
    run: [bin/asn1Coding, "{data.types}", "{data.values}"]
    expect: 30 07 02 01 05 02 02 01 2c
