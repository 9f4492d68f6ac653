/* Reductions that share their loops, and searches, whose accumulators are coupled. */
#include <math.h>

#include "lower/ir/loop.h"
#include "tests/support/lowering.h"

static const char *with_input(const char *type, const char *nodes) {
  return kiln_format(&empty_module()->arena, "%%x = input %s; %s", type, nodes);
}

static void expect_stages(const char *type, const char *nodes, const char *expected) {
  assert_string_equal(summarize(lower_for("avx2", with_input(type, nodes))), expected);
}

static int count_buffers(const kiln_schedule *schedule, kiln_storage_kind kind) {
  int count = 0;
  for (int i = 0; i < schedule->buffers.count; i++) {
    count += schedule->buffers.items[i].kind == kind;
  }
  return count;
}

static const char MOMENTS[] =
    "%s = reduce %x combiner=add axes=[1]; %p = mul %x, %x; %q = reduce %p combiner=add axes=[1];"
    "%c = sub %x, %s; %y = mul %c, %q; return %y";

static void moments_are_one_stage_with_two_strips(void **state) {
  const char *model = with_input("f32[n,100]", MOMENTS);
  const kiln_schedule *schedule = lower_for("avx2", model);
  assert_string_equal(summarize(schedule), "reduce+map");
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_STRIP), 2);
  expect_agreement(model, (kiln_array[]){make_matrix(KILN_F32, 999, 100, small_number)}, 1);
}

static void what_only_siblings_read_is_not_stored(void **state) {
  const kiln_schedule *schedule =
      lower_for("avx2", with_input("f32[n,100]",
                                   "%e = exp %x; %a = reduce %e combiner=min axes=[1];"
                                   "%b = reduce %e combiner=max axes=[1]; return %a, %b"));
  assert_string_equal(summarize(schedule), "reduce");
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_TEMPORARY), 0);
}

static void partial_results_are_folded_together_too(void **state) {
  const char *range =
      "%a = reduce %x combiner=min axes=[0,1]; %b = reduce %x combiner=max axes=[0,1];"
      "%y = concat %a, %b axis=0; return %y";
  expect_stages("f32[300,100]", range, "reduce reduce+map map");
  expect_agreement(with_input("f32[300,100]", range),
                   (kiln_array[]){make_matrix(KILN_F32, 300, 100, small_tenths)}, 1);
  expect_stages("f32[1,200000]", range, "reduce reduce+map map");
  expect_agreement(with_input("f32[1,200000]", range),
                   (kiln_array[]){make_matrix(KILN_F32, 1, 200000, small_tenths)}, 1);
}

static void an_extreme_and_its_position_are_one_stage(void **state) {
  expect_stages("f32[n,100]",
                "%a = reduce %x combiner=max axes=[1]; %b = arg_reduce %x combiner=max axis=1;"
                "return %a, %b",
                "reduce");
}

static void a_reader_of_either_result_can_end_the_pipeline(void **state) {
  const char *const results[][2] = {{"%a", "%b"}, {"%b", "%a"}};
  for (int i = 0; i < KILN_COUNT_OF(results); i++) {
    const char *nodes = kiln_format(
        &empty_module()->arena,
        "%%a = reduce %%x combiner=add axes=[1]; %%b = reduce %%x combiner=max axes=[1];"
        "%%r = slice %s offsets=[999,0] strides=[-1,1] shape=[1000,1];"
        "%%c = sub %%x, %s; %%y = sub %%c, %%r; return %%y",
        results[i][0], results[i][1]);
    expect_stages("f32[1000,100]", nodes, "reduce map");
    expect_agreement(with_input("f32[1000,100]", nodes),
                     (kiln_array[]){make_matrix(KILN_F32, 1000, 100, small_number)}, 1);
  }
}

static void near_misses_keep_their_own_stages(void **state) {
  static const char *const cases[][2] = {
      /* Other axes. */
      {"%b = reduce %x combiner=max axes=[0]", "reduce reduce"},
      /* The second needs the first. */
      {"%c = mul %x, %a; %b = reduce %c combiner=max axes=[1]", "reduce+reduce"},
      /* Nothing is read in common. */
      {"%b = reduce %w combiner=max axes=[1]", "reduce reduce"},
      /* The common value is read at other indices. */
      {"%t = transpose %x axes=[1,0]; %b = reduce %t combiner=max axes=[1]", "reduce reduce"},
      /* The second needs a value that is stored after the first. */
      {"%m = reduce %w combiner=max axes=[0]; %c = mul %x, %m;"
       "%b = reduce %c combiner=max axes=[1]",
       "reduce reduce reduce"},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *nodes = kiln_format(
        &empty_module()->arena,
        "%%w = input f32[64,64]; %%a = reduce %%x combiner=add axes=[1]; %s; return %%a, %%b",
        cases[i][0]);
    expect_stages("f32[64,64]", nodes, cases[i][1]);
  }
  expect_stages("f32[n,3]", MOMENTS, "reduce+reduce+map");
}

static void registers_limit_the_siblings(void **state) {
  const char *model =
      with_input("f32[n,100]",
                 "%a = reduce %x combiner=add axes=[1]; %b = reduce %x combiner=max axes=[1];"
                 "%c = reduce %x combiner=min axes=[1]; return %a, %b, %c");
  assert_string_equal(summarize(lower_for("avx2", model)), "reduce reduce");
  assert_string_equal(summarize(lower_for("avx512", model)), "reduce");
}

static bool fuses_products(const char *second_terms) {
  const char *nodes = kiln_format(&empty_module()->arena,
                                  "%%p = mul %%x, %%x; %%a = reduce %%p combiner=add axes=[1];"
                                  "%%b = reduce %s combiner=max axes=[1]; return %%a, %%b",
                                  second_terms);
  const kiln_schedule *schedule = lower_for("avx2", with_input("f32[n,64]", nodes));
  assert_string_equal(summarize(schedule), "reduce");
  return strstr(schedule->pipelines.items[0].calls.items[0].kernel->text, "fma") != NULL;
}

static void a_product_that_a_sibling_sees_is_rounded(void **state) {
  assert_true(fuses_products("%x"));
  assert_false(fuses_products("%p"));
}

/* Rows of ties, of one infinity, and with NaN early, late or twice. */
static double awkward(int64_t row, int64_t column) {
  switch (row % 6) {
    case 0:
      return -INFINITY;
    case 1:
      return INFINITY;
    case 2:
      return column % 33 == row % 33 ? NAN : small_number(row, column);
    case 3:
      return column % 2 == 0 ? 0.0 : -0.0;
    default:
      return small_number(row, column);
  }
}

static double zero_or_one(int64_t row, int64_t column) {
  return row % 3 == 0 ? 0 : row % 3 == 1 || small_number(row, column) > 6;
}

static void expect_searches_agree(kiln_dtype dtype, pattern *element) {
  static const int lengths[] = {3, 70};
  for (int axis = 0; axis < 2; axis++) {
    const char *model =
        kiln_format(&empty_module()->arena,
                    "%%x = input %s[m,n]; %%a = arg_reduce %%x combiner=max axis=%d;"
                    "%%b = arg_reduce %%x combiner=min axis=%d reverse=1;"
                    "%%c = arg_reduce %%x combiner=min axis=%d;"
                    "%%d = arg_reduce %%x combiner=max axis=%d reverse=1;"
                    "%%y = concat %%a, %%b, %%c, %%d axis=%d; return %%y",
                    kiln_dtype_name(dtype), axis, axis, axis, axis, axis);
    for (int i = 0; i < KILN_COUNT_OF(lengths); i++) {
      expect_agreement(model, (kiln_array[]){make_matrix(dtype, 40, lengths[i], element)}, 1);
    }
  }
}

static void searches_settle_ties_and_nan_as_the_c_kernel_does(void **state) {
  expect_searches_agree(KILN_F32, awkward);
  expect_searches_agree(KILN_BOOL, zero_or_one);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(moments_are_one_stage_with_two_strips),
      cmocka_unit_test(what_only_siblings_read_is_not_stored),
      cmocka_unit_test(partial_results_are_folded_together_too),
      cmocka_unit_test(an_extreme_and_its_position_are_one_stage),
      cmocka_unit_test(a_reader_of_either_result_can_end_the_pipeline),
      cmocka_unit_test(near_misses_keep_their_own_stages),
      cmocka_unit_test(registers_limit_the_siblings),
      cmocka_unit_test(a_product_that_a_sibling_sees_is_rounded),
      cmocka_unit_test(searches_settle_ties_and_nan_as_the_c_kernel_does),
  };
  return RUN_TESTS(tests);
}
