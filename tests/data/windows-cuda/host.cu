// The functions that nvcc gives host code, with no header. nvcc itself takes this file, and finds nothing wrong.
#include <cassert>
#include <cstdio>
#include <type_traits>

#define EXPECT(call, Type, result)                                 \
  static_assert(std::is_same<decltype(call), Type>::value, #call); \
  if (fabs(double(call) - double(result)) > 1e-6) printf("wrong: %s\n", #call)

__host__ __device__ int clamped(int x) { return min(max(x, 0), 9); }

__global__ void asserts(int *p) {
  assert(*p >= 0);
  printf("%d %f\n", clamped(*p), rsqrtf(float(*p)));
}

void check_host_functions() {
  EXPECT(clamped(12), int, 9);
  EXPECT(min(-1, 2u), unsigned, 2);
  EXPECT(max(2u, 3u), unsigned, 3);
  EXPECT(min(-4l, 2l), long, -4);
  EXPECT(max(1ll << 40, 2ll), long long, 1ll << 40);
  EXPECT(min(size_t(5), size_t(3)), size_t, 3);
  EXPECT(max(-1ll, 2ull), unsigned long long, ~0ull);
  EXPECT(min(short(1), short(2)), int, 1);
  EXPECT(min(1.5f, NAN), float, 1.5);
  EXPECT(max(1.5f, 2.5), double, 2.5);
  EXPECT(umin(1, 2) + umax(1, 2), unsigned, 3);
  EXPECT(llmin(-1, 2) + llmax(-1, 2), long long, 1);
  EXPECT(ullmin(1, 2) + ullmax(1, 2), unsigned long long, 3);

  EXPECT(rsqrt(4.0), double, 0.5);
  EXPECT(rsqrtf(4) + rsqrt(4.f), float, 1);
  EXPECT(rcbrt(8.0), double, 0.5);
  EXPECT(sinpi(0.5) + cospif(1), double, 0);
  EXPECT(erfinv(erf(0.3)), double, 0.3);
  EXPECT(erfinv(0.f) + erfcinvf(1) + erfcx(0.f), float, 1);
  EXPECT(normcdfinv(normcdf(0.7)), double, 0.7);
  EXPECT(exp10(2.0), double, 100);
  EXPECT(exp10f(1) + exp10(1.f), float, 20);
  EXPECT(j0f(0) + j1f(0) + jnf(2, 0), float, 1);
  EXPECT(sqrt(4.f) + abs(-1.5f) + copysign(1.f, -2.f), float, 2.5);
  EXPECT(isnan(NAN) && isinf(INFINITY) && isfinite(1.f) && signbit(-1.0), bool, true);
  float sine, cosine;
  sincos(float(M_PI), &sine, &cosine);
  EXPECT(cosine + 0, float, -1);
  sincospif(0.5f, &sine, &cosine);
  EXPECT(sine + 0, float, 1);
}
