/* The map template on rows that are short, or that end in a part of a vector. */
#include <string.h>

#include "tests/support/lowering.h"

#define TEXT(...) kiln_format(&empty_module()->arena, __VA_ARGS__)

static bool last_kernel_has(const char *model, const char *text) {
  const kiln_schedule *schedule = lower_for("avx2", model);
  const kiln_pipeline *last = &schedule->pipelines.items[schedule->pipelines.count - 1];
  const kiln_loop_kernel *kernel = last->calls.items[last->calls.count - 1].kernel;
  return strstr(kiln_loop_kernel_text(kernel), text) != NULL;
}

/* `count` columns of `dtype`, each of them different, side by side. */
static const char *stacked_columns(const char *dtype, const char *rows, int count) {
  const char *model = TEXT("%%c0 = input %s[%s,1];", dtype, rows);
  const char *parts = "%c0";
  for (int i = 1; i < count; i++) {
    model = TEXT("%s %%c%d = add %%c%d, %%c0;", model, i, i - 1);
    parts = TEXT("%s, %%c%d", parts, i);
  }
  return TEXT("%s %%y = concat %s axis=1; return %%y", model, parts);
}

static void a_short_last_axis_is_interleaved(void **state) {
  assert_true(last_kernel_has(stacked_columns("f32", "n", 3), "interleave"));
  assert_false(last_kernel_has(stacked_columns("f32", "n", 9), "interleave"));
  assert_false(last_kernel_has("%x = input f32[n,3]; %y = neg %x; return %y", "interleave"));
}

static void interleaved_columns_agree(void **state) {
  static const kiln_dtype dtypes[] = {KILN_F32, KILN_U8, KILN_I64};
  for (int count = 2; count <= 8; count++) {
    kiln_dtype dtype = dtypes[count % KILN_COUNT_OF(dtypes)];
    for (int64_t rows = 1; rows < 40; rows += 12) {
      kiln_array column = make_matrix(dtype, rows, 1, small_number);
      expect_agreement(stacked_columns(kiln_dtype_name(dtype), "n", count), &column, 1);
    }
    kiln_array column = make_matrix(dtype, 17, 1, small_number);
    expect_agreement(stacked_columns(kiln_dtype_name(dtype), "17", count), &column, 1);
  }
}

static void a_concat_is_one_map_unless_a_part_needs_its_own_loops(void **state) {
  const char *model =
      "%%a = input f32[n,%d]; %%w = input f32[16,16]; %%b = %s; %%y = concat %%a, %%b axis=1;"
      "return %%y";
  assert_string_equal(summarize(lower_for("avx2", TEXT(model, 16, "neg %a"))), "map");
  assert_string_equal(summarize(lower_for("avx2", TEXT(model, 12, "neg %a"))), "map map");
  assert_string_equal(summarize(lower_for("avx2", TEXT(model, 16, "dot %a, %w dtype=f32"))),
                      "pack map contract");
}

static const char *cropped(const char *width) {
  return TEXT(
      "%%x = input f32[5,%s+2]; %%s = slice %%x offsets=[0,1] strides=[1,1] shape=[5,%s];"
      "%%y = neg %%s; return %%y",
      width, width);
}

static void a_remainder_overlaps_and_needs_no_mask(void **state) {
  assert_false(last_kernel_has(cropped("30"), "bool"));
  assert_true(last_kernel_has("%x = input f32[30]; %y = neg %x; return %y", "bool"));
}

static void rows_of_every_width_agree(void **state) {
  const char *symbolic =
      "%x = input f32[5,w]; %c = iota dtype=f32 shape=[5,1] axis=0;"
      "%y = add %x, %c; return %y";
  for (int width = 1; width < 44; width += 3) {
    kiln_array x = make_matrix(KILN_F32, 5, width + 2, small_number);
    expect_agreement(symbolic, &x, 1);
    expect_agreement(cropped(TEXT("%d", width)), &x, 1);
  }
}

/* Multiples of large divisors and their neighbours, and the limits of the type. */
static double hard_dividend(int64_t row, int64_t column) {
  static const double numbers[] = {
      INT32_MAX, INT32_MIN, INT32_MAX - 1, 46341.0 * 46340 - 1, 46341.0 * 46340, -16777217, 0, -1};
  return numbers[row % KILN_COUNT_OF(numbers)];
}

static double hard_divisor(int64_t row, int64_t column) {
  static const double numbers[] = {INT32_MAX, INT32_MIN, 46341, -46340, 3, 1, 0, -1};
  return numbers[column % KILN_COUNT_OF(numbers)];
}

static void integers_divide_exactly(void **state) {
  static const kiln_dtype dtypes[] = {KILN_I32, KILN_U32, KILN_I16, KILN_U16, KILN_I8, KILN_U8};
  kiln_array inputs[] = {make_matrix(KILN_I32, 8, 16, hard_dividend),
                         make_matrix(KILN_I32, 8, 16, hard_divisor)};
  const char *model =
      "%%p = input i32[8,16]; %%q = input i32[8,16]; %%a = cast %%p dtype=%s;"
      "%%b = cast %%q dtype=%s; %%y = %s %%a, %%b; return %%y";
  for (int i = 0; i < KILN_COUNT_OF(dtypes); i++) {
    const char *name = kiln_dtype_name(dtypes[i]);
    expect_agreement(TEXT(model, name, name, "div"), inputs, 2);
    expect_agreement(TEXT(model, name, name, "rem"), inputs, 2);
  }
}

static void short_rows_are_reduced_as_one_axis(void **state) {
  const char *model =
      "%%x = input f32[40000,%d]; %%y = reduce %%x combiner=add axes=[0,1]; return %%y";
  const kiln_size *tasks = lower_for("avx2", TEXT(model, 3))->pipelines.items[0].task_count;
  assert_true(tasks->bounds.high < 100);
  tasks = lower_for("avx2", TEXT(model, 16))->pipelines.items[0].task_count;
  assert_true(kiln_size_is(tasks, 40000));
  kiln_array x = make_matrix(KILN_F32, 40000, 3, small_number);
  expect_agreement(TEXT(model, 3), &x, 1);
}

/* The parts must divide the row without its interleaved axis. */
static void interleaved_rows_are_divided_among_many_threads(void **state) {
  const char *model =
      "%%x = input f32[2,3,%d]; %%t = transpose %%x axes=[0,2,1]; %%y = neg %%t; return %%y";
  static const int lengths[] = {1000, 20000, 50000};
  for (int i = 0; i < KILN_COUNT_OF(lengths); i++) {
    kiln_array x = make_input(KILN_F32, 3, (int64_t[]){2, 3, lengths[i]}, small_number);
    expect_agreement(TEXT(model, lengths[i]), &x, 1);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_short_last_axis_is_interleaved),
      cmocka_unit_test(interleaved_columns_agree),
      cmocka_unit_test(interleaved_rows_are_divided_among_many_threads),
      cmocka_unit_test(a_concat_is_one_map_unless_a_part_needs_its_own_loops),
      cmocka_unit_test(a_remainder_overlaps_and_needs_no_mask),
      cmocka_unit_test(rows_of_every_width_agree),
      cmocka_unit_test(integers_divide_exactly),
      cmocka_unit_test(short_rows_are_reduced_as_one_axis),
  };
  return RUN_TESTS(tests);
}
