#include "tests/support/passes.h"

#define DEQUANTIZE(codes) "%c = cast " codes " dtype=f32; %e = sub %c, %z; %d = mul %e, %s;"
#define MAX_POOL " combiner=max window=[2] strides=[1] dilations=[1] shape=[4]"

static void movement_runs_on_the_codes(void **state) {
  static const rewrite_case cases[] = {
      {DEQUANTIZE("%q") "%r = transpose %d axes=[0,2,1]; return %r",
       "%m = transpose %q axes=[0,2,1];" DEQUANTIZE("%m") "return %d"},
      {DEQUANTIZE("%q") "%r = reduce_window %d offsets=[1]" MAX_POOL "; return %r",
       "%m = reduce_window %q offsets=[1]" MAX_POOL ";" DEQUANTIZE("%m") "return %d"},
      {DEQUANTIZE("%q") "%f = constant f32[]{0}; %r = pad %d, %f offsets=[0,1,0] shape=[n,6,2];"
                        "return %r",
       "%f = constant u8[]{7}; %m = pad %q, %f offsets=[0,1,0] shape=[n,6,2];" DEQUANTIZE(
           "%m") "return %d"},
      {DEQUANTIZE("%q") "%r = reduce_window %d offsets=[2]" MAX_POOL "; return %r"},
      {DEQUANTIZE("%q") "%r = pad %d, %s offsets=[0,1,0] shape=[n,6,2]; return %r"},
      {"%c = cast %q dtype=f32; %t = constant f32[]{-1}; %d = mul %c, %t;"
       "%r = reduce_window %d offsets=[0]" MAX_POOL "; return %r"},
      {"%c = cast %q dtype=i8; %r = reduce_window %c offsets=[0]" MAX_POOL "; return %r"},
  };
  EXPECT_REWRITES(kiln_keep_values_narrow,
                  "%q = input u8[n,4,2]; %s = constant f32[]{0.5}; %z = constant f32[]{7}", cases);
}

static void a_table_is_gathered_before_it_is_widened(void **state) {
  static const rewrite_case cases[] = {
      {"%t = constant f16[2,2]{1, 2, 3, 4}; %c = cast %t dtype=f32; %r = gather %c, %i; return %r",
       "%t = constant f16[2,2]{1, 2, 3, 4}; %g = gather %t, %i; %r = cast %g dtype=f32; return %r"},
      {"%c = cast %q dtype=f32; %s = constant f32[2,1]{2, 3}; %d = mul %c, %s;"
       "%r = gather %d, %i; return %r",
       "%s = constant f32[2,1]{2, 3}; %g = gather %q, %i; %t = gather %s, %i;"
       "%c = cast %g dtype=f32; %r = mul %c, %t; return %r"},
      {"%t = input f16[2,2]; %c = cast %t dtype=f32; %r = gather %c, %i; return %r"},
  };
  EXPECT_REWRITES(kiln_keep_values_narrow, "%i = input i64[n,3]; %q = constant i8[2,2]{1, 2, 3, 4}",
                  cases);
}

static void signed_codes_become_unsigned(void **state) {
  static const rewrite_case cases[] = {
      {"%a = add %w, %z; %q = cast %a dtype=i8;" DEQUANTIZE("%q") "return %d",
       "%u = constant f32[]{125}; %a = add %w, %u; %q = cast %a dtype=u8; %c = cast %q dtype=f32;"
       "%v = constant f32[]{125}; %e = sub %c, %v; %d = mul %e, %s; return %d"},
      {"%q = cast %x dtype=i8;" DEQUANTIZE("%q") "return %d"},
      {"%a = add %w, %s; %q = cast %a dtype=i8; return %q"},
  };
  EXPECT_REWRITES(kiln_keep_values_narrow,
                  "%x = input f32[n]; %s = constant f32[]{0.5}; %z = constant f32[]{-3};"
                  "%w = round %x",
                  cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(movement_runs_on_the_codes),
      cmocka_unit_test(a_table_is_gathered_before_it_is_widened),
      cmocka_unit_test(signed_codes_become_unsigned),
  };
  return RUN_TESTS(tests);
}
