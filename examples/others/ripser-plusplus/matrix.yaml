# Ripser++, persistent homology on the GPU, with FindCUDA, Thrust and OpenMP. It comes with Ripser, for the CPU.
name: ripser-plusplus
source: {pypi: ripserplusplus==1.1.2}
matrix: {os: [linux, windows], toolkit: [cuda-12.8]}
supports: {cuda-12.8: {gpus: [H100]}}

parts:
  app:
    toolkit: cuda
    dir: ripserplusplus
    # It would ask the builder's GPU, and relies on an older Thrust to include a header.
    cmake: {CUDA_ARCH_LIST: "9.0", CUDA_NVCC_FLAGS: "-include;thrust/sort.h"}
    files: {bin: ["ripser{exe}", "ripser++{exe}"]}

smoke:
  - name: finds the hole in a square
    data: {points: square.txt}
    run: [bin/ripser, --format, point-cloud, "{data.points}"]
    expect: "[1,1.41421)"
  - name: finds it on the GPU
    gpu: true
    data: {points: square.txt}
    run: [bin/ripser++, --format, point-cloud, "{data.points}"]
    expect: "[1,1.41421)"
