// No host code refers to this file, so only the device link can pull it out of its library.
__constant__ int factor = 3;

__device__ int scaled(int x) { return factor * x; }
