// A kernel that needs a function from another file, which needs one from a static library, which has the variable.
__device__ int scaled_and_shifted(int x);

extern "C" __global__ void transform(int *numbers) { numbers[threadIdx.x] = scaled_and_shifted(numbers[threadIdx.x]); }

static __global__ void own(int *number) { *number = 1; }

void launch() {
  transform<<<1, 32>>>(nullptr);
  own<<<1, 1>>>(nullptr);
}
