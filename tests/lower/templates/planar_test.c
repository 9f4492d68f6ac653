/* Windows whose vectors run along rows, and large windows that are split. KILN_SEED and
   KILN_SEED_COUNT choose the random ones. */
#include <inttypes.h>
#include <math.h>

#include "tests/support/lowering.h"
#include "tests/support/random.h"

enum { USUAL_SEED_COUNT = 40 };

static random_source source;

static int between(int low, int high) {
  return (int)random_between(&source, low, high);
}

static const char *stages_of(const char *model) {
  return summarize(lower_for("avx512", model));
}

/* A window with its channels last, between the transposes that an importer puts around it. */
static const char *on_planes(const char *planes, const char *window) {
  return kiln_format(&empty_module()->arena,
                     "%%p = input f32[%s]; %%x = transpose %%p axes=[0,2,3,1]; %s;"
                     "%%n = neg %%y; %%r = transpose %%n axes=[0,3,1,2]; return %%r",
                     planes, window);
}

static const char *with_channels_last(const char *image, const char *window) {
  return kiln_format(&empty_module()->arena, "%%x = input f32[%s]; %s; return %%y", image, window);
}

#define SAME_3X3 "strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[h,w]"
#define MAX_POOL "%y = reduce_window %x combiner=max window=[3,3] " SAME_3X3
#define STEM "%w = constant f32[3,3,3,32]{2}; %y = convolution %x, %w dtype=f32 groups=1 " SAME_3X3

static void a_window_between_transposes_needs_neither(void **state) {
  assert_string_equal(stages_of(on_planes("n,32,h,w", MAX_POOL)), "planar");
  assert_string_equal(stages_of(on_planes("n,3,h,w", STEM)), "planar");
}

static void one_channel_is_a_plane(void **state) {
  assert_string_equal(stages_of(with_channels_last("n,h,w,1", MAX_POOL)), "planar");
}

static void many_channels_that_are_last_stay_there(void **state) {
  assert_string_equal(stages_of(with_channels_last("n,h,w,32", MAX_POOL)), "window");
  assert_null(strstr(stages_of(with_channels_last("n,h,w,3", STEM)), "planar"));
}

static void short_rows_are_transposed(void **state) {
  const char *pool =
      "%y = reduce_window %x combiner=max window=[3,3] strides=[1,1] dilations=[1,1] "
      "offsets=[1,1] shape=[4,4]";
  assert_null(strstr(stages_of(on_planes("n,64,4,4", pool)), "planar"));
}

static void only_large_windows_are_split(void **state) {
  const char *square =
      "%y = reduce_window %x combiner=max window=[9,9] strides=[1,1] dilations=[1,1] "
      "offsets=[4,4] shape=[h,w]";
  assert_string_equal(stages_of(with_channels_last("n,h,w,1", square)), "planar+planar");
  const char *line =
      "%y = reduce_window %x combiner=add window=[1,100] strides=[1,1] dilations=[1,1] "
      "offsets=[0,50] shape=[h,w]";
  assert_string_equal(stages_of(with_channels_last("n,h,w,1", line)), "planar+planar");
  const char *disjoint =
      "%y = reduce_window %x combiner=max window=[2,2] strides=[2,2] dilations=[1,1] "
      "offsets=[0,0] shape=[floor(h, 2),floor(w, 2)]";
  assert_string_equal(stages_of(with_channels_last("n,h,w,1", disjoint)), "planar");
}

/* Random windows */

/* Lists that gain an item for each spatial axis. */
typedef struct geometry {
  kiln_text input, taps, strides, dilations, offsets, shape;
  int64_t tap_count;
} geometry;

static void add_axis(geometry *lists, int axis, int extent, int taps, bool is_symbolic) {
  static const int strides[] = {1, 1, 1, 1, 2, 2, 3, 4, 5};
  int stride = RANDOM_ITEM(&source, strides);
  int dilation = random_one_in(&source, 4) ? between(2, 3) : 1;
  int reach = (taps - 1) * dilation;
  int before = random_one_in(&source, 2) ? reach / 2 : between(-1, reach + 2);
  int growth = between(0, 3) + stride - 1;
  const char *size = is_symbolic ? kiln_format(lists->input.arena, "s%d", axis)
                                 : kiln_format(lists->input.arena, "%d", extent);
  const char *comma = axis > 0 ? "," : "";
  kiln_text_print(&lists->input, ",%s", size);
  kiln_text_print(&lists->taps, "%s%d", comma, taps);
  kiln_text_print(&lists->strides, "%s%d", comma, stride);
  kiln_text_print(&lists->dilations, "%s%d", comma, dilation);
  kiln_text_print(&lists->offsets, "%s%d", comma, before);
  kiln_text_print(&lists->shape, "%sfloor(%s+%d, %d)", comma, size, growth, stride);
  lists->tap_count *= taps;
}

static double number_or_nan(int64_t row, int64_t column) {
  return random_one_in(&source, 1000) ? NAN : small_number(row, column);
}

static const char *pick_convolution(kiln_arena *arena, const geometry *lists, const char *dtype,
                                    int64_t channels) {
  int64_t groups = random_one_in(&source, 2) ? channels : 1;
  int64_t outputs = groups * (random_one_in(&source, 2) ? between(1, 3) : between(4, 20));
  const char *type = kiln_format(arena, "%s[%s,%" PRId64 ",%" PRId64 "]", dtype, lists->taps.bytes,
                                 channels / groups, outputs);
  const char *filter =
      constant_text(type, lists->tap_count * channels / groups, outputs, small_number);
  return kiln_format(arena, "%%w = %s; %%y = convolution %%x, %%w dtype=%s groups=%" PRId64, filter,
                     dtype, groups);
}

/* Returns whether the window took the planar template. */
static bool check_seed(uint64_t seed) {
  static const kiln_dtype dtypes[] = {KILN_F32, KILN_F32, KILN_F32, KILN_F64, KILN_I8, KILN_I32};
  static const char *const combiners[] = {"max", "min", "add"};
  static const char *const inward[] = {NULL, "0,2,1", "0,2,3,1", "0,2,3,4,1"};
  static const char *const outward[] = {NULL, "0,2,1", "0,3,1,2", "0,4,1,2,3"};
  static const int widest[] = {0, 5000, 200, 70};
  kiln_arena *arena = &empty_module()->arena;
  source = (random_source){seed};
  int spatial_rank = random_one_in(&source, 2) ? 2 : between(1, 3);
  bool pools = random_one_in(&source, 2);
  bool is_symbolic = random_one_in(&source, 2);
  int64_t extents[KILN_MAX_RANK] = {between(1, 2), between(1, 5)};
  geometry lists = {{arena}, {arena}, {arena}, {arena}, {arena}, {arena}, 1};
  for (int axis = 0; axis < spatial_rank; axis++) {
    bool is_row = axis == spatial_rank - 1;
    int extent = between(1, is_row && !random_one_in(&source, 8) ? widest[spatial_rank] : 12);
    int most_taps = !is_row ? 4 : pools && random_one_in(&source, 2) ? 130 : 14;
    extents[2 + axis] = extent;
    add_axis(&lists, axis, extent, between(1, most_taps), is_symbolic);
  }
  kiln_dtype dtype = pools ? RANDOM_ITEM(&source, dtypes) : dtypes[between(0, 3)];
  const char *window = pools ? kiln_format(arena, "%%y = reduce_window %%x combiner=%s window=[%s]",
                                           RANDOM_ITEM(&source, combiners), lists.taps.bytes)
                             : pick_convolution(arena, &lists, kiln_dtype_name(dtype), extents[1]);
  const char *model = kiln_format(
      arena,
      "%%p = input %s[%" PRId64 ",%" PRId64
      "%s]; %%x = transpose %%p axes=[%s]; %s strides=[%s] dilations=[%s] offsets=[%s] shape=[%s];"
      "%%n = neg %%y; %%r = transpose %%n axes=[%s]; return %%r",
      kiln_dtype_name(dtype), extents[0], extents[1], lists.input.bytes, inward[spatial_rank],
      window, lists.strides.bytes, lists.dilations.bytes, lists.offsets.bytes, lists.shape.bytes,
      outward[spatial_rank]);
  bool has_nan = kiln_dtype_is(dtype, KILN_KIND_FLOAT) && random_one_in(&source, 2);
  kiln_array input =
      make_input(dtype, 2 + spatial_rank, extents, has_nan ? number_or_nan : small_number);
  expect_agreement(model, &input, 1);
  return strstr(stages_of(model), "planar") != NULL;
}

static void random_windows_agree_with_the_c_kernels(void **state) {
  seed_range seeds = chosen_seeds(USUAL_SEED_COUNT);
  uint64_t planar = 0;
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    planar += check_seed(seed);
  }
  uint64_t count = seeds.end - seeds.first;
  assert_true(2 * planar > count || count < USUAL_SEED_COUNT);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_window_between_transposes_needs_neither),
      cmocka_unit_test(one_channel_is_a_plane),
      cmocka_unit_test(many_channels_that_are_last_stay_there),
      cmocka_unit_test(short_rows_are_transposed),
      cmocka_unit_test(only_large_windows_are_split),
      cmocka_unit_test(random_windows_agree_with_the_c_kernels),
  };
  return RUN_TESTS(tests);
}
