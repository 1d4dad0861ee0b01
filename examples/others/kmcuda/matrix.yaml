# kmcuda, k-means on the GPU. It uses CMake's older FindCUDA, and runs only on the one GPU generation in CUDA_ARCH.
name: kmcuda
source: {pypi: libKMCUDA==6.2.3}
matrix: {os: [linux, windows], toolkit: [cuda-12.8]}
supports: {cuda-12.8: {gpus: [H100]}}

parts:
  app:
    toolkit: cuda
    # It always adds -march=native, which the later flag takes back.
    cmake: {CUDA_ARCH: 90, DISABLE_PYTHON: ON, DISABLE_R: ON, CMAKE_CXX_FLAGS_RELEASE: -O3 -march=x86-64-v2}
    files: {lib: ["*KMCUDA.{so,dll}"]}

smoke:
  - name: finds three clusters
    gpu: true
    data: {script: clusters.py}
    run: ["{python}", "{data.script}", "{root}/lib"]
    expect: centres 0,0 10,0 20,0
  - {name: says that there is no GPU, gpu: hidden, data: {script: clusters.py}, exit: 1, expect: kmeans_cuda gave,
     run: ["{python}", "{data.script}", "{root}/lib"]}
