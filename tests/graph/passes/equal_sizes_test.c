#include "tests/support/passes.h"

static bool merge_then_simplify(kiln_optimizer *optimizer) {
  kiln_merge_equal_sizes(optimizer);
  return kiln_simplify(optimizer);
}

static const char sum[] =
    "%x = input f32[n]; %y = input f32[m]; %p = input bool[]; "
    "%a = broadcast %x shape=[broadcast(n, m)]; %b = broadcast %y shape=[broadcast(n, m)]; "
    "%s = add %a, %b";

static void sizes_that_an_entry_requires_to_be_equal_get_one_name(void **state) {
  static const rewrite_case cases[] = {
      {"require m == n; return %s", "%c = reshape %y shape=[n]; %r = add %x, %c; return %r"},
      {"require m == 4; require n == m; return %s",
       "%c = reshape %x shape=[4]; %d = reshape %y shape=[4]; %r = add %c, %d; return %r"},
      {"require broadcast(n, m) == n; return %s",
       "%c = broadcast %y shape=[n]; %r = add %x, %c; return %r"},
      {"require n == m; %r = cluster %y : f32[m] { %c = input f32[m]; return %c }; return %r",
       "%d = reshape %y shape=[n]; %r = cluster %d : f32[n] { %c = input f32[n]; return %c }; "
       "return %r"},
      {"require m <= n; return %s"},
      {"%r = if %p : bool[] { %c = constant bool[]{0}; require m == n; "
       "return %c } { %c = constant bool[]{1}; return %c }; return %s, %r"},
      {"require m == n; %u, %v = switch %s, %p; return %v"},
      /* It would be known too late. */
      {"%k = nonzero %p : i64[0,k]; require broadcast(n, m) == k; return %s, %k"},
      /* The branch could never be taken, which is no reason to refuse the model. */
      {"require m == 4; %r = if %p : bool[] { %c = constant bool[]{0}; require m == 5; "
       "return %c } { %c = constant bool[]{1}; return %c }; return %s, %r"},
  };
  EXPECT_REWRITES(merge_then_simplify, sum, cases);
}

static void the_requirement_is_still_checked(void **state) {
  const kiln_module *module = after_optimizing(
      "%x = input f32[n,2]; %y = input f32[m,2]; %r = concat %x, %y axis=1; return %r");
  const kiln_function *entry = module->entries.items[0];
  assert_ptr_equal(entry->requirements.items[0].left, kiln_dimension(entry->inputs.items[1], 0));
  assert_ptr_equal(entry->requirements.items[0].right, kiln_dimension(entry->inputs.items[0], 0));
  assert_int_equal(kiln_size_as_symbol(entry->requirements.items[0].left), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sizes_that_an_entry_requires_to_be_equal_get_one_name),
      cmocka_unit_test(the_requirement_is_still_checked),
  };
  return RUN_TESTS(tests);
}
