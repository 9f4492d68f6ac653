#include "tests/support/passes.h"

static void parameters_move_outside_the_dot(void **state) {
  static const rewrite_case cases[] = {
      {"%s = constant f32[1,2]{2, 4}; %w = mul %c, %s; %r = dot %x, %w dtype=f32; return %r",
       "%s = constant f32[1,2]{2, 4}; %f = cast %q dtype=f32; %d = dot %x, %f dtype=f32;"
       "%r = mul %d, %s; return %r"},
      {"%s = constant f32[2,1]{2, 4}; %w = mul %c, %s; %r = dot %x, %w dtype=f32; return %r",
       "%s = constant f32[1,2]{2, 4}; %y = mul %x, %s; %f = cast %q dtype=f32;"
       "%r = dot %y, %f dtype=f32; return %r"},
      {"%z = constant f32[]{100}; %w = sub %c, %z; %r = dot %x, %w dtype=f32; return %r",
       "%p = constant i8[2,2]{-99, -98, -97, 100}; %f = cast %p dtype=f32;"
       "%r = dot %x, %f dtype=f32; return %r"},
      {"%z = constant f32[]{1}; %w = sub %c, %z; %r = dot %x, %w dtype=f32; return %r",
       "%z = constant f32[]{1}; %f = cast %q dtype=f32; %d = dot %x, %f dtype=f32;"
       "%t = reduce %x combiner=add axes=[1]; %e = mul %t, %z; %r = sub %d, %e; return %r"},
      {"%r = dot %x, %c dtype=f32; return %r"},
      {"%s = constant f32[2,2]{1, 2, 3, 4}; %w = mul %c, %s; %r = dot %x, %w dtype=f32; return %r"},
  };
  EXPECT_REWRITES(
      kiln_keep_weights_small,
      "%x = input f32[n,2]; %q = constant u8[2,2]{1, 2, 3, 200}; %c = cast %q dtype=f32", cases);
}

#define FIRST_ROWS "%w = slice %b strides=[1,1] shape=[3,2] offsets="
#define PRODUCT "; %v = reshape %w shape=[1,3,2]; %r = dot %x, %v dtype=f32; return %r"

static void blocks_feed_the_dot_directly(void **state) {
  static const rewrite_case cases[] = {
      {FIRST_ROWS "[0,0]" PRODUCT,
       "%w = dequantize_blocks %q, %s, %z bits=4 axis=1; %f = constant f32[]{0};"
       "%p = pad %x, %f offsets=[0,0,0] shape=[n,5,4]; %r = dot %p, %w dtype=f32; return %r"},
      {FIRST_ROWS "[1,0]" PRODUCT},
  };
  EXPECT_REWRITES(kiln_keep_weights_small,
                  "%x = input f32[n,5,3]; %q = constant u8[2,1,2]{1, 2, 3, 4};"
                  "%s = constant f32[2,1]{2, 3}; %z = constant f32[]{8};"
                  "%b = dequantize_blocks %q, %s, %z bits=4",
                  cases);
}

static void a_filter_is_widened_at_load(void **state) {
#define WINDOW " dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[0] shape=[4]; return %r"
  expect_ir(
      after_optimizing("%x = input f32[n,4,1]; %q = constant i8[1,1,2]{1, -2};"
                       "%c = cast %q dtype=f32; %s = constant f32[]{3}; %w = mul %c, %s;"
                       "%r = convolution %x, %w" WINDOW),
      "%x = input f32[n,4,1]; %w = constant f32[1,1,2]{3, -6}; %r = convolution %x, %w" WINDOW);
}

static const char *converted(const char *flags, const char *weights) {
  const char *text = kiln_format(
      &empty_module()->arena,
      "%%x = input f32[n,2]; %%w = constant f32[2,2]{%s}; %%r = dot %%x, %%w dtype=f32; return %%r",
      weights);
  return print_ir(after_pass(kiln_convert_weights, flags, text));
}

static void the_flag_converts_weights(void **state) {
  assert_non_null(strstr(converted("--weights=f16", "2049, 2051, -0, 65504"),
                         "f16[2,2]{2048, 2052, -0, 65504}"));
  const char *bytes = converted("--weights=int8", "254, 0, -3.2, 0");
  assert_non_null(strstr(bytes, "i8[2,2]{127, 0, -2, 0}"));
  assert_non_null(strstr(bytes, "f32[1,2]{2, 0}"));
  assert_non_null(strstr(converted("--weights=int4", "16, 1, -3.2, -8"), "f32[2,1]{-2, 1}"));
}

static void what_a_format_cannot_hold_stays(void **state) {
  static const char *const cases[][2] = {{"--weights=f16", "1, 2, 3, 70000"},
                                         {"--weights=int8", "1, nan, 3, 4"},
                                         {"--weights=int4", "1, 2, -inf, 4"}};
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    assert_string_equal(converted(cases[i][0], cases[i][1]), converted("", cases[i][1]));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(parameters_move_outside_the_dot),
      cmocka_unit_test(blocks_feed_the_dot_directly),
      cmocka_unit_test(a_filter_is_widened_at_load),
      cmocka_unit_test(the_flag_converts_weights),
      cmocka_unit_test(what_a_format_cannot_hold_stays),
  };
  return RUN_TESTS(tests);
}
