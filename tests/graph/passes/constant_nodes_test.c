#include "tests/support/passes.h"

static const kiln_tensor *first_output(const kiln_module *module) {
  return kiln_literal(module->entries.items[0]->outputs.items[0]);
}

static void folding_agrees_with_execution(void **state) {
  static const rewrite_case cases[] = {
      {"%r = div %a, %b; return %r", "%r = constant i32[4]{-3, -3, -2147483648, 0}; return %r"},
      {"%r = rem %a, %b; return %r", "%r = constant i32[4]{1, -1, 0, 0}; return %r"},
      {"%v, %i = top_k %b reverse=1 shape=[2]; return %v, %i",
       "%v = constant i32[2]{2, 0}; %i = constant i64[2]{1, 3}; return %v, %i"},
      /* An evaluation that fails leaves the node alone. */
      {"%r = gather %b, %a; return %r"},
      {"%p = constant bool[]{false}; %t = assert %p name=m; return"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes,
                  "%a = constant i32[4]{7, -7, -2147483648, 1}; %b = constant i32[4]{-2, 2, -1, 0}",
                  cases);
}

static void the_size_policy_holds(void **state) {
  static const rewrite_case cases[] = {
      {"%r = broadcast %one shape=[2048]; return %r", "%r = constant f32[2048]{1}; return %r"},
      {"%r = broadcast %one shape=[2049]; return %r"},
      {"%x = input f32[n]; %r = broadcast %one shape=[n]; return %r"},
      {"%r = iota dtype=i64 shape=[1000000000000]; return %r"},
      {"%c = constant f32[100000,100000]{1}; %r = exp %c; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes, "%one = constant f32[]{1}", cases);
}

static bool folds(const char *op, int length) {
  const char *text =
      kiln_format(&empty_module()->arena,
                  "%%i = iota dtype=f32 shape=[%d]; %%r = %s %%i; return %%r", length, op);
  return first_output(after_pass(kiln_fold_constant_nodes, "", text)) != NULL;
}

static void a_table_of_a_maths_function_may_be_large(void **state) {
  assert_true(folds("sin", 100000));
  assert_false(folds("neg", 100000));
  assert_false(folds("sin", 5000000));
}

static void an_empty_result_folds_whatever_its_operands(void **state) {
  static const rewrite_case cases[] = {
      {"%r = exp %x; return %r", "%r = constant f32[0,3]{}; return %r"},
      {"%r = dot %x, %y dtype=f32; return %r",
       "%z = constant f32[]{0}; %r = broadcast %z shape=[0,n]; return %r"},
      {"%r = reduce %x combiner=max axes=[0]; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes, "%x = input f32[0,3]; %y = input f32[3,n]", cases);
}

static void weights_that_a_kernel_can_widen_stay_narrow(void **state) {
  static const rewrite_case cases[] = {
      {"%r = dot %x, %w dtype=f32; return %r"},
      {"%q = constant i8[2,1]{1, 2}; %c = cast %q dtype=f32; %s = constant f32[]{3};"
       "%m = mul %c, %s; %r = dot %x, %m dtype=f32; return %r"},
      {"%s = constant f32[]{3}; %m = mul %w, %s; %r = dot %x, %m dtype=f32; return %r",
       "%m = constant f32[2,1]{3, 6}; %r = dot %x, %m dtype=f32; return %r"},
      {"%y = input f32[2,1]; %a = add %y, %w; %r = dot %x, %a dtype=f32; return %r",
       "%y = input f32[2,1]; %v = constant f32[2,1]{1, 2}; %a = add %y, %v; "
       "%r = dot %x, %a dtype=f32; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes,
                  "%x = input f32[n,2]; %h = constant f16[2,1]{1, 2}; %w = cast %h dtype=f32",
                  cases);
}

/* The text of `%c`, which counts from 0 to 4095, and then `rest`. */
static const char *with_large_constant(const char *rest) {
  kiln_text text = {&empty_module()->arena};
  for (int i = 0; i < 4096; i++) {
    kiln_text_print(&text, "%s%d", i == 0 ? "%c = constant f32[64,64]{" : ",", i);
  }
  kiln_text_print(&text, "}; %s", rest);
  return text.bytes;
}

static void a_large_constant_may_double(void **state) {
  const char *twice = with_large_constant("%r = cast %c dtype=f64; return %r");
  assert_non_null(first_output(after_optimizing(twice)));
  const char *thrice = with_large_constant(
      "%a = reshape %c shape=[1,4096]; %r = broadcast %a shape=[3,4096]; return %r");
  assert_null(first_output(after_optimizing(thrice)));
}

static void views_of_a_large_constant_share_its_buffer(void **state) {
  kiln_module *module = after_optimizing(
      with_large_constant("%t = transpose %c axes=[1,0]; "
                          "%s = slice %t offsets=[63,0] strides=[-1,2] shape=[64,32]; "
                          "%r = reshape %s shape=[8,8,1,32]; return %r, %c"));
  const kiln_tensor *view = first_output(module);
  assert_ptr_equal(view->buffer, kiln_literal(module->entries.items[0]->outputs.items[1])->buffer);
  assert_true(kiln_tensor_element(view, 9 * 32 + 5).real == 10 * 64 + (63 - 9));
}

static void a_reshape_that_strides_cannot_express_copies(void **state) {
  const kiln_tensor *copy = first_output(after_optimizing(with_large_constant(
      "%t = transpose %c axes=[1,0]; %r = reshape %t shape=[4096]; return %r")));
  assert_true(kiln_tensor_is_dense(copy));
  assert_true(kiln_tensor_element(copy, 65).real == 65 && kiln_tensor_element(copy, 2).real == 128);
}

static bool fold_on_a_small_budget(kiln_optimizer *optimizer) {
  optimizer->folding_budget = 100000;
  return kiln_fold_constant_nodes(optimizer);
}

static void repeated_doubling_runs_out_of_budget(void **state) {
  const char *text =
      with_large_constant("%d = concat %c, %c; %e = concat %d, %d; %f = concat %e, %e; return %f");
  assert_int_equal(count_nodes(after_pass(fold_on_a_small_budget, "", text), KILN_OP_CONCAT), 1);
}

static void folding_can_be_turned_off(void **state) {
  const char *text = "%c = constant f32[]{1}; %r = neg %c; return %r";
  expect_ir(after_pass(kiln_fold_constant_nodes, "--disable_constant_folding", text), text);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(folding_agrees_with_execution),
      cmocka_unit_test(the_size_policy_holds),
      cmocka_unit_test(a_table_of_a_maths_function_may_be_large),
      cmocka_unit_test(an_empty_result_folds_whatever_its_operands),
      cmocka_unit_test(weights_that_a_kernel_can_widen_stay_narrow),
      cmocka_unit_test(a_large_constant_may_double),
      cmocka_unit_test(views_of_a_large_constant_share_its_buffer),
      cmocka_unit_test(a_reshape_that_strides_cannot_express_copies),
      cmocka_unit_test(repeated_doubling_runs_out_of_budget),
      cmocka_unit_test(folding_can_be_turned_off),
  };
  return RUN_TESTS(tests);
}
