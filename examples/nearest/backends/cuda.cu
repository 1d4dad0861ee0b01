#include <cuda_runtime.h>

#include <cstdio>
#include <cstring>

#include "nearest.h"

// A hit as one number, so that atomicMax keeps the highest score and, of equals, the first row.
using Key = unsigned long long;

constexpr int SIDE = 16, EACH = 4, TILE = SIDE * EACH, WARP = 32, ROWS_A_BLOCK = 8;

static __device__ float widen(uint16_t value) { return __uint_as_float(unsigned(value) << 16); }

static __device__ Key key_of(float score, int row) {
    unsigned bits = __float_as_uint(score);
    return Key(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~unsigned(row);
}

static nearest_hit hit_of(Key key) {
    unsigned high = unsigned(key >> 32), bits = high >> 31 ? high & 0x7fffffffu : ~high;
    nearest_hit hit = {0, int32_t(~unsigned(key))};
    memcpy(&hit.score, &bits, sizeof bits);
    return hit;
}

// One query: a warp for each row.
extern "C" __global__ void nearest_gemv(nearest_problem p, Key *best) {
    int row = blockIdx.x * ROWS_A_BLOCK + threadIdx.y;
    if (row >= p.row_count) return;
    float sum = 0;
    for (int d = threadIdx.x; d < p.dim; d += WARP) sum += widen(p.rows[size_t(row) * p.dim + d]) * widen(p.queries[d]);
    for (int step = WARP / 2; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x == 0) atomicMax(best, key_of(sum, row));
}

// Many queries: a block for each tile of rows and queries.
extern "C" __global__ void nearest_gemm(nearest_problem p, Key *best) {
    __shared__ float rows[SIDE][TILE + 1], queries[SIDE][TILE + 1];
    const int x = threadIdx.x, y = threadIdx.y, first_row = blockIdx.x * TILE, first_query = blockIdx.y * TILE;
    float sums[EACH][EACH] = {};
    for (int d = 0; d < p.dim; d += SIDE) {
        for (int i = y; i < TILE; i += SIDE) {
            rows[x][i] = widen(p.rows[size_t(min(first_row + i, p.row_count - 1)) * p.dim + d + x]);
            queries[x][i] = widen(p.queries[size_t(min(first_query + i, p.query_count - 1)) * p.dim + d + x]);
        }
        __syncthreads();
        for (int k = 0; k < SIDE; k++)
            for (int q = 0; q < EACH; q++)
                for (int r = 0; r < EACH; r++) sums[q][r] += rows[k][r * SIDE + x] * queries[k][q * SIDE + y];
        __syncthreads();
    }
    for (int q = 0; q < EACH; q++) {
        Key key = 0;
        for (int r = 0; r < EACH; r++) {
            int row = first_row + r * SIDE + x;
            if (row < p.row_count) key = max(key, key_of(sums[q][r], row));
        }
        for (int step = SIDE / 2; step; step /= 2) key = max(key, __shfl_down_sync(~0u, key, step, SIDE));
        int query = first_query + q * SIDE + y;
        if (x == 0 && query < p.query_count) atomicMax(best + query, key);
    }
}

static const char *explain(cudaError_t error) {
    static char message[512];
    // With no driver, CUDA 13 on Windows answers "not supported" and has no error strings.
    const char *text = cudaGetErrorString(error);
    bool no_driver = error == cudaErrorInsufficientDriver || (error == cudaErrorNotSupported && !text);
    const char *remedy = no_driver                    ? "Install or update the NVIDIA driver."
                         : error == cudaErrorNoDevice ? "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
                                                      : "Install the build for this GPU and driver.";
    snprintf(message, sizeof message, "%s (CUDA error %d). %s",
             no_driver ? "there is no NVIDIA driver, or it is too old" : text ? text : "CUDA failed", error, remedy);
    return message;
}

static cudaError_t search_in(char *memory, size_t row_bytes, size_t query_bytes, nearest_problem p, nearest_hit *hits) {
    double time = nearest_seconds();
    Key *best = reinterpret_cast<Key *>(memory + row_bytes + query_bytes);
    cudaError_t error = cudaMemcpy(memory, p.rows, row_bytes, cudaMemcpyHostToDevice);
    if (!error) error = cudaMemcpy(memory + row_bytes, p.queries, query_bytes, cudaMemcpyHostToDevice);
    if (!error) error = cudaMemset(best, 0, p.query_count * sizeof(Key));
    if (error) return error;
    time = nearest_profile("upload", time);

    p.rows = reinterpret_cast<uint16_t *>(memory);
    p.queries = reinterpret_cast<uint16_t *>(memory + row_bytes);
    if (p.query_count == 1)
        nearest_gemv<<<(p.row_count + ROWS_A_BLOCK - 1) / ROWS_A_BLOCK, dim3(WARP, ROWS_A_BLOCK)>>>(p, best);
    else
        nearest_gemm<<<dim3((p.row_count + TILE - 1) / TILE, (p.query_count + TILE - 1) / TILE), dim3(SIDE, SIDE)>>>(p, best);
    error = cudaGetLastError();
    if (!error) error = cudaMemcpy(hits, best, p.query_count * sizeof(Key), cudaMemcpyDeviceToHost);
    nearest_profile("kernel and download", time);
    return error;
}

static const char *search(const nearest_problem *p, nearest_hit *hits) {
    static_assert(sizeof(nearest_hit) == sizeof(Key), "keys are decoded in place");
    size_t row_bytes = size_t(p->row_count) * p->dim * 2, query_bytes = size_t(p->query_count) * p->dim * 2;
    char *memory = nullptr;
    cudaError_t error = cudaMalloc(&memory, row_bytes + query_bytes + p->query_count * sizeof(Key));
    if (!error) error = search_in(memory, row_bytes, query_bytes, *p, hits);
    cudaFree(memory);
    for (int i = 0; !error && i < p->query_count; i++) {
        Key key;
        memcpy(&key, hits + i, sizeof key);
        hits[i] = hit_of(key);
    }
    return error ? explain(error) : nullptr;
}

extern "C" NEAREST_EXPORT const char *nearest_backend_open(nearest_device *device) {
    int count;
    cudaDeviceProp properties;
    cudaFuncAttributes attributes;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (!error) error = cudaGetDeviceProperties(&properties, 0);
    // Loads the kernels, so that a GPU with no code here is found out now.
    if (!error) error = cudaFuncGetAttributes(&attributes, nearest_gemm);
    if (error) return explain(error);
    snprintf(device->name, sizeof device->name, "%s", properties.name);
    device->memory = properties.totalGlobalMem;
    device->search = search;
    return nullptr;
}
