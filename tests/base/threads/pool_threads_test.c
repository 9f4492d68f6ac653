#include "base/threads/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/system/cpu.h"
#include "tests/support/test.h"

enum { THREADS = 4, MOST_TASKS = 300, DEADLINE_SECONDS = 120 };

/* Tasks may run on any thread, so they note a broken promise and do not assert. */
typedef struct job {
  kiln_threads threads;
  int64_t task_count;
  int64_t grain;
  int nesting;
  int runs[MOST_TASKS];
  atomic_bool is_working[THREADS];
  atomic_bool is_broken;
} job;

static bool keeps_promises(kiln_threads threads, int64_t task_count, int64_t grain, int nesting);

static void count_runs(void *context, int worker, int64_t begin, int64_t end) {
  job *work = context;
  bool is_valid_worker = worker == 0 || worker < work->threads.count;
  bool is_valid_range = begin % work->grain == 0 && begin < end && end - begin <= work->grain &&
                        end <= work->task_count;
  if (!is_valid_worker || !is_valid_range || atomic_exchange(&work->is_working[worker], true)) {
    work->is_broken = true;
    return;
  }
  for (int64_t task = begin; task < end; task++) {
    work->runs[task]++;
  }
  if (work->nesting > 0 && !keeps_promises(work->threads, THREADS, 1, work->nesting - 1)) {
    work->is_broken = true;
  }
  work->is_working[worker] = false;
}

static bool keeps_promises(kiln_threads threads, int64_t task_count, int64_t grain, int nesting) {
  job work = {threads, task_count, grain, nesting};
  kiln_parallel_for(threads, task_count, grain, count_runs, &work);
  for (int64_t task = 0; task < task_count; task++) {
    if (work.runs[task] != 1) return false;
  }
  return !work.is_broken;
}

static bool keeps_promises_at_every_size(int spin_microseconds) {
  for (int task_count = 0; task_count < MOST_TASKS; task_count++) {
    kiln_threads threads = {task_count % (THREADS + 1), spin_microseconds};
    if (!keeps_promises(threads, task_count, 1 + task_count % 7, 0)) return false;
  }
  return true;
}

static void each_task_runs_once(void **state) {
  assert_true(keeps_promises_at_every_size(0));
  assert_true(keeps_promises_at_every_size(50));
}

static void calls_nest(void **state) {
  assert_true(keeps_promises((kiln_threads){THREADS}, MOST_TASKS, 2, 2));
}

static void *call_often(void *has_passed) {
  *(bool *)has_passed = keeps_promises_at_every_size(0);
  return NULL;
}

static void callers_overlap(void **state) {
  pthread_t callers[THREADS];
  bool has_passed[THREADS];
  for (int i = 0; i < THREADS; i++) {
    assert_int_equal(pthread_create(&callers[i], NULL, call_often, &has_passed[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(callers[i], NULL);
    assert_true(has_passed[i]);
  }
}

/* Two tasks that end only if two threads take one each. */
typedef struct meeting {
  atomic_int arrivals;
  uint64_t float_modes[2];
  pthread_t threads[2]; /* By worker. */
} meeting;

static void meet(void *context, int worker, int64_t begin, int64_t end) {
  meeting *place = context;
  place->float_modes[begin] = kiln_cpu_float_mode();
  place->threads[worker] = pthread_self();
  place->arrivals++;
  while (place->arrivals < 2) {
    sched_yield();
  }
}

static void workers_take_the_callers_float_mode(void **state) {
  uint64_t own_mode = kiln_cpu_float_mode();
  for (int flushes = 1; flushes >= 0; flushes--) {
    meeting place = {0};
    kiln_cpu_set_float_mode(kiln_cpu_standard_float_mode(flushes));
    kiln_parallel_for((kiln_threads){2}, 2, 1, meet, &place);
    assert_int_equal(place.float_modes[0], place.float_modes[1]);
  }
  kiln_cpu_set_float_mode(own_mode);
}

static int64_t processor_nanoseconds(pthread_t thread) {
  clockid_t clock;
  struct timespec used;
  assert_int_equal(pthread_getcpuclockid(thread, &clock), 0);
  assert_int_equal(clock_gettime(clock, &used), 0);
  return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

/* On a busy machine the worker may get to the end of its spin late, so it has several pauses. */
static void an_idle_worker_stops_using_the_processor(void **state) {
  enum { SPIN_MICROSECONDS = 500, PAUSE_MICROSECONDS = 200 * 1000, MOST_PAUSES = 25 };
  meeting place = {0};
  kiln_parallel_for((kiln_threads){2, SPIN_MICROSECONDS}, 2, 1, meet, &place);
  int64_t used_in_pause = -1;
  for (int i = 0; i < MOST_PAUSES && used_in_pause != 0; i++) {
    int64_t before = processor_nanoseconds(place.threads[1]);
    usleep(PAUSE_MICROSECONDS);
    used_in_pause = processor_nanoseconds(place.threads[1]) - before;
  }
  assert_int_equal(used_in_pause, 0);
}

/* TSan forbids threads in the child of a threaded process unless it is told otherwise. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void) { /* NOLINT */
  return "die_after_fork=0";
}

static void a_forked_child_gets_workers_of_its_own(void **state) {
  kiln_parallel_for((kiln_threads){2}, 2, 1, meet, &(meeting){0});
  pid_t child = fork();
  if (child == 0) {
    alarm(DEADLINE_SECONDS);
    kiln_parallel_for((kiln_threads){2}, 2, 1, meet, &(meeting){0});
    _exit(keeps_promises_at_every_size(0) ? 0 : 1);
  }
  int outcome = -1;
  assert_int_equal(waitpid(child, &outcome, 0), child);
  assert_int_equal(outcome, 0);
}

int main(void) {
  alarm(DEADLINE_SECONDS); /* A broken pool hangs. */
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_task_runs_once),
      cmocka_unit_test(calls_nest),
      cmocka_unit_test(callers_overlap),
      cmocka_unit_test(workers_take_the_callers_float_mode),
      cmocka_unit_test(an_idle_worker_stops_using_the_processor),
      cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
  };
  return RUN_TESTS(tests);
}
