// What openmp.cu calls from inside its parallel regions.
#include <omp.h>
#include <windows.h>

int thread_number_by_gcc() { return omp_get_thread_num(); }

// Two threads in here at once lose a count.
void add_one_slowly(int &number) {
  int before = number;
  Sleep(1);
  number = before + 1;
}

void count_by_gcc(int &unnamed, int &named) {
#pragma omp critical
  add_one_slowly(unnamed);
#pragma omp critical(counting)
  add_one_slowly(named);
}

void share_loop_by_gcc(int *visits, int count) {
#pragma omp for
  for (int i = 0; i < count; i++) visits[i]++;
}
