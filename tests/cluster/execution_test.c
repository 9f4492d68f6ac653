/* Clustered graphs give what op-by-op runs give, unless a safety check is turned off. */
#include "tests/support/session.h"

static const char TWO_BRANCHES[] =
    "%x = input f32[2]; %p = input bool[]; %q = input bool[]\n"
    "%not_s, %s = switch %x, %p; %not_t, %t = switch %x, %q\n"
    "%a = abs %s; %b = mul %a, %s; %c = floor %t; %d = mul %c, %t; %sum = add %b, %d\n"
    "%y, %i = merge %b, %x : f32[2], i32[]; %z, %j = merge %d, %x : f32[2], i32[]\n"
    "%w, %k = merge %sum, %x : f32[2], i32[]; return %y, %z, %w";

static const char ONLY_P[] = "x=f32[2]{2,-3} p=bool[]{1} q=bool[]{0}";

static void check_branches(kiln_session *session) {
  expect_run(session, ONLY_P, "y=f32[2]{4,-9} z=f32[2]{2,-3} w=f32[2]{2,-3}");
  expect_run(session, "x=f32[2]{2,-3} p=bool[]{1} q=bool[]{1}",
             "y=f32[2]{4,-9} z=f32[2]{4,9} w=f32[2]{8,0}");
}

static void a_dead_branch_takes_no_other_with_it(void **state) {
  check_both_ways(TWO_BRANCHES, (kiln_session_options){0}, check_branches);
}

static void without_the_deadness_check_a_result_is_lost(void **state) {
  kiln_session *session =
      open_session(TWO_BRANCHES, "--disable_deadness_safety_checks_for_debugging");
  expect_run(session, ONLY_P, "y=f32[2]{2,-3} z=f32[2]{2,-3} w=f32[2]{2,-3}");
  kiln_session_destroy(session);
}

static const char MAYBE_ALIASED[] =
    "variable u mutable = f32[]{10}; variable v mutable = f32[]{20}\n"
    "%x = input f32[]; %p = input bool[]; %u = variable name=u; %v = variable name=v\n"
    "%h = select %p, %u, %v; %t = neg %x; %done = assign %u, %t\n"
    "%r = read %h after=[%done] : f32[]; %y = add %t, %r; return %y";

static void check_aliases(kiln_session *session) {
  expect_run(session, "x=f32[]{1} p=bool[]{1}", "y=f32[]{-2}");
  expect_run(session, "x=f32[]{2} p=bool[]{0}", "y=f32[]{18}");
}

static void a_read_sees_a_write_through_another_handle(void **state) {
  check_both_ways(MAYBE_ALIASED, (kiln_session_options){0}, check_aliases);
}

static void without_the_variable_check_a_read_is_stale(void **state) {
  kiln_session *session =
      open_session(MAYBE_ALIASED, "--disable_resource_variable_safety_checks_for_debugging");
  expect_run(session, "x=f32[]{1} p=bool[]{1}", "y=f32[]{9}");
  kiln_session_destroy(session);
}

static void check_forwarding(kiln_session *session) {
  expect_run(session, "x=f32[]{1}", "y=f32[]{22} new=f32[]{11} old=f32[]{10}");
  expect_variables(session, "u=f32[]{22}");
}

static void a_forwarded_read_keeps_its_place_between_writes(void **state) {
  check_both_ways(
      "variable u = f32[]{10}\n"
      "%x = input f32[]; %u = variable name=u; %old = read %u : f32[]; %t = add %old, %x\n"
      "%first = assign %u, %t; %new = read %u after=[%first] : f32[]; %y = add %new, %t\n"
      "%second = assign %u, %y; return %y, %new, %old",
      (kiln_session_options){0}, check_forwarding);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_dead_branch_takes_no_other_with_it),
      cmocka_unit_test(without_the_deadness_check_a_result_is_lost),
      cmocka_unit_test(a_read_sees_a_write_through_another_handle),
      cmocka_unit_test(without_the_variable_check_a_read_is_stale),
      cmocka_unit_test(a_forwarded_read_keeps_its_place_between_writes),
  };
  return RUN_TESTS(tests);
}
