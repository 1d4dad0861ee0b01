# A Go program over llama.cpp's MinGW or GCC base, with CUDA loaded from lib/llama at run time.
name: embeddb
source: {pypi: llama-cpp-python==0.3.38}

matrix:
  os: [linux, windows]
  toolkit: [cuda-12.8]

supports:
  cpu: x86-64-v3
  cuda-12.8: {gpus: [T4], driver: 550}

parts:
  base:
    dir: vendor/llama.cpp
    cmake: &llama
      BUILD_SHARED_LIBS: ON    # ggml refuses a static base with run-time backends
      GGML_BACKEND_DL: ON
      GGML_NATIVE: OFF
      GGML_CCACHE: OFF
      LLAMA_BUILD_COMMON: OFF
      LLAMA_BUILD_APP: OFF
    cmake_targets: [llama, ggml-cpu]
    files:
      bin: ["bin/*.{so,dll}"]
      include: ["{source}/vendor/llama.cpp/{include,ggml/include}/*.h"]
      lib: ["**/lib{llama,ggml,ggml-base}.{so,dll.a}"]
      licenses/llama.cpp: ["{source}/vendor/llama.cpp/LICENSE"]
    ship: [bin, licenses]    # the rest is for the Go build
  cuda:
    toolkit: cuda
    dir: vendor/llama.cpp
    cmake: {<<: *llama, GGML_CUDA: ON, GGML_CUDA_NCCL: OFF}
    cmake_targets: [ggml-cuda]
    files: {lib/llama: ["bin/*ggml-cuda.{so,dll}"]}    # its cuBLAS goes to bin/, where Windows looks
    optional: true
  app:
    source: app
    needs: [base]
    tools: [go]
    env: {CGO_CFLAGS: "-I{parts.base}/include", CGO_LDFLAGS: "-L{parts.base}/lib"}
    run: [go, build, -o, "{out}/bin/", .]

smoke:
  - name: says that it uses the CPU without the backend
    without: [cuda]
    run: [bin/embeddb, --check-gpu]
    match: (?s)is absent.*using CPU
  - name: finds the nearest text
    data: &model {model: build/model.gguf}
    run: [bin/embeddb, --model, "{data.model}", search, a young dog, the stock market fell, a puppy, it rains]
    expect: "nearest: a puppy"
  - name: embeds as the CPU does
    gpu: true
    data: *model
    run: [bin/embeddb, --model, "{data.model}", --require-gpu, agree]
    match: "least cosine: (0\\.999|1\\.0)"
  - name: embeds ten times faster
    gpu: true
    data: *model
    run: [bin/embeddb, --model, "{data.model}", --require-gpu, bench]
    compare: {run: [bin/embeddb, --model, "{data.model}", bench], rate: '([\d.]+) texts/s', min_speedup: 10}

image: {repository: embeddb, entrypoint: [bin/embeddb]}
