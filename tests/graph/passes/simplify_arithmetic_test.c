#include "tests/support/passes.h"

static const char inputs[] =
    "%x = input f32[n]; %y = input f32[n]; %i = input i32[n]; %p = input bool[n]; %h = input "
    "f16[n];"
    "%zero = constant f32[]{0}; %one = constant f32[]{1}";

static void commutative_ops_take_constants_and_broadcasts_on_the_right(void **state) {
  static const rewrite_case cases[] = {
      {"%r = mul %two, %x; return %r", "%r = mul %x, %two; return %r"},
      {"%r = equal %two, %x; return %r", "%r = equal %x, %two; return %r"},
      {"%r = add %s, %x; return %r", "%r = add %x, %s; return %r"},
      {"%r = add %row, %s; return %r", "%r = add %s, %row; return %r"},
      {"%r = add %y, %x; return %r"},
      {"%r = sub %two, %x; return %r"},
      {"%r = max %two, %x; return %r"}, /* Of two zeros it keeps the first. */
  };
  EXPECT_REWRITES(kiln_simplify,
                  "%x = input f32[2]; %y = input f32[2]; %s = input f32[];"
                  "%two = constant f32[]{2}; %row = constant f32[2]{1, 2}",
                  cases);
}

static void neutral_operands_go_only_where_every_value_survives(void **state) {
  static const rewrite_case cases[] = {
      {"%r = mul %one, %x; return %r", "return %x"},
      {"%r = div %x, %one; return %r", "return %x"},
      {"%r = sub %x, %zero; return %r", "return %x"},
      {"%c = constant f32[]{-0}; %r = add %x, %c; return %r", "return %x"},
      {"%c = constant i32[]{0}; %r = add %c, %i; return %r", "return %i"},
      {"%c = constant i32[]{0}; %r = mul %i, %c; return %r",
       "%c = constant i32[]{0}; %r = broadcast %c shape=[n]; return %r"},
      {"%r = sub %i, %i; return %r",
       "%c = constant i32[]{0}; %r = broadcast %c shape=[n]; return %r"},
      /* These change -0, NaN or an infinity. */
      {"%r = add %x, %zero; return %r"},
      {"%c = constant f32[]{-0}; %r = sub %x, %c; return %r"},
      {"%r = sub %zero, %x; return %r"},
      {"%r = mul %x, %zero; return %r"},
      {"%r = sub %x, %x; return %r"},
      {"%r = div %x, %x; return %r"},
      {"%r = div %one, %x; return %r"},
      {"%e = exp %x; %r = log %e; return %r"},
      {"%c = constant f32[]{1.0000001}; %r = mul %x, %c; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void fast_math_drops_zeros(void **state) {
  expect_ir(after_pass(kiln_simplify, "--fast_math",
                       "%x = input f32[2]; %c = constant f32[]{0}; %r = add %x, %c; return %r"),
            "%x = input f32[2]; return %x");
}

static void a_neutral_operand_still_gives_the_shape(void **state) {
  static const rewrite_case cases[] = {
      {"%c = constant f32[2,1]{1}; %r = mul %x, %c; return %r",
       "%r = broadcast %x shape=[2,3]; return %r"},
      {"%c = constant f32[2,1]{1, 2}; %r = mul %x, %c; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, "%x = input f32[1,3]", cases);
}

static void repeats_cancel(void **state) {
  static const rewrite_case cases[] = {
      {"%a = neg %x; %r = neg %a; return %r", "return %x"},
      {"%a = not %p; %r = not %a; return %r", "return %p"},
      {"%r = max %x, %x; return %r", "return %x"},
      {"%a = abs %x; %r = neg %a; return %r"},
      {"%r = min %x, %y; return %r"},
      {"%r = equal %x, %x; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void logic_with_constants(void **state) {
  static const rewrite_case cases[] = {
      {"%c = constant bool[]{true}; %r = and %p, %c; return %r", "return %p"},
      {"%c = constant bool[]{false}; %r = or %c, %p; return %r", "return %p"},
      {"%c = constant bool[]{true}; %r = or %p, %c; return %r",
       "%c = constant bool[]{true}; %r = broadcast %c shape=[n]; return %r"},
      {"%c = constant i32[]{-1}; %r = and %i, %c; return %r", "return %i"},
      {"%c = constant i32[]{1}; %r = and %i, %c; return %r"},
      {"%c = constant i32[]{1}; %r = or %i, %c; return %r"},
      {"%c = constant bool[]{false}; %r = select %c, %x, %y; return %r", "return %y"},
      {"%r = select %p, %x, %x; return %r", "return %x"},
      {"%q = not %p; %r = select %q, %x, %y; return %r", "%r = select %p, %y, %x; return %r"},
      {"%r = select %p, %x, %y; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void small_powers_become_arithmetic(void **state) {
  static const rewrite_case cases[] = {
      {"%r = pow %x, %one; return %r", "return %x"},
      {"%c = constant f32[]{2}; %r = pow %x, %c; return %r", "%r = mul %x, %x; return %r"},
      {"%c = constant f32[]{3}; %r = pow %x, %c; return %r",
       "%s = mul %x, %x; %r = mul %s, %x; return %r"},
      {"%c = constant f32[]{-1}; %r = pow %x, %c; return %r", "%r = div %one, %x; return %r"},
      {"%c = constant f32[]{0.5}; %r = pow %x, %c; return %r",
       "%low = constant f32[]{-inf}; %high = constant f32[]{inf}; %s = sqrt %x; %a = abs %s; "
       "%e = equal %x, %low; %r = select %e, %high, %a; return %r"},
      {"%c = constant f32[]{2}; %r = pow %c, %x; return %r"},
      {"%c = constant f32[]{2.5}; %r = pow %x, %c; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void the_logistic_function_is_recognized(void **state) {
  static const rewrite_case cases[] = {
      {"%n = neg %x; %e = exp %n; %s = add %one, %e; %r = div %one, %s; return %r",
       "%r = logistic %x; return %r"},
      {"%c = constant f32[]{-1}; %n = mul %x, %c; %e = exp %n; %s = add %e, %one; "
       "%r = div %one, %s; return %r",
       "%r = logistic %x; return %r"},
      {"%e = exp %x; %s = add %e, %one; %r = div %one, %s; return %r",
       "%n = neg %x; %r = logistic %n; return %r"},
      {"%c = constant f32[]{2}; %e = exp %x; %s = add %e, %c; %r = div %one, %s; return %r"},
      {"%e = exp %x; %s = add %e, %one; %r = div %y, %s; return %r"},
      {"%e = exp %x; %s = sub %one, %e; %r = div %one, %s; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void only_a_cast_that_loses_nothing_goes(void **state) {
  static const rewrite_case cases[] = {
      {"%r = cast %x dtype=f32; return %r", "return %x"},
      {"%a = cast %h dtype=f32; %r = cast %a dtype=f16; return %r", "return %h"},
      {"%a = cast %i dtype=i64; %r = cast %a dtype=i8; return %r",
       "%r = cast %i dtype=i8; return %r"},
      {"%a = cast %p dtype=i64; %r = cast %a dtype=f32; return %r",
       "%r = cast %p dtype=f32; return %r"},
      {"%a = cast %i dtype=f64; %r = cast %a dtype=i32; return %r", "return %i"},
      {"%a = cast %x dtype=f16; %r = cast %a dtype=f32; return %r"},
      {"%a = cast %h dtype=bf16; %r = cast %a dtype=f16; return %r"},
      {"%a = cast %i dtype=f32; %r = cast %a dtype=i32; return %r"},
      {"%a = cast %x dtype=i64; %r = cast %a dtype=f32; return %r"},
      {"%a = cast %i dtype=u64; %r = cast %a dtype=f64; return %r"},
      {"%a = cast %i dtype=bool; %r = cast %a dtype=i32; return %r"},
      /* It saturates, and a direct cast would wrap. */
      {"%a = cast %i dtype=f64; %r = cast %a dtype=i8; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(commutative_ops_take_constants_and_broadcasts_on_the_right),
      cmocka_unit_test(neutral_operands_go_only_where_every_value_survives),
      cmocka_unit_test(fast_math_drops_zeros),
      cmocka_unit_test(a_neutral_operand_still_gives_the_shape),
      cmocka_unit_test(repeats_cancel),
      cmocka_unit_test(logic_with_constants),
      cmocka_unit_test(small_powers_become_arithmetic),
      cmocka_unit_test(the_logistic_function_is_recognized),
      cmocka_unit_test(only_a_cast_that_loses_nothing_goes),
  };
  return RUN_TESTS(tests);
}
