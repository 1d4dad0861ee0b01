// NVIDIA's header takes _WIN32 to mean MSVC, and then defines what MinGW's headers already have.
#if !defined(GPUSHIP_ISINF) && defined(__CUDA__)
#define GPUSHIP_ISINF
static inline __attribute__((host)) int __isinf(double x) { return __builtin_isinf(x); }
#endif
#pragma push_macro("_WIN32")
#undef _WIN32
#include_next <crt/math_functions.hpp>
#pragma pop_macro("_WIN32")
