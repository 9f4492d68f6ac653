#include "tests/support/passes.h"

static const char operands[] =
    "%x = input u8[n,2]; %xf = cast %x dtype=f32; %three = constant f32[]{3};"
    "%w = constant i8[2,2]{1, 2, 3, 4}; %wf = cast %w dtype=f32";

static void zero_points_and_scales_leave_the_sum(void **state) {
  static const rewrite_case cases[] = {
      {"%r = dot %xf, %wf dtype=f32; return %r",
       "%d = dot %x, %w dtype=i32; %r = cast %d dtype=f32; return %r"},
      {"%c = sub %xf, %three; %a = mul %c, %three; %s = constant f32[1,2]{2, 4}; %b = mul %wf, %s;"
       "%r = dot %a, %b dtype=f32; return %r",
       "%d = dot %x, %w dtype=i32; %k = constant i32[1,2]{-12, -18}; %e = add %d, %k;"
       "%s = constant f32[1,2]{6, 12}; %c = cast %e dtype=f32; %r = mul %c, %s; return %r"},
  };
  EXPECT_REWRITES(kiln_lift_integer_contractions, operands, cases);
}

static void weights_lose_their_zero_point_if_they_then_fit(void **state) {
  static const rewrite_case cases[] = {
      {"%u = constant u8[2,2]{0, 127, 5, 64}; %z = constant i32[]{64}; %c = cast %u dtype=i32;"
       "%b = sub %c, %z; %r = dot %x, %b dtype=i32; return %r",
       "%v = constant i8[2,2]{-64, 63, -59, 0}; %r = dot %x, %v dtype=i32; return %r"},
      {"%u = constant u8[2,2]{0, 255, 5, 64}; %r = dot %x, %u dtype=i32; return %r",
       "%z = constant i32[]{-128}; %v = constant i8[2,2]{-128, 127, -123, -64};"
       "%d = dot %x, %v dtype=i32; %c = cast %x dtype=i32; %t = reduce %c combiner=add axes=[1];"
       "%m = mul %t, %z; %r = sub %d, %m; return %r"},
  };
  EXPECT_REWRITES(kiln_lift_integer_contractions, operands, cases);
}

static void padding_is_the_zero_point_and_a_bias_joins_the_correction(void **state) {
  expect_ir(after_pass(kiln_lift_integer_contractions, "",
                       "%x = input u8[n,4,1]; %z = constant i32[]{9}; %c = cast %x dtype=i32;"
                       "%a = sub %c, %z; %w = constant i8[2,1,2]{1, 2, 3, 4};"
                       "%s = convolution %a, %w dtype=i32 groups=1 strides=[1] dilations=[1] "
                       "offsets=[1] shape=[5]; %b = constant i32[1,1,2]{100, 200};"
                       "%r = add %s, %b; return %r"),
            "%x = input u8[n,4,1]; %w = constant i8[2,1,2]{1, 2, 3, 4}; %z = constant u8[]{9};"
            "%p = pad %x, %z offsets=[0,1,0] shape=[n,6,1];"
            "%s = convolution %p, %w dtype=i32 groups=1 strides=[1] dilations=[1] offsets=[0] "
            "shape=[5]; %b = constant i32[1,1,2]{64, 146}; %r = add %s, %b; return %r");
}

static void near_misses_stay(void **state) {
  static const rewrite_case cases[] = {
      {"%r = dot %x, %w dtype=i32; return %r"},
      {"%y = input f32[n,2]; %r = dot %y, %wf dtype=f32; return %r"},
      {"%s = constant f32[1,2]{2, 4}; %a = mul %xf, %s; %r = dot %a, %wf dtype=f32; return %r"},
      {"%s = constant f32[2,1]{2, 4}; %b = mul %wf, %s; %r = dot %xf, %b dtype=f32; return %r"},
      {"%z = constant f32[]{0.5}; %a = sub %xf, %z; %r = dot %a, %wf dtype=f32; return %r"},
      {"%z = constant f32[]{-1}; %a = sub %xf, %z; %r = dot %a, %wf dtype=f32; return %r"},
      {"%r = dot %w, %w dtype=i8; return %r"},
      {"%y = input u8[40000,40000]; %f = cast %y dtype=f32; %r = dot %f, %f dtype=f32; return %r"},
  };
  EXPECT_REWRITES(kiln_lift_integer_contractions, operands, cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(zero_points_and_scales_leave_the_sum),
      cmocka_unit_test(weights_lose_their_zero_point_if_they_then_fit),
      cmocka_unit_test(padding_is_the_zero_point_and_a_bias_joins_the_correction),
      cmocka_unit_test(near_misses_stay),
  };
  return RUN_TESTS(tests);
}
