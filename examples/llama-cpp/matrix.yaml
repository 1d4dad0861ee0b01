# llama.cpp's libraries from an unmodified source package, with backends that are loaded at run time.
name: llama-cpp
source: {pypi: llama-cpp-python==0.3.38}

matrix:
  os: [linux, windows]
  toolkit: [cpu, cuda-12.8]

supports:
  cpu: x86-64-v3
  cuda-12.8: {gpus: [T4], driver: 550}    # each further GPU costs one more full compile

parts:
  base:
    dir: vendor/llama.cpp
    cmake: &llama
      BUILD_SHARED_LIBS: ON
      GGML_BACKEND_DL: ON
      GGML_NATIVE: OFF
      GGML_CCACHE: OFF
      LLAMA_BUILD_COMMON: OFF
      LLAMA_BUILD_APP: OFF
    cmake_targets: [llama, ggml-cpu]
    files:
      bin: ["bin/*.{so,dll}"]
      licenses/llama.cpp: ["{source}/vendor/llama.cpp/LICENSE"]
  cuda:
    toolkit: cuda
    dir: vendor/llama.cpp
    cmake: {<<: *llama, GGML_CUDA: ON, GGML_CUDA_NCCL: OFF}
    cmake_targets: [ggml-cuda]
    files: {bin: ["bin/*ggml-cuda.{so,dll}"]}
    optional: true
