#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/crew.h"
#include "tests/support/log.h"
#include "tests/support/session.h"

/* An ONNX model, y = Neg(x), that leaves the rank of x open. Each rank is a signature. */
static const char OPEN_RANK[] =
    "\x08\x08"                                   /* ir_version: 8 */
    "\x42\x02\x10\x0d"                           /* opset_import {version: 13} */
    "\x3a\x23"                                   /* graph */
    "\x0a\x0b\x0a\x01x\x12\x01y\x22\x03Neg"      /*   node {input, output, op_type} */
    "\x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01"  /*   input {name, type {tensor_type {FLOAT}}} */
    "\x62\x09\x0a\x01y\x12\x04\x0a\x02\x08\x01"; /*   output, likewise */

static kiln_session *open_model_with(kiln_session_options options) {
  options.struct_size = sizeof options;
  kiln_session *session;
  expect_success(kiln_session_create_from_bytes(OPEN_RANK, strlen(OPEN_RANK), &options, &session));
  return session;
}

static kiln_session *open_model(const char *flags) {
  return open_model_with((kiln_session_options){.flags = flags});
}

static kiln_status *try_rank(kiln_session *session, int rank) {
  int length = rank == 0 ? 0 : 2 * rank - 1;
  const char *ones = "1,1,1,1,1,1,1,1,1,1,1,1";
  char inputs[MAX_ARRAYS_TEXT];
  char outputs[MAX_ARRAYS_TEXT];
  snprintf(inputs, sizeof inputs, "x=f32[%.*s]{3}", length, ones);
  snprintf(outputs, sizeof outputs, "y=f32[%.*s]{-3}", length, ones);
  arrays_text got;
  KILN_RETURN_IF_ERROR(try_run(session, (kiln_run_options){0}, inputs, &got));
  return strcmp(got.text, outputs) == 0 ? NULL : kiln_error(KILN_INTERNAL, "got %s", got.text);
}

typedef enum outcome { COMPILES, FALLS_BACK, HITS } outcome;

static outcome run_rank(kiln_session *session, int rank) {
  int64_t compiled = stat_of(session, "compiled_signatures");
  int64_t fallbacks = stat_of(session, "fallbacks");
  expect_success(try_rank(session, rank));
  if (stat_of(session, "fallbacks") > fallbacks) return FALLS_BACK;
  return stat_of(session, "compiled_signatures") > compiled ? COMPILES : HITS;
}

static void test_lazy_mode_compiles_the_first_run_and_second_requests(void **state) {
  kiln_session *session = open_model("");
  assert_int_equal(kiln_session_signature(session, 0)->inputs[0].rank, -1);
  assert_int_equal(run_rank(session, 1), COMPILES);
  assert_int_equal(run_rank(session, 2), FALLS_BACK);
  assert_int_equal(run_rank(session, 2), COMPILES);
  assert_int_equal(run_rank(session, 1), HITS);
  assert_int_equal(run_rank(session, 3), FALLS_BACK);
  expect_run_error(session, "x=i32[1]{1}", "input \"x\": expected f32, got i32[1]");
  assert_int_equal(stat_of(session, "signatures"), 3);
  kiln_session_destroy(session);
}

static kiln_session *make_megamorphic(heard_log *log, const char *flags) {
  kiln_session *session = open_model_with(logging_to(log, flags));
  for (int run = 0; run < 2 * 11; run++) {
    expect_success(try_rank(session, run / 2));
  }
  assert_int_equal(stat_of(session, "compiled_signatures"), 11);
  return session;
}

static void test_a_megamorphic_model_stops_compiling(void **state) {
  heard_log log = {0};
  kiln_session *session = make_megamorphic(&log, "");
  expect_heard(&log, "info: the model depends on the rank");
  for (int run = 0; run < 3; run++) {
    assert_int_equal(run_rank(session, 11), FALLS_BACK);
  }
  for (int rank = 0; rank < 11; rank++) {
    assert_int_equal(run_rank(session, rank), HITS);
  }
  for (int run = 0; run < 11 * 50; run++) {
    expect_success(try_rank(session, 0));
  }
  assert_int_equal(run_rank(session, 11), COMPILES);

  kiln_session *strict = make_megamorphic(&log, "--enable_lazy_compilation=false");
  assert_int_equal(run_rank(strict, 11), COMPILES);
  expect_heard(&log, "warning: the inputs have too many signatures");
  assert_int_equal(log.warning_count, 1);
  kiln_session_destroy(strict);
  kiln_session_destroy(session);
}

static void test_the_least_recently_used_signature_is_evicted(void **state) {
  kiln_session *session = open_model("--enable_lazy_compilation=false");
  expect_success(try_rank(session, 1));
  char flags[MAX_ARRAYS_TEXT];
  snprintf(flags, sizeof flags, "--enable_lazy_compilation=false --cache_bytes=%d",
           (int)stat_of(session, "cache_bytes") * 5 / 2);
  kiln_session_destroy(session);

  heard_log log = {0};
  session = open_model_with(logging_to(&log, flags));
  assert_int_equal(run_rank(session, 1), COMPILES);
  assert_int_equal(run_rank(session, 2), COMPILES);
  assert_int_equal(run_rank(session, 1), HITS);
  assert_int_equal(run_rank(session, 3), COMPILES);
  assert_int_equal(stat_of(session, "evictions"), 1);
  expect_heard(&log, "info: the compile cache is full");
  assert_int_equal(run_rank(session, 1), HITS);
  assert_int_equal(run_rank(session, 2), COMPILES);
  kiln_session_destroy(session);
}

static const char NEGATION[] = "%x = input f32[1]; %y = neg %x; return %y";

static void test_async_mode_falls_back_until_the_code_is_ready(void **state) {
  kiln_session *session = open_model("--async_compilation");
  expect_success(try_rank(session, 1));
  while (run_rank(session, 1) != HITS) {
    usleep(1000);
  }
  assert_int_equal(stat_of(session, "compiled_signatures"), 1);
  expect_success(try_rank(session, 2));
  kiln_session_destroy(session);

  session = open_session(NEGATION, "--async_compilation");
  while (stat_of(session, "compiled_signatures") == 0) {
    expect_success(try_rank(session, 1));
    usleep(1000);
  }
  assert_int_equal(run_rank(session, 1), HITS);
  kiln_session_destroy(session);
}

static void test_always_deferring_never_compiles(void **state) {
  kiln_session *session = open_session(NEGATION, "--always_defer_compilation");
  for (int run = 0; run < 3; run++) {
    assert_int_equal(run_rank(session, 1), FALLS_BACK);
  }
  assert_int_equal(stat_of(session, "clusters"), 1);
  assert_int_equal(stat_of(session, "compilations"), 0);
  kiln_session_destroy(session);
}

static kiln_status *run_ranks(void *session, int member) {
  for (int round = 0; round < 12; round++) {
    KILN_RETURN_IF_ERROR(try_rank(session, 1 + (member / 2 + round) % 3));
  }
  return NULL;
}

static void test_one_thread_compiles_each_signature(void **state) {
  static const char *const modes[] = {"", "--enable_lazy_compilation=false"};
  for (int i = 0; i < KILN_COUNT_OF(modes); i++) {
    kiln_session *session = open_model(modes[i]);
    run_crew(4, run_ranks, session);
    assert_int_equal(stat_of(session, "compiled_signatures"), 3);
    kiln_session_destroy(session);
  }
}

static void test_eviction_spares_running_code(void **state) {
  static const char *const modes[] = {"--enable_lazy_compilation=false --cache_bytes=0",
                                      "--async_compilation --cache_bytes=0"};
  for (int i = 0; i < KILN_COUNT_OF(modes); i++) {
    kiln_session *session = open_model(modes[i]);
    run_crew(4, run_ranks, session);
    assert_int_equal(stat_of(session, "runs"), 4 * 12);
    kiln_session_destroy(session);
  }
}

static kiln_status *open_own_session(void *sessions, int member) {
  return try_open(NEGATION, (kiln_session_options){0}, (kiln_session **)sessions + member);
}

static void test_sessions_share_a_kernel_until_the_last_is_gone(void **state) {
  for (int round = 0; round < 2; round++) {
    kiln_session *sessions[4];
    run_crew(KILN_COUNT_OF(sessions), open_own_session, (void *)sessions);
    int64_t compilations = 0;
    for (int i = 0; i < KILN_COUNT_OF(sessions); i++) {
      compilations += stat_of(sessions[i], "compilations");
      expect_success(try_rank(sessions[i], 1));
      kiln_session_destroy(sessions[i]);
    }
    assert_int_equal(compilations, 1);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_lazy_mode_compiles_the_first_run_and_second_requests),
      cmocka_unit_test(test_a_megamorphic_model_stops_compiling),
      cmocka_unit_test(test_the_least_recently_used_signature_is_evicted),
      cmocka_unit_test(test_async_mode_falls_back_until_the_code_is_ready),
      cmocka_unit_test(test_always_deferring_never_compiles),
      cmocka_unit_test(test_one_thread_compiles_each_signature),
      cmocka_unit_test(test_eviction_spares_running_code),
      cmocka_unit_test(test_sessions_share_a_kernel_until_the_last_is_gone),
  };
  return RUN_TESTS(tests);
}
