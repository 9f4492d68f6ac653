#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/crew.h"
#include "tests/support/session.h"

static kiln_status *call(kiln_session *session, const char *signature, const char *inputs,
                         arrays_text *out_outputs) {
  return try_run(session, (kiln_run_options){.signature = signature}, inputs, out_outputs);
}

static kiln_status *call_expecting(kiln_session *session, const char *signature, const char *inputs,
                                   const char *outputs) {
  arrays_text got;
  KILN_RETURN_IF_ERROR(call(session, signature, inputs, &got));
  if (strcmp(got.text, outputs) == 0) return NULL;
  return kiln_error(KILN_INTERNAL, "expected %s, got %s", outputs, got.text);
}

static kiln_status *run_at_own_sizes(void *session, int member) {
  for (int round = 1; round <= 50; round++) {
    char inputs[MAX_ARRAYS_TEXT];
    char outputs[MAX_ARRAYS_TEXT];
    int rows = round * (member + 1) * 8;
    snprintf(inputs, sizeof inputs, "x=f32[%d,8]{%d}", rows, member);
    snprintf(outputs, sizeof outputs, "y=f32[1,1]{%d}", rows * member);
    KILN_RETURN_IF_ERROR(call_expecting(session, NULL, inputs, outputs));
  }
  return NULL;
}

static void check_shared_session(kiln_session *session) {
  run_crew(4, run_at_own_sizes, session);
}

static void test_threads_share_a_session(void **state) {
  check_both_ways(
      "%x = input f32[rows,8]; %w = constant f32[8,1]{0.125}; %p = dot %x, %w dtype=f32\n"
      "%a = abs %p; %y = reduce %a combiner=add axes=[0]; return %y",
      (kiln_session_options){.threads = 2}, check_shared_session);
}

#define BUMP(name)                                                   \
  "%h" name " = variable name=" name "; %old" name " = read %h" name \
  " : f32[1]\n"                                                      \
  "%new" name " = add %old" name ", %one; %t" name " = assign %h" name ", %new" name "\n"
#define BUMP_U BUMP("u")
#define BUMP_V BUMP("v")

static const char PAIR[] =
    "variable u = f32[1]{0}; variable v = f32[1]{0}\n"
    "entry forward { %one = constant f32[1]{1}\n" BUMP_U BUMP_V
    "return }\n"
    "entry backward { %one = constant f32[1]{1}\n" BUMP_V BUMP_U
    "return }\n"
    "entry failing { %one = constant f32[1]{1}; %ok = input bool[]\n" BUMP_U
    "  %checked = assert %ok name=\"no\" after=[%tu]; return }\n"
    "entry gap {\n"
    "  %hu = variable name=u; %u = read %hu : f32[1]\n"
    "  %hv = variable name=v; %v = read %hv : f32[1]; %gap = sub %u, %v; return %gap\n"
    "}";

static kiln_status *bump_or_watch(void *session, int member) {
  for (int round = 0; round < 1000; round++) {
    if (member == 0) KILN_RETURN_IF_ERROR(call(session, "forward", "", NULL));
    if (member == 1) KILN_RETURN_IF_ERROR(call(session, "backward", "", NULL));
    if (member == 2) KILN_RETURN_IF_ERROR(call_expecting(session, "gap", "", "gap=f32[1]{0}"));
    if (member == 3) kiln_status_destroy(call(session, "failing", "ok=bool[]{0}", NULL));
  }
  return NULL;
}

static void check_opposite_orders(kiln_session *session) {
  kiln_array *before[2];
  expect_success(kiln_session_read_variables(session, before));
  run_crew(4, bump_or_watch, session);
  expect_variables(session, "u=f32[1]{2000} v=f32[1]{2000}");
  for (int i = 0; i < KILN_COUNT_OF(before); i++) {
    assert_true(*(const float *)before[i]->data == 0);
    kiln_array_destroy(before[i]);
  }
}

static void test_writers_in_opposite_orders(void **state) {
  check_both_ways(PAIR, (kiln_session_options){0}, check_opposite_orders);
}

static kiln_status *learn(void *session, int member) {
  for (int round = 0; round < 500; round++) {
    KILN_RETURN_IF_ERROR(call(session, NULL, "", NULL));
  }
  return NULL;
}

static void test_eight_learners_lose_no_update(void **state) {
  kiln_session *session = open_session(PAIR, "");
  run_crew(8, learn, session);
  expect_variables(session, "u=f32[1]{4000} v=f32[1]{4000}");
  kiln_session_destroy(session);
}

/* The bias always cancels the product, unless a run sees half of a swap. */
static kiln_status *swap_or_predict(void *session, int member) {
  for (int round = 0; round < 300; round++) {
    char values[MAX_ARRAYS_TEXT];
    snprintf(values, sizeof values, "w=f32[16,128]{%d} b=f32[1,128]{%d}", round, -16 * round);
    KILN_RETURN_IF_ERROR(member < 2
                             ? try_assign(session, values)
                             : call_expecting(session, NULL, "x=f32[64,16]{1}", "y=f32[1,1]{0}"));
  }
  return NULL;
}

static void check_swaps(kiln_session *session) {
  run_crew(5, swap_or_predict, session);
}

static void test_readers_never_see_half_of_a_swap(void **state) {
  check_both_ways(
      "variable w = f32[16,128]{0}; variable b = f32[1,128]{0}\n"
      "entry main {\n"
      "  %x = input f32[n,16]; %hw = variable name=w; %w = read %hw : f32[16,128]\n"
      "  %hb = variable name=b; %b = read %hb : f32[1,128]\n"
      "  %p = dot %x, %w dtype=f32; %sum = add %p, %b; %error = abs %sum\n"
      "  %y = reduce %error combiner=max axes=[0,1]; return %y\n"
      "}",
      (kiln_session_options){.mutable_weights = (const char *[]){"w", "b"}, 2}, check_swaps);
}

/* Each member takes clones of the one session, whose cache another member lengthens meanwhile. */
static kiln_status *append_to_clones(void *session, int member) {
  for (int round = 0; round < 100; round++) {
    if (member == 0) {
      KILN_RETURN_IF_ERROR(call_expecting(session, NULL, "x=f32[1]{0}", "y=f32[1]{0}"));
      continue;
    }
    kiln_session *clone;
    KILN_RETURN_IF_ERROR(kiln_session_clone(session, &clone));
    kiln_status *status = call_expecting(clone, NULL, "x=f32[1]{1}", "y=f32[1]{1}");
    if (status == NULL) status = call_expecting(clone, NULL, "x=f32[1]{2}", "y=f32[1]{3}");
    kiln_session_destroy(clone);
    KILN_RETURN_IF_ERROR(status);
  }
  return NULL;
}

static void test_clones_append_apart(void **state) {
  kiln_session *session = open_with(
      "%past = input f32[length]; %x = input f32[1]; %present = concat %past, %x\n"
      "%y = reduce %present combiner=add axes=[0]; return %y, %present",
      (kiln_session_options){.states = &(kiln_state){"past", "present"}, 1});
  run_crew(3, append_to_clones, session);
  kiln_session_destroy(session);
}

static const char QUEUE[] =
    "entry put {\n"
    "  %x = input f32[n]; %ok = input bool[]; %y = neg %x; %t = stage %y name=q capacity=2\n"
    "  %checked = assert %ok name=\"no\" after=[%t]; return\n"
    "}\n"
    "entry take {\n"
    "  %ok = input bool[]; %x = unstage name=q : f32[m]; %y = neg %x\n"
    "  %checked = assert %ok name=\"no\" after=[%x]; return %y\n"
    "}";

static void expect_to_wait(kiln_session *session, const char *signature, const char *inputs) {
  kiln_run_options options = {.signature = signature, .timeout_seconds = 0.01};
  expect_error(try_run(session, options, inputs, NULL), "timeout");
}

static void test_a_queue_is_bounded_and_undone_by_failure(void **state) {
  kiln_session *session = open_session(QUEUE, "");
  expect_to_wait(session, "take", "ok=bool[]{1}");
  expect_call(session, "put", "x=f32[1]{1} ok=bool[]{1}", "");
  expect_error(call(session, "put", "x=f32[1]{9} ok=bool[]{0}", NULL), "no");
  expect_call(session, "put", "x=f32[2]{2} ok=bool[]{1}", "");
  expect_to_wait(session, "put", "x=f32[1]{3} ok=bool[]{1}");
  expect_error(call(session, "take", "ok=bool[]{0}", NULL), "no");
  expect_call(session, "take", "ok=bool[]{1}", "y=f32[1]{1}");
  expect_call(session, "put", "x=f32[1]{4} ok=bool[]{1}", "");
  expect_call(session, "take", "ok=bool[]{1}", "y=f32[2]{2,2}");
  kiln_session_destroy(session);
}

static kiln_status *put_or_take(void *session, int member) {
  for (int item = 1; item <= 300; item++) {
    char text[MAX_ARRAYS_TEXT];
    snprintf(text, sizeof text, member == 0 ? "x=f32[1]{%d} ok=bool[]{1}" : "y=f32[1]{%d}", item);
    KILN_RETURN_IF_ERROR(member == 0 ? call(session, "put", text, NULL)
                                     : call_expecting(session, "take", "ok=bool[]{1}", text));
  }
  return NULL;
}

static void check_pipeline(kiln_session *session) {
  run_crew(2, put_or_take, session);
}

static void test_a_queue_keeps_its_order_between_threads(void **state) {
  check_both_ways(QUEUE, (kiln_session_options){0}, check_pipeline);
}

static void test_a_queue_in_control_flow_is_refused(void **state) {
  kiln_session *session;
  expect_error(try_open("%p = input bool[]\n"
                        "%y = if %p : f32[] { %a = unstage name=q : f32[]; return %a }"
                        " { %a = constant f32[]{0}; return %a }; return %y",
                        (kiln_session_options){0}, &session),
               "inside control flow");
}

typedef struct hold {
  kiln_session *session;
  atomic_bool is_held;
  atomic_bool is_over;
} hold;

static bool hold_until_over(void *context) {
  hold *held = context;
  held->is_held = true;
  return held->is_over;
}

static kiln_status *hold_or_wait(void *context, int member) {
  hold *held = context;
  kiln_run_options holding = {.interrupt = hold_until_over, .interrupt_context = held};
  kiln_run_options waiting = {.timeout_seconds = 0.01};
  while (member == 1 && !held->is_held && !held->is_over) {
    sched_yield();
  }
  kiln_status *status = member == 0 ? try_run(held->session, holding, "p=bool[]{1}", NULL)
                                    : try_run(held->session, waiting, "p=bool[]{0}", NULL);
  held->is_over = true;
  if (kiln_status_code(status) != KILN_CANCELLED) return kiln_error(KILN_INTERNAL, "not cancelled");
  kiln_status_destroy(status);
  return NULL;
}

static void test_a_wait_for_a_variable_can_be_cancelled(void **state) {
  static const char ENDLESS[] =
      "variable u = f32[1]{0}\n"
      "entry main { %p = input bool[]; %one = constant f32[1]{1}\n" BUMP_U
      "  %y = while %p, %one, %p : f32[1] {\n"
      "    %a = input f32[1]; %p = input bool[]; %b = sin %a; return %p, %b\n"
      "  }; return %y\n"
      "}";
  hold held = {open_session(ENDLESS, "--auto_jit=-1")};
  run_crew(2, hold_or_wait, &held);
  expect_run(held.session, "p=bool[]{0}", "y=f32[1]{1}");
  expect_variables(held.session, "u=f32[1]{1}");
  kiln_session_destroy(held.session);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_threads_share_a_session),
      cmocka_unit_test(test_writers_in_opposite_orders),
      cmocka_unit_test(test_eight_learners_lose_no_update),
      cmocka_unit_test(test_readers_never_see_half_of_a_swap),
      cmocka_unit_test(test_clones_append_apart),
      cmocka_unit_test(test_a_queue_is_bounded_and_undone_by_failure),
      cmocka_unit_test(test_a_queue_keeps_its_order_between_threads),
      cmocka_unit_test(test_a_queue_in_control_flow_is_refused),
      cmocka_unit_test(test_a_wait_for_a_variable_can_be_cancelled),
  };
  return RUN_TESTS(tests);
}
