#include "tests/support/session.h"

#include <fenv.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system/cpu.h"

static const char SUM[] =
    "%x = input f32[batch,2]; %y = input f32[batch,2]\n"
    "%sum = add %x, %y; %product = mul %x, %y; return %sum, %product";

static void check_sizes(kiln_session *session) {
  int64_t compilations = stat_of(session, "compilations");
  expect_run(session, "x=f32[1,2]{1,2} y=f32[1,2]{3,4}", "sum=f32[1,2]{4,6} product=f32[1,2]{3,8}");
  expect_run(session, "y=f32[2,2]{2} x=f32[2,2]{1,2,3,4}",
             "sum=f32[2,2]{3,4,5,6} product=f32[2,2]{2,4,6,8}");
  expect_run(session, "x:0=f32[0,2]{} y=f32[0,2]{}", "sum=f32[0,2]{} product=f32[0,2]{}");
  assert_int_equal(stat_of(session, "compilations"), compilations);
  assert_int_equal(stat_of(session, "runs"), 3);
}

static void test_any_size_runs_without_compiling(void **state) {
  check_both_ways(SUM, (kiln_session_options){0}, check_sizes);
}

static void test_signature_describes_ports(void **state) {
  kiln_session *session = open_session(SUM, "--auto_jit=-1");
  const kiln_signature *signature = kiln_session_signature(session, 0);
  assert_null(kiln_session_signature(session, 1));
  assert_int_equal(signature->input_count, 2);
  assert_string_equal(signature->outputs[1].name, "product");
  const kiln_port *input = &signature->inputs[1];
  assert_string_equal(input->name, "y");
  assert_int_equal(input->dtype, KILN_F32);
  assert_int_equal(input->rank, 2);
  assert_int_equal(input->shape[0], -1);
  assert_int_equal(input->shape[1], 2);
  assert_string_equal(input->dimension_names[0], "batch");
  assert_null(input->dimension_names[1]);
  kiln_session_destroy(session);
}

static void test_bad_inputs_are_named(void **state) {
  static const char *const cases[][2] = {
      {"x=f32[1,2]{1}", "input \"y\" is missing: expected f32[?,2]"},
      {"x=f32[1,2]{1} z=f32[1,2]{1}", "unknown input \"z\"; the inputs are: x, y"},
      {"x=f32[1,2]{1} x=f32[1,2]{1}", "input \"x\" is given twice"},
      {"x=f64[1,2]{1} y=f32[1,2]{1}", "input \"x\": expected f32[batch,2], got f64[1,2]"},
      {"x=f32[1,2]{1} y=f32[2]{1}", "input \"y\": expected f32[batch,2], got f32[2]"},
      {"x=f32[1,3]{1} y=f32[1,2]{1}", "input \"x\": expected f32[batch,2], got f32[1,3]"},
      {"x=f32[1,2]{1} y=f32[3,2]{1}", "got f32[3,2]; batch is 1 in input \"x\""},
  };
  kiln_session *session = open_session(SUM, "--auto_jit=-1");
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    expect_run_error(session, cases[i][0], cases[i][1]);
  }
  expect_run(session, "x=f32[1,2]{1} y=f32[1,2]{2}", "sum=f32[1,2]{3,3} product=f32[1,2]{2,2}");
  kiln_session_destroy(session);
}

static void test_malformed_arrays_are_refused(void **state) {
  kiln_session *session = open_session("%x = input f32[n]; return %x", "");
  float data[1] = {0};
  int64_t one = 1;
  const struct {
    kiln_array array;
    const char *message;
  } cases[] = {
      {{"x", KILN_F32, 1, &one, NULL}, "its data is NULL"},
      {{"x", KILN_F32, 1, NULL, data}, "its shape is NULL"},
      {{"x", KILN_F32, 1, &(int64_t){-1}, data}, "negative size"},
      {{"x", KILN_F32, 1, &(int64_t){(int64_t)1 << 32}, data}, "n must be from 0 to 2147483647"},
      {{"x", KILN_F32, -1, &one, data}, "rank -1"},
      {{"x", 0, 1, &one, data}, "0 is not a kiln_dtype"},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    kiln_array *output;
    expect_error(kiln_session_run(session, NULL, &cases[i].array, 1, &output), cases[i].message);
    assert_null(output);
  }
  kiln_session_destroy(session);
}

static void test_positional_unaligned_inputs(void **state) {
  kiln_session *session = open_session(SUM, "");
  _Alignas(float) char bytes[1 + 2 * sizeof(float)];
  memcpy(bytes + 1, (float[]){3, 4}, 2 * sizeof(float));
  kiln_array input = {NULL, KILN_F32, 2, (int64_t[]){1, 2}, bytes + 1};
  kiln_array inputs[] = {input, input, input};
  kiln_array *outputs[2];
  expect_error(kiln_session_run(session, NULL, inputs, 3, outputs), "expected 2 inputs, got 3");
  expect_success(kiln_session_run(session, NULL, inputs, 2, outputs));

  /* Each result outlives the session and the other. */
  kiln_session_destroy(session);
  kiln_array_destroy(outputs[0]);
  assert_string_equal(outputs[1]->name, "product");
  assert_memory_equal(outputs[1]->data, ((float[]){9, 16}), 2 * sizeof(float));
  kiln_array_destroy(outputs[1]);
}

static void test_outputs_are_chosen_by_name(void **state) {
  const char *names[] = {"product", "sum", "product", "nope"};
  kiln_session *session = open_session(SUM, "--auto_jit=-1");
  const char *inputs = "x=f32[1,2]{2} y=f32[1,2]{3}";
  arrays_text got;
  expect_success(try_run(session, (kiln_run_options){.outputs = names, 3}, inputs, &got));
  assert_string_equal(got.text, "product=f32[1,2]{6,6} sum=f32[1,2]{5,5} product=f32[1,2]{6,6}");
  expect_error(try_run(session, (kiln_run_options){.outputs = names, 4}, inputs, NULL),
               "unknown output \"nope\"; the outputs are: sum, product");
  expect_error(try_run(session, (kiln_run_options){.signature = "nope"}, inputs, NULL),
               "unknown signature \"nope\"; the signatures are: main");
  kiln_session_destroy(session);

  session = open_with(SUM, (kiln_session_options){.outputs = names, 1});
  expect_run(session, inputs, "product=f32[1,2]{6,6}");
  kiln_session_destroy(session);
}

static void check_outputs_are_private(kiln_session *session) {
  float data[2] = {1, 2};
  kiln_array input = {"x", KILN_F32, 1, (int64_t[]){2}, data};
  const float expected[][2] = {{1, 2}, {7, 8}, {-1, -2}, {-1, -2}, {-1, -2}};
  for (int round = 0; round < 2; round++) {
    kiln_array *outputs[KILN_COUNT_OF(expected)];
    expect_success(kiln_session_run(session, NULL, &input, 1, outputs));
    for (int i = 0; i < KILN_COUNT_OF(outputs); i++) {
      assert_memory_equal(outputs[i]->data, expected[i], sizeof expected[i]);
      memset((void *)outputs[i]->data, 0, sizeof expected[i]);
      kiln_array_destroy(outputs[i]);
    }
  }
}

static void test_outputs_may_be_inputs_constants_or_repeats(void **state) {
  check_both_ways(
      "%x = input f32[2]; %c = constant f32[2]{7, 8}; %y = neg %x; %r = reshape %y shape=[1,2]\n"
      "return %x, %c, %y, again = %y, %r",
      (kiln_session_options){0}, check_outputs_are_private);
}

static void check_requirement(kiln_session *session) {
  expect_run_error(session, "a=f32[1,2]{1} b=f32[3,1]{1}", "MatMul \"/product\": ");
  expect_run_error(session, "a=f32[1,2]{1} b=f32[3,1]{1}", "2 (k) must equal 3 (l)");
  expect_run(session, "a=f32[1,2]{1,2} b=f32[2,1]{3,4}", "y=f32[1,1]{11}");
}

static void test_requirements_name_their_origin(void **state) {
  check_both_ways(
      "%a = input f32[1,k]; %b = input f32[l,1]\n"
      "%y = dot %a, %b dtype=f32 origins=[MatMul \"/product\"]; return %y",
      (kiln_session_options){0}, check_requirement);
}

static void check_late_sizes(kiln_session *session) {
  expect_run(session, "x=bool[4]{0,1,0,1} n=i64[1]{3}", "y=i64[1,2]{-1,-3} z=i64[3]{0,1,2}");
  expect_run(session, "x=bool[4]{0} n=i64[1]{1}", "y=i64[1,0]{} z=i64[1]{0}");
  expect_run_error(session, "x=bool[4]{1} n=i64[1]{-1}", "must be from 0 to 2147483647, got -1");
  expect_run_error(session, "x=bool[4]{1} n=i64[1]{9}", "9 (length) must be at most 8");
}

static void test_sizes_bound_during_a_run(void **state) {
  check_both_ways(
      "%x = input bool[4]; %n = input i64[1]\n"
      "%where = nonzero %x : i64[1,count]; %y = neg %where\n"
      "%bound = bind_sizes %n elements=[length]; %z = iota dtype=i64 shape=[length]\n"
      "require length <= 8; return %y, %z",
      (kiln_session_options){0}, check_late_sizes);
}

static void check_fault(kiln_session *session) {
  expect_run_error(session, "x=f32[2]{5,6} i=i64[1]{2}", "Gather \"/pick\"");
  expect_run(session, "x=f32[2]{5,6} i=i64[1]{-1}", "y=f32[1]{6}");
}

static void test_a_failed_step_is_named(void **state) {
  check_both_ways(
      "%x = input f32[2]; %i = input i64[1]; %y = gather %x, %i origins=[Gather \"/pick\"]\n"
      "return %y",
      (kiln_session_options){0}, check_fault);
}

static void test_the_float_mode_is_the_sessions_own(void **state) {
  static const char PRODUCT[] = "%x = input f32[1]; %y = input f32[1]; %z = mul %x, %y; return %z";
  kiln_session *plain = open_session(PRODUCT, "");
  kiln_session *flushing = open_session(PRODUCT, "--flush_denormals");
  expect_run(plain, "x=f32[1]{1e-30} y=f32[1]{1e-10}", "z=f32[1]{9.9999e-41}");
  expect_run(flushing, "x=f32[1]{1e-30} y=f32[1]{1e-10}", "z=f32[1]{0}");

  kiln_array huge = {NULL, KILN_F32, 1, (int64_t[]){1}, (float[]){1e30F}};
  kiln_array *output;
  feenableexcept(FE_OVERFLOW);
  uint64_t host_mode = kiln_cpu_float_mode();
  expect_success(kiln_session_run(plain, NULL, (kiln_array[]){huge, huge}, 2, &output));
  assert_int_equal(kiln_cpu_float_mode(), host_mode);
  fedisableexcept(FE_OVERFLOW);
  assert_true(__builtin_isinf(*(const float *)output->data));
  kiln_array_destroy(output);
  kiln_session_destroy(plain);
  kiln_session_destroy(flushing);
}

static void test_bad_options_leave_no_session(void **state) {
  kiln_session *session;
  expect_error(try_open(SUM, (kiln_session_options){.flags = "--nope"}, &session), "unknown flag");
  assert_null(session);
  expect_error(try_open(SUM, (kiln_session_options){.flags = "--target_cpu=z80"}, &session), "z80");
  expect_error(try_open("%y = neg %x", (kiln_session_options){0}, &session), "%x");
  expect_error(kiln_session_create("/no/such/model", NULL, &session), "/no/such/model");
  expect_error(kiln_session_create("model", &(kiln_session_options){0}, &session), "struct_size");

  struct {
    kiln_session_options known;
    int64_t newer;
  } options = {{sizeof options}, 1};
  expect_error(kiln_session_create_from_bytes(SUM, strlen(SUM), &options.known, &session), "lacks");
  options.newer = 0;
  expect_success(kiln_session_create_from_bytes(SUM, strlen(SUM), &options.known, &session));
  kiln_session_destroy(session);
}

static void test_session_flags_follow_the_environments(void **state) {
  setenv("KILN_FLAGS", "--auto_jit=-1 --threads=3", 1);
  kiln_session *session = open_session(SUM, "--threads=5");
  reset_flags_in_environment();
  assert_int_equal(stat_of(session, "clusters"), 0);
  assert_int_equal(stat_of(session, "threads"), 5);
  kiln_session_destroy(session);
}

static const char CHAIN[] =
    "%x = input f32[n]; %a = exp %x; %b = sin %a; %c = cos %b; %d = tanh %c; %y = log %d\n"
    "return %y";

static void test_the_arena_is_packed_by_liveness(void **state) {
  kiln_session *session = open_session(CHAIN, "--auto_jit=-1");
  expect_success(try_run(session, (kiln_run_options){0}, "x=f32[1024]{1}", NULL));
  assert_int_equal(stat_of(session, "arena_bytes"), 2 * 1024 * sizeof(float));
  kiln_session_destroy(session);
}

static void test_memory_limit(void **state) {
  kiln_session *session = open_session(CHAIN, "--auto_jit=-1 --memory_limit=10000");
  expect_run_error(session, "x=f32[2048]{1}", "16384 bytes or more, and --memory_limit is 10000");
  expect_run_error(session, "x=f32[1024]{1}", "12288 bytes or more");
  expect_success(try_run(session, (kiln_run_options){0}, "x=f32[512]{1}", NULL));
  kiln_session_destroy(session);
}

static void test_numerics_checks(void **state) {
  static const char LOG[] = "%x = input f32[2]; %y = log %x origins=[Log \"/log\"]; return %y";
  kiln_session *session = open_session(LOG, "--check_cluster_input_numerics");
  expect_run(session, "x=f32[2]{1,0}", "y=f32[2]{0,-inf}");
  expect_run_error(session, "x=f32[2]{1,inf}", "argument 0 of cluster_0");
  kiln_session_destroy(session);
  session = open_session(LOG, "--check_cluster_output_numerics");
  expect_run(session, "x=f32[2]{1,1}", "y=f32[2]{0,0}");
  expect_run_error(session, "x=f32[2]{1,0}", "element 1 is -inf");
  kiln_session_destroy(session);
}

/* With --fast_math, compiled code does not round the square, and so keeps its last 1. */
static void test_verify_names_the_cluster_that_differs(void **state) {
  kiln_session *session = open_session(
      "%x = input f32[1]; %y = input f32[1]; %square = mul %x, %x; %z = sub %square, %y; return %z",
      "--verify_clusters --fast_math");
  expect_run(session, "x=f32[1]{2} y=f32[1]{3}", "z=f32[1]{1}");
  expect_run_error(session, "x=f32[1]{4097} y=f32[1]{16785408}",
                   "result 0 of cluster_0: element 0 is 1 compiled and 0 op by op");
  kiln_session_destroy(session);
}

static void test_report(void **state) {
  kiln_session *session = open_session(
      "%x = input f32[2,2]; %a = neg %x origins=[Neg \"caf\xE9\"]\n"
      "%b = dot %a, %x dtype=f32; %y = tanh %b mark=do_not_compile; return %y",
      "--contractions=onednn");
  expect_success(try_run(session, (kiln_run_options){.profile = true}, "x=f32[2,2]{1}", NULL));
  expect_success(try_run(session, (kiln_run_options){0}, "x=f32[2,2]{1}", NULL));
  char *text;
  expect_success(kiln_session_report(session, KILN_REPORT_GRAPH | KILN_REPORT_PROFILE, &text));
  json_t *report = json_loads(text, 0, NULL);
  const char *origin, *kernel, *on_onednn, *outside, *reason, *kind;
  int calls, flops;
  assert_int_equal(
      json_unpack(report, "{s:[{s:[{s:s}!], s:[{s:s}!]}!], s:[{s:s}!], s:[{s:s,s:s}!]}", "clusters",
                  "ops", "name", &origin, "kernels", "name", &kernel, "onednn", "primitive",
                  &on_onednn, "outside", "primitive", &outside, "reason", &reason),
      0);
  assert_string_equal(origin, "caf\\xe9");
  assert_string_equal(on_onednn, "dot");
  assert_string_equal(outside, "tanh");
  assert_int_equal(json_unpack(report, "{s:[{}, {s:s, s:i, s:i}, {}!]}", "profile", "kind", &kind,
                               "calls", &calls, "flops", &flops),
                   0);
  assert_string_equal(kind, "onednn");
  assert_int_equal(calls, 1);
  assert_int_equal(flops, 2 * 2 * 2 * 2);
  json_decref(report);
  free(text);
  kiln_session_destroy(session);
}

static void test_dumps(void **state) {
  char *folder = make_test_folder();
  char text[MAX_ARRAYS_TEXT];
  snprintf(text, sizeof text, "--dump_to=%s/new/dump", folder);
  kiln_session_destroy(open_session(CHAIN, text));
  static const char *const files[] = {"1-imported.kiln", "2-optimized.kiln", "3-clustered.kiln",
                                      "kernel-000-map.loop", "kernel-000-map.ll"};
  for (int i = 0; i < KILN_COUNT_OF(files); i++) {
    snprintf(text, sizeof text, "%s/new/dump/%s", folder, files[i]);
    assert_int_equal(access(text, R_OK), 0);
  }
  remove_test_folder(folder);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_any_size_runs_without_compiling),
      cmocka_unit_test(test_signature_describes_ports),
      cmocka_unit_test(test_bad_inputs_are_named),
      cmocka_unit_test(test_malformed_arrays_are_refused),
      cmocka_unit_test(test_positional_unaligned_inputs),
      cmocka_unit_test(test_outputs_are_chosen_by_name),
      cmocka_unit_test(test_outputs_may_be_inputs_constants_or_repeats),
      cmocka_unit_test(test_requirements_name_their_origin),
      cmocka_unit_test(test_sizes_bound_during_a_run),
      cmocka_unit_test(test_a_failed_step_is_named),
      cmocka_unit_test(test_the_float_mode_is_the_sessions_own),
      cmocka_unit_test(test_bad_options_leave_no_session),
      cmocka_unit_test(test_session_flags_follow_the_environments),
      cmocka_unit_test(test_the_arena_is_packed_by_liveness),
      cmocka_unit_test(test_memory_limit),
      cmocka_unit_test(test_numerics_checks),
      cmocka_unit_test(test_verify_names_the_cluster_that_differs),
      cmocka_unit_test(test_report),
      cmocka_unit_test(test_dumps),
  };
  return RUN_TESTS(tests);
}
