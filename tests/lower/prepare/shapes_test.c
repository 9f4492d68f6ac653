/* Forms that only large or oddly shaped tensors take, which the random graphs are too small to
   reach. Each has a near miss. */
#include <math.h>

#include "tests/support/lowering.h"

static const char *text(const char *format, int first, int second) {
  return kiln_format(&empty_module()->arena, format, first, second);
}

static void expect_summary(const char *model, const char *expected) {
  assert_string_equal(summarize(lower_for("avx2", model)), expected);
}

static bool mentions(const char *model, const char *word) {
  const kiln_kernel_call *first = &lower_for("avx2", model)->pipelines.items[0].calls.items[0];
  return strstr(kiln_loop_kernel_text(first->kernel), word) != NULL;
}

static kiln_array numbers(int64_t rows, int64_t columns) {
  return make_matrix(KILN_F32, rows, columns, small_number);
}

static void a_long_row_is_folded_in_chunks(void **state) {
  const char *format = "%%x = input f32[%d,%d]; %%y = reduce %%x axes=[1] combiner=add; return %%y";
  expect_summary(text(format, 2, 140001), "reduce reduce");
  expect_agreement(text(format, 2, 140001), (kiln_array[]){numbers(2, 140001)}, 1);
  expect_summary(text(format, 8, 140001), "reduce");
  expect_summary(text(format, 2, 100000), "reduce");
}

static void long_columns_are_folded_in_chunks(void **state) {
  const char *format = "%%x = input f32[%d,%d]; %%y = reduce %%x axes=[0] combiner=max; return %%y";
  static const int shapes[][2] = {{1003, 131}, {70001, 3}};
  for (int i = 0; i < KILN_COUNT_OF(shapes); i++) {
    const char *model = text(format, shapes[i][0], shapes[i][1]);
    expect_summary(model, "reduce reduce");
    expect_agreement(model, (kiln_array[]){numbers(shapes[i][0], shapes[i][1])}, 1);
  }
  expect_summary(text(format, 100, 4000), "reduce");
}

static const char *distances(const char *points, int centres, int depth, const char *term) {
  return kiln_format(&empty_module()->arena,
                     "%%a = input f32[%s,1,%d]; %%b = input f32[1,%d,%d]; %%d = sub %%a, %%b;"
                     "%%t = %s; %%y = reduce %%t axes=[2] combiner=add; return %%y",
                     points, depth, centres, depth, term);
}

static void short_pairwise_terms_are_summed_in_lanes_of_their_own(void **state) {
  static const int shapes[][2] = {{37, 3}, {16, 64}, {100, 19}};
  for (int i = 0; i < KILN_COUNT_OF(shapes); i++) {
    int centres = shapes[i][0];
    int depth = shapes[i][1];
    const char *model = distances("n", centres, depth, i == 0 ? "abs %d" : "mul %d, %d");
    expect_summary(model, "map reduce");
    kiln_array inputs[] = {make_input(KILN_F32, 3, (int64_t[]){9, 1, depth}, small_number),
                           make_input(KILN_F32, 3, (int64_t[]){1, centres, depth}, small_number)};
    expect_agreement(model, inputs, 2);
  }
  expect_summary(distances("40", 9000, 32, "abs %d"), "map reduce");
  expect_summary(distances("n", 9000, 32, "abs %d"), "reduce");
  expect_summary(distances("2", 100, 32, "abs %d"), "reduce");
  expect_summary(distances("40", 100, 65, "abs %d"), "reduce");
  expect_summary(distances("40", 5, 32, "abs %d"), "reduce");
  expect_summary(distances("40", 100, 32, "tanh %d"), "reduce");
}

static void pairwise_terms_of_any_sizes_and_types(void **state) {
  const char *model =
      "%a = input i32[2,40,1,5]; %b = input i32[2,1,m,5]; %w = input i32[1,1,1,5];"
      "%d = xor %a, %b; %t = mul %d, %w; %y = reduce %t axes=[3] combiner=max; return %y";
  expect_summary(model, "map reduce");
  static const int counts[] = {0, 1, 16, 49};
  for (int i = 0; i < KILN_COUNT_OF(counts); i++) {
    kiln_array inputs[] = {make_input(KILN_I32, 4, (int64_t[]){2, 40, 1, 5}, small_number),
                           make_input(KILN_I32, 4, (int64_t[]){2, 1, counts[i], 5}, small_number),
                           make_input(KILN_I32, 4, (int64_t[]){1, 1, 1, 5}, small_number)};
    expect_agreement(model, inputs, 3);
  }
}

static void one_row_meets_a_large_matrix_row_by_row(void **state) {
  const char *format =
      "%%x = input f32[%d,301]; %%w = input f32[301,%d]; %%y = dot %%x, %%w dtype=f32; return %%y";
  expect_summary(text(format, 1, 501), "reduce reduce");
  expect_agreement(text(format, 1, 501), (kiln_array[]){numbers(1, 301), numbers(301, 501)}, 2);
  expect_summary(text(format, 1, 64), "contract");
  expect_summary(text(format, 2, 501), "contract");
}

static void a_few_rows_swap_with_a_transposed_matrix(void **state) {
  const char *format =
      "%%x = input f32[%d,70]; %%w = input f32[%d,70]; %%t = transpose %%w axes=[1,0];"
      "%%y = dot %%x, %%t dtype=f32; return %%y";
  expect_summary(text(format, 7, 301), "pack contract map");
  expect_agreement(text(format, 7, 301), (kiln_array[]){numbers(7, 70), numbers(301, 70)}, 2);
  expect_summary(text(format, 7, 100), "pack contract");
  expect_summary(text(format, 33, 1000), "pack contract");
}

static void fields_that_are_picked_apart_are_not_stored(void **state) {
  const char *format =
      "%%x = input f32[50,%d]; %%v = mul %%x, %%x;"
      "%%a = slice %%v offsets=[0,0] strides=[1,1] shape=[50,1];"
      "%%b = slice %%v offsets=[0,%d] strides=[1,1] shape=[50,1]; %%y = sub %%a, %%b; return %%y";
  expect_summary(text(format, 3, 2), "map");
  expect_agreement(text(format, 3, 2), (kiln_array[]){numbers(50, 3)}, 1);
  expect_summary(text(format, 9, 2), "map+map");
}

static void short_strides_are_loaded_whole_and_shuffled(void **state) {
  const char *format =
      "%%x = input f32[1,190]; %%y = slice %%x offsets=[0,0] strides=[1,%d] shape=[1,%d];"
      "return %%y";
  for (int stride = 2; stride <= 3; stride++) {
    assert_true(mentions(text(format, stride, 64), "shuffle"));
    expect_agreement(text(format, stride, 64), (kiln_array[]){numbers(1, 190)}, 1);
  }
  assert_false(mentions(text(format, 5, 32), "shuffle"));
}

static void reversed_and_repeated_lanes_are_shuffled(void **state) {
  const char *reversed =
      "%x = input f32[5,64]; %y = slice %x offsets=[0,63] strides=[1,-1] shape=[5,64]; return %y";
  assert_true(mentions(reversed, "shuffle"));
  expect_agreement(reversed, (kiln_array[]){numbers(5, 64)}, 1);
  const char *format =
      "%%x = input f32[5,48]; %%a = reshape %%x shape=[5,48,1];"
      "%%b = broadcast %%a shape=[5,48,%1$d]; %%c = reshape %%b shape=[5,%2$d];"
      "%%y = slice %%c offsets=[4,0] strides=[-1,1] shape=[5,%2$d]; return %%y";
  for (int times = 2; times <= 16; times++) {
    const char *model = text(format, times, 48 * times);
    if (times == 2 || times == 4) assert_true(mentions(model, "shuffle"));
    expect_agreement(model, (kiln_array[]){numbers(5, 48)}, 1);
  }
}

static void a_left_operand_that_would_thrash_the_cache_is_copied(void **state) {
  const char *format =
      "%%x = input f32[64,%d]; %%w = input f32[64,%d]; %%t = transpose %%x axes=[1,0];"
      "%%y = dot %%t, %%w dtype=f32; return %%y";
  expect_summary(text(format, 1024, 96), "pack map+contract");
  expect_agreement(text(format, 1024, 96), (kiln_array[]){numbers(64, 1024), numbers(64, 96)}, 2);
  expect_summary(text(format, 1000, 96), "pack contract");
  expect_summary(text(format, 1024, 16), "pack contract");
}

static void a_few_columns_swap_with_a_transposed_left_operand(void **state) {
  const char *format =
      "%%x = input f32[40,100]; %%w = input f32[40,%d]; %%t = transpose %%x axes=[1,0];"
      "%%y = dot %%t, %%w dtype=f32; return %%y";
  expect_summary(text(format, 2, 0), "contract map");
  expect_agreement(text(format, 2, 0), (kiln_array[]){numbers(40, 100), numbers(40, 2)}, 2);
  expect_summary(text(format, 5, 0), "pack contract");
  expect_summary(
      "%x = input f32[100,80]; %w = input f32[40,2]; %s = slice %x offsets=[0,0] strides=[1,2] "
      "shape=[100,40]; %y = dot %s, %w dtype=f32; return %y",
      "reduce");
  const char *batched =
      "%x = input f32[3,40,100]; %w = input f32[1,40,2]; %t = transpose %x axes=[0,2,1];"
      "%y = dot %t, %w dtype=f32; return %y";
  kiln_array inputs[] = {make_input(KILN_F32, 3, (int64_t[]){3, 40, 100}, small_number),
                         make_input(KILN_F32, 3, (int64_t[]){1, 40, 2}, small_number)};
  expect_agreement(batched, inputs, KILN_COUNT_OF(inputs));
}

static int64_t tile_rows_at_depth(int depth) {
  const char *format =
      "%%x = input f32[240,%1$d]; %%w = constant f32[%1$d,8]{3}; %%y = dot %%x, %%w dtype=f32;"
      "return %%y";
  return lower_for("avx2", text(format, depth, 0))->pipelines.items[0].grain;
}

static void rows_that_share_a_cache_set_get_a_low_tile(void **state) {
  assert_true(tile_rows_at_depth(1024) <= 8);
  assert_true(tile_rows_at_depth(1000) > 8);
}

static void a_transpose_takes_few_lines_at_a_time(void **state) {
  const char *format = "%%x = input f32[%d,%d]; %%y = transpose %%x axes=[1,0]; return %%y";
  assert_false(mentions(text(format, 256, 1024), "f32x16 = pack"));
  assert_false(mentions(text(format, 256, 1024), "f32x32 = pack"));
}

static void rows_that_are_a_difference_get_a_usual_tile(void **state) {
  static const char *const row_counts[] = {"n", "max(0,n-m)"};
  int widths[KILN_COUNT_OF(row_counts)];
  for (int i = 0; i < KILN_COUNT_OF(row_counts); i++) {
    const char *model =
        kiln_format(&empty_module()->arena,
                    "%%a = input f32[n,512]; %%b = input f32[m]; %%w = constant f32[512,480]{1};"
                    "%%x = slice %%a offsets=[0,0] strides=[1,1] shape=[%s,512];"
                    "%%y = dot %%x, %%w dtype=f32; return %%y",
                    row_counts[i]);
    const kiln_schedule *schedule = lower_for("avx2", model);
    widths[i] = schedule->buffers.items[schedule->buffers.count - 1].layout.width;
  }
  assert_int_equal(widths[0], 24);
  assert_int_equal(widths[1], widths[0]);
}

static const char *convolution(int side, int channels, int columns, int stride, pattern *weight) {
  kiln_arena *arena = &empty_module()->arena;
  const char *type = kiln_format(arena, "f32[3,3,%d,%d]", channels, columns);
  return kiln_format(arena,
                     "%%x = input f32[n,%d,%d,%d]; %%w = %s;"
                     "%%y = convolution %%x, %%w dtype=f32 groups=1 strides=[1,%d] dilations=[1,1] "
                     "offsets=[1,1] shape=[%d,%d]; return %%y",
                     side, side, channels,
                     constant_text(type, (int64_t)3 * 3 * channels, columns, weight), stride, side,
                     side / stride);
}

static kiln_array images(int side, int channels) {
  return make_input(KILN_F32, 4, (int64_t[]){2, side, side, channels}, small_number);
}

static void few_result_channels_get_columns_for_each_tap(void **state) {
  expect_summary(convolution(30, 16, 3, 1, small_number), "map contract+map");
  expect_agreement(convolution(30, 16, 3, 1, small_number), (kiln_array[]){images(30, 16)}, 1);
  expect_summary(convolution(30, 16, 5, 1, small_number), "map contract");
  expect_summary(convolution(30, 16, 3, 2, small_number), "map+contract");
}

/* Winograd's form is not exact, but here its error is far below the tenth that results are rounded
 * to. */
static void a_large_image_takes_winograd_by_rows_of_tiles(void **state) {
  const char *model = convolution(70, 32, 32, 1, small_tenths);
  expect_summary(model, "reduce winograd+contract+winograd");
  expect_summary(convolution(40, 32, 32, 1, small_tenths), "reduce winograd contract winograd");
  const char *rounded = kiln_format(
      &empty_module()->arena,
      "%.*s %%ten = constant f32[]{10}; %%t = mul %%y, %%ten; %%z = round %%t; return %%z",
      (int)(strstr(model, "return") - model), model);
  expect_agreement(rounded, (kiln_array[]){images(70, 32)}, 1);
}

static double around_a_code(int64_t row, int64_t column) {
  static const double fractions[] = {-0.75, -0.5, -0.25, 0, 0.25, 0.5, 1e10, -1e10, INFINITY, NAN};
  return (double)(row - 400) + fractions[column];
}

/* Rounding moves past the clamp and the zero point, unless that is not whole. */
static void a_quantizer_keeps_its_ties_and_bounds(void **state) {
  static const char *const zero_points[] = {"0", "3", "-128", "255", "2.5", "1e9"};
  static const char *const dtypes[] = {"u8", "i8", "u16"};
  kiln_array steps = make_matrix(KILN_F32, 800, 10, around_a_code);
  for (int i = 0; i < KILN_COUNT_OF(zero_points) * KILN_COUNT_OF(dtypes); i++) {
    const char *model = kiln_format(
        &empty_module()->arena,
        "%%x = input f32[800,10]; %%r = round %%x; %%z = constant f32[]{%s}; %%s = add %%r, %%z;"
        "%%y = cast %%s dtype=%s; return %%y",
        zero_points[i / KILN_COUNT_OF(dtypes)], dtypes[i % KILN_COUNT_OF(dtypes)]);
    expect_agreement(model, &steps, 1);
  }
}

static const char *three_results(const char *dtype, const char *op) {
  kiln_text text = {&empty_module()->arena};
  kiln_text_print(&text, "%%x = input %s[4,37];", dtype);
  for (int i = 0; i < 3; i++) {
    kiln_text_print(&text, "%%k%d = constant %s[]{%d}; %%r%d = %s %%x, %%k%d;", i, dtype, 6 * i - 4,
                    i, op, i);
  }
  kiln_text_print(&text, "%%a = concat %%r0, %%r1, %%r2 axis=0; return %%a");
  return kiln_text_string(&text);
}

static bool has_one_kernel(const char *model) {
  const kiln_pipeline *pipelines = lower_for("avx2", model)->pipelines.items;
  const kiln_loop_kernel *first = pipelines[0].calls.items[0].kernel;
  return first == pipelines[1].calls.items[0].kernel && first == pipelines[2].calls.items[0].kernel;
}

static void stages_that_differ_in_a_number_share_a_kernel(void **state) {
  static const kiln_dtype dtypes[] = {KILN_F32, KILN_I32};
  for (int i = 0; i < KILN_COUNT_OF(dtypes); i++) {
    const char *model = three_results(kiln_dtype_name(dtypes[i]), "add");
    assert_true(has_one_kernel(model));
    expect_agreement(model, (kiln_array[]){make_matrix(dtypes[i], 4, 37, small_number)}, 1);
  }
  assert_false(has_one_kernel(three_results("i32", "div")));
}

static void a_wide_depthwise_filter_is_unrolled(void **state) {
  const char *format =
      "%%x = input f32[1,50,16]; %%w = input f32[%d,1,16]; %%y = convolution %%x, %%w dtype=f32 "
      "groups=16 strides=[1] dilations=[1] offsets=[%d] shape=[50]; return %%y";
  for (int taps = 31; taps <= 33; taps += 2) {
    kiln_array inputs[] = {make_input(KILN_F32, 3, (int64_t[]){1, 50, 16}, small_number),
                           make_input(KILN_F32, 3, (int64_t[]){taps, 1, 16}, small_number)};
    expect_agreement(text(format, taps, taps / 2), inputs, 2);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_long_row_is_folded_in_chunks),
      cmocka_unit_test(long_columns_are_folded_in_chunks),
      cmocka_unit_test(short_pairwise_terms_are_summed_in_lanes_of_their_own),
      cmocka_unit_test(pairwise_terms_of_any_sizes_and_types),
      cmocka_unit_test(one_row_meets_a_large_matrix_row_by_row),
      cmocka_unit_test(a_few_rows_swap_with_a_transposed_matrix),
      cmocka_unit_test(fields_that_are_picked_apart_are_not_stored),
      cmocka_unit_test(short_strides_are_loaded_whole_and_shuffled),
      cmocka_unit_test(reversed_and_repeated_lanes_are_shuffled),
      cmocka_unit_test(a_left_operand_that_would_thrash_the_cache_is_copied),
      cmocka_unit_test(a_few_columns_swap_with_a_transposed_left_operand),
      cmocka_unit_test(rows_that_share_a_cache_set_get_a_low_tile),
      cmocka_unit_test(a_transpose_takes_few_lines_at_a_time),
      cmocka_unit_test(rows_that_are_a_difference_get_a_usual_tile),
      cmocka_unit_test(few_result_channels_get_columns_for_each_tap),
      cmocka_unit_test(a_large_image_takes_winograd_by_rows_of_tiles),
      cmocka_unit_test(a_quantizer_keeps_its_ties_and_bounds),
      cmocka_unit_test(stages_that_differ_in_a_number_share_a_kernel),
      cmocka_unit_test(a_wide_depthwise_filter_is_unrolled),
  };
  return RUN_TESTS(tests);
}
