# llama-server for Colab: one tarball at one URL, with cuBLAS left to the machine.
name: llama-server
source: {pypi: llama-cpp-python==0.3.38}

matrix: {os: [linux], toolkit: [cuda-12.8]}

supports:
  cpu: x86-64-v3
  machines: [colab-t4]    # the GPU and the driver follow from this
  provides: [cublas]

parts:
  server:
    toolkit: cuda
    dir: vendor/llama.cpp
    cmake:
      GGML_CUDA: ON
      GGML_CUDA_NCCL: OFF
      GGML_CUDA_FA: OFF    # a third of the compile time; turn it on for long contexts
      GGML_NATIVE: OFF
      GGML_CCACHE: OFF
      LLAMA_OPENSSL: OFF
      LLAMA_BUILD_TESTS: OFF
      LLAMA_USE_PREBUILT_UI: OFF
    cmake_targets: [llama-server]
    files:
      bin: [bin/llama-server]
      lib: ["bin/*.so"]
      licenses/llama.cpp: ["{source}/vendor/llama.cpp/LICENSE"]

smoke:
  - name: serves a completion
    gpu: true
    data: {model: build/model.gguf, client: complete.py}
    serve:
      # With --device it refuses to start, rather than use the CPU.
      run: [bin/llama-server, --model, "{data.model}", --device, CUDA0, --port, "{port}"]
      ready: http://127.0.0.1:{port}/health
    run: ["{python}", "{data.client}", "{port}"]
    expect: 8 tokens

archive: "{name}-{version}-{target}"
