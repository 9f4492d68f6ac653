#include "tests/support/passes.h"

static bool trim_then_simplify(kiln_optimizer *optimizer) {
  kiln_trim_loop_arguments(optimizer);
  return kiln_simplify(optimizer);
}

static bool hoist_then_trim(kiln_optimizer *optimizer) {
  kiln_hoist_loop_invariants(optimizer);
  kiln_remove_dead_code(optimizer);
  kiln_trim_loop_arguments(optimizer);
  return kiln_simplify(optimizer);
}

static void a_loop_passes_only_what_it_needs(void **state) {
  static const rewrite_case cases[] = {
      {"%u, %v = while %p, %x, %y : f32[n], f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%go = constant bool[]{false}; %s = add %a, %b; return %go, %a, %s }; return %u, %v",
       "%v = while %p, %y, %x : f32[n] { %b = input f32[n]; %a = input f32[n]; "
       "%go = constant bool[]{false}; %s = add %a, %b; return %go, %s }; return %x, %v"},
      {"%u, %v = while %p, %x, %y : f32[n], f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%go = constant bool[]{false}; %s = add %a, %b; %e = exp %b; return %go, %s, %e }; "
       "return %v",
       "%v = while %p, %y : f32[n] { %b = input f32[n]; %go = constant bool[]{false}; "
       "%e = exp %b; return %go, %e }; return %v"},
      {"%u = while %p, %x, %y : f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%go = constant bool[]{false}; %e = exp %a; return %go, %e }; return %u",
       "%u = while %p, %x : f32[n] { %a = input f32[n]; %go = constant bool[]{false}; "
       "%e = exp %a; return %go, %e }; return %u"},
      /* The two swap places, so each changes and each is needed. */
      {"%u, %v = while %p, %x, %y : f32[n], f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%go = constant bool[]{false}; return %go, %b, %a }; return %u"},
      {"%u, %q = while %p, %x, %p : f32[n], bool[] { %a = input f32[n]; %c = input bool[]; "
       "%e = exp %a; %d = not %c; return %c, %e, %d }; return %u"},
      {"%q = while %p, %p : bool[] { %c = input bool[]; assert %c name=m; %d = not %c; "
       "%go = constant bool[]{false}; return %go, %d }; return"},
      {"%u = while %p, %x : f32[k] { %a = input f32[m]; %e = concat %a, %a; "
       "%go = constant bool[]{false}; return %go, %e }; %s = sizes dtype=i64 elements=[k]; "
       "return %s"},
  };
  EXPECT_REWRITES(trim_then_simplify, "%x = input f32[n]; %y = input f32[n]; %p = input bool[]",
                  cases);
}

static void work_that_cannot_fail_moves_before_the_loop(void **state) {
  static const rewrite_case cases[] = {
      {"%u = while %p, %x, %y : f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%go = constant bool[]{false}; %k = constant f32[]{2}; %m = mul %b, %k; %e = exp %m; "
       "%s = add %a, %e; return %go, %s }; return %u",
       "%k = constant f32[]{2}; %m = mul %y, %k; %e = exp %m; "
       "%u = while %p, %x, %e : f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%go = constant bool[]{false}; %s = add %a, %b; return %go, %s }; return %u"},
      {"%u = while %p, %x, %y : f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%go = constant bool[]{false}; %e = exp %a; %s = add %e, %b; return %go, %s }; "
       "return %u"},
      {"%u = while %p, %x, %y, %i : f32[n] { %a = input f32[n]; %b = input f32[n]; "
       "%j = input i64[n]; %go = constant bool[]{false}; %g = gather %b, %j; %s = add %a, %g; "
       "return %go, %s }; return %u"},
      {"%u = while %p, %x, %z : f32[n] { %a = input f32[n]; %b = input f32[m]; "
       "%go = constant bool[]{false}; %w = broadcast %b shape=[n]; %e = exp %w; "
       "%s = add %a, %e; return %go, %s }; return %u"},
      {"%u = while %p, %x : f32[n] { %a = input f32[n]; %go = constant bool[]{false}; "
       "%w = iota dtype=f32 shape=[n]; %e = exp %w; %s = add %a, %e; return %go, %s }; "
       "return %u"},
  };
  EXPECT_REWRITES(hoist_then_trim,
                  "%x = input f32[n]; %y = input f32[n]; %p = input bool[]; %i = input i64[n]; "
                  "%z = input f32[m]",
                  cases);
}

static void a_captured_constant_moves_into_its_region(void **state) {
  static const rewrite_case cases[] = {
      {"%u = while %p, %x, %k : f32[2] { %a = input f32[2]; %b = input f32[2]; "
       "%go = constant bool[]{false}; %s = add %a, %b; return %go, %s }; return %u",
       "%u = while %p, %x : f32[2] { %a = input f32[2]; %b = constant f32[2]{1, 2}; "
       "%go = constant bool[]{false}; %s = add %a, %b; return %go, %s }; return %u"},
      {"%u = if %p, %k, %x : f32[2] { %a = input f32[2]; %b = input f32[2]; "
       "return %a } { %a = input f32[2]; %b = input f32[2]; return %b }; return %u",
       "%u = if %p, %x : f32[2] { %a = constant f32[2]{1, 2}; %b = input f32[2]; "
       "return %a } { %b = input f32[2]; return %b }; return %u"},
      {"%u = while %p, %k, %x : f32[2] { %a = input f32[2]; %b = input f32[2]; "
       "%go = constant bool[]{false}; %s = add %a, %b; return %go, %s }; return %u"},
      {"%u = if %p, %k : f32[2] { %a = input f32[2]; return %a } { %a = input f32[m]; "
       "return %a }; return %u"},
  };
  EXPECT_REWRITES(kiln_move_captured_constants,
                  "%x = input f32[2]; %p = input bool[]; %k = constant f32[2]{1, 2}", cases);
}

static int count_extends(const char *carried, const char *nodes) {
  const char *text =
      kiln_format(&empty_module()->arena,
                  "%%x = input f32[2,3]; %%p = input bool[]; %%u = while %%p, %%x, %%x : f32[k,l] {"
                  "%%a = input f32[%s]; %%b = input f32[2,3]; %%go = constant bool[]{false}; %s;"
                  "return %%go, %%e }; return %%u",
                  carried, nodes);
  return count_nodes(after_pass(kiln_extend_growing_values, "", text), KILN_OP_EXTEND);
}

static void only_a_value_that_grows_at_its_end_is_extended(void **state) {
  assert_int_equal(count_extends("m,3", "%e = concat %a, %b"), 1);
  assert_int_equal(count_extends("m,3", "%d = concat %a, %b; %e = concat %d, %b"), 2);
  const char *in_branch =
      "%%e = if %%go, %%a, %%b : f32[j,3] { %%c = input f32[m,3]; %%d = input f32[2,3];"
      "%%f = concat %%c, %%d; return %%f } { %%c = input f32[m,3]; %%d = input f32[2,3]; return %s "
      "}";
  assert_int_equal(count_extends("m,3", kiln_format(&empty_module()->arena, in_branch, "%c")), 1);
  assert_int_equal(count_extends("m,3", kiln_format(&empty_module()->arena, in_branch, "%d")), 0);
  assert_int_equal(count_extends("m,3", "%e = concat %b, %a"), 0);
  assert_int_equal(count_extends("2,m", "%e = concat %a, %b axis=1"), 0);
  assert_int_equal(count_extends("m,3", "%n = neg %a; %e = concat %n, %b"), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_loop_passes_only_what_it_needs),
      cmocka_unit_test(work_that_cannot_fail_moves_before_the_loop),
      cmocka_unit_test(only_a_value_that_grows_at_its_end_is_extended),
      cmocka_unit_test(a_captured_constant_moves_into_its_region),
  };
  return RUN_TESTS(tests);
}
