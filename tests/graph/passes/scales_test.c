#include "tests/support/passes.h"

static bool fold_scales_then_constants(kiln_optimizer *optimizer) {
  kiln_simplify(optimizer); /* It puts constants on the right, where the pass looks for them. */
  kiln_fold_scales(optimizer);
  return kiln_fold_constant_nodes(optimizer);
}

static const char product[] =
    "%x = input f32[n,2]; %w = constant f32[2,2]{1, 2, 3, 4}; %d = dot %x, %w dtype=f32;"
    "%s = constant f32[1,2]{2, 4}; %b = constant f32[1,2]{1, 3}";

static void scales_go_into_the_weights_and_shifts_into_one_add(void **state) {
  static const rewrite_case cases[] = {
      {"%r = mul %s, %d; return %r",
       "%v = constant f32[2,2]{2, 8, 6, 16}; %r = dot %x, %v dtype=f32; return %r"},
      {"%a = sub %d, %b; %m = div %a, %s; %g = mul %m, %b; %r = add %g, %s; return %r",
       "%v = constant f32[2,2]{0.5, 1.5, 1.5, 3}; %e = dot %x, %v dtype=f32; "
       "%c = constant f32[1,2]{1.5, 1.75}; %r = add %e, %c; return %r"},
  };
  EXPECT_REWRITES_WITH(fold_scales_then_constants, "--fast_math", product, cases);
}

static void near_misses_stay(void **state) {
  static const rewrite_case cases[] = {
      {"%r = mul %d, %s; return %r, %d"},
      {"%a = add %d, %b; %r = mul %a, %s; return %r, %a"},
      {"%r = mul %d, %s; %e = dot %r, %w dtype=f32; return %e"},
      {"%r = div %s, %d; return %r"},
      {"%a = sub %b, %d; %r = mul %a, %s; return %r"},
      {"%a = tanh %d; %r = mul %a, %s; return %r"},
      {"%c = constant f32[1,2]{1, inf}; %r = mul %d, %c; return %r"},
      {"%c = constant f32[1,2]{1, 0}; %r = div %d, %c; return %r"},
      {"%c = constant f32[1,2]{1, 3e38}; %r = div %d, %c; return %r"},
      {"%c = constant f32[1,2]{1, 1e30}; %r = mul %d, %c; return %r"},
      {"%y = input f32[2,2]; %v = constant f32[2,2]{4, 3, 2, 1}; %e = dot %y, %v dtype=f32; "
       "%rows = constant f32[2,1]{2, 4}; %r = mul %e, %rows; return %r"},
      {"%v = input f32[2,2]; %e = dot %x, %v dtype=f32; %r = mul %e, %s; return %r"},
  };
  EXPECT_REWRITES_WITH(kiln_fold_scales, "--fast_math", product, cases);
}

static void by_default_each_scale_and_shift_rounds_as_written(void **state) {
  static const rewrite_case cases[] = {
      {"%r = mul %d, %s; return %r"},
      {"%r = div %d, %b; return %r"},
      {"%a = add %d, %b; %r = add %a, %s; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_scales, product, cases);
}

static void batch_norm_folds_into_a_grouped_convolution(void **state) {
  expect_ir(after_optimizing_with(
                "--fast_math",
                "%x = input f32[n,5,2]; %w = constant f32[1,1,2]{1, 2}; "
                "%c = convolution %x, %w dtype=f32 groups=2 strides=[1] dilations=[1] offsets=[0] "
                "shape=[5] origins=[Conv c]; "
                "%t = transpose %c axes=[0,2,1]; %s = constant f32[1,2,1]{3, 5}; "
                "%m = mul %t, %s origins=[Norm b]; %r = transpose %m axes=[0,2,1]; return %r"),
            "%x = input f32[n,5,2]; %w = constant f32[1,1,2]{3, 10} origins=[Norm b]; "
            "%c = convolution %x, %w dtype=f32 groups=2 strides=[1] dilations=[1] offsets=[0] "
            "shape=[5] origins=[Conv c, Norm b]; "
            "return %c");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(scales_go_into_the_weights_and_shifts_into_one_add),
      cmocka_unit_test(near_misses_stay),
      cmocka_unit_test(by_default_each_scale_and_shift_rounds_as_written),
      cmocka_unit_test(batch_norm_folds_into_a_grouped_convolution),
  };
  return RUN_TESTS(tests);
}
