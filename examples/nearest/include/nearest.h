/* Nearest-neighbour search by inner product over BF16 embeddings. Only C crosses this boundary. */
#ifndef NEAREST_H
#define NEAREST_H

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define NEAREST_EXPORT __declspec(dllexport)
#else
#define NEAREST_EXPORT __attribute__((visibility("default")))
#endif

#ifdef NEAREST_BUILDING
#define NEAREST_API NEAREST_EXPORT
#else
#define NEAREST_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* `dim` must be a multiple of NEAREST_DIM_STEP. */
#define NEAREST_DIM_STEP 16

typedef struct {
    const uint16_t *rows, *queries;
    int row_count, query_count, dim;
} nearest_problem;

typedef struct {
    float score;
    int32_t row; /* the first of equals */
} nearest_hit;

typedef struct {
    char backend[16];
    char name[256];
    uint64_t memory;
    /* Writes one hit for each query. Returns NULL, or what went wrong. */
    const char *(*search)(const nearest_problem *problem, nearest_hit *hits);
} nearest_device;

NEAREST_API const char *nearest_version(void);
/* Each returns NULL, or the cause and the remedy. Backends are looked for beside the program. */
NEAREST_API const char *nearest_open_gpu(nearest_device *device);
NEAREST_API const char *nearest_open_cpu(nearest_device *device);
/* The same small whole numbers on every machine, so that every backend's sums are exact. */
NEAREST_API void nearest_fill(uint16_t *values, size_t count, uint32_t seed);
NEAREST_API double nearest_seconds(void);
/* With PROFILE=1, prints how long a step took since `start`. Returns the time now. */
NEAREST_API double nearest_profile(const char *step, double start);

#ifdef __cplusplus
}
#endif
#endif
