#include "graph/verify.h"

#include "graph/passes/optimize.h"
#include "tests/support/ir.h"

static const char inputs[] =
    "variable v : f32 rank=1; %x = input f32[2]; %p = input bool[]; %h = variable name=v";

static void regions_must_fit_their_node(void **state) {
  static const char *const cases[][2] = {
      {"if %p { return }", "if: expected 2 regions, but got 1"},
      {"neg %x { return }", "expected 0 regions"},
      {"%q = broadcast %p shape=[2]; if %q { return } { return }", "must be a scalar bool"},
      {"if { return } { return }", "must be a scalar bool"},
      {"cluster %x { return }", "expected 1 region inputs, but got 0"},
      {"cluster %x { %a = input f32[3]; return }", "expected f32[3], but got f32[2]"},
      {"%r = cluster %x : i32[2] { %a = input f32[2]; return %a }",
       "expected i32[2], but got f32[2]"},
      {"%r = while %p, %x : f32[2] { %a = input f32[2]; return %a, %a }", "must be a scalar bool"},
      {"%r = while %p : bool[] { %c = constant bool[]{0}; return %c, %c }",
       "a carried value has no operand"},
      {"cluster { %y = neg %x; return }", "%x is not defined in this function"},
  };
  kiln_arena *arena = &empty_module()->arena;
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    expect_invalid_ir(kiln_format(arena, "%s; %s; return", inputs, cases[i][0]), cases[i][1]);
  }
}

static void symbols_are_bound_before_use(void **state) {
  static const char *const cases[][2] = {
      {"iota dtype=i32 shape=[k] origins=[Range r]",
       "Range \"r\": iota: the symbol k is used before"},
      {"require k <= 1", "the symbol k is used before"},
      {"cluster %x { %a = input f32[k]; return }; iota dtype=i32 shape=[k]",
       "the symbol k is used before"},
      {"%y = input f32[2*k]", "the symbol k is used before"},
  };
  kiln_arena *arena = &empty_module()->arena;
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    expect_invalid_ir(kiln_format(arena, "%s; %s; return", inputs, cases[i][0]), cases[i][1]);
  }
}

static void declared_types_are_checked(void **state) {
  static const char *const cases[][2] = {
      {"%r = read %h : i32[2]", "the variable \"v\" holds f32 of rank 1, but got i32[2]"},
      {"assign %h, %p", "but got bool[]"},
      {"read %h", "expected 1 results"},
      {"%t = assert %p name=m; %r = read %t : f32[2]", "expected a scalar handle"},
      {"%r = nonzero %p : i64[1,k]", "must be i64[rank,count]"},
      {"%r, %i = merge %x, %p : f32[2], i32[]", "the result's element type and rank"},
      {"%y = input f32[-1]", "a size is negative"},
      {"%y = input f32[2] name=x", "two inputs are named \"x\""},
  };
  kiln_arena *arena = &empty_module()->arena;
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    expect_invalid_ir(kiln_format(arena, "%s; %s; return", inputs, cases[i][0]), cases[i][1]);
  }
}

static void verify(void *module) {
  kiln_verify(module);
}

static void what_a_faulty_pass_leaves_is_caught(void **state) {
  const char *text = "%x = input f32[2]; %a = neg %x; %b = exp %a; return %b";
  kiln_module *module = parse_ir(text);
  kiln_node **nodes = module->entries.items[0]->nodes.items;
  nodes[1]->operands.items[0] = nodes[2]->results;
  expect_error(kiln_attempt(verify, module), "neg: a value is used before");

  module = parse_ir(text);
  module->entries.items[0]->outputs.items[0]->type.dtype = KILN_F64;
  expect_error(kiln_attempt(verify, module), "exp: expected f32[2], but got f64[2]");
}

static void mistype_output(kiln_module *module, const kiln_flags *flags) {
  module->entries.items[0]->outputs.items[0]->type.dtype = KILN_F64;
}

static void skip_dump(kiln_module *module, const kiln_flags *flags, const char *phase) {}

static bool supports_nothing(kiln_contraction_spec spec) {
  return false;
}

static void run_passes_with_faulty_clustering(void *context) {
  kiln_module *module = context;
  kiln_flags flags = kiln_flags_read(&module->arena, "--verify_ir");
  kiln_run_passes(module, &flags, &(kiln_backends){1, supports_nothing, mistype_output, skip_dump});
}

static void a_fault_is_blamed_on_the_phase_that_made_it(void **state) {
  const char *text = "%x = input f32[2]; %y = exp %x origins=[Exp e]; return %y";
  kiln_status *status = kiln_attempt(run_passes_with_faulty_clustering, parse_ir(text));
  assert_int_equal(kiln_status_code(status), KILN_INTERNAL);
  expect_error(status, "invalid after cluster: Exp \"e\": exp: expected f32[2], but got f64[2]");

  kiln_module *module = parse_ir(text);
  mistype_output(module, NULL);
  expect_error(kiln_attempt(run_passes_with_faulty_clustering, module), "invalid after import: ");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(regions_must_fit_their_node),
      cmocka_unit_test(symbols_are_bound_before_use),
      cmocka_unit_test(declared_types_are_checked),
      cmocka_unit_test(what_a_faulty_pass_leaves_is_caught),
      cmocka_unit_test(a_fault_is_blamed_on_the_phase_that_made_it),
  };
  return RUN_TESTS(tests);
}
