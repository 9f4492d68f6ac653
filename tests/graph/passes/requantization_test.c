#include "tests/support/passes.h"

#define QUANTIZE(source) "%v = div " source ", %s; %w = round %v; %r = cast %w dtype=u8; return %r"

static const char shared[] =
    "%x = input f32[n,2]; %q = input u8[n,2]; %s = constant f32[]{0.5}; %c = cast %q dtype=f32";

static void saturation_stands_in_for_bounds(void **state) {
  static const rewrite_case cases[] = {
      {"%l = constant f32[]{0}; %h = constant f32[]{127.5}; %a = max %x, %l; %b = min %a, "
       "%h;" QUANTIZE("%b"),
       QUANTIZE("%x")},
      {"%l = constant f32[]{0.3}; %a = max %x, %l;" QUANTIZE("%a")},
      {"%h = constant f32[]{127}; %a = min %x, %h;" QUANTIZE("%a")},
      {"%l = constant f32[]{0}; %a = max %x, %l; %w = round %a; %z = constant f32[]{1};"
       "%b = add %w, %z; %r = cast %b dtype=u8; return %r"},
  };
  EXPECT_REWRITES(kiln_merge_requantization, shared, cases);
}

static void equal_parameters_cancel(void **state) {
  static const rewrite_case cases[] = {
      {"%d = mul %c, %s;" QUANTIZE("%d"), "return %q"},
      {"%d = mul %c, %s; %j = concat %d, %x axis=1;" QUANTIZE("%j"),
       "%v = div %x, %s; %w = round %v; %p = cast %w dtype=u8; %r = concat %q, %p axis=1; return "
       "%r"},
      {"%t = transpose %x axes=[1,0];" QUANTIZE("%t"),
       "%v = div %x, %s; %w = round %v; %p = cast %w dtype=u8; %r = transpose %p axes=[1,0]; "
       "return %r"},
      {"%w = round %c; %r = cast %w dtype=i8; return %r"},
      {"%z = constant f32[]{1}; %d = sub %c, %z; %w = round %d; %r = cast %w dtype=u8; return %r"},
      {"%j = concat %c, %x axis=1;" QUANTIZE("%j") ", %j"},
  };
  EXPECT_REWRITES(kiln_merge_requantization, shared, cases);
}

static void the_scale_joins_those_before_it(void **state) {
  static const rewrite_case cases[] = {
      {"%k = constant f32[1,2]{1, 3}; %d = mul %c, %k; %a = add %d, %s;" QUANTIZE("%a"),
       "%k = constant f32[1,2]{2, 6}; %d = mul %c, %k; %b = constant f32[]{1}; %a = add %d, %b;"
       "%w = round %a; %r = cast %w dtype=u8; return %r"},
      {"%k = constant f32[]{3}; %d = mul %x, %k;" QUANTIZE("%d")},
      {"%k = constant f32[]{3}; %d = mul %c, %k; %a = add %d, %x;" QUANTIZE("%a")},
      {"%k = constant f32[]{3e38}; %d = mul %c, %k;" QUANTIZE("%d")},
      {"%k = constant f32[]{3}; %d = mul %c, %k; %a = add %d, %s;" QUANTIZE("%a") ", %a"},
  };
  EXPECT_REWRITES_WITH(kiln_merge_requantization, "--fast_math", shared, cases);
}

#define SUMS "%f = input i8[2,2]; %p = dot %q, %f dtype=i32; %b = input i32[1,2]; %t = add %p, %b;"

static void by_default_only_the_scale_of_a_product_is_joined(void **state) {
  static const rewrite_case cases[] = {
      {SUMS "%e = cast %t dtype=f32; %k = constant f32[]{3}; %d = mul %e, %k;" QUANTIZE("%d"),
       SUMS "%e = cast %t dtype=f32; %k = constant f32[]{6}; %d = mul %e, %k;"
            "%w = round %d; %r = cast %w dtype=u8; return %r"},
      {"%k = constant f32[]{3}; %d = mul %c, %k;" QUANTIZE("%d")},
  };
  EXPECT_REWRITES(kiln_merge_requantization, shared, cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(saturation_stands_in_for_bounds),
      cmocka_unit_test(equal_parameters_cancel),
      cmocka_unit_test(the_scale_joins_those_before_it),
      cmocka_unit_test(by_default_only_the_scale_of_a_product_is_joined),
  };
  return RUN_TESTS(tests);
}
