/* Products of bytes, of blocks of codes and of pruned weights: which form each takes, and that it
   gives what op-by-op execution gives. Floats here are small whole numbers, so all sums are exact.
 */
#include <math.h>

#include "tests/support/lowering.h"
#include "tests/support/random.h"

enum { DEPTH = 128, COLUMNS = 72, PRUNED_BLOCK = 16 };

static kiln_arena *arena;
static random_source source;

static double between(int64_t low, int64_t high) {
  return (double)random_between(&source, low, high);
}

static double any_byte(int64_t row, int64_t column) {
  return between(0, UINT8_MAX);
}

/* The worst for a saturating sum. */
static double mostly_highest_byte(int64_t row, int64_t column) {
  return random_one_in(&source, 4) ? 0 : UINT8_MAX;
}

static double extreme_weight(int64_t row, int64_t column) {
  return random_one_in(&source, 2) ? INT8_MIN : INT8_MAX;
}

static double seven_bit_weight(int64_t row, int64_t column) {
  return between(-64, 64);
}

/* A pair of 64 and 65 is the least that may overflow. */
static double rarely_large_weight(int64_t row, int64_t column) {
  if (row / 2 % 23 != 1 || column % 37 != 0) return small_number(row, column);
  return (column % 2 == 0 ? 1 : -1) * (double)(64 + row % 2);
}

static double power_of_two(int64_t row, int64_t column) {
  return ldexp(1, (int)between(-1, 0));
}

static double zero_point(int64_t row, int64_t column) {
  return between(0, 3);
}

static double pruned_weight(int64_t row, int64_t column) {
  bool is_kept = (row / PRUNED_BLOCK + 3 * (column / PRUNED_BLOCK)) % 9 == 0;
  return small_number(row, column) * is_kept;
}

static double scattered_zeros(int64_t row, int64_t column) {
  return random_one_in(&source, 2) ? 0 : small_number(row, column);
}

static double rarely_infinite(int64_t row, int64_t column) {
  if (row % 5 == 2 && column == 3 * row % DEPTH) return row % 2 == 0 ? INFINITY : NAN;
  return small_number(row, column);
}

/* That of the list, if there is one; else of the first panels. */
static kiln_panel_layout layout_for(const char *target, const char *model) {
  const kiln_schedule *schedule = lower_for(target, model);
  kiln_panel_layout found = {0};
  for (int i = 0; i < schedule->buffers.count; i++) {
    kiln_panel_layout layout = schedule->buffers.items[i].layout;
    if (found.width == 0 || layout.listing != KILN_LIST_NOTHING) found = layout;
  }
  return found;
}

static const char *dot_model(const char *left, const char *right, int depth, pattern *weight) {
  const char *type = kiln_format(arena, "%s[%d,%d]", right, depth, COLUMNS);
  return kiln_format(
      arena, "%%x = input %s[n,%d]; %%w = %s; %%y = dot %%x, %%w dtype=%s; return %%y", left, depth,
      constant_text(type, depth, COLUMNS, weight), left[0] == 'u' ? "i32" : left);
}

static const char *convolution_model(const char *left, const char *right, int channels, int groups,
                                     pattern *weight) {
  enum { TAPS = 9 };
  const char *type = kiln_format(arena, "%s[3,3,%d,%d]", right, channels / groups, COLUMNS);
  return kiln_format(
      arena,
      "%%x = input %s[2,9,7,%d]; %%w = %s; %%y = convolution %%x, %%w dtype=%s "
      "groups=%d strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[9,7]; return %%y",
      left, channels, constant_text(type, TAPS * channels / groups, COLUMNS, weight),
      left[0] == 'u' ? "i32" : left, groups);
}

static void bytes_are_summed_in_16_bits_as_far_as_their_weights_allow(void **state) {
  static const struct {
    pattern *weight;
    int bundle_rows;
  } cases[] = {{small_number, KILN_MAX_BUNDLE_ROWS},
               {rarely_large_weight, KILN_MAX_BUNDLE_ROWS},
               {seven_bit_weight, 1},
               {extreme_weight, 0}};
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *model = dot_model("u8", "i8", DEPTH, cases[i].weight);
    int bytes_per_lane = cases[i].bundle_rows > 0 ? KILN_BYTES_PER_LANE : 2;
    assert_int_equal(layout_for("avx2", model).lane_depth, bytes_per_lane);
    assert_int_equal(layout_for("avx2", model).bundle_rows, cases[i].bundle_rows);
    assert_int_equal(layout_for("avxvnni", model).listing, KILN_LIST_NOTHING);
    expect_agreement(model, (kiln_array[]){make_matrix(KILN_U8, 23, DEPTH, mostly_highest_byte)},
                     1);
  }
}

static void the_list_takes_exactly_the_steps_that_may_overflow(void **state) {
  enum { WIDTH = 4, FIRST = 1, SECOND = 2 };
  static const struct {
    int8_t steps[2][WIDTH * KILN_BYTES_PER_LANE];
    unsigned of_one, of_two;
  } cases[] = {
      {{{64, 64, -64, -64}}, 0, 0},
      {{{64, 65}}, FIRST, FIRST},
      {{{[14] = -1, -128}}, FIRST, FIRST},
      {{{127, -128, 127, -128}}, 0, 0},
      {{{127, 0}, {1, -128}}, 0, 0},
      {{{127, 0}, {2, -128}}, 0, FIRST},
      {{{127, 0}, {0, 0, 127, 0}}, 0, 0},
      {{{1, 1}, {64, 65}}, 0, SECOND},
      {{{64, 65}, {0, 0, 64, 65}}, FIRST, FIRST | SECOND},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    kiln_panel_layout layout = {WIDTH, KILN_BYTES_PER_LANE, KILN_LIST_LARGE, 1};
    assert_int_equal(kiln_listed_panel_rows(&layout, KILN_I8, cases[i].steps), cases[i].of_one);
    layout.bundle_rows = 2;
    assert_int_equal(kiln_listed_panel_rows(&layout, KILN_I8, cases[i].steps), cases[i].of_two);
  }
}

static void a_depth_that_fills_no_lane_is_padded(void **state) {
  const char *model = dot_model("u8", "i8", 13, seven_bit_weight);
  assert_int_equal(layout_for("avx2", model).lane_depth, KILN_BYTES_PER_LANE);
  expect_agreement(model, (kiln_array[]){make_matrix(KILN_U8, 5, 13, any_byte)}, 1);
  /* The optimizer makes unsigned weights signed. These are large, so they multiply as words. */
  assert_int_equal(layout_for("avx2", dot_model("u8", "u8", DEPTH, any_byte)).lane_depth, 2);
  assert_int_equal(layout_for("avx2", dot_model("u16", "u16", DEPTH, any_byte)).lane_depth, 1);
}

static void computed_bytes_are_exact(void **state) {
  kiln_array inputs[] = {make_input(KILN_U8, 3, (int64_t[]){2, 7, 19}, mostly_highest_byte),
                         make_input(KILN_I8, 3, (int64_t[]){2, 19, 21}, extreme_weight)};
  expect_agreement(
      "%x = input u8[2,m,k]; %w = input i8[2,k,n]; %y = dot %x, %w dtype=i32; return %y", inputs,
      2);
}

static void bytes_that_lie_apart_are_brought_together_first(void **state) {
  const char *format =
      "%%b = input u8[8,8,8]; %%x = transpose %%b axes=%s; %%w = %s; %%y = dot %%x, %%w dtype=i32; "
      "return %%y";
  const char *weights = constant_text("i8[1,8,16]", 8, 16, small_number);
  const char *apart = kiln_format(arena, format, "[0,2,1]", weights);
  assert_string_equal(summarize(lower_for("avx2", apart)), "map+contract");
  expect_agreement(apart, (kiln_array[]){make_input(KILN_U8, 3, (int64_t[]){8, 8, 8}, any_byte)},
                   1);
  const char *adjacent = kiln_format(arena, format, "[1,0,2]", weights);
  assert_string_equal(summarize(lower_for("avx2", adjacent)), "contract");
}

static double extreme_word(int64_t row, int64_t column) {
  return random_one_in(&source, 2) ? INT16_MIN : between(INT16_MIN, INT16_MAX);
}

static void words_are_multiplied_in_pairs(void **state) {
  const char *model = kiln_format(
      arena, "%%x = input i16[n,20]; %%w = %s; %%y = dot %%x, %%w dtype=i32; return %%y",
      constant_text("i16[20,21]", 20, 21, extreme_word));
  assert_int_equal(layout_for("avx2", model).lane_depth, 2);
  kiln_array inputs[] = {make_matrix(KILN_I16, 7, 20, extreme_word),
                         make_matrix(KILN_I16, 20, 21, extreme_word)};
  expect_agreement(model, inputs, 1);
  expect_agreement(
      "%x = input i16[m,20]; %w = input i16[20,n]; %y = dot %x, %w dtype=i32; return %y", inputs,
      2);
}

static void convolutions_of_bytes_are_exact(void **state) {
  static const int channels_and_groups[][2] = {{32, 1}, {3, 1}, {32, 2}, {6, 2}};
  for (int i = 0; i < KILN_COUNT_OF(channels_and_groups); i++) {
    int channels = channels_and_groups[i][0];
    kiln_array image = make_input(KILN_U8, 4, (int64_t[]){2, 9, 7, channels}, mostly_highest_byte);
    expect_agreement(
        convolution_model("u8", "i8", channels, channels_and_groups[i][1], rarely_large_weight),
        &image, 1);
  }
}

/* `left` is the text that gives %x. */
static const char *deep_blocks_model(int depth, const char *left, int bits, int block,
                                     bool has_zero_points) {
  int blocks = depth / block;
  int bytes = block * bits / 8;
  const char *parameters = kiln_format(arena, "f32[%d,%d]", COLUMNS, blocks);
  return kiln_format(
      arena,
      "%s; %%codes = %s; %%scales = %s; %%zeros = %s;"
      "%%w = dequantize_blocks %%codes, %%scales, %%zeros bits=%d; %%y = dot %%x, %%w dtype=f32;"
      "return %%y",
      left,
      constant_text(kiln_format(arena, "u8[%d,%d,%d]", COLUMNS, blocks, bytes), COLUMNS,
                    (int64_t)blocks * bytes, any_byte),
      constant_text(parameters, COLUMNS, blocks, power_of_two),
      has_zero_points ? constant_text(parameters, COLUMNS, blocks, zero_point)
                      : "constant f32[]{2}",
      bits);
}

static const char *blocks_model(const char *left, int bits, int block, bool has_zero_points) {
  return deep_blocks_model(DEPTH, left, bits, block, has_zero_points);
}

static void blocks_of_codes_stay_packed(void **state) {
  for (int bits = 2; bits <= 8; bits *= 2) {
    const char *one_row = blocks_model("%x = input f32[1,128]", bits, 32, bits != 4);
    assert_int_not_equal(layout_for("avx2", one_row).width, 0);
    expect_agreement(one_row, (kiln_array[]){make_matrix(KILN_F32, 1, DEPTH, small_number)}, 1);
    expect_agreement(blocks_model("%x = input f32[n,128]", bits, 16, bits == 4),
                     (kiln_array[]){make_matrix(KILN_F32, 15, DEPTH, small_number)}, 1);
  }
}

static const char *rounded_rows(int depth, int block) {
  return kiln_format(arena,
                     "%%bytes = input u8[n,%d,%d]; %%row_scales = input f32[n,%d];"
                     "%%rows = dequantize_rows %%bytes, %%row_scales;"
                     "%%x = reshape %%rows shape=[n,%d]",
                     depth / block, block, depth / block, depth);
}

static bool multiplies_bytes(const char *model) {
  const kiln_schedule *schedule = lower_for("avx2", model);
  const kiln_pipeline *last = &schedule->pipelines.items[schedule->pipelines.count - 1];
  const kiln_loop_kernel *kernel = last->calls.items[last->calls.count - 1].kernel;
  return strstr(kiln_loop_kernel_text(kernel), "lane_dot") != NULL;
}

static double extreme_byte(int64_t row, int64_t column) {
  return row % 3 == 0 ? 0 : any_byte(row, column);
}

static double one_or_two(int64_t row, int64_t column) {
  return between(1, 2);
}

static void blocks_of_bytes_meet_the_codes_as_integers(void **state) {
  enum { BLOCK = 32, ROWS = 7 };
  kiln_array inputs[] = {
      make_input(KILN_U8, 3, (int64_t[]){ROWS, DEPTH / BLOCK, BLOCK}, extreme_byte),
      make_matrix(KILN_F32, ROWS, DEPTH / BLOCK, one_or_two)};
  for (int bits = 4; bits <= 8; bits *= 2) {
    const char *model = blocks_model(rounded_rows(DEPTH, BLOCK), bits, BLOCK, bits == 4);
    assert_true(multiplies_bytes(model));
    expect_agreement(model, inputs, 2);
  }
  const char *other_blocks = blocks_model(rounded_rows(DEPTH, BLOCK), 4, 2 * BLOCK, true);
  assert_false(multiplies_bytes(other_blocks));
  expect_agreement(other_blocks, inputs, 2);
  const char *two_bits = blocks_model(rounded_rows(DEPTH, BLOCK), 2, BLOCK, true);
  assert_false(multiplies_bytes(two_bits));
  expect_agreement(two_bits, inputs, 2);

  /* Text IR may also spell the rows as transposed weights. */
  const char *transposed =
      "%bytes = input u8[n,4,32]; %row_scales = input f32[n,4];"
      "%middle = constant f32[]{128};"
      "%rows = dequantize_blocks %bytes, %row_scales, %middle bits=8;"
      "%x = transpose %rows axes=[1,0]";
  expect_agreement(blocks_model(transposed, 4, BLOCK, true), inputs, 2);
}

static void blocks_that_fill_no_word_are_widened_first(void **state) {
  const char *model = blocks_model("%x = input f32[n,128]", 4, 4, true);
  assert_int_equal(layout_for("avx2", model).width, 0);
  expect_agreement(model, (kiln_array[]){make_matrix(KILN_F32, 9, DEPTH, small_number)}, 1);
}

static void streamed_weights_are_striped_for_any_number_of_rows(void **state) {
  static const struct {
    kiln_dtype left;
    const char *right;
    int depth;
    pattern *weight;
  } cases[] = {{KILN_F16, "f16", 1024, zero_point},
               {KILN_F32, "f32", 1028, small_number},
               {KILN_U8, "i8", 5120, rarely_large_weight},
               {KILN_U8, "i8", 5128, extreme_weight}};
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *model =
        dot_model(kiln_dtype_name(cases[i].left), cases[i].right, cases[i].depth, cases[i].weight);
    assert_true(layout_for("avx2", model).is_striped);
    for (int rows = 1; rows <= 15; rows += 7) {
      kiln_array left = make_matrix(cases[i].left, rows, cases[i].depth, zero_point);
      expect_agreement(model, &left, 1);
    }
  }
  assert_false(layout_for("avx2", dot_model("f32", "f32", 1026, zero_point)).is_striped);
  assert_false(layout_for("avx2", dot_model("f32", "f32", DEPTH, zero_point)).is_striped);
}

static void a_batch_of_weights_is_striped_as_one(void **state) {
  const char *model = kiln_format(
      arena, "%%x = input f32[2,3,n,8]; %%w = %s; %%y = dot %%x, %%w dtype=f32; return %%y",
      constant_text("f32[1,3,8,50]", 24, 50, small_number));
  assert_true(layout_for("avx2", model).is_striped);
  expect_agreement(
      model, (kiln_array[]){make_input(KILN_F32, 4, (int64_t[]){2, 3, 5, 8}, small_number)}, 1);
}

static void streamed_blocks_are_striped(void **state) {
  enum { DEEP = 1024, BLOCK = 16, ROWS = 20 };
  const char *floats = deep_blocks_model(DEEP, "%x = input f32[n,1024]", 4, BLOCK, true);
  assert_true(layout_for("avx2", floats).is_striped);
  expect_agreement(floats, (kiln_array[]){make_matrix(KILN_F32, 1, DEEP, small_number)}, 1);
  expect_agreement(floats, (kiln_array[]){make_matrix(KILN_F32, ROWS, DEEP, small_number)}, 1);

  const char *bytes = deep_blocks_model(4 * DEEP, rounded_rows(4 * DEEP, BLOCK), 4, BLOCK, true);
  assert_true(multiplies_bytes(bytes) && layout_for("avx2", bytes).is_striped);
  kiln_array inputs[] = {
      make_input(KILN_U8, 3, (int64_t[]){ROWS, 4 * DEEP / BLOCK, BLOCK}, extreme_byte),
      make_matrix(KILN_F32, ROWS, 4 * DEEP / BLOCK, one_or_two)};
  expect_agreement(bytes, inputs, 2);
}

static void pruned_weights_are_listed(void **state) {
  static const char *const types[][2] = {{"f32", "f32"}, {"f16", "f16"}, {"u8", "i8"}};
  static const kiln_dtype dtypes[] = {KILN_F32, KILN_F16, KILN_U8};
  for (int i = 0; i < KILN_COUNT_OF(types); i++) {
    const char *model = dot_model(types[i][0], types[i][1], DEPTH, pruned_weight);
    assert_int_equal(layout_for("avx2", model).listing, KILN_LIST_NONZERO);
    expect_agreement(model, (kiln_array[]){make_matrix(dtypes[i], 17, DEPTH, zero_point)}, 1);
  }
  const char *model = convolution_model("f32", "f32", 32, 1, pruned_weight);
  assert_int_equal(layout_for("avx2", model).listing, KILN_LIST_NONZERO);
  expect_agreement(
      model, (kiln_array[]){make_input(KILN_F32, 4, (int64_t[]){2, 9, 7, 32}, small_number)}, 1);
}

static void scattered_zeros_are_not_worth_a_list(void **state) {
  const char *model = dot_model("f32", "f32", DEPTH, scattered_zeros);
  assert_int_equal(layout_for("avx2", model).listing, KILN_LIST_NOTHING);
  assert_int_equal(lower_for("avx2", model)->pipelines.count, 1);
}

static void a_pruned_zero_still_turns_infinity_into_nan(void **state) {
  expect_agreement(dot_model("f32", "f32", DEPTH, pruned_weight),
                   (kiln_array[]){make_matrix(KILN_F32, 17, DEPTH, rarely_infinite)}, 1);
}

int main(void) {
  arena = &empty_module()->arena;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bytes_are_summed_in_16_bits_as_far_as_their_weights_allow),
      cmocka_unit_test(the_list_takes_exactly_the_steps_that_may_overflow),
      cmocka_unit_test(a_depth_that_fills_no_lane_is_padded),
      cmocka_unit_test(computed_bytes_are_exact),
      cmocka_unit_test(bytes_that_lie_apart_are_brought_together_first),
      cmocka_unit_test(words_are_multiplied_in_pairs),
      cmocka_unit_test(convolutions_of_bytes_are_exact),
      cmocka_unit_test(blocks_of_codes_stay_packed),
      cmocka_unit_test(blocks_of_bytes_meet_the_codes_as_integers),
      cmocka_unit_test(blocks_that_fill_no_word_are_widened_first),
      cmocka_unit_test(streamed_weights_are_striped_for_any_number_of_rows),
      cmocka_unit_test(a_batch_of_weights_is_striped_as_one),
      cmocka_unit_test(streamed_blocks_are_striped),
      cmocka_unit_test(pruned_weights_are_listed),
      cmocka_unit_test(scattered_zeros_are_not_worth_a_list),
      cmocka_unit_test(a_pruned_zero_still_turns_infinity_into_nan),
  };
  return RUN_TESTS(tests);
}
