#include "cluster/predicate.h"
#include "tests/support/clusters.h"

#define SWITCHES                                              \
  "%x = input f32[4]; %p = input bool[]; %q = input bool[]\n" \
  "%not_s, %s = switch %x, %p; %not_t, %t = switch %x, %q\n"

static void branches_on_different_conditions_stay_apart(void **state) {
  const char *text = SWITCHES
      "%a = tanh %s; %b = tanh %a; %c = tanh %t; %d = tanh %c; %sum = add %b, %d\n"
      "%y, %i = merge %b, %not_s : f32[4], i32[]\n"
      "%z, %j = merge %d, %not_t : f32[4], i32[]\n"
      "%w, %k = merge %sum, %x : f32[4], i32[]; return %y, %z, %w";
  expect_layout("", text, "switch switch {tanh tanh} {tanh tanh} add merge merge merge");
  expect_layout("--disable_deadness_safety_checks_for_debugging", text,
                "switch switch {tanh tanh tanh tanh add} merge merge merge");
}

static void ops_that_need_both_conditions_merge(void **state) {
  expect_layout("", SWITCHES "%a = add %s, %t; %b = mul %t, %s; %y = add %a, %b; return %y",
                "switch switch {add mul add}");
}

static void a_merge_of_both_sides_is_always_live(void **state) {
  expect_layout("",
                SWITCHES
                "%m, %i = merge %s, %not_s : f32[4], i32[]\n"
                "%a = neg %x; %y = add %m, %a; return %y",
                "switch switch merge {neg add}");
  expect_layout("",
                SWITCHES
                "%m, %i = merge %s, %not_t : f32[4], i32[]\n"
                "%a = neg %x; %y = add %m, %a; return %y",
                "switch switch merge neg add");
}

static void a_negated_condition_is_the_other_side(void **state) {
  expect_layout("",
                "%x = input f32[4]; %p = input bool[]; %q = not %p\n"
                "%not_s, %s = switch %x, %p; %not_t, %t = switch %x, %q\n"
                "%a = neg %s; %y = add %a, %not_t; return %y",
                "not switch switch {neg add}");
}

static void a_cluster_keeps_the_control_edges_that_kill_it(void **state) {
  const char *text = SWITCHES "%a = neg %x after=[%s]; %y = exp %a; return %y, %s";
  const kiln_value_list *outputs = &clustered("", text)->entries.items[0]->outputs;
  const kiln_node *cluster = outputs->items[0]->node;
  assert_int_equal(cluster->op, KILN_OP_CLUSTER);
  assert_int_equal(cluster->after.count, 1);
  assert_ptr_equal(cluster->after.items[0], outputs->items[1]);
}

static void equal_predicates_are_one(void **state) {
  kiln_arena *arena = &empty_module()->scratch;
  kiln_predicate_pool *pool = &(kiln_predicate_pool){{arena}, {arena}};
  const kiln_predicate *p = kiln_predicate_new_condition(pool);
  const kiln_predicate *q = kiln_predicate_new_condition(pool);
  const kiln_predicate *r = kiln_predicate_new_condition(pool);
  const kiln_predicate *p_and_r = kiln_predicate_and(pool, p, r);
  assert_ptr_equal(kiln_predicate_or(pool, p, kiln_predicate_not(pool, p)), &kiln_always);
  assert_ptr_equal(kiln_predicate_and(pool, p, kiln_predicate_not(pool, p)), &kiln_never);
  assert_ptr_equal(kiln_predicate_and(pool, kiln_predicate_or(pool, p, q), r),
                   kiln_predicate_or(pool, p_and_r, kiln_predicate_and(pool, q, r)));
  assert_ptr_not_equal(kiln_predicate_and(pool, kiln_predicate_or(pool, p, q), r),
                       kiln_predicate_or(pool, p_and_r, q));
}

/* In this order of conditions the exact diagram would have 2^PAIRS nodes. */
static void predicates_stay_small(void **state) {
  enum { PAIRS = 64 };
  kiln_arena *arena = &empty_module()->scratch;
  kiln_predicate_pool pool = {{arena}, {arena}};
  const kiln_predicate *conditions[2 * PAIRS];
  for (int i = 0; i < 2 * PAIRS; i++) {
    conditions[i] = kiln_predicate_new_condition(&pool);
  }
  const kiln_predicate *any = &kiln_never;
  for (int i = 0; i < PAIRS; i++) {
    const kiln_predicate *both = kiln_predicate_and(&pool, conditions[i], conditions[PAIRS + i]);
    const kiln_predicate *wider = kiln_predicate_or(&pool, any, both);
    assert_ptr_not_equal(wider, any);
    any = wider;
  }
  assert_true(pool.predicates.count < 100000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(branches_on_different_conditions_stay_apart),
      cmocka_unit_test(ops_that_need_both_conditions_merge),
      cmocka_unit_test(a_merge_of_both_sides_is_always_live),
      cmocka_unit_test(a_negated_condition_is_the_other_side),
      cmocka_unit_test(a_cluster_keeps_the_control_edges_that_kill_it),
      cmocka_unit_test(equal_predicates_are_one),
      cmocka_unit_test(predicates_stay_small),
  };
  return RUN_TESTS(tests);
}
