#include "graph/primitives.h"

#include "graph/dependencies.h"
#include "tests/support/ir.h"

static kiln_module *sum_of(const char *left, const char *right) {
  kiln_arena *arena = &empty_module()->arena;
  kiln_module *module =
      parse_ir(kiln_format(arena, "%%a = input %s; %%b = input %s; return", left, right));
  kiln_builder builder = {module->entries.items[0]};
  kiln_value **inputs = builder.function->inputs.items;
  kiln_output(&builder, "sum", kiln_add(&builder, inputs[0], inputs[1]));
  return module;
}

static void ranks_are_raised_and_ones_need_no_broadcast(void **state) {
  expect_ir(sum_of("f32[n,1]", "f32[3]"),
            "%a = input f32[n,1]; %b = input f32[3]; %c = reshape %b shape=[1,3]; %r = add %a, %c; "
            "return %r");
}

static void sizes_that_may_be_one_broadcast_at_run_time(void **state) {
  expect_ir(sum_of("f32[n]", "f32[3]"),
            "%a = input f32[n]; %b = input f32[3]; %c = broadcast %a shape=[3]; %r = add %c, %b; "
            "return %r");
  expect_ir(sum_of("f32[n]", "f32[m]"),
            "%a = input f32[n]; %b = input f32[m]; %c = broadcast %a shape=[broadcast(n, m)]; "
            "%d = broadcast %b shape=[broadcast(n, m)]; %r = add %c, %d; return %r");
}

static void add_unequal_vectors(void *context) {
  sum_of("f32[2]", "f32[3]");
}

static void unequal_sizes_are_refused(void **state) {
  expect_error(kiln_attempt(add_unequal_vectors, NULL), "broadcast sizes: 2 must equal 3");
}

static void a_node_depends_on_producers_and_binders_once(void **state) {
  kiln_module *module = parse_ir(
      "%s = input i64[]; %t = bind_sizes %s elements=[k]; %i = iota dtype=i64 shape=[k]; "
      "%r = add %s, %s after=[%i]; return %r");
  const kiln_position_list *lists = kiln_dependencies(&module->arena, module->entries.items[0]);
  assert_int_equal(lists[2].count, 1);
  assert_int_equal(lists[2].items[0], 1);
  assert_int_equal(lists[3].count, 2);
  assert_int_equal(lists[3].items[1], 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(ranks_are_raised_and_ones_need_no_broadcast),
      cmocka_unit_test(sizes_that_may_be_one_broadcast_at_run_time),
      cmocka_unit_test(unequal_sizes_are_refused),
      cmocka_unit_test(a_node_depends_on_producers_and_binders_once),
  };
  return RUN_TESTS(tests);
}
