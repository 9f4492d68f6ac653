#include "tests/support/passes.h"

static bool inline_then_simplify(kiln_optimizer *optimizer) {
  kiln_inline_known_branches(optimizer);
  return kiln_simplify(optimizer);
}

static void only_a_known_branch_is_inlined(void **state) {
  static const rewrite_case cases[] = {
      {"%r = if %yes, %x : f32[n] { %a = input f32[n]; %b = neg %a; "
       "return %b } { %a = input f32[n]; %b = exp %a; return %b }; return %r",
       "%r = neg %x; return %r"},
      {"%r = if %no, %x scope=s : f32[n] { %a = input f32[n]; %b = neg %a; "
       "return %b } { %a = input f32[n]; %b = exp %a; return %b }; return %r",
       "%r = exp %x scope=s; return %r"},
      {"%r = if %p, %x : f32[n] { %a = input f32[n]; %b = neg %a; "
       "return %b } { %a = input f32[n]; %b = exp %a; return %b }; return %r"},
      {"%u, %v = switch %x, %p; %r = if %yes, %v : f32[n] { %a = input f32[n]; %b = neg %a; "
       "return %b } { %a = input f32[n]; %b = exp %a; return %b }; return %r"},
      {"%r = if %yes, %x : f32[k] { %a = input f32[n]; %b = neg %a; "
       "return %b } { %a = input f32[n]; %b = exp %a; return %b }; return %r",
       "%b = neg %x; %s = sizes dtype=i64 elements=[n]; bind_sizes %s elements=[k]; "
       "%r = reshape %b shape=[k]; return %r"},
      {"%r = if %yes, %x : f32[n] { %a = input f32[m]; return %a } { %a = input f32[m]; "
       "return %a }; return %r"},
  };
  EXPECT_REWRITES(inline_then_simplify,
                  "%x = input f32[n]; %p = input bool[]; %yes = constant bool[]{true}; "
                  "%no = constant bool[]{false}",
                  cases);
}

static void only_the_taken_effects_stay_and_in_their_order(void **state) {
  static const rewrite_case cases[] = {
      {"%r = if %yes, %p after=[%t] : bool[] { %a = input bool[]; assert %a name=second; "
       "return %a } { %a = input bool[]; assert %a name=never; return %a }; return %r",
       "%u = assert %p name=second after=[%t]; %r = reshape %p after=[%t, %u]; return %r"},
  };
  EXPECT_REWRITES(inline_then_simplify,
                  "%p = input bool[]; %yes = constant bool[]{true}; %t = assert %p name=first",
                  cases);
}

static void only_the_taken_requirements_stay(void **state) {
  const kiln_module *module = after_optimizing(
      "%x = input f32[n]; %no = constant bool[]{false}; "
      "%r = if %no, %x : f32[n] { %a = input f32[n]; require n <= 1; "
      "return %a } { %a = input f32[n]; require n <= 2; return %a }; return %r");
  const kiln_requirement_list *requirements = &module->entries.items[0]->requirements;
  assert_int_equal(requirements->count, 1);
  assert_true(kiln_size_is(requirements->items[0].right, 2));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_a_known_branch_is_inlined),
      cmocka_unit_test(only_the_taken_effects_stay_and_in_their_order),
      cmocka_unit_test(only_the_taken_requirements_stay),
  };
  return RUN_TESTS(tests);
}
