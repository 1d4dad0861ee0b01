#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "nearest.h"

/* Queries that share one pass over the rows. Their sums fill the vector registers. */
enum { BLOCK = 32 };

static float widen(uint16_t value) {
    uint32_t bits = (uint32_t)value << 16;
    float wide;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
}

/* GEMV: one query. */
static void search_one(const nearest_problem *p, nearest_hit *hit) {
    *hit = (nearest_hit){-FLT_MAX, 0};
    for (int row = 0; row < p->row_count; row++) {
        float sum = 0;
        for (int d = 0; d < p->dim; d++) sum += widen(p->rows[(size_t)row * p->dim + d]) * widen(p->queries[d]);
        if (sum > hit->score) *hit = (nearest_hit){sum, row};
    }
}

/* GEMM: up to BLOCK queries, transposed into `columns`. */
static void search_block(const nearest_problem *p, int first, float *columns, nearest_hit *hits) {
    int count = p->query_count - first < BLOCK ? p->query_count - first : BLOCK;
    for (int q = 0; q < count; q++) {
        hits[first + q] = (nearest_hit){-FLT_MAX, 0};
        for (int d = 0; d < p->dim; d++) columns[d * BLOCK + q] = widen(p->queries[(size_t)(first + q) * p->dim + d]);
    }
    for (int row = 0; row < p->row_count; row++) {
        float sums[BLOCK] = {0};
        for (int d = 0; d < p->dim; d++) {
            float value = widen(p->rows[(size_t)row * p->dim + d]);
#pragma omp simd
            for (int q = 0; q < BLOCK; q++) sums[q] += value * columns[d * BLOCK + q];
        }
        for (int q = 0; q < count; q++)
            if (sums[q] > hits[first + q].score) hits[first + q] = (nearest_hit){sums[q], row};
    }
}

static const char *search(const nearest_problem *p, nearest_hit *hits) {
    if (p->query_count == 1) return search_one(p, hits), NULL;
    int blocks = (p->query_count + BLOCK - 1) / BLOCK, block;
    float *columns = calloc((size_t)blocks * BLOCK * p->dim, sizeof *columns);
    if (!columns) return "out of memory. Use fewer queries.";
#pragma omp parallel for schedule(dynamic)
    for (block = 0; block < blocks; block++)
        search_block(p, block * BLOCK, columns + (size_t)block * BLOCK * p->dim, hits);
    free(columns);
    return NULL;
}

NEAREST_EXPORT const char *nearest_backend_open(nearest_device *device) {
    strcpy(device->name, "CPU");
    device->search = search;
    return NULL;
}
