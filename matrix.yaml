# Releases the sample in examples/nearest.
name: nearest
source: examples/nearest

matrix:
  os: [linux, windows]
  toolkit: [cpu, cuda-12.8, cuda-13.0]
  arch: [x86_64]
  include:
    - {os: linux, toolkit: cpu, arch: aarch64}
    - {os: linux, toolkit: cuda-13.0, arch: aarch64}

supports:
  glibc: 2.28
  cpu: x86-64-v2
  cuda-12.8: {gpus: [5.0, 6.1, V100, T4, A100, 8.6, RTX 4090, H100], driver: 550}
  cuda-13.0: {gpus: [T4, A100, 8.6, 8.9, H100, B200, RTX 5090], driver: 580}
  machines: [colab-t4]

parts:
  base:
    cmake: {NEAREST_VERSION: "{version}"}
  cuda:
    toolkit: cuda
    cmake: {NEAREST_CUDA: ON}
    cmake_targets: [nearest-cuda]
    files: {bin: ["**/*nearest-cuda.{so,dll}"]}
    optional: true
  search:
    dir: go
    needs: [base]
    tools: [go]
    env: {CGO_CFLAGS: "-I{parts.base}/include", CGO_LDFLAGS: "-L{parts.base}/lib"}
    run: [go, build, -o, "{out}/bin/", .]

smoke:
  - name: reports its version
    run: [bin/nearest, --version]
    expect: nearest {version}
  - name: falls back to the CPU
    without: [cuda]
    run: [bin/nearest, bench]
    match: (?s)no GPU backend was found.*using CPU
  - name: works from Go
    run: [bin/search]
    expect: "result: row "
  - name: says why a hidden GPU is not used
    gpu: hidden
    run: [bin/nearest, --check-gpu, --require-gpu]
    exit: 1
    expect: CUDA error
  - name: finds one neighbour on the GPU
    gpu: true
    run: [bin/search, --require-gpu]
    compare: {run: [bin/search], values: "result: .*", tolerance: 0}
  - name: searches on the GPU
    gpu: true
    run: [bin/nearest, bench, --require-gpu, --rows, 65536, --queries, 8192]
    compare:
      run: [bin/nearest, bench, --cpu, --rows, 65536, --queries, 8192]
      values: "result: .*"
      tolerance: 0
      rate: ([\d.]+) queries/s
      min_speedup: 10

image: {repository: nearest, entrypoint: [bin/nearest]}

publish:
  to: dist/store
  require: {stable: [run, gpu]}
