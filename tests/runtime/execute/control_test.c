#include "tests/support/session.h"

/* Loops and branches are checked compiled whole, with only their bodies compiled, and op by op. */
static void check_every_way(const char *model, void (*check)(kiln_session *session)) {
  check_both_ways(model, (kiln_session_options){0}, check);
  kiln_session *session = open_session(model, "--auto_jit=fusible");
  check(session);
  kiln_session_destroy(session);
}

static void check_if(kiln_session *session) {
  expect_run(session, "p=bool[]{1} x=f32[2]{1,2}", "y=f32[2]{-1,-2}");
  expect_run(session, "p=bool[]{0} x=f32[2]{1,2}", "y=f32[4]{-1,-2,-1,-2}");
  expect_run(session, "p=bool[]{1} x=f32[1]{3}", "y=f32[1]{-3}");
}

static void test_branches_may_differ_in_size(void **state) {
  check_every_way(
      "%p = input bool[]; %x = input f32[n]\n"
      "%z = if %p, %x : f32[m] { %a = input f32[n]; return %a }"
      " { %a = input f32[n]; %b = concat %a, %a; return %b }\n"
      "%y = neg %z; return %y",
      check_if);
}

static void check_untaken_branch(kiln_session *session) {
  expect_run(session, "p=bool[]{0} x=f32[1]{4}", "y=f32[2]{0,0}");
  expect_run(session, "p=bool[]{1} x=f32[3]{4,5,6}", "y=f32[2]{4,5}");
  expect_run_error(session, "p=bool[]{1} x=f32[1]{4}", "must be at most");
}

static void test_an_untaken_branch_requires_nothing(void **state) {
  check_every_way(
      "%p = input bool[]; %x = input f32[n]\n"
      "%y = if %p, %x : f32[2]"
      " { %a = input f32[n]; %b = slice %a offsets=[0] strides=[1] shape=[2]; return %b }"
      " { %a = input f32[n]; %b = constant f32[2]{0}; return %b }\n"
      "return %y",
      check_untaken_branch);
}

/* A loop that runs `n` times. Its body sees %i and gives %again and %next. */
#define COUNT_FROM_ZERO "%n = input i64[]; %zero = constant i64[]{0}; %enter = less %zero, %n\n"
#define COUNT_UP \
  "%n = input i64[]; %one = constant i64[]{1}; %next = add %i, %one; %again = less %next, %n\n"

static void check_fibonacci(kiln_session *session) {
  expect_run(session, "n=i64[]{0} x=f32[2]{1,2}", "a=f32[2]{1,2} b=f32[2]{1,2}");
  expect_run(session, "n=i64[]{1} x=f32[2]{1,2}", "a=f32[2]{1,2} b=f32[2]{2,4}");
  expect_run(session, "n=i64[]{10} x=f32[1]{1}", "a=f32[1]{89} b=f32[1]{144}");
}

static void test_carried_values_move_at_once(void **state) {
  check_every_way(COUNT_FROM_ZERO
                  "%x = input f32[k]\n"
                  "%count, %a, %b = while %enter, %zero, %x, %x, %n : i64[], f32[k], f32[k] {\n"
                  "  %i = input i64[]; %a = input f32[k]; %b = input f32[k]\n" COUNT_UP
                  "  %sum = add %a, %b; return %again, %next, %b, %sum\n"
                  "}; return %a, %b",
                  check_fibonacci);
}

static void check_growth(kiln_session *session) {
  expect_run(session, "n=i64[]{2} x=f32[1]{7}", "y=f32[3]{7,-7,-7}");
  expect_run(session, "n=i64[]{0} x=f32[1]{7}", "y=f32[1]{7}");
}

static void test_a_carried_value_may_grow(void **state) {
  check_every_way(
      COUNT_FROM_ZERO
      "%x = input f32[1]; %tail = neg %x\n"
      "%count, %y = while %enter, %zero, %x, %n, %tail : i64[], f32[last] {\n"
      "  %i = input i64[]; %a = input f32[length]\n" COUNT_UP
      "  %tail = input f32[1]; %longer = concat %a, %tail; return %again, %next, %longer\n"
      "}; return %y",
      check_growth);
}

static const char FILL[] = COUNT_FROM_ZERO
    "%x = input i64[k]; %start = neg %x\n"
    "%count, %y = while %enter, %zero, %start, %n : i64[], i64[k] {\n"
    "  %i = input i64[]; %list = input i64[k]\n" COUNT_UP
    "  %filled = scatter %list, %next, %i; return %again, %next, %filled\n"
    "}; return %y, %start";

static void check_fill(kiln_session *session) {
  expect_run(session, "n=i64[]{2} x=i64[3]{9}", "y=i64[3]{1,2,-9} start=i64[3]{-9,-9,-9}");
  expect_run_error(session, "n=i64[]{4} x=i64[3]{9}", "index");
}

static void test_a_scatter_spares_a_value_that_is_still_needed(void **state) {
  check_every_way(FILL, check_fill);
}

static void test_a_scatter_updates_a_dying_value_in_place(void **state) {
  static const char ONCE[] =
      "%x = input f32[1024]; %i = input i64[]; %u = input f32[]\n"
      "%a = neg %x; %y = scatter %a, %u, %i; return %y";
  kiln_session *session = open_session(ONCE, "--auto_jit=-1 --memory_limit=5000");
  expect_success(
      try_run(session, (kiln_run_options){0}, "x=f32[1024]{1} i=i64[]{0} u=f32[]{1}", NULL));
  kiln_session_destroy(session);
}

static const char ENDLESS[] =
    "%p = input bool[]; %x = input f32[1]\n"
    "%y = while %p, %x, %p : f32[1] {\n"
    "  %a = input f32[1]; %p = input bool[]; %b = sin %a; return %p, %b\n"
    "}; return %y";

static bool interrupt_at_second_call(void *calls) {
  return ++*(int *)calls == 2;
}

static void check_cancellation(kiln_session *session) {
  const char *inputs = "p=bool[]{1} x=f32[1]{1}";
  kiln_status *status = try_run(session, (kiln_run_options){.timeout_seconds = 0.01}, inputs, NULL);
  assert_int_equal(kiln_status_code(status), KILN_CANCELLED);
  expect_error(status, "timeout of 0.01 s");
  int calls = 0;
  kiln_run_options options = {.interrupt = interrupt_at_second_call, .interrupt_context = &calls};
  expect_error(try_run(session, options, inputs, NULL), "interrupted");
  assert_int_equal(calls, 2);
  expect_run(session, "p=bool[]{0} x=f32[1]{1}", "y=f32[1]{1}");
}

static void test_an_endless_loop_can_be_cancelled(void **state) {
  check_every_way(ENDLESS, check_cancellation);
}

static const char TWO_SWITCHES[] =
    "%x = input f32[1]; %p = input bool[]; %q = input bool[]\n"
    "%not_p, %s = switch %x, %p; %s1 = tanh %s; %s2 = tanh %s1\n"
    "%not_q, %t = switch %x, %q; %t1 = tanh %t; %t2 = tanh %t1\n"
    "%both = add %s2, %t2\n"
    "%a, %a_side = merge %s2, %not_p : f32[1], i32[]\n"
    "%b, %b_side = merge %t2, %not_q : f32[1], i32[]\n"
    "return %a, %b, %b_side, %both";

static kiln_status *run_merges(kiln_session *session, const char *inputs,
                               arrays_text *out_outputs) {
  const char *names[] = {"a", "b", "b_side"};
  return try_run(session, (kiln_run_options){.outputs = names, 3}, inputs, out_outputs);
}

static void check_dead_values(kiln_session *session) {
  expect_run(session, "x=f32[1]{1} p=bool[]{1} q=bool[]{1}",
             "a=f32[1]{0.64201} b=f32[1]{0.64201} b_side=i32[]{0} both=f32[1]{1.284}");
  expect_run_error(session, "x=f32[1]{1} p=bool[]{1} q=bool[]{0}", "output \"both\" is dead");
  arrays_text got;
  expect_success(run_merges(session, "x=f32[1]{1} p=bool[]{1} q=bool[]{0}", &got));
  assert_string_equal(got.text, "a=f32[1]{0.64201} b=f32[1]{1} b_side=i32[]{1}");
}

static void test_dead_values_skip_their_users(void **state) {
  check_every_way(TWO_SWITCHES, check_dead_values);
}

static void test_without_the_deadness_check_an_output_is_lost(void **state) {
  kiln_session *session =
      open_session(TWO_SWITCHES, "--disable_deadness_safety_checks_for_debugging");
  expect_error(run_merges(session, "x=f32[1]{1} p=bool[]{1} q=bool[]{0}", NULL),
               "output \"a\" is dead");
  kiln_session_destroy(session);
}

static void check_nested_switches(kiln_session *session) {
  expect_run(session, "x=bool[2]{0,1} p=bool[]{1} q=bool[]{1}", "y=i64[1,1]{-1}");
  expect_run(session, "x=bool[2]{0,1} p=bool[]{0} q=bool[]{1}", "y=i64[1,2]{5,5}");
  expect_run(session, "x=bool[2]{1,1} p=bool[]{1} q=bool[]{0}", "y=i64[1,2]{5,5}");
}

static void test_a_dead_switch_kills_both_sides_and_their_sizes(void **state) {
  check_every_way(
      "%x = input bool[2]; %p = input bool[]; %q = input bool[]\n"
      "%f, %t = switch %x, %p; %tf, %tt = switch %t, %q\n"
      "%where = nonzero %tt : i64[1,count]; require count <= 1; %minus = neg %where\n"
      "%five = constant i64[1,2]{5}; %y, %side = merge %minus, %five : i64[1,width], i32[]\n"
      "return %y",
      check_nested_switches);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_branches_may_differ_in_size),
      cmocka_unit_test(test_an_untaken_branch_requires_nothing),
      cmocka_unit_test(test_carried_values_move_at_once),
      cmocka_unit_test(test_a_carried_value_may_grow),
      cmocka_unit_test(test_a_scatter_spares_a_value_that_is_still_needed),
      cmocka_unit_test(test_a_scatter_updates_a_dying_value_in_place),
      cmocka_unit_test(test_an_endless_loop_can_be_cancelled),
      cmocka_unit_test(test_dead_values_skip_their_users),
      cmocka_unit_test(test_without_the_deadness_check_an_output_is_lost),
      cmocka_unit_test(test_a_dead_switch_kills_both_sides_and_their_sizes),
  };
  return RUN_TESTS(tests);
}
