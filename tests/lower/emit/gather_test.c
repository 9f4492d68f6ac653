/* Gathers whose indices lie close together, and gathers of whole rows. */
#include "lower/ir/loop.h"
#include "tests/support/lowering.h"
#include "tests/support/session.h"

static const char ALONG_ROWS[] =
    "%x = input f32[m,n]; %i = input i32[k]; %y = gather %x, %i axis=1; return %y";

enum { WIDTH = 50, PICKS = 70 };

static bool permutes(const char *model) {
  const kiln_schedule *schedule = lower_for("avx2", model);
  return strstr(schedule->pipelines.items[0].calls.items[0].kernel->text, "permute") != NULL;
}

static void only_indices_that_rows_share_are_tried_as_neighbours(void **state) {
  assert_true(permutes(ALONG_ROWS));
  assert_false(permutes("%x = input f32[n]; %i = input i32[k]; %y = gather %x, %i; return %y"));
  assert_false(
      permutes("%x = input f64[m,n]; %i = input i32[k]; %y = gather %x, %i axis=1; return %y"));
}

static double upsampled(int64_t row, int64_t column) {
  int64_t position = column * WIDTH / PICKS;
  return (double)position;
}

static double downsampled(int64_t row, int64_t column) {
  return (double)(column * 7 / 4 % WIDTH);
}

static double from_the_end(int64_t row, int64_t column) {
  return (double)(column % (2 * (int64_t)WIDTH) - WIDTH);
}

static double scattered(int64_t row, int64_t column) {
  return (double)(column * 37 % WIDTH);
}

static void near_and_far_indices_agree(void **state) {
  static const char *const models[] = {
      ALONG_ROWS,
      "%x = input f32[3,50]; %i = input i64[40]; %n = neg %x; %y = gather %n, %i axis=1; return %y",
  };
  pattern *const patterns[] = {upsampled, downsampled, from_the_end, scattered};
  for (int i = 0; i < KILN_COUNT_OF(patterns); i++) {
    kiln_array inputs[] = {make_matrix(KILN_F32, 3, WIDTH, small_number),
                           make_input(KILN_I32, 1, (int64_t[]){PICKS}, patterns[i])};
    expect_agreement(models[0], inputs, 2);
    inputs[1] = make_input(KILN_I64, 1, (int64_t[]){40}, patterns[i]);
    expect_agreement(models[1], inputs, 2);
  }
}

static double first_three(int64_t row, int64_t column) {
  return (double)(column % 3);
}

static void a_row_may_be_shorter_than_a_vector(void **state) {
  kiln_array inputs[] = {make_matrix(KILN_F32, 2, 3, small_number),
                         make_input(KILN_I32, 1, (int64_t[]){PICKS}, first_three)};
  expect_agreement(ALONG_ROWS, inputs, 2);
}

static double one_past_the_end(int64_t row, int64_t column) {
  return (double)(WIDTH - 15 + column);
}

static void a_neighbour_outside_the_row_is_an_error(void **state) {
  kiln_array inputs[] = {make_matrix(KILN_F32, 3, WIDTH, small_number),
                         make_input(KILN_I32, 1, (int64_t[]){16}, one_past_the_end)};
  kiln_session *session =
      open_with(ALONG_ROWS, (kiln_session_options){sizeof(kiln_session_options),
                                                   .flags = "--enable_lazy_compilation=false"});
  kiln_array *output;
  expect_error(kiln_session_run(session, NULL, inputs, 2, &output),
               "index 50 is out of range for size 50");
  kiln_session_destroy(session);
}

static void expect_stages(const char *model, const char *expected) {
  assert_string_equal(summarize(lower_for("avx2", model)), expected);
}

static void shared_indices_are_computed_once(void **state) {
  expect_stages(
      "%x = input f32[m,n]; %i = input i32[k]; %j = abs %i; %y = gather %x, %j axis=1; return %y",
      "map map");
  expect_stages(
      "%x = input f32[m,n]; %i = input i32[k]; %j = abs %i; %y = gather %x, %j; return %y", "map");
}

static void a_transpose_is_kept_apart_from_gathered_rows(void **state) {
  const char *model =
      "%%x = input f32[%d,100]; %%i = input i32[%d]; %%j = input i32[%d]; %%t = transpose %%x "
      "axes=[1,0];"
      "%%r = reshape %%t shape=[10,10,%d]; %%g = gather %%r, %%i, %%j; %%n = neg %%g;"
      "%%y = transpose %%n axes=[1,0]; return %%y";
  kiln_arena *arena = &empty_module()->arena;
  expect_stages(kiln_format(arena, model, 32, 500, 500, 32), "map map map");
  expect_stages(kiln_format(arena, model, 3, 500, 500, 3), "map");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_indices_that_rows_share_are_tried_as_neighbours),
      cmocka_unit_test(near_and_far_indices_agree),
      cmocka_unit_test(a_row_may_be_shorter_than_a_vector),
      cmocka_unit_test(a_neighbour_outside_the_row_is_an_error),
      cmocka_unit_test(shared_indices_are_computed_once),
      cmocka_unit_test(a_transpose_is_kept_apart_from_gathered_rows),
  };
  return RUN_TESTS(tests);
}
