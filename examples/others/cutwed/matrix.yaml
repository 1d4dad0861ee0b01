# cuTWED, a distance between time series, with kernels of its own and cuBLAS.
name: cutwed
source: {pypi: cuTWED==2.0.2}
matrix: {os: [linux, windows], toolkit: [cuda-12.8]}
supports: {cuda-12.8: {gpus: [T4, H100]}}

parts:
  app:
    toolkit: cuda
    run:    # its CMakeLists.txt names a GPU that CUDA 12 has dropped
      - [nvcc, -O3, -Isrc, src/cuTWED.cu, tests/test.cu, -lcublas, -o, "{build}/twed-gpu{exe}"]
      - [nvcc, -O3, -cudart, none, reference_implementation/twed.c, reference_implementation/twed_test.c, -o, "{build}/twed{exe}"]
    files: {bin: ["twed*"]}

smoke:
  - name: measures the reference series
    run: [bin/twed]
    expect: "dist: 54.543"
  - name: gives the same distance on the GPU
    gpu: true
    run: [bin/twed-gpu]
    compare: {run: [bin/twed], values: 'dist.*', tolerance: 0.000001}
