#include "tests/support/passes.h"

static const char inputs[] = "%x = input f16[n,2]; %y = input f16[n,2]";

#define SQUARE "%a = cast %x dtype=f32; %b = cast %x dtype=f32; %p = mul %a, %b;"

static void a_result_stays_in_f32_for_its_readers(void **state) {
  static const rewrite_case cases[] = {
      {"%p = mul %x, %x; %r = sqrt %p; return %r",
       SQUARE "%s = sqrt %p; %r = cast %s dtype=f16; return %r"},
      {"%p = mul %x, %x; %r = sqrt %p; return %p, %r",
       SQUARE "%h = cast %p dtype=f16; %s = sqrt %p; %r = cast %s dtype=f16; return %h, %r"},
      {"%p = mul %x, %x; %t = transpose %p axes=[1,0]; %r = cast %t dtype=f32; return %r",
       SQUARE "%t = transpose %p axes=[1,0]; return %t"},
      {"%f = input f32[2]; %h = narrow %f dtype=bf16; %r = cast %h dtype=f32; return %r",
       "%f = input f32[2]; return %f"},
  };
  EXPECT_REWRITES(kiln_widen_halves, inputs, cases);
}

static void a_cast_or_a_look_at_the_bits_rounds(void **state) {
  static const rewrite_case cases[] = {
      {"%f = input f32[2]; %h = cast %f dtype=f16; %r = sqrt %h; return %r",
       "%f = input f32[2]; %h = cast %f dtype=f16; %w = cast %h dtype=f32; %s = sqrt %w;"
       "%r = cast %s dtype=f16; return %r"},
      {"%p = mul %x, %x; %r = bitcast %p dtype=u16; return %r",
       SQUARE "%h = cast %p dtype=f16; %r = bitcast %h dtype=u16; return %r"},
  };
  EXPECT_REWRITES(kiln_widen_halves, inputs, cases);
}

#define ROUNDED_SQUARE SQUARE "%h = cast %p dtype=f16;"

static void what_a_discontinuous_op_reads_is_rounded_for_all(void **state) {
  static const rewrite_case cases[] = {
      {"%p = mul %x, %x; %t = transpose %p axes=[1,0]; %r = cast %t dtype=i32; %s = sqrt %p;"
       "return %r, %s",
       ROUNDED_SQUARE "%t = transpose %h axes=[1,0]; %r = cast %t dtype=i32;"
                      "%w = cast %h dtype=f32; %q = sqrt %w; %s = cast %q dtype=f16;"
                      "return %r, %s"},
      {"%p = mul %x, %x; %v, %i = top_k %p axis=1 shape=[n,1]; return %v, %i",
       ROUNDED_SQUARE "%v, %i = top_k %h axis=1 shape=[n,1]; return %v, %i"},
      {"%f = input f32[2]; %h = narrow %f dtype=bf16; %w = cast %h dtype=f32; %r = floor %w;"
       "return %r",
       "%f = input f32[2]; %h = cast %f dtype=bf16; %w = cast %h dtype=f32; %r = floor %w;"
       "return %r"},
      /* Neither a test for NaN, nor what is computed before the value, is touched. */
      {"%p = mul %x, %x; %r = equal %p, %p; return %r", SQUARE "%r = equal %p, %p; return %r"},
      {"%p = mul %x, %x; %s = sqrt %p; %r = cast %s dtype=bool; return %r",
       SQUARE "%s = sqrt %p; %h = cast %s dtype=f16; %r = cast %h dtype=bool; return %r"},
  };
  EXPECT_REWRITES(kiln_widen_halves, inputs, cases);
}

static void values_of_16_bits_move_as_they_are(void **state) {
  static const rewrite_case cases[] = {
      {"%i = input i64[3]; %g = gather %x, %i; %r = concat %g, %y axis=0; return %r"},
      {"%f = input f32[2]; %r = sqrt %f; return %r, %x"},
  };
  EXPECT_REWRITES(kiln_widen_halves, inputs, cases);
}

static void only_a_cache_that_is_returned_rounds_what_joins_it(void **state) {
  static const rewrite_case cases[] = {
      {"%p = mul %x, %x; %r = concat %y, %p axis=0; return %r",
       SQUARE "%h = cast %p dtype=f16; %r = concat %y, %h axis=0; return %r"},
      {"%p = mul %x, %x; %j = concat %y, %p axis=0; %r = sqrt %j; return %r",
       SQUARE "%w = cast %y dtype=f32; %j = concat %w, %p axis=0; %s = sqrt %j;"
              "%r = cast %s dtype=f16; return %r"},
  };
  EXPECT_REWRITES(kiln_widen_halves, inputs, cases);
}

static void constants_fold_without_rounding(void **state) {
  expect_ir(
      after_optimizing("%c = constant f16[]{300}; %p = mul %c, %c; %r = div %p, %c; return %r"),
      "%r = constant f16[]{300}; return %r");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_result_stays_in_f32_for_its_readers),
      cmocka_unit_test(a_cast_or_a_look_at_the_bits_rounds),
      cmocka_unit_test(what_a_discontinuous_op_reads_is_rounded_for_all),
      cmocka_unit_test(values_of_16_bits_move_as_they_are),
      cmocka_unit_test(only_a_cache_that_is_returned_rounds_what_joins_it),
      cmocka_unit_test(constants_fold_without_rounding),
  };
  return RUN_TESTS(tests);
}
