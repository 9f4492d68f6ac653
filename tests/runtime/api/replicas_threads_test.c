/* Runs that are split among replicas, against the same runs made whole. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/crew.h"
#include "tests/support/host_pool.h"
#include "tests/support/session.h"

enum { THREADS = 4, DEADLINE_SECONDS = 300 };

typedef enum manner { WHOLE, SPLIT } manner;

static kiln_session *open_replicated(const char *model, const char *more_flags) {
  char flags[MAX_ARRAYS_TEXT];
  snprintf(flags, sizeof flags, "--replicas=3 --spin_microseconds=0 %s", more_flags);
  return open_with(model, (kiln_session_options){.threads = THREADS, .flags = flags});
}

/* The outputs, or the error. */
static arrays_text outcome_of(kiln_session *session, kiln_run_options options, const char *inputs) {
  arrays_text outcome;
  kiln_status *status = try_run(session, options, inputs, &outcome);
  if (status != NULL)
    snprintf(outcome.text, sizeof outcome.text, "%s", kiln_status_message(status));
  kiln_status_destroy(status);
  return outcome;
}

static void expect_with(const char *model, kiln_run_options options, const char *inputs,
                        manner expected_manner, const char *expected) {
  static const char *const ways[] = {"", "--auto_jit=-1", "--contractions=onednn"};
  for (int i = 0; i < KILN_COUNT_OF(ways); i++) {
    kiln_session *plain = open_session(model, ways[i]);
    kiln_session *replicated = open_replicated(model, ways[i]);
    assert_string_equal(outcome_of(plain, options, inputs).text, expected);
    for (int repeat = 0; repeat < 2; repeat++) {
      assert_string_equal(outcome_of(replicated, options, inputs).text, expected);
    }
    assert_int_equal(stat_of(replicated, "replicated_runs"), expected_manner == SPLIT ? 2 : 0);
    kiln_session_destroy(replicated);
    kiln_session_destroy(plain);
  }
}

static void expect_outcome(const char *model, const char *inputs, manner expected_manner,
                           const char *expected) {
  expect_with(model, (kiln_run_options){0}, inputs, expected_manner, expected);
}

static const char PRODUCT[] =
    "%x = input f32[b,2]; %w = input f32[2,1]; %y = dot %x, %w dtype=f32; return %y";
static const char FIVE_ROWS[] = "x=f32[5,2]{0,1,2,3,4,5,6,7,8,9} w=f32[2,1]{10,1}";
static const char FIVE_PRODUCTS[] = "y=f32[5,1]{1,23,45,67,89}";

static void test_batches_of_every_size(void **state) {
  expect_outcome(PRODUCT, "x=f32[0,2]{} w=f32[2,1]{1}", WHOLE, "y=f32[0,1]{}");
  expect_outcome(PRODUCT, "x=f32[1,2]{1,2} w=f32[2,1]{1}", WHOLE, "y=f32[1,1]{3}");
  expect_outcome(PRODUCT, "x=f32[2,2]{1,2,3,4} w=f32[2,1]{1}", SPLIT, "y=f32[2,1]{3,7}");
  expect_outcome(PRODUCT, FIVE_ROWS, SPLIT, FIVE_PRODUCTS);
  expect_outcome("%x = input f32[b,n]; %y = neg %x; return %y", "x=f32[4,0]{}", SPLIT,
                 "y=f32[4,0]{}");
}

static const char MANY_OUTPUTS[] =
    "%x = input i32[b,2]; %w = input i32[]; %y = add %x, %w; %flat = reshape %y shape=[2*b]\n"
    "%turned = transpose %y axes=[1,0]; %shared = neg %w; return %y, %flat, %turned, %shared, %x";
static const char FOUR_ROWS[] = "x=i32[4,2]{0,1,2,3,4,5,6,7} w=i32[]{1}";

static void test_outputs_of_every_kind_are_joined(void **state) {
  expect_outcome(MANY_OUTPUTS, FOUR_ROWS, SPLIT,
                 "y=i32[4,2]{1,2,3,4,5,6,7,8} flat=i32[8]{1,2,3,4,5,6,7,8} "
                 "turned=i32[2,4]{1,3,5,7,2,4,6,8} shared=i32[]{-1} x=i32[4,2]{0,1,2,3,4,5,6,7}");
  kiln_run_options twice = {.outputs = (const char *[]){"flat", "flat"}, .output_count = 2};
  expect_with(MANY_OUTPUTS, twice, FOUR_ROWS, SPLIT,
              "flat=i32[8]{1,2,3,4,5,6,7,8} flat=i32[8]{1,2,3,4,5,6,7,8}");
}

/* An output that was computed elsewhere and then copied would take twice the room. */
static void test_outputs_are_written_in_place(void **state) {
  kiln_session *session = open_replicated(
      "%x = input f32[b,1]; %wide = broadcast %x shape=[b,1000]; %y = exp %wide\n"
      "%z = reduce %y combiner=max axes=[1]; return %y, %z",
      "--memory_limit=1500000");
  kiln_run_options options = {.outputs = (const char *[]){"y"}, .output_count = 1};
  expect_success(try_run(session, options, "x=f32[300,1]{0}", NULL));
  assert_int_equal(stat_of(session, "replicated_runs"), 1);
  expect_error(try_run(session, options, "x=f32[600,1]{0}", NULL), "--memory_limit is 1500000");
  kiln_session_destroy(session);
}

static void test_a_batch_on_a_later_axis(void **state) {
  expect_outcome("%x = input i32[time,b]; %y = scan %x combiner=add axis=0; return %y",
                 "x=i32[2,4]{1,2,3,4,10,20,30,40}", SPLIT, "y=i32[2,4]{1,2,3,4,11,22,33,44}");
}

static void test_an_input_that_broadcasts_along_the_batch(void **state) {
  static const char model[] =
      "%x = input i32[m]; %z = input i32[n]; %p = broadcast %x shape=[broadcast(m,n)]\n"
      "%q = broadcast %z shape=[broadcast(m,n)]; %y = add %p, %q; return %y";
  expect_outcome(model, "x=i32[3]{1,2,3} z=i32[3]{10,20,30}", SPLIT, "y=i32[3]{11,22,33}");
  expect_outcome(model, "x=i32[3]{1,2,3} z=i32[1]{10}", WHOLE, "y=i32[3]{11,12,13}");
}

static void test_each_row_picks_from_its_own_data(void **state) {
  expect_outcome(
      "%x = input i32[b,2]; %i = input i64[b]; %rows = iota dtype=i64 shape=[b]\n"
      "%y = gather %x, %rows, %i; return %y",
      "x=i32[4,2]{0,1,2,3,4,5,6,7} i=i64[4]{1,0,0,1}", SPLIT, "y=i32[4]{1,2,4,7}");
}

static void test_rows_that_mix_run_whole(void **state) {
  expect_outcome(
      "%x = input i32[b]; %m = reduce %x combiner=max axes=[0]; %y = sub %x, %m; return %y",
      "x=i32[3]{1,2,3}", WHOLE, "y=i32[3]{-2,-1,0}");
}

static void test_dead_outputs(void **state) {
  static const char model[] =
      "%x = input i32[b]; %c = input bool[]; %no, %yes = switch %x, %c\n"
      "%y = neg %yes; return %y, %no";
  kiln_run_options only_y = {.outputs = (const char *[]){"y"}, .output_count = 1};
  expect_with(model, only_y, "x=i32[2]{1,2} c=bool[]{1}", SPLIT, "y=i32[2]{-1,-2}");
  expect_with(model, only_y, "x=i32[2]{1,2} c=bool[]{0}", WHOLE,
              "output \"y\" is dead: it lies on a branch that was not taken");
}

static void test_errors_are_those_of_the_whole_run(void **state) {
  expect_outcome("%x = input bool[b]; %t = assert %x name=\"a row is false\"; return %x",
                 "x=bool[4]{1,1,1,0}", WHOLE, "assert: a row is false");
  expect_outcome("%x = input i32[b]; require b <= 3 \"rows\"; return %x", "x=i32[4]{1}", WHOLE,
                 "rows: 4 (b) must be at most 3");
  /* Only the parts are too short. */
  expect_outcome("%x = input i32[b]; require 3 <= b \"rows\"; return %x", "x=i32[3]{1}", WHOLE,
                 "x=i32[3]{1,1,1}");
}

static const char ENDLESS[] =
    "%x = input f32[b]; %seed = input f32[]; %goes = equal %seed, %seed\n"
    "%y, %last = while %goes, %x, %seed : f32[b], f32[] { %v = input f32[b]; %s = input f32[]\n"
    "  %w = neg %v; %t = neg %s; %g = equal %t, %t; return %g, %w, %t }; return %y";

typedef struct interrupter {
  pthread_t caller;
  atomic_bool has_strayed;
  int calls;
} interrupter;

static bool interrupt_third_time(void *context) {
  interrupter *self = context;
  if (!pthread_equal(pthread_self(), self->caller)) self->has_strayed = true;
  return ++self->calls == 3;
}

static void test_cancellation_stops_every_replica(void **state) {
  kiln_session *session = open_replicated(ENDLESS, "");
  const char *inputs = "x=f32[3]{1} seed=f32[]{1}";
  expect_error(try_run(session, (kiln_run_options){.timeout_seconds = 0.02}, inputs, NULL),
               "timeout");
  interrupter host = {pthread_self()};
  kiln_run_options options = {.interrupt = interrupt_third_time, .interrupt_context = &host};
  expect_error(try_run(session, options, inputs, NULL), "interrupted");
  assert_false(host.has_strayed);
  for (host_manner way = 0; way < HOST_MANNER_COUNT; way++) {
    host_pool pool = {way};
    options = lent_by(&pool);
    options.interrupt = interrupt_third_time;
    options.interrupt_context = &(interrupter){0};
    expect_error(try_run(session, options, inputs, NULL), "interrupted");
  }
  expect_run(session, "x=f32[3]{1} seed=f32[]{nan}", "y=f32[3]{1,1,1}");
  assert_int_equal(stat_of(session, "replicated_runs"), 1);
  kiln_session_destroy(session);
}

static void test_replicas_use_borrowed_threads(void **state) {
  kiln_session *session = open_replicated(PRODUCT, "");
  for (host_manner way = 0; way < HOST_MANNER_COUNT; way++) {
    host_pool pool = {way};
    assert_string_equal(outcome_of(session, lent_by(&pool), FIVE_ROWS).text, FIVE_PRODUCTS);
    assert_int_equal(pool.loop_count, 1);
  }
  assert_int_equal(stat_of(session, "replicated_runs"), HOST_MANNER_COUNT);
  kiln_session_destroy(session);
}

static kiln_status *swap_or_run(void *session, int member) {
  for (int i = 0; i < 100; i++) {
    if (member == 0) {
      KILN_RETURN_IF_ERROR(try_assign(session, i % 2 == 0 ? "w=i32[]{2}" : "w=i32[]{1}"));
      continue;
    }
    arrays_text outputs;
    KILN_RETURN_IF_ERROR(try_run(session, (kiln_run_options){0}, "x=i32[3]{1}", &outputs));
    if (strcmp(outputs.text, "y=i32[3]{1,1,1}") == 0) continue;
    if (strcmp(outputs.text, "y=i32[3]{2,2,2}") == 0) continue;
    return kiln_error(KILN_INTERNAL, "got %s", outputs.text);
  }
  return NULL;
}

static void test_replicas_see_one_version_of_the_weights(void **state) {
  kiln_session *session = open_replicated(
      "variable w mutable = i32[]{1}\n%x = input i32[b]; %h = variable name=w\n"
      "%v = read %h : i32[]; %y = mul %x, %v; return %y",
      "");
  run_crew(3, swap_or_run, session);
  assert_int_equal(stat_of(session, "replicated_runs"), 200);
  kiln_session_destroy(session);
}

/* TSan forbids threads in the child of a threaded process unless it is told otherwise. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void) { /* NOLINT */
  return "die_after_fork=0";
}

static void test_a_forked_child_has_replicas(void **state) {
  kiln_session *session = open_replicated(PRODUCT, "");
  expect_run(session, FIVE_ROWS, FIVE_PRODUCTS);
  pid_t child = fork();
  if (child == 0) {
    alarm(DEADLINE_SECONDS);
    arrays_text outputs = outcome_of(session, (kiln_run_options){0}, FIVE_ROWS);
    _exit(strcmp(outputs.text, FIVE_PRODUCTS) == 0 && stat_of(session, "replicated_runs") == 2 ? 0
                                                                                               : 1);
  }
  int outcome = -1;
  assert_int_equal(waitpid(child, &outcome, 0), child);
  assert_int_equal(outcome, 0);
  kiln_session_destroy(session);
}

int main(void) {
  alarm(DEADLINE_SECONDS); /* A replica that is not cancelled hangs. */
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_batches_of_every_size),
      cmocka_unit_test(test_outputs_of_every_kind_are_joined),
      cmocka_unit_test(test_outputs_are_written_in_place),
      cmocka_unit_test(test_a_batch_on_a_later_axis),
      cmocka_unit_test(test_an_input_that_broadcasts_along_the_batch),
      cmocka_unit_test(test_each_row_picks_from_its_own_data),
      cmocka_unit_test(test_rows_that_mix_run_whole),
      cmocka_unit_test(test_dead_outputs),
      cmocka_unit_test(test_errors_are_those_of_the_whole_run),
      cmocka_unit_test(test_cancellation_stops_every_replica),
      cmocka_unit_test(test_replicas_use_borrowed_threads),
      cmocka_unit_test(test_replicas_see_one_version_of_the_weights),
      cmocka_unit_test(test_a_forked_child_has_replicas),
  };
  return RUN_TESTS(tests);
}
