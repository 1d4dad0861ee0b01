// Stands in for NVIDIA's runtime, and prints what a program registers and launches. It saves each fatbin to a file.
#include <stdio.h>

typedef struct {
  int magic, version;
  const char *fatbin;
  const char **unlinked;
} Wrapper;

static const Wrapper *wrappers[8];
static int wrapper_count;
static const void *stubs[16];
static const char *names[16];
static int kernel_count;

static int number_of(const Wrapper **handle) { return handle - wrappers; }

static void save(const char *fatbin, const char *kind, int number) {
  char name[40];
  sprintf(name, "%s-%d.fatbin", kind, number);
  FILE *file = fopen(name, "wb");
  fwrite(fatbin, 1, 16 + *(const long long *)(fatbin + 8), file);
  fclose(file);
}

const Wrapper **__cudaRegisterFatBinary(const Wrapper *wrapper) {
  printf("fatbin %d %x %d\n", wrapper_count, wrapper->magic, wrapper->version);
  if (wrapper->version == 2) {
    save(wrapper->fatbin, "linked", 0);
    for (int i = 0; wrapper->unlinked[i]; i++) save(wrapper->unlinked[i], "unlinked", i);
  }
  wrappers[wrapper_count] = wrapper;
  return &wrappers[wrapper_count++];
}

void __cudaRegisterFunction(const Wrapper **handle, const void *stub, char *function, const char *name) {
  printf("kernel %d %s\n", number_of(handle), name);
  stubs[kernel_count] = stub;
  names[kernel_count++] = name;
}

void __cudaRegisterVar(const Wrapper **handle, void *shadow, char *address, const char *name) {
  printf("variable %d %s\n", number_of(handle), name);
}

void __cudaRegisterFatBinaryEnd(const Wrapper **handle) { printf("end %d\n", number_of(handle)); }
void __cudaUnregisterFatBinary(const Wrapper **handle) { printf("unregister %d\n", number_of(handle)); }
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }

int cudaLaunchKernel(const void *stub) {
  for (int i = 0; i < kernel_count; i++) {
    if (stubs[i] == stub) printf("launch %s\n", names[i]);
  }
  return 0;
}
