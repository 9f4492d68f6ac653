#include "graph/passes/rewrite.h"

#include "tests/support/passes.h"

static void provenance_is_handed_on(void **state) {
  static const rewrite_case cases[] = {
      {"%a = reshape %x shape=[6] origins=[Flatten a]; "
       "%r = reshape %a shape=[3,2] scope=s mark=compile origins=[Reshape b]; return %r",
       "%r = reshape %x shape=[3,2] scope=s mark=compile origins=[Reshape b, Flatten a]; "
       "return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, "%x = input f32[2,3]", cases);
}

static void control_edges_survive(void **state) {
  static const rewrite_case cases[] = {
      {"%a = neg %x after=[%t]; %r = neg %a; return %r",
       "%r = reshape %x shape=[2] after=[%t]; return %r"},
      {"%c = constant f32[]{2}; %r = pow %x, %c after=[%t]; return %r",
       "%r = mul %x, %x after=[%t]; return %r"},
      {"%a = neg %x; %b = neg %a; %r = exp %x after=[%b]; return %r",
       "%r = exp %x after=[%x]; return %r"},
      {"%r = reshape %x shape=[2] after=[%t]; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, "%x = input f32[2]; %p = input bool[]; %t = assert %p name=m",
                  cases);
}

static void a_value_stays_dead_where_it_was(void **state) {
  static const rewrite_case cases[] = {
      {"%a = neg %yes; %r = neg %a; return %r", "return %yes"},
      {"%r = sub %yes, %yes; return %r",
       "%z = constant i32[]{0}; %r = reshape %z after=[%yes]; return %r"},
      {"%one = constant i32[]{1} after=[%no]; %r = mul %x, %one; return %r",
       "%r = reshape %x after=[%no]; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, "%x = input i32[]; %p = input bool[]; %no, %yes = switch %x, %p",
                  cases);
}

static void a_folded_constant_keeps_its_control_edges(void **state) {
  static const rewrite_case cases[] = {
      {"%a = constant i32[]{1} after=[%yes]; %r = neg %a; return %r",
       "%r = constant i32[]{-1} after=[%yes]; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes, "%p = input bool[]; %no, %yes = switch %p, %p", cases);
}

static void regions_are_rewritten(void **state) {
  static const rewrite_case cases[] = {
      {"%r = cluster %x : f32[2] { %a = input f32[2]; %b = neg %a; %c = neg %b; return %c }; "
       "return %r",
       "%r = cluster %x : f32[2] { %a = input f32[2]; return %a }; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, "%x = input f32[2]", cases);
}

/* Recursion along the chain would overflow the stack, and quadratic work would never end. */
static void a_long_chain_is_optimized(void **state) {
  enum { LINKS = 20000 };
  kiln_text text = {&empty_module()->arena};
  kiln_text_print(&text, "%%x0 = input f32[n,3]\n");
  for (int i = 0; i < LINKS; i++) {
    kiln_text_print(&text, "%%a%d = transpose %%x%d axes=[1,0]; %%b%d = tanh %%a%d\n", i, i, i, i);
    kiln_text_print(&text, "%%x%d = transpose %%b%d axes=[1,0]\n", i + 1, i);
  }
  kiln_text_print(&text, "return %%x%d", LINKS);
  kiln_module *module = after_optimizing(text.bytes);
  assert_int_equal(count_nodes(module, KILN_OP_TRANSPOSE), 0);
  assert_int_equal(count_nodes(module, KILN_OP_TANH), LINKS);
}

static kiln_value *fail_at_neg(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op == KILN_OP_NEG) kiln_raise(*(kiln_code *)rewriter->context, "it is too hard");
  return NULL;
}

static const char *rewrite_failing_with(kiln_code code) {
  kiln_module *module = parse_ir("%x = input f32[2]; %y = neg %x; return %y");
  kiln_flags flags = kiln_flags_default(&module->arena);
  kiln_optimizer optimizer = kiln_optimizer_start(module, &flags);
  assert_false(kiln_rewrite(&optimizer, (kiln_rewrite_plan){fail_at_neg, NULL, &code}));
  return optimizer.abandoned_rewrite;
}

static void rewrite_with_a_faulty_rule(void *context) {
  rewrite_failing_with(KILN_INTERNAL);
}

static void an_unsupported_rewrite_is_given_up_with_its_reason(void **state) {
  assert_string_equal(rewrite_failing_with(KILN_UNSUPPORTED), "neg: it is too hard");
  expect_error(kiln_attempt(rewrite_with_a_faulty_rule, NULL), "it is too hard");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(provenance_is_handed_on),
      cmocka_unit_test(control_edges_survive),
      cmocka_unit_test(a_value_stays_dead_where_it_was),
      cmocka_unit_test(a_folded_constant_keeps_its_control_edges),
      cmocka_unit_test(regions_are_rewritten),
      cmocka_unit_test(an_unsupported_rewrite_is_given_up_with_its_reason),
      cmocka_unit_test(a_long_chain_is_optimized),
  };
  return RUN_TESTS(tests);
}
