name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    # Debian's Wine, QEMU and Chromium, and a Docker daemon of the tests' own.
    container:
      image: debian:12 # zizmor: ignore[unpinned-images]
      options: --privileged --tmpfs /tmp:exec
    steps:
      - run: apt-get update && apt-get install -y git python3-venv
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
          fetch-depth: 0  # some tests run the installer of an earlier commit
      - run: bash .ci/run

  windows:
    runs-on: windows-2022
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - run: pip install -e ".[dev]"
      - run: pytest -m windows tests/test_windows_host.py
