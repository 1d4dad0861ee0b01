__device__ int scaled(int x);

__device__ int scaled_and_shifted(int x) { return scaled(x) + 7; }

static __global__ void own(int *number) { *number = 2; }  // kernel.cu has one of this name too

void launch_other() { own<<<1, 1>>>(nullptr); }
