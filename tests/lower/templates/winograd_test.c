/* Winograd's form. On bytes it must be exact. Floats here give multiples of a tenth, with an
   error far below that, so rounding makes them exact too. */
#include <math.h>

#include "lower/layout/winograd_matrices.h"
#include "tests/support/lowering.h"
#include "tests/support/random.h"

enum { COLUMNS = 40, TAPS = KILN_WINOGRAD_TAPS * KILN_WINOGRAD_TAPS, DIRECT = 0 };

static random_source source;

static double extreme_byte(int64_t row, int64_t column) {
  return random_one_in(&source, 2) ? 0 : UINT8_MAX;
}

static double highest_byte(int64_t row, int64_t column) {
  return UINT8_MAX;
}

static double extreme_weight(int64_t row, int64_t column) {
  return random_one_in(&source, 2) ? INT8_MIN : INT8_MAX;
}

static double one_column_at_the_lowest(int64_t row, int64_t column) {
  return column == COLUMNS - 1 ? INT8_MIN : small_number(row, column);
}

static double mostly_pruned(int64_t row, int64_t column) {
  return row / KILN_BYTES_PER_LANE % 8 == 0 ? small_number(row, column) : 0;
}

/* `input` is the text that gives %x. */
static const char *convolve(const char *input, int side, int channels, const char *dilations,
                            pattern *weight) {
  kiln_arena *arena = &empty_module()->arena;
  const char *type = kiln_format(arena, "i8[3,3,%d,%d]", channels, COLUMNS);
  return kiln_format(arena,
                     "%s; %%w = %s; %%y = convolution %%x, %%w dtype=i32 groups=1 strides=[1,1] "
                     "dilations=%s offsets=[1,1] shape=[%d,%d]; return %%y",
                     input, constant_text(type, (int64_t)TAPS * channels, COLUMNS, weight),
                     dilations, side, side);
}

static const char *byte_image(int side, int channels) {
  return kiln_format(&empty_module()->arena, "%%x = input u8[1,%d,%d,%d]", side, side, channels);
}

static const char *on_bytes(int side, int channels, pattern *weight) {
  return convolve(byte_image(side, channels), side, channels, "[1,1]", weight);
}

static kiln_winograd_kind kind_of(const char *model) {
  const kiln_schedule *schedule = lower_for("avx2", model);
  for (int i = 0; i < schedule->buffers.count; i++) {
    if (schedule->buffers.items[i].winograd.outputs != DIRECT)
      return schedule->buffers.items[i].winograd;
  }
  return (kiln_winograd_kind){DIRECT};
}

static int tile_side(const char *model) {
  return kind_of(model).outputs;
}

static void expect_exact(const char *model, int side, int channels, pattern *byte) {
  kiln_array image = make_input(KILN_U8, 4, (int64_t[]){1, side, side, channels}, byte);
  expect_agreement(model, &image, 1);
}

/* How much both passes of a matrix can enlarge a number. */
static double growth(const kiln_winograd_matrix matrix) {
  double most = 0;
  for (int i = 0; i < KILN_WINOGRAD_MAX_POINTS; i++) {
    double sum = 0;
    for (int j = 0; j < KILN_WINOGRAD_MAX_POINTS; j++) {
      assert_true(matrix[i][j] == trunc(matrix[i][j]));
      sum += fabs(matrix[i][j]);
    }
    most = fmax(most, sum);
  }
  return most * most;
}

static void transformed_bytes_are_whole_and_fit_in_16_bits(void **state) {
  for (int outputs = KILN_WINOGRAD_SMALL_OUTPUTS; outputs <= KILN_WINOGRAD_LARGE_OUTPUTS;
       outputs *= 2) {
    const kiln_winograd form =
        kiln_winograd_form((kiln_winograd_kind){outputs, KILN_WINOGRAD_TAPS}, KILN_I16);
    assert_true(growth(form.input) * UINT8_MAX <= INT16_MAX);
    assert_true(growth(form.filter) * -INT8_MIN <= INT16_MAX);
  }
}

static void extreme_bytes_give_exact_sums(void **state) {
  static const struct {
    int side, channels, tile_side;
  } cases[] = {{6, 64, 2}, {15, 64, 4}, {15, 61, 4}};
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *model = on_bytes(cases[i].side, cases[i].channels, extreme_weight);
    assert_int_equal(tile_side(model), cases[i].tile_side);
    expect_exact(model, cases[i].side, cases[i].channels, extreme_byte);
  }
}

static void a_large_image_goes_by_rows_of_tiles(void **state) {
  enum { SIDE = 70, CHANNELS = 48 };
  const char *model = on_bytes(SIDE, CHANNELS, small_number);
  assert_string_equal(summarize(lower_for("avx2", model)), "winograd+contract+winograd");
  expect_exact(model, SIDE, CHANNELS, extreme_byte);
}

static void dilated_tiles_interleave(void **state) {
  enum { CHANNELS = 64 };
  static const struct {
    int side;
    const char *dilations;
    bool is_transformed;
  } cases[] = {
      {15, "[2,2]", true}, {23, "[3,1]", true}, {61, "[4,8]", true}, {15, "[15,14]", false}};
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *model = convolve(byte_image(cases[i].side, CHANNELS), cases[i].side, CHANNELS,
                                 cases[i].dilations, extreme_weight);
    assert_int_equal(tile_side(model) != DIRECT, cases[i].is_transformed);
    expect_exact(model, cases[i].side, CHANNELS, extreme_byte);
  }
}

/* The larger tile leaves 26 bits for a sum, which 114 channels can fill. */
static void sums_that_could_overflow_get_the_smaller_tile(void **state) {
  enum { SIDE = 16, FITTING = 112, OVERFLOWING = 116 };
  assert_int_equal(tile_side(on_bytes(SIDE, OVERFLOWING, small_number)), 4);
  for (int channels = FITTING; channels <= OVERFLOWING; channels += KILN_BYTES_PER_LANE) {
    const char *model = on_bytes(SIDE, channels, one_column_at_the_lowest);
    assert_int_equal(tile_side(model) == 4, channels == FITTING);
    expect_exact(model, SIDE, channels, highest_byte);
  }
}

static void other_integers_and_pruned_weights_stay_direct(void **state) {
  static const struct {
    const char *input;
    int channels;
    pattern *weight;
  } cases[] = {
      {"%x = input i16[1,16,16,64]", 64, extreme_weight},
      {"%b = input i8[1,16,16,64]; %x = cast %b dtype=i16", 64, extreme_weight},
      {"%b = input u8[1,16,16,62]; %x = cast %b dtype=i16", 62, extreme_weight},
      {"%x = input u8[1,16,16,64]", 64, mostly_pruned},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *model = convolve(cases[i].input, 16, cases[i].channels, "[1,1]", cases[i].weight);
    assert_int_equal(tile_side(model), DIRECT);
  }
}

enum { LINE_CHANNELS = 44 };

/* `taps` lists the filter's, whose product is `tap_count`. `ending` has the rounded result as %y.
 */
static const char *on_floats(const char *input, const char *taps, int tap_count,
                             const char *windows, const char *ending) {
  kiln_arena *arena = &empty_module()->arena;
  const char *type = kiln_format(arena, "f32[%s,%d,%d]", taps, LINE_CHANNELS, LINE_CHANNELS);
  return kiln_format(
      arena,
      "%%x = input f32[%s,%d]; %%w = %s; %%c = convolution %%x, %%w dtype=f32 groups=1 %s;"
      "%%ten = constant f32[]{10}; %%tenths = mul %%c, %%ten; %%y = round %%tenths; %s",
      input, LINE_CHANNELS,
      constant_text(type, (int64_t)tap_count * LINE_CHANNELS, LINE_CHANNELS, small_tenths), windows,
      ending);
}

static void a_line_takes_a_filter_of_any_length_in_pieces(void **state) {
  static const struct {
    int taps, dilation, piece;
  } cases[] = {{3, 1, 3}, {4, 2, 4}, {5, 3, 5}, {7, 1, 4}, {9, 1, 5}, {11, 5, 4}};
  kiln_arena *arena = &empty_module()->arena;
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *windows = kiln_format(arena, "strides=[1] dilations=[%d] offsets=[%d] shape=[n]",
                                      cases[i].dilation, cases[i].taps / 2);
    const char *model = on_floats("2,n", kiln_format(arena, "%d", cases[i].taps), cases[i].taps,
                                  windows, "return %y");
    assert_int_equal(kind_of(model).taps, cases[i].piece);
    for (int length = 1; length <= 43; length += 42) {
      kiln_array signal =
          make_input(KILN_F32, 3, (int64_t[]){2, length, LINE_CHANNELS}, small_number);
      expect_agreement(model, &signal, 1);
    }
  }
}

static void a_line_runs_along_an_axis_of_stride_one(void **state) {
  static const struct {
    const char *taps;
    int tap_count;
    const char *windows;
    int line_axis;
  } cases[] = {
      {"5,5", 25, "strides=[1,1] dilations=[1,1] offsets=[2,2] shape=[19,15]", 1},
      {"1,7", 7, "strides=[1,1] dilations=[1,1] offsets=[0,3] shape=[19,15]", 2},
      {"7,1", 7, "strides=[1,1] dilations=[1,1] offsets=[3,0] shape=[19,15]", 1},
      {"3,3", 9, "strides=[1,2] dilations=[1,2] offsets=[1,1] shape=[19,8]", 1},
      {"3,3", 9, "strides=[2,2] dilations=[1,1] offsets=[1,1] shape=[10,8]", 0},
      {"1,2", 2, "strides=[1,1] dilations=[1,1] offsets=[0,0] shape=[19,14]", 0},
  };
  kiln_array image = make_input(KILN_F32, 4, (int64_t[]){1, 19, 15, LINE_CHANNELS}, small_number);
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *model =
        on_floats("1,19,15", cases[i].taps, cases[i].tap_count, cases[i].windows, "return %y");
    assert_int_equal(kind_of(model).line_axis, cases[i].line_axis);
    expect_agreement(model, &image, 1);
  }
}

/* There are as many rows of tiles as signals, but a row ends inside the next signal. So the stage
   that makes the addend cannot work row by row with them. */
static void a_long_line_goes_by_rows_of_its_own(void **state) {
  enum { SIGNALS = 23, LENGTH = 92 };
  const char *model =
      on_floats("23,92", "15", 15, "strides=[1] dilations=[1] offsets=[7] shape=[92]",
                "%m = reduce %x combiner=max axes=[2]; %z = add %y, %m; return %z");
  assert_string_equal(summarize(lower_for("avx2", model)), "reduce winograd+contract+winograd");
  kiln_array signals =
      make_input(KILN_F32, 3, (int64_t[]){SIGNALS, LENGTH, LINE_CHANNELS}, small_number);
  expect_agreement(model, &signals, 1);
}

static double one_column_of_ones(int64_t row, int64_t column) {
  return column == 1 ? 1 : small_tenths(row, column);
}

static double one_column_of_zeros(int64_t row, int64_t column) {
  return column == 1 ? 0 : small_tenths(row, column);
}

static double sixteenths(int64_t row, int64_t column) {
  return small_number(row, column) / 16;
}

static double last_tap_masked(int64_t row, int64_t column) {
  return row / LINE_CHANNELS == TAPS - 1 ? 0 : small_tenths(row, column);
}

static void filters_made_for_exact_results_stay_direct(void **state) {
  static const struct {
    pattern *weight;
    bool is_direct;
  } cases[] = {{small_number, true},    {sixteenths, true},    {one_column_of_ones, true},
               {last_tap_masked, true}, {small_tenths, false}, {one_column_of_zeros, false}};
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const char *model = kiln_format(
        &empty_module()->arena,
        "%%x = input f32[1,28,28,44]; %%w = %s; %%y = convolution %%x, %%w dtype=f32 groups=1 "
        "strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[28,28]; return %%y",
        constant_text("f32[3,3,44,44]", (int64_t)TAPS * LINE_CHANNELS, LINE_CHANNELS,
                      cases[i].weight));
    assert_int_equal(tile_side(model) == DIRECT, cases[i].is_direct);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(transformed_bytes_are_whole_and_fit_in_16_bits),
      cmocka_unit_test(extreme_bytes_give_exact_sums),
      cmocka_unit_test(a_large_image_goes_by_rows_of_tiles),
      cmocka_unit_test(dilated_tiles_interleave),
      cmocka_unit_test(sums_that_could_overflow_get_the_smaller_tile),
      cmocka_unit_test(other_integers_and_pruned_weights_stay_direct),
      cmocka_unit_test(a_line_takes_a_filter_of_any_length_in_pieces),
      cmocka_unit_test(a_line_runs_along_an_axis_of_stride_one),
      cmocka_unit_test(a_long_line_goes_by_rows_of_its_own),
      cmocka_unit_test(filters_made_for_exact_results_stay_direct),
  };
  return RUN_TESTS(tests);
}
