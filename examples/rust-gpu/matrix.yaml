# A Rust program that needs a GPU, from any vendor, over the sample's Vulkan backend.
name: rust-gpu
source: ../nearest

matrix:
  os: [linux, windows]
  toolkit: [vulkan]

parts:
  base:
    toolkit: vulkan
    cmake: {NEAREST_VULKAN: ON}
    cmake_targets: [nearest-vulkan]    # and no CPU backend to fall back on
    files: {bin: ["*nearest.{so,dll}", "*nearest-vulkan.{so,dll}"]}
  app:
    source: app
    needs: [base]
    tools: [rust]
    env: {RUSTFLAGS: "-L{parts.base}/bin"}
    run: [cargo, build, --release, --offline]
    files: {bin: ["{triple}/release/rust-gpu{exe}"]}

smoke:
  - name: searches on the GPU
    gpu: true
    run: [bin/rust-gpu]
    expect: all 64 answers are right
  - name: refuses to run without one
    gpu: hidden
    run: [bin/rust-gpu]
    exit: 3
    expect: needs a GPU
