/* Work is cut finer for many threads, and the results keep every bit. */
#include <math.h>

#include "tests/support/lowering.h"
#include "tests/support/passes.h"
#include "tests/support/session.h"

enum { MANY = 16 };

#define TEXT(...) kiln_format(&empty_module()->arena, __VA_ARGS__)

static const kiln_schedule *lower_for_threads(int thread_count, const char *model) {
  kiln_module *module = after_optimizing(model);
  kiln_flags flags = kiln_flags_read(&module->arena, NULL);
  kiln_target target = *kiln_target_named("avx2");
  target.thread_count = thread_count;
  return lower_entry(module, &target, &flags);
}

static int64_t first_task_count(const kiln_schedule *schedule) {
  return kiln_size_guess(schedule->pipelines.items[0].task_count);
}

static kiln_array *run_on(int thread_count, const char *model, const kiln_array *input) {
  kiln_session *session =
      open_with(model, (kiln_session_options){sizeof(kiln_session_options), .threads = thread_count,
                                              .flags = "--enable_lazy_compilation=false"});
  kiln_array *output;
  expect_success(kiln_session_run(session, NULL, input, 1, &output));
  kiln_session_destroy(session);
  return output;
}

static void expect_same_bits(const char *model, kiln_array input) {
  kiln_array *expected = run_on(1, model, &input);
  kiln_tensor tensor;
  expect_success(kiln_tensor_describe(expected->dtype, expected->rank, expected->shape, &tensor));
  for (int thread_count = 2; thread_count <= 64; thread_count = 2 * thread_count + 1) {
    kiln_array *found = run_on(thread_count, model, &input);
    assert_memory_equal(found->data, expected->data, kiln_tensor_bytes(&tensor));
    kiln_array_destroy(found);
  }
  kiln_array_destroy(expected);
}

static void a_product_of_few_panels_gains_bands(void **state) {
  const char *model =
      TEXT("%%x = input f32[49,2000]; %%w = %s; %%y = dot %%x, %%w dtype=f32; return %%y",
           constant_text("f32[2000,48]", 2000, 48, small_tenths));
  assert_true(first_task_count(lower_for_threads(2, model)) < MANY / 2);
  assert_true(first_task_count(lower_for_threads(MANY, model)) >= MANY / 2);
  expect_same_bits(model, make_matrix(KILN_F32, 49, 2000, small_tenths));
}

static void few_long_rows_are_cut_into_parts(void **state) {
  const char *model =
      "%x = input f32[1,3,3,4096]; %y = reduce_window %x combiner=add window=[3,3] strides=[1,1] "
      "dilations=[1,1] offsets=[1,1] shape=[3,3]; return %y";
  assert_true(first_task_count(lower_for_threads(2, model)) < MANY);
  assert_true(first_task_count(lower_for_threads(MANY, model)) >= MANY);
  expect_same_bits(model, make_input(KILN_F32, 4, (int64_t[]){1, 3, 3, 4096}, small_tenths));
}

static const char *stages_at_batch(const char *batch) {
  const char *model = TEXT(
      "%%x = input f32[%s,12,8]; %%w = constant f32[1,8,4096]{2}; %%v = constant f32[1,4096,8]{3};"
      "%%h = dot %%x, %%w dtype=f32; %%t = tanh %%h; %%y = dot %%t, %%v dtype=f32; return %%y",
      batch);
  return summarize(lower_for_threads(4, model));
}

static void spreading_stores_no_large_result_of_unknown_size(void **state) {
  assert_string_equal(stages_at_batch("1"), "contract contract");
  assert_string_equal(stages_at_batch("n"), "contract+contract");
}

static double ties_and_a_nan(int64_t row, int64_t column) {
  return row == 1 && column == 300001 ? NAN : (double)(column % 1000);
}

static void a_long_search_is_shared(void **state) {
  for (int reverse = 0; reverse <= 1; reverse++) {
    const char *model = TEXT(
        "%%x = input f32[2,400000]; %%y = arg_reduce %%x axis=1 combiner=max reverse=%d; return "
        "%%y",
        reverse);
    assert_true(first_task_count(lower_for_threads(MANY, model)) >= MANY);
    expect_same_bits(model, make_matrix(KILN_F32, 2, 400000, ties_and_a_nan));
  }
  const char *brief = "%x = input f32[2,4000]; %y = arg_reduce %x axis=1 combiner=max; return %y";
  assert_string_equal(summarize(lower_for_threads(MANY, brief)), "reduce");
}

static void only_a_pipeline_of_too_few_rows_is_spread(void **state) {
  const char *model = TEXT(
      "%%x = input f32[1,36,100,64]; %%w = %s; %%v = %s;"
      "%%c = convolution %%x, %%w dtype=f32 groups=1 strides=[1,1] dilations=[1,1] offsets=[0,0] "
      "shape=[36,100]; %%y = convolution %%c, %%v dtype=f32 groups=128 strides=[1,1] "
      "dilations=[1,1] offsets=[1,1] shape=[36,100]; return %%y",
      constant_text("f32[1,1,64,128]", 64, 128, small_tenths),
      constant_text("f32[3,3,1,128]", 9, 128, small_tenths));
  assert_string_equal(summarize(lower_for_threads(3, model)), "contract+window");
  assert_string_equal(summarize(lower_for_threads(32, model)), "contract window");
  expect_same_bits(model, make_input(KILN_F32, 4, (int64_t[]){1, 36, 100, 64}, small_tenths));
}

static void convolutions_keep_their_bits(void **state) {
  static const int sides[] = {7, 30, 70};
  for (int i = 0; i < KILN_COUNT_OF(sides); i++) {
    int side = sides[i];
    const char *same =
        TEXT("strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[%d,%d]", side, side);
    const char *model = TEXT(
        "%%x = input f32[1,%d,%d,32]; %%w = %s; %%v = %s;"
        "%%c = convolution %%x, %%w dtype=f32 groups=1 %s; %%t = tanh %%c;"
        "%%y = convolution %%t, %%v dtype=f32 groups=64 %s; return %%y",
        side, side, constant_text("f32[3,3,32,64]", 288, 64, small_tenths),
        constant_text("f32[3,3,1,64]", 9, 64, small_tenths), same, same);
    expect_same_bits(model, make_input(KILN_F32, 4, (int64_t[]){1, side, side, 32}, small_tenths));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_product_of_few_panels_gains_bands),
      cmocka_unit_test(few_long_rows_are_cut_into_parts),
      cmocka_unit_test(spreading_stores_no_large_result_of_unknown_size),
      cmocka_unit_test(a_long_search_is_shared),
      cmocka_unit_test(only_a_pipeline_of_too_few_rows_is_spread),
      cmocka_unit_test(convolutions_keep_their_bits),
  };
  return RUN_TESTS(tests);
}
