#include "tests/support/passes.h"

static void by_default_only_an_exact_reciprocal_is_used(void **state) {
  static const rewrite_case cases[] = {
      {"%c = constant f32[2]{4, -0.5}; %r = div %x, %c; return %r",
       "%c = constant f32[2]{0.25, -2}; %r = mul %x, %c; return %r"},
      {"%c = constant f32[2]{4, -10}; %r = div %x, %c; return %r"},
      {"%c = constant f32[]{41}; %r = div %x, %c; return %r"},
  };
  EXPECT_REWRITES(kiln_use_reciprocals, "%x = input f32[2]", cases);
}

static void only_a_finite_normal_reciprocal_is_used(void **state) {
  static const rewrite_case cases[] = {
      {"%c = constant f32[2]{4, -10}; %r = div %x, %c; return %r",
       "%c = constant f32[2]{0.25, -0.1}; %r = mul %x, %c; return %r"},
      {"%c = constant f32[2]{4, 0}; %r = div %x, %c; return %r"},
      {"%c = constant f32[]{1e-39}; %r = div %x, %c; return %r"},
      {"%c = constant f32[]{3e38}; %r = div %x, %c; return %r"},
      {"%c = constant f32[]{inf}; %r = div %x, %c; return %r"},
      {"%c = constant f32[]{4}; %r = div %c, %x; return %r"},
      {"%c = constant i32[]{4}; %r = div %i, %c; return %r"},
      {"%c = constant f16[]{3}; %r = div %h, %c; return %r"},
  };
  EXPECT_REWRITES_WITH(kiln_use_reciprocals, "--fast_math",
                       "%x = input f32[2]; %i = input i32[2]; %h = input f16[2]", cases);
}

static void a_quotient_that_is_rounded_stays_exact(void **state) {
  static const rewrite_case cases[] = {
      {"%q = div %x, %c; %r = floor %q; return %r"},
      {"%q = div %x, %c; %s = add %q, %x; %r = cast %s dtype=i32; return %r"},
      {"%s = reduce %x combiner=add axes=[0]; %r = div %s, %c; return %r"},
      {"%q = div %x, %c; %r = less %q, %x; return %r"},
      {"%d = constant f64[]{8}; %q = div %x, %d; %r = floor %q; return %r",
       "%d = constant f64[]{0.125}; %q = mul %x, %d; %r = floor %q; return %r"},
  };
  EXPECT_REWRITES_WITH(kiln_use_reciprocals, "--fast_math",
                       "%x = input f64[2]; %c = constant f64[]{49}", cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(by_default_only_an_exact_reciprocal_is_used),
      cmocka_unit_test(only_a_finite_normal_reciprocal_is_used),
      cmocka_unit_test(a_quotient_that_is_rounded_stays_exact),
  };
  return RUN_TESTS(tests);
}
