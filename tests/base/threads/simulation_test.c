/* How threads take ranges from their shares, and what the simulation makes of that. */
#include "base/threads/simulation.h"

#include <pthread.h>

#include "tests/support/test.h"

static kiln_job job_of(int thread_count, int64_t range_count) {
  return (kiln_job){{thread_count}, range_count, 1};
}

static void a_thread_takes_its_share_and_then_halves_of_another(void **state) {
  kiln_job job = job_of(2, 16);
  kiln_share shares[2];
  kiln_deal_shares(&job, shares);
  assert_int_equal(kiln_take_next_range(&job, shares, 0), 0);
  static const int64_t expected[] = {8, 9, 10, 11, 12, 13, 14, 15, 4, 5, 6, 7, 2, 3, 1};
  for (int i = 0; i < KILN_COUNT_OF(expected); i++) {
    assert_int_equal(kiln_take_next_range(&job, shares, 1), expected[i]);
  }
  assert_int_equal(kiln_take_next_range(&job, shares, 0), KILN_NO_RANGE);
  assert_int_equal(kiln_take_next_range(&job, shares, 1), KILN_NO_RANGE);
}

static void a_share_holds_the_greatest_count_of_ranges(void **state) {
  kiln_job job = job_of(2, KILN_MAX_RANGES);
  kiln_share shares[2];
  kiln_deal_shares(&job, shares);
  assert_int_equal(kiln_take_next_range(&job, shares, 1), KILN_MAX_RANGES / 2);
  assert_int_equal(kiln_take_next_range(&job, shares, 1), KILN_MAX_RANGES / 2 + 1);
}

enum { MILLISECOND = 1000 * 1000 };

/* In whole milliseconds, which leaves out the small cost of taking over. */
static int64_t replay(int thread_count, int64_t range_count, const int64_t *milliseconds) {
  int64_t nanoseconds[KILN_MAX_THREADS];
  for (int64_t i = 0; i < range_count; i++) {
    nanoseconds[i] = milliseconds[i] * MILLISECOND;
  }
  kiln_job job = job_of(thread_count, range_count);
  return kiln_replay_job(&job, nanoseconds) / MILLISECOND;
}

static void a_loop_lasts_as_long_as_its_busiest_thread(void **state) {
  assert_int_equal(replay(4, 8, (int64_t[]){1, 1, 1, 1, 1, 1, 1, 1}), 2);
  assert_int_equal(replay(4, 5, (int64_t[]){1, 1, 1, 1, 1}), 2);
  assert_int_equal(replay(4, 4, (int64_t[]){1, 9, 1, 1}), 9);
  /* The second thread takes over what the first has not started. */
  assert_int_equal(replay(2, 6, (int64_t[]){5, 1, 1, 1, 1, 1}), 5);
}

enum { THREADS = 16, TASKS = 32 };

typedef struct record {
  pthread_t caller;
  int runs[TASKS];
  int workers[TASKS];
  int nested_runs;
} record;

static void count_nested(void *context, int worker, int64_t begin, int64_t end) {
  record *seen = context;
  assert_true(pthread_equal(pthread_self(), seen->caller));
  seen->nested_runs++;
}

static void note_task(void *context, int worker, int64_t begin, int64_t end) {
  record *seen = context;
  seen->runs[begin]++;
  seen->workers[begin] = worker;
  kiln_parallel_for((kiln_threads){THREADS}, 2, 1, count_nested, seen);
}

static void simulated_threads_take_turns_on_the_caller_however_few_the_cores(void **state) {
  record seen = {pthread_self()};
  kiln_simulation totals = {0};
  assert_null(kiln_simulate_loops(&totals));
  kiln_parallel_for((kiln_threads){THREADS, .core_count = 1}, TASKS, 1, note_task, &seen);
  assert_ptr_equal(kiln_simulate_loops(NULL), &totals);
  for (int task = 0; task < TASKS; task++) {
    assert_int_equal(seen.runs[task], 1);
    assert_int_equal(seen.workers[task], task * THREADS / TASKS);
  }
  assert_int_equal(seen.nested_runs, 2 * TASKS);
  assert_int_equal(totals.ranges, TASKS);
  assert_true(totals.longest * THREADS >= totals.work && totals.elapsed >= totals.work);
  assert_true(totals.barriers > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_thread_takes_its_share_and_then_halves_of_another),
      cmocka_unit_test(a_share_holds_the_greatest_count_of_ranges),
      cmocka_unit_test(a_loop_lasts_as_long_as_its_busiest_thread),
      cmocka_unit_test(simulated_threads_take_turns_on_the_caller_however_few_the_cores),
  };
  return RUN_TESTS(tests);
}
