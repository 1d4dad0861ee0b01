#include <cstdio>

void check_host_functions();
void check_openmp(bool never);
void launch();
void launch_other();

int main(int count, char **) {
#ifdef _OPENMP
  check_host_functions();
  check_openmp(count > 9);
#endif
  launch();
  launch_other();
  std::puts("done");
}
