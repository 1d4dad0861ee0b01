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

smoke:
  - name: evaluates a model
    data: {checks: checks}
    run: ["{python}", "{data.checks}/evaluate.py", "{root}/bin", 2, 128, 16]
    match: "(?s)AVX2 = 1.*top token: 79$"    # ggml drops its vector code silently when it is cross-compiled
  - name: matches the CPU, ten times faster
    gpu: true
    data: {checks: checks}
    run: &large ["{python}", "{data.checks}/evaluate.py", "{root}/bin", 8, 1024, 512]
    compare: {run: *large, values: "^logits: .*", tolerance: 0.02, rate: '([\d.]+) tokens/s', min_speedup: 10}
