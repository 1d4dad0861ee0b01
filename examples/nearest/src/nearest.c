#include "nearest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform.h"

typedef const char *(*open_function)(nearest_device *device);

static const char absent[] = "no GPU backend was found beside the program. Install the build for your GPU.";

static const char *open_backend(const char *name, nearest_device *device) {
    static char message[1024];
    char why[768];
    open_function open = (open_function)load_backend(name, "nearest_backend_open", why, sizeof why);
    memset(device, 0, sizeof *device);
    snprintf(device->backend, sizeof device->backend, "%s", name);
    if (open) return open(device);
    if (!why[0]) return absent;
    snprintf(message, sizeof message, "the %s backend did not load (%s). Install the GPU's driver, or unpack again.",
             name, why);
    return message;
}

const char *nearest_version(void) { return NEAREST_VERSION; }

const char *nearest_open_gpu(nearest_device *device) {
    const char *error = open_backend("cuda", device);
    return error == absent ? open_backend("vulkan", device) : error;
}

const char *nearest_open_cpu(nearest_device *device) {
    const char *error = open_backend("cpu", device);
    return error == absent ? "the CPU backend is missing. Unpack the release again." : error;
}

void nearest_fill(uint16_t *values, size_t count, uint32_t seed) {
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525u + 1013904223u;
        float value = (float)((int)(seed >> 26) - 32);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        values[i] = (uint16_t)(bits >> 16);
    }
}

double nearest_profile(const char *step, double start) {
    const char *wanted = getenv("PROFILE");
    double now = nearest_seconds();
    if (wanted && !strcmp(wanted, "1")) fprintf(stderr, "profile: %s %.2f ms\n", step, (now - start) * 1e3);
    return now;
}
