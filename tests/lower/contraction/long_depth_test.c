/* Deep contractions of floats: which have their depth blocked, and that every chunk is summed once.
   The numbers are small and whole, so all sums are exact. */
#include "tests/support/lowering.h"

static kiln_arena *arena;

/* Only a blocked depth has totals in a thread's scratch memory. */
static bool is_blocked(const char *target, const char *model) {
  const kiln_schedule *schedule = lower_for(target, model);
  for (int i = 0; i < schedule->buffers.count; i++) {
    if (schedule->buffers.items[i].fixed_bytes > 0) return true;
  }
  return false;
}

static const char *dot_model(const char *rows, int depth, int columns) {
  const char *type = kiln_format(arena, "f32[%d,%d]", depth, columns);
  return kiln_format(arena,
                     "%%x = input f32[%s,%d]; %%w = %s; %%d = dot %%x, %%w dtype=f32; "
                     "%%y = abs %%d; return %%y",
                     rows, depth, constant_text(type, depth, columns, small_number));
}

static void a_deep_dot_is_blocked_for_any_number_of_rows(void **state) {
  enum { DEPTH = 1300, COLUMNS = 100 };
  const char *model = dot_model("n", DEPTH, COLUMNS);
  assert_true(is_blocked("avx2", model));
  assert_true(is_blocked("avx512", model));
  static const int row_counts[] = {1, 5, 23, 131, 271};
  for (int i = 0; i < KILN_COUNT_OF(row_counts); i++) {
    kiln_array input = make_matrix(KILN_F32, row_counts[i], DEPTH, small_number);
    expect_agreement(model, &input, 1);
  }
  kiln_array input = make_matrix(KILN_F32, 29, DEPTH, small_number);
  expect_agreement(dot_model("29", DEPTH, COLUMNS), &input, 1);
}

static void a_shallow_dot_or_a_single_tile_is_not_blocked(void **state) {
  assert_false(is_blocked("avx512", dot_model("n", 1024, 100)));
  assert_false(is_blocked("avx512", dot_model("2", 1300, 100)));
}

/* So many chunks have totals of f64, and those of f64 are compensated. */
static void a_computed_right_operand_may_have_any_depth(void **state) {
  enum { ROWS = 15, DEPTH = 17000, COLUMNS = 20 };
  static const kiln_dtype dtypes[] = {KILN_F32, KILN_F64};
  for (int i = 0; i < KILN_COUNT_OF(dtypes); i++) {
    const char *name = kiln_dtype_name(dtypes[i]);
    const char *model = kiln_format(arena,
                                    "%%x = input %s[n,%d]; %%w = input %s[%d,%d]; "
                                    "%%y = dot %%x, %%w dtype=%s; return %%y",
                                    name, DEPTH, name, DEPTH, COLUMNS, name);
    assert_true(is_blocked("avx2", model));
    kiln_array inputs[] = {make_matrix(dtypes[i], ROWS, DEPTH, small_number),
                           make_matrix(dtypes[i], DEPTH, COLUMNS, small_number)};
    expect_agreement(model, inputs, KILN_COUNT_OF(inputs));
  }
}

/* With 120 channels a chunk is two taps or one. With 300 it is a part of one tap. */
static void a_convolution_is_cut_along_its_taps_or_its_channels(void **state) {
  enum { TAPS = 9, COLUMNS = 88 };
  static const int channel_counts[] = {120, 300};
  for (int i = 0; i < KILN_COUNT_OF(channel_counts); i++) {
    int channels = channel_counts[i];
    const char *type = kiln_format(arena, "f32[3,3,%d,%d]", channels, COLUMNS);
    const char *model =
        kiln_format(arena,
                    "%%x = input f32[1,7,5,%d]; %%w = %s; %%y = convolution %%x, %%w dtype=f32 "
                    "groups=1 strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[7,5]; return %%y",
                    channels, constant_text(type, (int64_t)TAPS * channels, COLUMNS, small_number));
    assert_true(is_blocked("avx512", model));
    kiln_array input = make_input(KILN_F32, 4, (int64_t[]){1, 7, 5, channels}, small_number);
    expect_agreement(model, &input, 1);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_deep_dot_is_blocked_for_any_number_of_rows),
      cmocka_unit_test(a_shallow_dot_or_a_single_tile_is_not_blocked),
      cmocka_unit_test(a_computed_right_operand_may_have_any_depth),
      cmocka_unit_test(a_convolution_is_cut_along_its_taps_or_its_channels),
  };
  arena = &empty_module()->arena;
  return RUN_TESTS(tests);
}
