#include "kiln/partition.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "tests/support/onnx.h"
#include "tests/support/session.h"

typedef struct fixture {
  kiln_file files[2];
  kiln_partition *partition;
} fixture;

static kiln_status *try_divide(fixture *test, const char *model, kiln_session_options options) {
  test->files[0] = make_onnx_model(model);
  options.struct_size = sizeof options;
  size_t file_count = test->files[1].name == NULL ? 1 : 2;
  return kiln_partition_create(test->files, file_count, &options, &test->partition);
}

static fixture divide(const char *model, const char *flags) {
  fixture test = {0};
  expect_success(try_divide(&test, model, (kiln_session_options){.flags = flags}));
  return test;
}

static void release(fixture *test) {
  kiln_partition_destroy(test->partition);
  free((void *)test->files[0].bytes);
}

/* `expected` reads as "[0 1][3]". */
static void expect_groups(const char *model, const char *flags, const char *expected) {
  fixture test = divide(model, flags);
  kiln_arena arena = {0};
  kiln_text text = {&arena};
  const kiln_group *group;
  for (size_t i = 0; (group = kiln_partition_group(test.partition, i)) != NULL; i++) {
    for (size_t j = 0; j < group->node_count; j++) {
      kiln_text_print(&text, j == 0 ? "[%zu" : " %zu", group->nodes[j]);
      assert_null(kiln_partition_refusal(test.partition, group->nodes[j]));
    }
    kiln_text_print(&text, "]");
    kiln_session *session;
    expect_success(kiln_session_create_from_group(test.partition, i, &session));
    kiln_session_destroy(session);
  }
  assert_string_equal(kiln_text_string(&text), expected);
  kiln_arena_release(&arena);
  release(&test);
}

static void expect_refusal(const char *model, size_t node, const char *part_of_reason,
                           bool is_unsupported) {
  fixture test = divide(model, NULL);
  const kiln_refusal *refusal = kiln_partition_refusal(test.partition, node);
  assert_non_null(refusal);
  if (strstr(refusal->reason, part_of_reason) == NULL) fail_msg("got: %s", refusal->reason);
  assert_int_equal(refusal->is_unsupported, is_unsupported);
  release(&test);
}

#define ANY_SIZE "--min_group_size=0 --auto_jit=-1"

static void test_a_path_through_the_host_splits_a_group(void **state) {
  expect_groups("input x n; Neg x > a; my.Op a > b; value b n; Add a b > c; Abs c > y; output y n",
                ANY_SIZE, "[2 3][0]");
  expect_groups("input x n; Neg x > a; my.Op x > b; value b n; Add a b > c; Abs c > y; output y n",
                ANY_SIZE, "[0 2 3]");
}

static void test_groups_never_need_each_other(void **state) {
  expect_groups(
      "input x n; Neg x > a; Abs x > b; my.Op a > p; my.Op b > q; value p n; value q n;"
      "Add a q > y; Add b p > z; output y n; output z n",
      ANY_SIZE, "[0 4][1][5]");
}

static void test_small_groups_are_declined(void **state) {
  const char *model = "input x n n; Transpose x > a; Neg a > y; output y n n";
  expect_groups(model, "--auto_jit=-1", "");
  expect_groups(model, "--auto_jit=-1 --min_group_size=1", "[0 1]");
  expect_refusal(model, 1, "--min_group_size is 2", false);
  expect_groups("input x n n; Abs x > a; Neg a > y; output y n n", "--auto_jit=-1", "[0 1]");
  expect_groups("input x n n; MatMul x x > y; output y n n", "--auto_jit=-1", "[0]");
  expect_groups("input x n; Shape x > s; Mul s s > t; Add t s > u; Expand x u > y; output y m",
                "--auto_jit=-1", "");
}

static void test_thin_convolutions_pay_only_in_numbers(void **state) {
  expect_groups("input x n 128 4; input w 128 128 1; Conv x w > y; output y n 128 4",
                "--auto_jit=-1", "[0]");
#define THIN "input x n 8 4; input w 8 8 1; Conv x w > a; Abs a > b; Neg b > c; Conv c w > d;"
  expect_groups(THIN "output d n 8 4", "--auto_jit=-1", "");
  expect_groups(THIN "output d n 8 4", ANY_SIZE, "[0 1 2 3]");
  expect_groups(THIN "Conv d w > y; output y n 8 4", "--auto_jit=-1", "[0 1 2 3 4]");
#undef THIN
}

static void test_flags_leave_ops_to_the_host(void **state) {
  const char *model = "input x n; Neg x > a; Abs a > b; Neg b > y; output y n";
  expect_groups(model, ANY_SIZE " --cluster_exclude_ops=Abs", "[0][2]");
  expect_groups(model, ANY_SIZE " --ops_to_cluster=Abs", "[1]");
}

static void test_refusals_name_their_cause(void **state) {
  expect_refusal("input x n; my.Op x > y; output y n", 0, "my.Op", true);
  expect_refusal("input x n; Not x > y; output y n", 0, "f32", true);
  expect_refusal("input x ?; Neg x > y; output y ?", 0, "input \"x\": its rank is not known",
                 false);
  expect_refusal("input x n; my.Op x > a; Neg a > y; output y n", 1, "not declared", false);
  expect_refusal("input x n; Less x x > y; output y n", 0, "the f32 tensor", true);
  expect_refusal("input x n; SequenceConstruct x > s; SequenceLength s > y", 1, "sequence", false);
  expect_refusal("input x n; Neg x > y; Abs y > z", 0, "nothing uses", false);
  expect_refusal("input x n; my.Print x >", 0, "no output", true);
  expect_refusal("external w 2; Neg w > y; output y 2", 0, "no such file", true);
}

static kiln_session *open_group(const char *model, const char *flags, size_t index) {
  fixture test = divide(model, flags);
  kiln_session *session;
  expect_success(kiln_session_create_from_group(test.partition, index, &session));
  release(&test);
  return session;
}

static void test_a_shape_keeps_what_is_known_of_it_across_a_cut(void **state) {
  const char *model =
      "input x n 3; input z m; Shape x > s; Neg z > a; Reshape a s > y; output y n 3";
  kiln_session *session = open_group(model, ANY_SIZE " --cluster_exclude_ops=Shape", 0);
  const kiln_port *output = &kiln_session_signature(session, 0)->outputs[0];
  assert_int_equal(output->shape[1], 3);
  expect_run(session, "z=f32[6]{1} s=i64[2]{2,3}", "y=f32[2,3]{-1,-1,-1,-1,-1,-1}");
  kiln_session_destroy(session);
}

static void test_a_known_value_is_no_input(void **state) {
  const char *model = "input x 2 1; input z m; Shape x > s; Reshape z s > y; output y 2 1";
  kiln_session *session = open_group(model, ANY_SIZE " --cluster_exclude_ops=Shape", 0);
  expect_run(session, "z=f32[2]{1,2}", "y=f32[2,1]{1,2}");
  kiln_session_destroy(session);
}

static void test_sessions_outlive_lent_weights(void **state) {
  enum { SIDE = 64, BYTES = sizeof(float[SIDE][SIDE]) };
  static const char *const modes[] = {"",
                                      "--auto_jit=-1",
                                      "--contractions=onednn",
                                      "--async_compilation",
                                      "--always_defer_compilation",
                                      "--verify_clusters",
                                      "--cache_bytes=0"};
  for (int i = 0; i < KILN_COUNT_OF(modes); i++) {
    float *weights = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int j = 0; j < SIDE * SIDE; j++) {
      weights[j] = (float)(j % 2);
    }
    fixture test = {.files[1] = {"w", weights, BYTES}};
    expect_success(try_divide(&test,
                              "input x n 64; external w 64 64; MatMul x w > a; Add a w > b;"
                              "ReduceMax b > y; output y 1 1",
                              (kiln_session_options){.flags = modes[i]}));
    kiln_session *session;
    expect_success(kiln_session_create_from_group(test.partition, 0, &session));
    release(&test);
    assert_true(weights[SIDE * SIDE - 1] == 1);
    mprotect(weights, BYTES, PROT_NONE);

    expect_run(session, "x=f32[1,64]{1}", "y=f32[1,1]{65}");
    expect_run(session, "x=f32[64,64]{2}", "y=f32[1,1]{129}");
    char *report;
    expect_success(kiln_session_report(session, KILN_REPORT_GRAPH, &report));
    free(report);
    kiln_session_destroy(session);
    munmap(weights, BYTES);
  }
}

static void expect_failure(const char *model, kiln_session_options options, const char *message) {
  fixture test = {0};
  expect_error(try_divide(&test, model, options), message);
  assert_null(test.partition);
  release(&test);
}

static void test_bad_calls(void **state) {
  const char *model = "input x n; Neg x > y; output y n";
  expect_failure("input x n; Neg a > y; Neg x > a; output y n", (kiln_session_options){0},
                 "comes before the node that gives its input \"a\"");
  expect_failure("input x n; Neg x > y; my.Op x > y; output y n", (kiln_session_options){0},
                 "\"y\" is defined twice");
  expect_failure(model, (kiln_session_options){.flags = "--min_group_sise=1"}, "--min_group_size");
  expect_failure(model, (kiln_session_options){.outputs = &model, .output_count = 1}, "outputs");

  kiln_partition *partition;
  expect_error(kiln_partition_create(NULL, 0, NULL, &partition), "the model's file");
  expect_error(kiln_partition_create(&(kiln_file){"m", "", 0}, 1, NULL, &partition), "no graph");

  fixture test = divide(model, NULL);
  kiln_session *session;
  expect_error(kiln_session_create_from_group(test.partition, 0, &session), "no group 0");
  assert_null(kiln_partition_refusal(test.partition, 1));
  release(&test);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_a_path_through_the_host_splits_a_group),
      cmocka_unit_test(test_groups_never_need_each_other),
      cmocka_unit_test(test_small_groups_are_declined),
      cmocka_unit_test(test_thin_convolutions_pay_only_in_numbers),
      cmocka_unit_test(test_flags_leave_ops_to_the_host),
      cmocka_unit_test(test_refusals_name_their_cause),
      cmocka_unit_test(test_a_shape_keeps_what_is_known_of_it_across_a_cut),
      cmocka_unit_test(test_a_known_value_is_no_input),
      cmocka_unit_test(test_sessions_outlive_lent_weights),
      cmocka_unit_test(test_bad_calls),
  };
  return RUN_TESTS(tests);
}
