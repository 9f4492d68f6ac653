/* Time must not depend on the data, and plain arithmetic must keep denormal numbers all the same.
   The named targets are all slow with them, so these tests mean the same on any machine. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/system/cpu.h"
#include "lower/ir/loop.h"
#include "tests/support/assists.h"
#include "tests/support/lowering.h"
#include "tests/support/onnx.h"
#include "tests/support/session.h"

static const char *const targets[] = {"avx2", "avx512"};
static const double DENORMAL = 0x1p-140;

#define TEXT(...) kiln_format(&empty_module()->arena, __VA_ARGS__)

static kiln_session_options options_for(const char *target) {
  return (kiln_session_options){
      sizeof(kiln_session_options), .threads = 1,
      .flags = TEXT("--enable_lazy_compilation=false --target_cpu=%s", target)};
}

/* It also destroys the session. */
static int assists_of(kiln_session *session, const kiln_array *inputs, int count) {
  kiln_array *output;
  int assists = count_assists(session, inputs, count, &output);
  kiln_array_destroy(output);
  kiln_session_destroy(session);
  return assists;
}

static void expect_no_assists(const char *model, const kiln_array *inputs, int count) {
  for (int i = 0; i < KILN_COUNT_OF(targets); i++) {
    int assists = assists_of(open_with(model, options_for(targets[i])), inputs, count);
    if (assists != 0) fail_msg("%d assists on %s in %.200s", assists, targets[i], model);
  }
}

static int assists_of_onnx(const char *lines, const kiln_array *inputs, int count) {
  kiln_file model = make_onnx_model(lines);
  kiln_session_options options = options_for("avx512");
  kiln_session *session;
  expect_success(kiln_session_create_from_bytes(model.bytes, model.byte_count, &options, &session));
  free((void *)model.bytes);
  return assists_of(session, inputs, count);
}

/* Patterns */

static double denormal(int64_t row, int64_t column) {
  return DENORMAL * (double)(1 + (row + column) % 5);
}

/* From just above the least normal number down through the denormal ones. */
static double decaying(int64_t row, int64_t column) {
  return ldexp(small_tenths(row, column), -120 - (int)((row + column) % 16));
}

static double faint_number(int64_t row, int64_t column) {
  return ldexp(small_number(row, column), -100);
}

static double zero(int64_t row, int64_t column) {
  return 0;
}

static double huge(int64_t row, int64_t column) {
  return 0x1p100;
}

static double narrow_binade(int64_t row, int64_t column) {
  return ldexp(column % 2 == 0 ? 1 : -1.7, (int)row - 149);
}

static double wide_binade(int64_t row, int64_t column) {
  return ldexp(column % 2 == 0 ? 1 : -1.7, (int)row * 4 - 1074);
}

/* From -800 to 800, most densely around 0. */
static double wide_range(int64_t row, int64_t column) {
  double position = (double)(row * 64 + column) / 2048 - 1;
  return 800 * position * fabs(position);
}

static double distance_bias(int64_t row, int64_t column) {
  return -0.5 * fabs((double)(row - column));
}

static void plain_products_are_counted(void **state) {
  const char *model = "%x = input f32[4,16]; %y = mul %x, %x; return %y";
  kiln_array x = make_matrix(KILN_F32, 4, 16, denormal);
  assert_true(assists_of(open_with(model, options_for("avx2")), &x, 1) > 0);
}

/* Maths functions */

static void expect_quick_function(const char *op, kiln_dtype dtype) {
  const char *model =
      TEXT("%%x = input %s[m,n]; %%y = %s %%x; return %%y", kiln_dtype_name(dtype), op);
  kiln_array binades = dtype == KILN_F32 ? make_matrix(dtype, 277, 2, narrow_binade)
                                         : make_matrix(dtype, 525, 2, wide_binade);
  kiln_array range = make_matrix(dtype, 64, 64, wide_range);
  expect_no_assists(model, &binades, 1);
  expect_no_assists(model, &range, 1);
}

static void maths_functions_take_no_assists(void **state) {
  static const char *const of_both_types[] = {"exp", "expm1", "log", "log1p", "logistic", "tanh"};
  static const char *const of_f32[] = {"erf",  "erfc", "sin",  "cos",   "tan",   "asin", "acos",
                                       "atan", "sinh", "cosh", "asinh", "acosh", "atanh"};
  for (int i = 0; i < KILN_COUNT_OF(of_both_types); i++) {
    expect_quick_function(of_both_types[i], KILN_F32);
    expect_quick_function(of_both_types[i], KILN_F64);
  }
  for (int i = 0; i < KILN_COUNT_OF(of_f32); i++) {
    expect_quick_function(of_f32[i], KILN_F32);
  }
}

static double some_binade(int64_t row, int64_t column) {
  return narrow_binade((row + column) * 9, row + column);
}

static void binary_functions_take_no_assists(void **state) {
  static const char *const ops[] = {"pow", "atan2"};
  kiln_array inputs[] = {make_matrix(KILN_F32, 31, 1, some_binade),
                         make_matrix(KILN_F32, 1, 31, some_binade)};
  for (int i = 0; i < KILN_COUNT_OF(ops); i++) {
    expect_no_assists(
        TEXT("%%x = input f32[31,1]; %%y = input f32[1,31]; %%z = %s %%x, %%y; return %%z", ops[i]),
        inputs, KILN_COUNT_OF(inputs));
  }
}

/* Layers */

static double causal_mask(int64_t row, int64_t column) {
  return column > row ? -1e9 : 0;
}

/* Scores far enough apart for the weights to pass through the denormal range. */
static void attention_takes_no_assists(void **state) {
  const char *model =
      "input s 8 256; input bias 8 256; input v 256 16; output y 8 16;"
      "Add s bias > scores; Softmax scores > p; MatMul p v > y;";
  pattern *const biases[] = {causal_mask, distance_bias};
  for (int i = 0; i < KILN_COUNT_OF(biases); i++) {
    kiln_array inputs[] = {make_matrix(KILN_F32, 8, 256, small_tenths),
                           make_matrix(KILN_F32, 8, 256, biases[i]),
                           make_matrix(KILN_F32, 256, 16, small_tenths)};
    assert_int_equal(assists_of_onnx(model, inputs, KILN_COUNT_OF(inputs)), 0);
  }
}

static void a_masked_softmax_that_is_written_out_takes_no_assists(void **state) {
  kiln_array scores = make_matrix(KILN_F32, 8, 256, causal_mask);
  expect_no_assists(
      "%x = input f32[8,256]; %peak = reduce %x combiner=max axes=[1]; %below = sub %x, %peak;"
      "%e = exp %below; %sum = reduce %e combiner=add axes=[1]; %y = div %e, %sum; return %y",
      &scores, 1);
}

static void mish_takes_no_assists(void **state) {
  kiln_array wide = make_matrix(KILN_F32, 64, 64, wide_range);
  assert_int_equal(assists_of_onnx("input x 64 64; output y 64 64; Mish x > y;", &wide, 1), 0);
}

static double one_sound(int64_t row, int64_t column) {
  return row == 0 ? small_tenths(row, column) : 0;
}

static double small_hundredths(int64_t row, int64_t column) {
  return small_tenths(row, column) / 10;
}

static int assists_in_silence(const char *op, int gates, int steps) {
  enum { WIDTH = 16 };
  const int64_t weights[] = {1, (int64_t)gates * WIDTH, WIDTH};
  kiln_array inputs[] = {make_input(KILN_F32, 3, (int64_t[]){steps, 1, WIDTH}, one_sound),
                         make_input(KILN_F32, 3, weights, small_tenths),
                         make_input(KILN_F32, 3, weights, small_hundredths)};
  const char *model =
      TEXT("input x steps 1 16; input w 1 %d 16; input r 1 %d 16; output y ?; %s x w r > y;",
           gates * WIDTH, gates * WIDTH, op);
  return assists_of_onnx(model, inputs, KILN_COUNT_OF(inputs));
}

/* A state takes a few assists as it passes the least normal number, and then stays at 0. */
static void silence_takes_few_assists_however_long_it_lasts(void **state) {
  assert_int_in_range(assists_in_silence("LSTM", 4, 2000), 0, 50);
  assert_int_in_range(assists_in_silence("GRU", 3, 2000), 0, 50);
}

/* Contractions */

/* Each is tried with these epilogues, of which the first two flush the whole stage. */
static const char *const epilogues[] = {
    "return %sum",
    ("%bias = constant f32[]{0.5}; %low = constant f32[]{0}; %biased = add %sum, %bias;"
     "%y = max %biased, %low; return %y"),
    "%y = tanh %sum; return %y",
};

static void expect_quick_sum(const char *start, const kiln_array *inputs, int count) {
  for (int i = 0; i < KILN_COUNT_OF(epilogues); i++) {
    expect_no_assists(TEXT("%s; %s", start, epilogues[i]), inputs, count);
  }
}

static void dots_take_no_assists(void **state) {
  const int depths[] = {1, 24, 1100};
  for (int i = 0; i < KILN_COUNT_OF(depths); i++) {
    int depth = depths[i] + 1;
    kiln_array inputs[] = {make_matrix(KILN_F32, 3, depth, denormal),
                           make_matrix(KILN_F32, depth, 20, small_tenths)};
    expect_quick_sum(TEXT("%%a = input f32[3,%d]; %%b = input f32[%d,20];"
                          "%%sum = dot %%a, %%b dtype=f32",
                          depth, depth),
                     inputs, 2);
  }
}

static const char *convolution(int channels, int groups, pattern *weight) {
  int depth = channels / groups;
  const char *type = TEXT("f32[3,3,%d,%d]", depth, channels);
  return TEXT(
      "%%x = input f32[1,8,8,%d]; %%w = %s; %%sum = convolution %%x, %%w dtype=f32 groups=%d "
      "strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[8,8]",
      channels, constant_text(type, (int64_t)9 * depth, channels, weight), groups);
}

static void convolutions_take_no_assists(void **state) {
  kiln_array faint = make_input(KILN_F32, 4, (int64_t[]){1, 8, 8, 8}, decaying);
  kiln_array plain = make_input(KILN_F32, 4, (int64_t[]){1, 8, 8, 8}, small_number);
  for (int groups = 1; groups <= 8; groups *= 8) {
    expect_quick_sum(convolution(8, groups, small_tenths), &faint, 1);
    expect_quick_sum(convolution(8, groups, denormal), &plain, 1);
  }
}

static void planar_convolutions_take_no_assists(void **state) {
  const char *start = TEXT(
      "%%x = input f32[1,8,64,1]; %%w = %s; %%sum = convolution %%x, %%w dtype=f32 groups=1 "
      "strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[8,64]",
      constant_text("f32[3,3,1,1]", 9, 1, small_tenths));
  assert_string_equal(summarize(lower_for("avx2", TEXT("%s; return %%sum", start))), "planar");
  kiln_array faint = make_input(KILN_F32, 4, (int64_t[]){1, 8, 64, 1}, decaying);
  expect_quick_sum(start, &faint, 1);
}

static void winograds_form_takes_no_assists(void **state) {
  const char *start = convolution(64, 1, small_tenths);
  assert_non_null(
      strstr(summarize(lower_for("avx2", TEXT("%s; return %%sum", start))), "winograd"));
  kiln_array image = make_input(KILN_F32, 4, (int64_t[]){1, 8, 8, 64}, denormal);
  expect_quick_sum(start, &image, 1);
}

static double shrinking(int64_t row, int64_t column) {
  return small_tenths(row, column) / 64;
}

/* Each layer takes about five bits off the activations, so they pass through the denormal range. */
static void activations_that_die_away_take_no_assists(void **state) {
  const char *dense = constant_text("f32[3,3,8,8]", 72, 8, shrinking);
  const char *depthwise = constant_text("f32[3,3,1,8]", 9, 8, shrinking);
  const char *model =
      TEXT("%%x0 = input f32[1,8,8,8]; %%w1 = %s; %%w8 = %s; %%low = constant f32[]{0}", dense,
           depthwise);
  const int layers = 12;
  for (int i = 0; i < layers; i++) {
    int groups = i % 2 == 0 ? 1 : 8;
    model = TEXT(
        "%s; %%s%d = convolution %%x%d, %%w%d dtype=f32 groups=%d strides=[1,1] dilations=[1,1] "
        "offsets=[1,1] shape=[8,8]; %%x%d = max %%s%d, %%low",
        model, i, i, groups, groups, i + 1, i);
  }
  kiln_array image = make_input(KILN_F32, 4, (int64_t[]){1, 8, 8, 8}, faint_number);
  expect_no_assists(TEXT("%s; return %%x%d", model, layers), &image, 1);
}

/* What must not be flushed */

static const char *const dot_of_inputs =
    "%a = input f32[5,8]; %b = input f32[8,20]; %c = input f32[5,20]; %sum = dot %a, %b dtype=f32";

static void an_epilogue_keeps_denormals(void **state) {
  static const char *const exact_epilogues[] = {
      "%y = add %sum, %c",
      "%y = max %sum, %c",
      "%y = less %sum, %c",
      "%k = constant f32[]{1e-40}; %y = add %sum, %k",
      "%k = constant f32[]{0.5}; %half = mul %c, %k; %y = add %sum, %half",
      "%k = constant f32[]{1}; %one = add %sum, %k; %y = mul %one, %c",
      "%both = add %sum, %c; %y = cast %both dtype=f64",
  };
  kiln_array inputs[] = {make_matrix(KILN_F32, 5, 8, zero), make_matrix(KILN_F32, 8, 20, huge),
                         make_matrix(KILN_F32, 5, 20, denormal)};
  for (int i = 0; i < KILN_COUNT_OF(exact_epilogues); i++) {
    expect_agreement(TEXT("%s; %s; return %%y", dot_of_inputs, exact_epilogues[i]), inputs, 3);
  }
}

static double just_above_least(int64_t row, int64_t column) {
  return column == 0 ? FLT_MIN * 1.5 : 0;
}

static double one(int64_t row, int64_t column) {
  return 1;
}

static void a_bias_that_cancels_keeps_its_denormal(void **state) {
  kiln_array inputs[] = {make_matrix(KILN_F32, 5, 8, just_above_least),
                         make_matrix(KILN_F32, 8, 20, one), make_matrix(KILN_F32, 5, 20, zero)};
  expect_agreement(
      TEXT("%s; %%k = constant f32[]{-1.2e-38}; %%y = add %%sum, %%k; return %%y", dot_of_inputs),
      inputs, 3);
}

static void an_operand_that_is_computed_in_place_keeps_denormals(void **state) {
  kiln_array inputs[] = {make_matrix(KILN_F32, 1, 1, denormal), make_matrix(KILN_F32, 1, 1, huge),
                         make_matrix(KILN_F32, 8, 20, one)};
  expect_agreement(
      "%x = input f32[1,1]; %k = input f32[1,1]; %b = input f32[8,20];"
      "%large = mul %x, %k; %a = broadcast %large shape=[5,8];"
      "%y = dot %a, %b dtype=f32; return %y",
      inputs, 3);
}

static void a_bias_and_a_clamp_switch_the_mode_once(void **state) {
  const char *once = "\n  flush[1]\n";
  for (int i = 0; i < KILN_COUNT_OF(epilogues); i++) {
    const kiln_schedule *schedule =
        lower_for("avx2", TEXT("%s; %s", convolution(8, 8, small_tenths), epilogues[i]));
    const char *text = schedule->pipelines.items[0].calls.items[0].kernel->text;
    assert_non_null(strstr(text, "flush[1]"));
    assert_int_equal(strstr(text, once) != NULL, i < 2);
  }
}

static void the_host_keeps_its_mode(void **state) {
  kiln_session *session = open_with(TEXT("%s; return %%sum", dot_of_inputs), options_for("avx2"));
  uint64_t mode = kiln_cpu_float_mode();
  kiln_array inputs[] = {make_matrix(KILN_F32, 5, 8, zero), make_matrix(KILN_F32, 8, 20, zero),
                         make_matrix(KILN_F32, 5, 20, zero)};
  kiln_cpu_set_float_mode(kiln_cpu_standard_float_mode(false));
  assists_of(session, inputs, 3);
  assert_int_equal(kiln_cpu_float_mode(), kiln_cpu_standard_float_mode(false));
  kiln_cpu_set_float_mode(mode);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(plain_products_are_counted),
      cmocka_unit_test(maths_functions_take_no_assists),
      cmocka_unit_test(binary_functions_take_no_assists),
      cmocka_unit_test(attention_takes_no_assists),
      cmocka_unit_test(a_masked_softmax_that_is_written_out_takes_no_assists),
      cmocka_unit_test(mish_takes_no_assists),
      cmocka_unit_test(silence_takes_few_assists_however_long_it_lasts),
      cmocka_unit_test(dots_take_no_assists),
      cmocka_unit_test(convolutions_take_no_assists),
      cmocka_unit_test(planar_convolutions_take_no_assists),
      cmocka_unit_test(winograds_form_takes_no_assists),
      cmocka_unit_test(activations_that_die_away_take_no_assists),
      cmocka_unit_test(an_epilogue_keeps_denormals),
      cmocka_unit_test(a_bias_that_cancels_keeps_its_denormal),
      cmocka_unit_test(an_operand_that_is_computed_in_place_keeps_denormals),
      cmocka_unit_test(a_bias_and_a_clamp_switch_the_mode_once),
      cmocka_unit_test(the_host_keeps_its_mode),
  };
  return RUN_TESTS(tests);
}
