#include <stddef.h>

/* Loads a backend from the program's folder. Without one, `why` is empty if there is no such file. */
void *load_backend(const char *name, const char *symbol, char *why, size_t size);
