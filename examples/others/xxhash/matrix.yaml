# xxHash, built by its hand-written Makefile.
name: xxhash
source: upstream
matrix: {os: [linux, windows]}

parts:
  app:
    tools: [make]
    run:
      - [make]
      - [make, install, "DESTDIR={out}", PREFIX=/, prefix=/]
    ship: [bin, include, lib]    # its links to the man page lead nowhere
    overrides:
      - {when: {os: windows}, env: {OS: Windows_NT}, run: [make], files: {bin: ["{source}/xxhsum{exe}"]}, ship: [bin]}

smoke:
  - name: hashes a file
    data: {text: fox.txt}
    run: [bin/xxhsum, -H1, "{data.text}"]
    expect: 0b242d361fda71bc
