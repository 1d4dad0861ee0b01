#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nearest.h"

enum { DIM = 384, MOST = 1 << 22 };

static int usage(void) {
    fputs("usage: nearest --version | --check-gpu [--require-gpu]\n"
          "       nearest bench [--require-gpu | --cpu] [--rows N] [--queries N]\n",
          stderr);
    return 2;
}

static int fail(const char *why) {
    fprintf(stderr, "error: %s\n", why);
    return 1;
}

static const char *open_device(nearest_device *device, int cpu_only, int require_gpu) {
    if (cpu_only) return nearest_open_cpu(device);
    const char *why = nearest_open_gpu(device);
    if (!why || require_gpu) return why;
    printf("No usable GPU: %s\n", why);
    return nearest_open_cpu(device);
}

static void describe(const nearest_device *device) {
    int on_gpu = strcmp(device->backend, "cpu") != 0;
    if (on_gpu) printf("GPU: %s, %llu MiB\n", device->name, (unsigned long long)(device->memory >> 20));
    printf("backend: %s\nstatus: using %s\n", device->backend, on_gpu ? "GPU" : "CPU");
}

static int bench(const nearest_device *device, int row_count, int query_count) {
    uint16_t *rows = malloc((size_t)row_count * DIM * 2), *queries = malloc((size_t)query_count * DIM * 2);
    nearest_hit *hits = malloc((size_t)query_count * sizeof *hits);
    if (!rows || !queries || !hits) return fail("out of memory. Use fewer rows.");
    nearest_fill(rows, (size_t)row_count * DIM, 1);
    nearest_fill(queries, (size_t)query_count * DIM, 2);
    nearest_problem problem = {rows, queries, row_count, query_count, DIM};

    double start = nearest_seconds();
    const char *error = device->search(&problem, hits);
    double seconds = nearest_profile("search", start) - start;
    if (error) return fail(error);

    double row_sum = 0, score_sum = 0;
    for (int i = 0; i < query_count; i++) row_sum += hits[i].row, score_sum += hits[i].score;
    printf("result: first %d, row sum %.0f, score sum %.0f\n", (int)hits[0].row, row_sum, score_sum);
    printf("speed: %.1f queries/s\n", query_count / seconds);
    return 0;
}

int main(int argc, char **argv) {
    int check = 0, run_bench = 0, cpu_only = 0, require_gpu = 0, rows = 4099, queries = 67;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--version")) return printf("nearest %s\n", nearest_version()) < 0;
        else if (!strcmp(argv[i], "--check-gpu")) check = 1;
        else if (!strcmp(argv[i], "bench")) run_bench = 1;
        else if (!strcmp(argv[i], "--cpu")) cpu_only = 1;
        else if (!strcmp(argv[i], "--require-gpu")) require_gpu = 1;
        else if (!strcmp(argv[i], "--rows") && i + 1 < argc) rows = atoi(argv[++i]);
        else if (!strcmp(argv[i], "--queries") && i + 1 < argc) queries = atoi(argv[++i]);
        else return usage();
    }
    if (!(check || run_bench || require_gpu) || (cpu_only && require_gpu)) return usage();
    if (rows < 1 || rows > MOST || queries < 1 || queries > MOST) return usage();

    nearest_device device;
    const char *error = open_device(&device, cpu_only, require_gpu);
    if (error) return fail(error);
    describe(&device);
    return run_bench ? bench(&device, rows, queries) : 0;
}
