#include "tests/support/passes.h"

static void unused_nodes_go_and_inputs_stay(void **state) {
  expect_ir(
      after_pass(
          kiln_remove_dead_code, "",
          "%x = input f32[2]; %y = input f32[2]; %a = neg %x; %b = exp %a; "
          "%r = cluster %y : f32[2] { %p = input f32[2]; %q = neg %p; return %p }; return %r"),
      "%x = input f32[2]; %y = input f32[2]; %r = cluster %y : f32[2] { %p = input f32[2]; "
      "return %p }; return %r");
}

static void effects_and_the_ends_of_control_edges_stay(void **state) {
  const char *text =
      "%p = input bool[]; %q = not %p; cluster %q { %c = input bool[]; assert %c name=m; "
      "return }; %a = and %p, %q; %r = not %p after=[%a]; return %r";
  expect_ir(after_pass(kiln_remove_dead_code, "", text), text);
}

static void the_binder_of_a_symbol_in_use_stays(void **state) {
  const char *text =
      "%s = input i64[]; bind_sizes %s elements=[k]; "
      "%r = cluster : i64[] { %e = sizes dtype=i64 elements=[k]; return %e }; return %r";
  expect_ir(after_pass(kiln_remove_dead_code, "", text), text);
}

static void requirements_go_only_with_their_binder(void **state) {
  kiln_module *module =
      after_pass(kiln_remove_dead_code, "",
                 "%x = input bool[n]; %k = nonzero %x : i64[1,k]; require k <= 4; require n <= 9; "
                 "return %x");
  const kiln_requirement_list *kept = &module->entries.items[0]->requirements;
  assert_int_equal(count_nodes(module, KILN_OP_NONZERO), 0);
  assert_int_equal(kept->count, 1);
  assert_true(kiln_size_is(kept->items[0].right, 9));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(unused_nodes_go_and_inputs_stay),
      cmocka_unit_test(effects_and_the_ends_of_control_edges_stay),
      cmocka_unit_test(the_binder_of_a_symbol_in_use_stays),
      cmocka_unit_test(requirements_go_only_with_their_binder),
  };
  return RUN_TESTS(tests);
}
