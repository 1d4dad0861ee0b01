// clang compiles OpenMP into calls of LLVM's runtime. This gives those calls to GCC's runtime, so that a program's .cu
// and .cpp files share one team of threads. It is linked into each file as bitcode, and only as far as it is used.

using int32 = int;
using uint32 = unsigned;
using int64 = long long;
using uint64 = unsigned long long;
using Place = void *;  // of the construct in the source
using Word = void *;

extern "C" {
void *calloc(uint64, uint64);
void free(void *);
int _write(int, const void *, unsigned);
[[noreturn]] void abort();

int omp_get_thread_num();
int omp_get_num_threads();
void GOMP_parallel(void (*)(void *), void *, unsigned threads, unsigned binding);
void GOMP_parallel_start(void (*)(void *), void *, unsigned threads);
void GOMP_parallel_end();
void GOMP_barrier();
bool GOMP_single_start();
void *GOMP_single_copy_start();
void GOMP_single_copy_end(void *);
void GOMP_critical_start();
void GOMP_critical_end();
void GOMP_critical_name_start(void *);
void GOMP_critical_name_end(void *);
void GOMP_atomic_start();
void GOMP_atomic_end();
void GOMP_ordered_start();
void GOMP_ordered_end();
using LoopStart = bool(bool up, uint64 start, uint64 end, uint64 step, long schedule, uint64 chunk, uint64 *first,
                       uint64 *after, void *reductions, void *memory);
LoopStart GOMP_loop_ull_start, GOMP_loop_ull_ordered_start;
bool GOMP_loop_ull_runtime_next(uint64 *first, uint64 *after);  // follows the schedule that the loop started with
bool GOMP_loop_ull_ordered_runtime_next(uint64 *first, uint64 *after);
void GOMP_loop_end_nowait();
void GOMP_task(void (*)(void *), void *, void *copy, long size, long alignment, bool may_defer, unsigned flags,
               void *dependences, int priority, void *detach);
void GOMP_taskwait();
void GOMP_taskyield();
void GOMP_taskgroup_start();
void GOMP_taskgroup_end();

// clang's lock for a `critical` with no name. A file that has one brings its own, which wins.
__attribute__((weak)) int32 unnamed_lock[8] __asm__(".gomp_critical_user_.var");
}

namespace {

template <uint64 size>
[[noreturn]] void fail(const char (&message)[size]) {
  _write(2, message, size - 1);
  abort();
}

template <class T>
T *allocate(uint64 extra = 0) {
  void *memory = calloc(1, sizeof(T) + extra);
  if (!memory) fail("OpenMP: out of memory\n");
  return static_cast<T *>(memory);
}

// Parallel regions

constexpr int32 most_captures = 256;

struct Region {
  Word body;
  int32 count;
  Word captures[most_captures];
};

thread_local unsigned next_threads, next_binding;

template <class, int32... index>
struct Caller {
  // The caller clears the stack, so a function may get more arguments than it has.
  static void call(const Region &region, int32 *thread) {
    reinterpret_cast<void (*)(int32 *, int32 *, ...)>(region.body)(thread, thread, region.captures[index]...);
  }
};

void run_region(void *data) {
  const Region &region = *static_cast<Region *>(data);
  int32 thread = omp_get_thread_num();
  if (region.count <= 16) {
    __make_integer_seq<Caller, int32, 16>::call(region, &thread);
  } else {
    __make_integer_seq<Caller, int32, most_captures>::call(region, &thread);
  }
}

unsigned take(unsigned &setting) {
  unsigned value = setting;
  setting = 0;
  return value;
}

// Loops. clang counts every loop upwards in steps of one, and its bounds are inclusive.

enum Schedule { static_chunks = 33, dynamic = 35, guided = 36, runtime = 37, simd_chunks = 45 };
enum GccSchedule { gcc_runtime, gcc_static, gcc_dynamic, gcc_guided };
constexpr int32 schedule_bits = 0xff;  // the others say whether it is monotonic, and GCC's always may be
constexpr int32 ordered_offset = 32, first_ordered = 65;

template <class Index, class Step>
void split_statically(int32 schedule, int32 *is_last, Index *lower, Index *upper, Step *stride, Step chunk) {
  const uint64 thread = omp_get_thread_num(), threads = omp_get_num_threads();
  const uint64 count = *upper < *lower ? 0 : uint64(*upper - *lower) + 1;
  uint64 first, size;
  schedule &= schedule_bits;
  if (schedule == static_chunks || schedule == simd_chunks) {
    size = chunk < 1 ? 1 : uint64(chunk);
    if (size > count) size = count ? count : 1;
    const uint64 chunks = (count + size - 1) / size;
    first = (thread < chunks ? thread : chunks) * size;
    *stride = Step((threads < chunks ? threads : chunks) * size);
    *is_last = chunks && thread == (chunks - 1) % threads;
  } else {
    const uint64 share = count / threads, left_over = count % threads;
    size = share + (thread < left_over);
    first = thread * share + (thread < left_over ? thread : left_over);
    *stride = Step(count);
    *is_last = size && first + size == count;
  }
  if (count) {
    *lower += Index(first);
    *upper = *lower + Index(size) - 1;
  }
}

// A thread is in several at once where regions are nested.
struct Loop {
  Loop *outer;
  uint64 start, count, first, after;
  bool is_ordered, is_new, has_work;
};

thread_local Loop *innermost;

GccSchedule for_gcc(int32 schedule) {
  switch (schedule) {
    case dynamic: return gcc_dynamic;
    case guided: return gcc_guided;
    case runtime: return gcc_runtime;
    default: return gcc_static;
  }
}

template <class Index, class Step>
void start_loop(int32 schedule, Index lower, Index upper, Step chunk) {
  Loop &loop = *allocate<Loop>();
  loop.outer = innermost;
  innermost = &loop;
  schedule &= schedule_bits;
  loop.is_ordered = schedule >= first_ordered;
  if (loop.is_ordered) schedule -= ordered_offset;
  loop.start = uint64(lower);
  loop.count = upper < lower ? 0 : uint64(upper - lower) + 1;
  uint64 size = chunk < 1 ? 1 : uint64(chunk);
  if (for_gcc(schedule) == gcc_static && schedule != static_chunks) size = 0;
  LoopStart *start = loop.is_ordered ? GOMP_loop_ull_ordered_start : GOMP_loop_ull_start;
  loop.has_work = start(true, 0, loop.count, 1, for_gcc(schedule), size, &loop.first, &loop.after, nullptr, nullptr);
  loop.is_new = true;
}

template <class Index, class Step>
int32 next_chunk(int32 *is_last, Index *lower, Index *upper, Step *stride) {
  Loop &loop = *innermost;
  if (!loop.is_new) {
    auto next = loop.is_ordered ? GOMP_loop_ull_ordered_runtime_next : GOMP_loop_ull_runtime_next;
    loop.has_work = next(&loop.first, &loop.after);
  }
  loop.is_new = false;
  if (!loop.has_work) {
    GOMP_loop_end_nowait();
    innermost = loop.outer;
    free(&loop);
    return 0;
  }
  *lower = Index(loop.start + loop.first);
  *upper = Index(loop.start + loop.after - 1);
  *stride = 1;
  *is_last = loop.after == loop.count;
  return 1;
}

// Tasks

struct Task;
using TaskFunction = int32 (*)(int32, Task *);

// The start of clang's record. The task's private variables follow it.
struct Task {
  void *shared;
  TaskFunction body;
  int32 part;
  TaskFunction destructor;
};

// Ours, just before clang's.
struct alignas(16) TaskState {
  int32 flags;
  bool is_running, has_more;
  Task *task() { return reinterpret_cast<Task *>(this + 1); }
};

constexpr int32 final_flag = 2, destructor_flag = 8;  // the first is GCC's too

TaskState &state_of(Task *task) { return reinterpret_cast<TaskState *>(task)[-1]; }

// An untied task hands itself in again at the end of each of its parts.
void finish_task(TaskState &state) {
  Task *task = state.task();
  while (state.has_more) {
    state.has_more = false;
    task->body(0, task);
  }
  if (state.flags & destructor_flag) task->destructor(0, task);
  free(&state);
}

void run_task(void *data) {
  TaskState &state = **static_cast<TaskState **>(data);
  state.is_running = state.has_more = true;
  finish_task(state);
}

}  // namespace

extern "C" {

int32 __kmpc_global_thread_num(Place) { return 0; }  // only handed back to these functions, which ask GCC's runtime
void __kmpc_push_num_threads(Place, int32, int32 threads) { next_threads = threads; }
void __kmpc_push_proc_bind(Place, int32, int32 binding) { next_binding = binding; }

void __kmpc_fork_call(Place, int32 count, Word body, ...) {
  if (count > most_captures) fail("OpenMP: a parallel region in a .cu file uses more than 256 outer variables\n");
  Region region = {body, count, {}};
  __builtin_va_list captures;
  __builtin_va_start(captures, body);
  for (int32 index = 0; index < count; index++) region.captures[index] = __builtin_va_arg(captures, Word);
  __builtin_va_end(captures);
  GOMP_parallel(run_region, &region, take(next_threads), take(next_binding));
}

void __kmpc_serialized_parallel(Place, int32) {
  next_threads = next_binding = 0;
  GOMP_parallel_start(nullptr, nullptr, 1);  // the function is for the other threads, and there are none
}
void __kmpc_end_serialized_parallel(Place, int32) { GOMP_parallel_end(); }

#define LOOP_FUNCTIONS(suffix, Index, Step)                                                                           \
  void __kmpc_for_static_init_##suffix(Place, int32, int32 schedule, int32 *is_last, Index *lower, Index *upper,      \
                                       Step *stride, Step, Step chunk) {                                              \
    split_statically(schedule, is_last, lower, upper, stride, chunk);                                                 \
  }                                                                                                                   \
  void __kmpc_dispatch_init_##suffix(Place, int32, int32 schedule, Index lower, Index upper, Step, Step chunk) {      \
    start_loop(schedule, lower, upper, chunk);                                                                        \
  }                                                                                                                   \
  int32 __kmpc_dispatch_next_##suffix(Place, int32, int32 *is_last, Index *lower, Index *upper, Step *stride) {       \
    return next_chunk(is_last, lower, upper, stride);                                                                 \
  }                                                                                                                   \
  void __kmpc_dispatch_fini_##suffix(Place, int32) {}

LOOP_FUNCTIONS(4, int32, int32)
LOOP_FUNCTIONS(4u, uint32, int32)
LOOP_FUNCTIONS(8, int64, int64)
LOOP_FUNCTIONS(8u, uint64, int64)

void __kmpc_for_static_fini(Place, int32) {}
void __kmpc_dispatch_deinit(Place, int32) {}
void __kmpc_ordered(Place, int32) { GOMP_ordered_start(); }
void __kmpc_end_ordered(Place, int32) { GOMP_ordered_end(); }

void __kmpc_barrier(Place, int32) { GOMP_barrier(); }
void __kmpc_flush(Place) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
int32 __kmpc_master(Place, int32) { return omp_get_thread_num() == 0; }
void __kmpc_end_master(Place, int32) {}
int32 __kmpc_single(Place, int32) { return GOMP_single_start(); }
void __kmpc_end_single(Place, int32) {}

// GCC's runtime picks the thread that hands something out. So that one lends a place, and the right one fills it.
void __kmpc_copyprivate(Place, int32, uint64, void *variables, void (*copy)(void *, void *), int32 is_source) {
  void *own_place;
  void **place = static_cast<void **>(GOMP_single_copy_start());
  if (!place) GOMP_single_copy_end(place = &own_place);
  if (is_source) *place = variables;
  GOMP_barrier();
  if (!is_source) copy(variables, *place);
  GOMP_barrier();
}

void __kmpc_critical(Place, int32, void *lock) {
  lock == unnamed_lock ? GOMP_critical_start() : GOMP_critical_name_start(lock);
}
void __kmpc_critical_with_hint(Place place, int32 thread, void *lock, uint32) { __kmpc_critical(place, thread, lock); }
void __kmpc_end_critical(Place, int32, void *lock) {
  lock == unnamed_lock ? GOMP_critical_end() : GOMP_critical_name_end(lock);
}

// 1 tells each thread to add its own share.
int32 __kmpc_reduce_nowait(Place, int32, int32, uint64, void *, void *, void *) { return GOMP_atomic_start(), 1; }
int32 __kmpc_reduce(Place, int32, int32, uint64, void *, void *, void *) { return GOMP_atomic_start(), 1; }
void __kmpc_end_reduce_nowait(Place, int32, void *) { GOMP_atomic_end(); }
void __kmpc_end_reduce(Place, int32, void *) { GOMP_atomic_end(), GOMP_barrier(); }

Task *__kmpc_omp_task_alloc(Place, int32, int32 flags, uint64 size, uint64 shared_size, TaskFunction body) {
  size = (size + sizeof(Word) - 1) / sizeof(Word) * sizeof(Word);
  TaskState *state = allocate<TaskState>(size + shared_size);
  state->flags = flags;
  Task *task = state->task();
  task->shared = reinterpret_cast<char *>(task) + size;
  task->body = body;
  return task;
}

int32 __kmpc_omp_task(Place, int32, Task *task) {
  TaskState *state = &state_of(task);
  if (state->is_running) {
    state->has_more = true;
  } else {
    GOMP_task(run_task, &state, nullptr, sizeof state, alignof(TaskState *), true, state->flags & final_flag, nullptr,
              0, nullptr);
  }
  return 0;
}

// Between these two, the caller runs the task's first part itself.
void __kmpc_omp_task_begin_if0(Place, int32, Task *task) { state_of(task).is_running = true; }
void __kmpc_omp_task_complete_if0(Place, int32, Task *task) { finish_task(state_of(task)); }

int32 __kmpc_omp_taskwait(Place, int32) { return GOMP_taskwait(), 0; }
int32 __kmpc_omp_taskyield(Place, int32, int32) { return GOMP_taskyield(), 0; }
void __kmpc_taskgroup(Place, int32) { GOMP_taskgroup_start(); }
void __kmpc_end_taskgroup(Place, int32) { GOMP_taskgroup_end(); }
}
