// In the GPU's pass clang denies having the host's builtins, yet refuses <windows.h>'s definitions of them.
#pragma push_macro("__has_builtin")
#ifdef __CUDA_ARCH__
#undef __has_builtin
#define __has_builtin(name) 1
#endif
#include_next <psdk_inc/intrin-impl.h>
#pragma pop_macro("__has_builtin")
