/* Programs stand alone: a session destroys its modules, and then runs and reports. Freed memory is
   overwritten here, so that a pointer into a module shows even without a sanitizer. */
#include "tests/support/session.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "graph/graph.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these their names. */
__typeof__(kiln_module_create) __real_kiln_module_create, __wrap_kiln_module_create;
__typeof__(kiln_module_destroy) __real_kiln_module_destroy, __wrap_kiln_module_destroy;
/* NOLINTEND(bugprone-reserved-identifier) */

static atomic_int live_modules;

kiln_status *__wrap_kiln_module_create(kiln_evaluator *evaluate, kiln_module **out_module) {
  KILN_RETURN_IF_ERROR(__real_kiln_module_create(evaluate, out_module));
  live_modules++;
  return NULL;
}

void __wrap_kiln_module_destroy(kiln_module *module) {
  __real_kiln_module_destroy(module);
  if (module != NULL) live_modules--;
}

static const char MODEL[] =
    "%x = input f32[batch,2]; %i = input i64[batch]\n"
    "%w = constant f32[2,2]{1,2,3,4}; %table = constant f32[3,2]{10,20,30,40,50,60}\n"
    "%d = dot %x, %w dtype=f32 origins=[MatMul \"project\"]\n"
    "%g = gather %table, %i origins=[Gather \"look_up\"]\n"
    "%s = add %d, %g; %y = scan %s combiner=add axis=1 origins=[CumSum \"total\"]; return %y";

static void expect_in_report(kiln_session *session, const char *part) {
  char *text;
  unsigned parts = KILN_REPORT_GRAPH | KILN_REPORT_PROFILE | KILN_REPORT_CODE;
  expect_success(kiln_session_report(session, parts, &text));
  if (strstr(text, part) == NULL) fail_msg("the report lacks %s", part);
  free(text);
}

static void expect_to_work_without_module(kiln_session *session) {
  assert_int_equal(live_modules, 0);
  const kiln_port *input = &kiln_session_signature(session, 0)->inputs[0];
  assert_string_equal(input->name, "x");
  assert_string_equal(input->dimension_names[0], "batch");

  expect_run(session, "x=f32[2,2]{1,0,0,1} i=i64[2]{0,2}", "y=f32[2,2]{11,33,53,117}");
  expect_run_error(session, "x=f32[1,2]{1} i=i64[1]{3}", "Gather \"look_up\": index 3");
  expect_run_error(session, "x=f32[1,2]{1} i=i64[2]{0}", "batch is 1 in input \"x\"");

  kiln_run_options profiled = {.profile = true};
  expect_success(try_run(session, profiled, "x=f32[1,2]{1} i=i64[1]{0}", NULL));
  expect_in_report(session, "{\"op\":\"MatMul\",\"name\":\"project\"}");
  expect_in_report(session, "\"primitive\":\"scan\",\"type\":\"f32[batch,2]\"");
  expect_in_report(session, "\"calls\":1");
}

static void test_every_kind_of_tier_outlives_its_module(void **state) {
  static const char *const cases[][2] = {
      {"", "\"assembly\":\""},
      {"--verify_clusters --check_cluster_output_numerics", "\"name\":\"check\""},
      {"--contractions=onednn", "\"onednn\":[{\"primitive\":\"dot\""},
      {"--always_defer_compilation", "its cluster has not been compiled"},
      {"--replicas=2 --threads=2", "\"count\":2,\"batch\":\"batch\""},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    kiln_session *session = open_session(MODEL, cases[i][0]);
    expect_to_work_without_module(session);
    expect_in_report(session, cases[i][1]);
    kiln_session_destroy(session);
  }
}

static void test_a_background_compilation_destroys_its_module(void **state) {
  enum { PAUSE_MICROSECONDS = 1000, MOST_PAUSES = 60 * 1000 };
  kiln_session *session = open_session(MODEL, "--async_compilation");
  for (int i = 0; live_modules > 0 && i < MOST_PAUSES; i++) {
    expect_run(session, "x=f32[1,2]{1,0} i=i64[1]{0}", "y=f32[1,2]{11,33}");
    usleep(PAUSE_MICROSECONDS);
  }
  expect_to_work_without_module(session);
  assert_true(stat_of(session, "kernels") > 0);
  kiln_session_destroy(session);
}

static void test_states_outlive_their_module(void **state) {
  static const char model[] =
      "%x = input f32[n]; %past = input f32[n]; %next = add %x, %past; %y = neg %next\n"
      "return %y, %next";
  kiln_session_options options = {.states = &(kiln_state){"past", "next"}, .state_count = 1};
  kiln_session *session = open_with(model, options);
  assert_int_equal(live_modules, 0);
  expect_run(session, "x=f32[2]{1,2}", "y=f32[2]{-1,-2}");
  expect_variables(session, "past=f32[2]{1,2}");
  expect_success(kiln_session_reset(session));
  expect_run(session, "x=f32[3]{1,2,3}", "y=f32[3]{-1,-2,-3}");
  kiln_session_destroy(session);
}

/* An ONNX model, y = Neg(x), that leaves the rank of x open. Each rank is a signature. */
static const char OPEN_RANK[] =
    "\x08\x08"                                   /* ir_version: 8 */
    "\x42\x02\x10\x0d"                           /* opset_import {version: 13} */
    "\x3a\x23"                                   /* graph */
    "\x0a\x0b\x0a\x01x\x12\x01y\x22\x03Neg"      /*   node {input, output, op_type} */
    "\x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01"  /*   input {name, type {tensor_type {FLOAT}}} */
    "\x62\x09\x0a\x01y\x12\x04\x0a\x02\x08\x01"; /*   output, likewise */

static void test_a_signature_keeps_its_module_only_until_it_is_compiled(void **state) {
  kiln_session *session;
  expect_success(kiln_session_create_from_bytes(OPEN_RANK, strlen(OPEN_RANK), NULL, &session));
  assert_int_equal(live_modules, 0);
  expect_run(session, "x=f32[1]{3}", "y=f32[1]{-3}");
  assert_int_equal(live_modules, 0);
  expect_run(session, "x=f32[1,1]{3}", "y=f32[1,1]{-3}");
  assert_int_equal(live_modules, 1);
  expect_run(session, "x=f32[1,1]{4}", "y=f32[1,1]{-4}");
  assert_int_equal(live_modules, 0);
  expect_in_report(session, "\"op\":\"Neg\"");
  kiln_session_destroy(session);
}

int main(void) {
  enum { FREED_BYTE = 0xA5 };
  mallopt(M_PERTURB, FREED_BYTE);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_every_kind_of_tier_outlives_its_module),
      cmocka_unit_test(test_a_background_compilation_destroys_its_module),
      cmocka_unit_test(test_states_outlive_their_module),
      cmocka_unit_test(test_a_signature_keeps_its_module_only_until_it_is_compiled),
  };
  return RUN_TESTS(tests);
}
