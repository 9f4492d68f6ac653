#include "tests/support/passes.h"

static void only_a_variable_that_cannot_change_is_a_constant(void **state) {
  static const rewrite_case cases[] = {
      {"%h = variable name=v; %r = read %h : f32[]; %g = variable name=w; assign %g, %r; "
       "return %r",
       "%r = constant f32[]{1}; %g = variable name=w; assign %g, %r; return %r"},
      {"%h = variable name=m; %r = read %h : f32[]; return %r"},
      {"%h = variable name=u; %r = read %h : f32[]; return %r"},
      {"entry get { %h = variable name=v; %r = read %h : f32[]; return %r }; "
       "entry set { %x = input f32[]; %h = variable name=v; assign %h, %x; return }"},
      {"%p = input bool[]; %h = variable name=v; %g = variable name=w; %r = read %h : f32[]; "
       "%s = select %p, %h, %g; assign %s, %r; return %r"},
      {"%h = variable name=v; %r = read %h : f32[]; cluster %h, %r { %g = input handle[]; "
       "%x = input f32[]; assign %g, %x; return }; return %r"},
  };
  EXPECT_REWRITES(kiln_freeze_variables,
                  "variable v = f32[]{1}; variable w = f32[]{2}; variable m mutable = f32[]{3}; "
                  "variable u : f32",
                  cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_a_variable_that_cannot_change_is_a_constant),
  };
  return RUN_TESTS(tests);
}
