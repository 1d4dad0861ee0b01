// Each OpenMP construct that a .cu file may use, with a result that only several threads in one team give.
#include <omp.h>

#include <cstdio>
#include <set>
#include <string>
#include <vector>

#ifndef _OPENMP
#error nvcc defines it in both passes
#endif

#define EXPECT(condition) \
  if (!(condition)) std::printf("wrong: %s, line %d\n", #condition, __LINE__)
#define PRAGMA(...) _Pragma(#__VA_ARGS__)

// These are in a .cpp file, which GCC compiles.
int thread_number_by_gcc();
void count_by_gcc(int &unnamed, int &named);
void share_loop_by_gcc(int *visits, int count);
void add_one_slowly(int &number);

constexpr int threads = 3;
static int own;
#pragma omp threadprivate(own)

// Every index is visited once, and the last one's value comes out.
#define CHECK_LOOP(Index, ...)                                                \
  for (Index count : {1, 2, 50}) {                                            \
    std::vector<int> visits(count);                                           \
    Index last = 0, sum = 0;                                                  \
    PRAGMA(omp parallel for lastprivate(last) reduction(+ : sum) __VA_ARGS__) \
    for (Index i = 0; i < count; i++) visits[i]++, last = i, sum += i;        \
    EXPECT(visits == std::vector<int>(count, 1));                             \
    EXPECT(last == count - 1 && sum == count * (count - 1) / 2);              \
  }
#define CHECK_ORDER(...)                             \
  {                                                  \
    std::string text;                                \
    PRAGMA(omp parallel for ordered __VA_ARGS__)     \
    for (char letter = 'z'; letter > 'a'; letter -= 2) { \
      PRAGMA(omp ordered) text += letter;            \
    }                                                \
    EXPECT(text == "zxvtrpnljhfdb");                 \
  }

static void loops() {
  CHECK_LOOP(int)
  CHECK_LOOP(unsigned, schedule(static, 4))
  CHECK_LOOP(long long, schedule(dynamic, 3))
  CHECK_LOOP(size_t, schedule(guided))
  CHECK_LOOP(int, schedule(runtime))
  CHECK_ORDER()
  CHECK_ORDER(schedule(dynamic, 2))
  CHECK_ORDER(schedule(static, 1))

  std::string owners(7, ' ');
#pragma omp parallel for schedule(static, 2)
  for (int i = 0; i < 7; i++) owners[i] = char('0' + omp_get_thread_num());
  EXPECT(owners == "0011220");

  int cells = 0;
#pragma omp parallel for schedule(dynamic)
  for (int row = 0; row < 5; row++) {
#pragma omp parallel for schedule(dynamic)
    for (int column = 0; column < 7; column++) {
#pragma omp atomic
      cells++;
    }
  }
  EXPECT(cells == 35);
}

static void one_team_with_gcc() {
  std::set<int> numbers;
  std::vector<int> visits(20);
  int unnamed = 0, named = 0;
#pragma omp parallel
  {
#pragma omp critical(numbers)
    numbers.insert(thread_number_by_gcc());
    share_loop_by_gcc(visits.data(), 20);
    for (int round = 0; round < 5; round++) {
#pragma omp critical
      add_one_slowly(unnamed);
#pragma omp critical(counting)
      add_one_slowly(named);
      count_by_gcc(unnamed, named);
    }
  }
  EXPECT(numbers.size() == threads);
  EXPECT(visits == std::vector<int>(20, 1));
  EXPECT(unnamed == 10 * threads && named == 10 * threads);
}

static void regions(bool never) {
  int size = 0, singles = 0, agreed = 0, sections = 0;
#pragma omp parallel num_threads(2) if (never)
  size = omp_get_num_threads();
  EXPECT(size == 1);

  own = 5;
#pragma omp parallel copyin(own)
  {
    int told = 0;
    own += omp_get_thread_num();
#pragma omp single copyprivate(told)
    told = 7, singles++;
#pragma omp for reduction(+ : agreed)
    for (int i = 0; i < threads; i++) agreed += told == 7 && own == 5 + i;
#pragma omp sections reduction(+ : sections)
    {
      sections += 1;
#pragma omp section
      sections += 10;
    }
  }
  EXPECT(singles == 1 && agreed == threads && sections == 11);

  double a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10, k = 11, l = 12, m = 13, n = 14, o = 15;
  double p = 16, q = 17, sum = 0;
#pragma omp parallel firstprivate(a, q) reduction(+ : sum)
  sum += a + b + c + d + e + f + g + h + i + j + k + l + m + n + o + p + q;
  EXPECT(sum == 153 * threads);
}

static int fibonacci(int n) {
  if (n < 2) return n;
  int first, second;
  std::string name(40, 'x');
#pragma omp task shared(first) firstprivate(name) if (n > 5)
  first = fibonacci(n - 1) * (name.size() == 40);
#pragma omp task shared(second) untied
  second = fibonacci(n - 2);
#pragma omp taskwait
  return first + second;
}

// A smaller team after it would end a thread, and MinGW's runtime can hang if the program exits meanwhile.
static void largest_team() {
  int size = 0;
#pragma omp parallel num_threads(4)
#pragma omp master
  size = omp_get_num_threads();
  EXPECT(size == 4);
}

void check_openmp(bool never) {
  omp_set_num_threads(threads);
  loops();
  one_team_with_gcc();
  regions(never);
#pragma omp parallel
#pragma omp single
  EXPECT(fibonacci(12) == 144);
  largest_team();
}
