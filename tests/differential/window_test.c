/* Random convolutions of floats, whose inputs are disturbed here and there by outliers, masks and
   numbers that are not finite. Each result must stay within rounding of the true one, in proportion
   to its own window alone. KILN_SEED and KILN_SEED_COUNT choose the convolutions. */
#include <inttypes.h>
#include <math.h>

#include "tests/support/lowering.h"
#include "tests/support/random.h"
#include "tests/support/session.h"

enum { USUAL_SEED_COUNT = 48, MOST_SPATIAL_AXES = 3 };

/* As a share of the sum of the magnitudes in a window. No weight is beyond 1. */
static const double TOLERANCE = 2e-6;

static random_source source;

static int between(int low, int high) {
  return (int)random_between(&source, low, high);
}

static double any_number(int64_t row, int64_t column) {
  return random_real(&source, -1, 1);
}

typedef struct convolution {
  int rank;
  int64_t extents[KILN_MAX_RANK]; /* Of the input. */
  const char *text;               /* It gives %x, %w and their convolution %y. */
  const char *windows;
} convolution;

/* Lists that gain an item for each spatial axis. */
typedef struct geometry {
  kiln_text input, taps, strides, dilations, offsets, shape;
  int64_t tap_count;
} geometry;

/* Windows are centred, causal, unpadded, or padded so far that some hold only padding. */
static void add_axis(geometry *lists, int axis, int extent, int taps, bool is_symbolic) {
  int dilation = random_one_in(&source, 4) ? between(2, 3) : 1;
  int stride = axis > 0 && random_one_in(&source, 6) ? 2 : 1;
  int reach = (taps - 1) * dilation;
  const int paddings[][2] = {{reach / 2, reach - reach / 2}, {reach, 0}, {reach + 2, reach + 3}};
  const int *padding = RANDOM_ITEM(&source, paddings);
  int growth = padding[0] + padding[1] - reach + stride - 1;
  const char *size = is_symbolic ? kiln_format(lists->input.arena, "s%d", axis)
                                 : kiln_format(lists->input.arena, "%d", extent);
  const char *comma = axis > 0 ? "," : "";
  kiln_text_print(&lists->input, "%s,", size);
  kiln_text_print(&lists->taps, "%d,", taps);
  kiln_text_print(&lists->strides, "%s%d", comma, stride);
  kiln_text_print(&lists->dilations, "%s%d", comma, dilation);
  kiln_text_print(&lists->offsets, "%s%d", comma, padding[0]);
  kiln_text_print(&lists->shape, "%sfloor(%s+%d, %d)", comma, size, growth, stride);
  lists->tap_count *= taps;
}

static convolution pick_convolution(kiln_arena *arena) {
  static const int longest[MOST_SPATIAL_AXES + 1] = {0, 300, 36, 9};
  int spatial_rank = random_one_in(&source, 2) ? 2 : between(1, MOST_SPATIAL_AXES);
  bool is_cube_of_three = spatial_rank == MOST_SPATIAL_AXES || random_one_in(&source, 2);
  bool is_symbolic = random_one_in(&source, 3);
  convolution picked = {spatial_rank + 2, {between(1, 2)}};
  geometry lists = {{arena}, {arena}, {arena}, {arena}, {arena}, {arena}, 1};
  for (int axis = 0; axis < spatial_rank; axis++) {
    int extent = between(longest[spatial_rank] / 3, longest[spatial_rank]);
    int taps = is_cube_of_three ? 3 : between(1, spatial_rank == 1 ? 11 : 5);
    picked.extents[1 + axis] = extent;
    add_axis(&lists, axis, extent, taps, is_symbolic);
  }
  int channels = between(32, 52);
  int columns = between(32, 52);
  picked.extents[picked.rank - 1] = channels;
  picked.windows = kiln_format(
      arena, "groups=1 strides=[%s] dilations=[%s] offsets=[%s] shape=[%s]", lists.strides.bytes,
      lists.dilations.bytes, lists.offsets.bytes, lists.shape.bytes);
  const char *filter = kiln_format(arena, "f32[%s%d,%d]", lists.taps.bytes, channels, columns);
  picked.text = kiln_format(arena, "%%x = input f32[%" PRId64 ",%s%d]; %%w = %s;",
                            picked.extents[0], lists.input.bytes, channels,
                            constant_text(filter, lists.tap_count * channels, columns, any_number));
  return picked;
}

/* Changes runs of neighbouring pixels: single channels of them, or all. */
static void disturb(const kiln_array *input, int64_t pixel_count, int64_t channels) {
  static const float factors[] = {0,   0,    0,    1e-20F, 1e-4F,    10,
                                  100, 1e4F, 1e9F, 1e30F,  INFINITY, NAN};
  float *elements = (float *)input->data;
  for (int count = between(1, 6); count > 0; count--) {
    float factor = RANDOM_ITEM(&source, factors);
    bool is_spike = factor > 1 && random_one_in(&source, 2);
    int64_t first = random_between(&source, 0, pixel_count - 1);
    int64_t length = factor < 1 ? random_between(&source, 1, pixel_count - first) : 1;
    int64_t end = is_spike ? first * channels + 1 : (first + length) * channels;
    for (int64_t i = first * channels; i < end; i++) {
      elements[i] = (float)random_real(&source, -1, 1) * factor;
    }
  }
}

static int64_t count_of(const kiln_array *array) {
  int64_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    count *= array->shape[axis];
  }
  return count;
}

/* `reference` gives the true results, and the sums of their windows' magnitudes, in f64. */
static void expect_true_results(kiln_session *session, kiln_session *reference,
                                const kiln_array *input, uint64_t seed) {
  kiln_array *results;
  kiln_array *expected[2];
  expect_success(kiln_session_run(session, NULL, input, 1, &results));
  expect_success(kiln_session_run(reference, NULL, input, 1, expected));
  for (int64_t i = 0; i < count_of(results); i++) {
    double found = ((const float *)results->data)[i];
    double wanted = ((const double *)expected[0]->data)[i];
    double allowed = TOLERANCE * ((const double *)expected[1]->data)[i];
    if (found == wanted || (isnan(found) && isnan(wanted))) continue;
    if (isfinite(wanted) && fabs(found - wanted) <= allowed) continue;
    fail_msg("KILN_SEED=%" PRIu64 ": element %" PRId64 " is %.9g, and should be within %g of %.9g",
             seed, i, found, allowed, wanted);
  }
  kiln_array_destroy(results);
  kiln_array_destroy(expected[0]);
  kiln_array_destroy(expected[1]);
}

/* Returns whether the convolution took Winograd's form. */
static bool check_seed(uint64_t seed) {
  static const char *const targets[] = {"avx2", "avx512", "generic"};
  kiln_arena *arena = &empty_module()->arena;
  source = (random_source){seed};
  convolution picked = pick_convolution(arena);
  const char *model = kiln_format(arena, "%s %%y = convolution %%x, %%w dtype=f32 %s; return %%y",
                                  picked.text, picked.windows);
  const char *in_f64 = kiln_format(
      arena,
      "%s %%a = cast %%x dtype=f64; %%b = cast %%w dtype=f64; %%c = abs %%a; %%d = div %%b, %%b;"
      "%%y = convolution %%a, %%b dtype=f64 %s; %%z = convolution %%c, %%d dtype=f64 %s;"
      "return %%y, %%z",
      picked.text, picked.windows, picked.windows);
  const char *target = targets[seed % KILN_COUNT_OF(targets)];
  kiln_session *session = open_session(model, kiln_format(arena, "--target_cpu=%s", target));
  kiln_session *reference = open_session(in_f64, "--auto_jit=-1");

  kiln_array input = make_input(KILN_F32, picked.rank, picked.extents, any_number);
  int64_t channels = picked.extents[picked.rank - 1];
  expect_true_results(session, reference, &input, seed);
  disturb(&input, count_of(&input) / channels, channels);
  expect_true_results(session, reference, &input, seed);
  kiln_session_destroy(session);
  kiln_session_destroy(reference);
  return strstr(summarize(lower_for(target, model)), "winograd") != NULL;
}

static void a_result_depends_on_its_own_window_alone(void **state) {
  seed_range seeds = chosen_seeds(USUAL_SEED_COUNT);
  uint64_t transformed = 0;
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    transformed += check_seed(seed);
  }
  uint64_t count = seeds.end - seeds.first;
  assert_true(2 * transformed > count || count < USUAL_SEED_COUNT);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_result_depends_on_its_own_window_alone)};
  return RUN_TESTS(tests);
}
