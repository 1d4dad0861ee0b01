#include "platform.h"

#include <stdio.h>
#include <string.h>

#include "nearest.h"

#ifdef _WIN32
#include <wchar.h>
#include <windows.h>

void *load_backend(const char *name, const char *symbol, char *why, size_t size) {
    static wchar_t path[32768];
    GetModuleFileNameW(NULL, path, 32700);
    swprintf(wcsrchr(path, L'\\'), 64, L"\\nearest-%hs.dll", name);
    why[0] = 0;
    if (GetFileAttributesW(path) == INVALID_FILE_ATTRIBUTES) return NULL;
    SetErrorMode(SEM_FAILCRITICALERRORS);
    HMODULE module = LoadLibraryW(path);
    void *function = module ? (void *)GetProcAddress(module, symbol) : NULL;
    if (!function) snprintf(why, size, "Windows error %lu", GetLastError());
    return function;
}

double nearest_seconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

#else
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

void *load_backend(const char *name, const char *symbol, char *why, size_t size) {
    char path[4096 + 64] = "";
    why[0] = 0;
    if (readlink("/proc/self/exe", path, 4096) < 0) return NULL;
    snprintf(strrchr(path, '/'), 64, "/libnearest-%s.so", name);
    if (access(path, F_OK)) return NULL;
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *function = module ? dlsym(module, symbol) : NULL;
    if (!function) snprintf(why, size, "%s", dlerror());
    return function;
}

double nearest_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
#endif
