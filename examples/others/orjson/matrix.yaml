# orjson, a Python extension in Rust. Its build script compiles the C library yyjson with the `cc` crate.
name: orjson
source: {pypi: orjson==3.10.18}
matrix: {os: [linux, windows]}
supports: {provides: [python312.dll]}

parts:
  app:
    tools: [rust, python=3.12]
    run: [cargo, build, --release, --locked, --features, yyjson]    # without it, a failed C build is passed over
    files: {bin: ["{triple}/release/{lib,}orjson.{so,dll}"]}
    overrides:
      - when: {os: windows}
        libs: [python=3.12]
        env: {PYO3_CROSS_PYTHON_VERSION: 3.12, PYO3_CROSS_LIB_DIR: "{libs}/../libs"}

smoke:
  - name: parses and writes JSON as Python does
    data: {script: round_trip.py}
    run: ["{python}", "{data.script}", "{root}/bin"]
    expect: 1000 records agree
