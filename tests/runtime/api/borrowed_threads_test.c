/* Runs on threads that the host lends. */
#include <dirent.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/crew.h"
#include "tests/support/host_pool.h"
#include "tests/support/session.h"

enum { THREADS = 3, DEADLINE_SECONDS = 300 };

/* Two products with enough work to share, unless n is small. */
static const char PRODUCTS[] =
    "%x = input f32[n,64]; %w = constant f32[64,64]{0.5}\n"
    "%once = dot %x, %w dtype=f32; %turned = transpose %once axes=[1,0]\n"
    "%twice = dot %turned, %x dtype=f32\n"
    "%y = reduce %twice combiner=max axes=[0,1]; return %y";
static const char LARGE[] = "x=f32[1024,64]{1}";
static const char LARGE_RESULT[] = "y=f32[1,1]{32768}";

static const char *const EACH_WAY[] = {"--contractions=jit", "--contractions=onednn",
                                       "--auto_jit=-1"};

static kiln_session *open_products(const char *flags) {
  return open_with(PRODUCTS, (kiln_session_options){.threads = THREADS, .flags = flags});
}

static kiln_status *run_on(host_pool *pool, kiln_session *session, const char *inputs,
                           const char *expected) {
  arrays_text outputs;
  KILN_RETURN_IF_ERROR(try_run(session, lent_by(pool), inputs, &outputs));
  if (strcmp(outputs.text, expected) == 0) return NULL;
  return kiln_error(KILN_INTERNAL, "expected %s, got %s", expected, outputs.text);
}

static void test_any_host_gives_the_same_results_from_one_loop(void **state) {
  for (int way = 0; way < KILN_COUNT_OF(EACH_WAY); way++) {
    kiln_session *session = open_products(EACH_WAY[way]);
    for (host_manner manner = 0; manner < HOST_MANNER_COUNT; manner++) {
      host_pool pool = {manner};
      expect_success(run_on(&pool, session, LARGE, LARGE_RESULT));
      assert_int_equal(pool.loop_count, 1);
      assert_int_equal(pool.task_count, THREADS);
    }
    kiln_session_destroy(session);
  }
}

static void test_runs_with_nothing_to_share_stop_asking_for_threads(void **state) {
  kiln_session *session = open_with(
      "%x = input f32[n]; %e = exp %x\n"
      "%y = reduce %e combiner=max axes=[0]; return %e, %y",
      (kiln_session_options){.threads = THREADS});
  host_pool pool = {HOST_AT_ONCE};
  kiln_run_options options = lent_by(&pool);
  options.outputs = (const char *[]){"y"};
  options.output_count = 1;
  for (int i = 0; i < 3; i++) {
    expect_success(try_run(session, options, "x=f32[2]{0}", NULL));
  }
  assert_int_equal(pool.loop_count, 1);

  arrays_text outputs;
  expect_success(try_run(session, options, "x=f32[100000]{0}", &outputs));
  assert_string_equal(outputs.text, "y=f32[1]{1}");
  assert_true(pool.loop_count > 1);
  kiln_session_destroy(session);
}

static int count_threads(void) {
  DIR *folder = opendir("/proc/self/task");
  int count = 0;
  while (readdir(folder) != NULL) {
    count++;
  }
  closedir(folder);
  return count;
}

/* A forked child has no workers, so any that a run wanted would be new. */
static void test_a_run_starts_no_worker(void **state) {
  for (int way = 0; way < KILN_COUNT_OF(EACH_WAY); way++) {
    kiln_session *session = open_products(EACH_WAY[way]);
    pid_t child = fork();
    if (child == 0) {
      int thread_count = count_threads();
      kiln_status *status = run_on(&(host_pool){HOST_IN_TURN}, session, LARGE, LARGE_RESULT);
      _exit(status == NULL && count_threads() == thread_count ? 0 : 1);
    }
    int outcome = -1;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    kiln_session_destroy(session);
  }
}

static void test_the_run_has_its_own_float_mode_and_leaves_the_hosts(void **state) {
  kiln_session *session =
      open_with("%x = input f32[]; %y = mul %x, %x; return %y",
                (kiln_session_options){.threads = THREADS, .flags = "--flush_denormals"});
  host_pool pool = {HOST_AT_ONCE};
  expect_success(run_on(&pool, session, "x=f32[]{1e-20}", "y=f32[]{0}"));
  assert_int_equal(pool.loop_count, 1);
  assert_false(pool.has_lost_float_mode);
  kiln_session_destroy(session);
}

static void test_a_timeout_ends_the_hosts_tasks(void **state) {
  kiln_session *session = open_with(
      "%x = input f32[]; %goes = equal %x, %x\n"
      "%y = while %goes, %x : f32[] {\n"
      "  %v = input f32[]; %w = neg %v; %g = equal %w, %w; return %g, %w }\n"
      "return %y",
      (kiln_session_options){.threads = THREADS});
  host_pool pool = {HOST_AT_ONCE};
  kiln_run_options options = lent_by(&pool);
  options.timeout_seconds = 0.01;
  expect_error(try_run(session, options, "x=f32[]{1}", NULL), "timeout");
  kiln_session_destroy(session);
}

static kiln_status *run_often(void *session, int member) {
  for (int i = 0; i < 10; i++) {
    host_pool pool = {HOST_AT_ONCE};
    KILN_RETURN_IF_ERROR(run_on(&pool, session, "x=f32[1,64]{1}", "y=f32[1,1]{32}"));
    KILN_RETURN_IF_ERROR(member == 0 ? try_run(session, (kiln_run_options){0}, LARGE, NULL)
                                     : run_on(&pool, session, LARGE, LARGE_RESULT));
  }
  return NULL;
}

static void test_runs_with_and_without_a_lender_overlap(void **state) {
  kiln_session *session = open_products("--spin_microseconds=0");
  run_crew(3, run_often, session);
  kiln_session_destroy(session);
}

int main(void) {
  alarm(DEADLINE_SECONDS); /* A task that waits for another hangs. */
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_any_host_gives_the_same_results_from_one_loop),
      cmocka_unit_test(test_runs_with_nothing_to_share_stop_asking_for_threads),
      cmocka_unit_test(test_a_run_starts_no_worker),
      cmocka_unit_test(test_the_run_has_its_own_float_mode_and_leaves_the_hosts),
      cmocka_unit_test(test_a_timeout_ends_the_hosts_tasks),
      cmocka_unit_test(test_runs_with_and_without_a_lender_overlap),
  };
  return RUN_TESTS(tests);
}
