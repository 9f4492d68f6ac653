#include <math.h>

#include "tests/support/passes.h"

#define WIDEN \
  "%q = input u8[n,2]; %c = cast %q dtype=f32; %s = constant f32[]{0.03125}; %x = mul %c, %s;"
#define NARROW(source) "%v = div " source ", %s; %w = round %v; %r = cast %w dtype=u8; return %r"

static const kiln_module *tabulated(const char *text) {
  return after_pass(kiln_tabulate_byte_functions, "", text);
}

static void a_chain_of_activations_becomes_one_table(void **state) {
  const kiln_module *module =
      tabulated(WIDEN
                "%l = logistic %x; %a = div %l, %s; %b = round %a; %p = cast %b dtype=u8;"
                "%d = cast %p dtype=f32; %g = mul %d, %s; %y = mul %x, %g;" NARROW("%y"));
  assert_int_equal(count_nodes(module, KILN_OP_GATHER), 1);
  assert_int_equal(count_nodes(module, KILN_OP_MUL), 0);
  const kiln_tensor *table =
      kiln_literal(kiln_operand(module->entries.items[0]->outputs.items[0]->node, 0));
  for (int code = 0; code <= UINT8_MAX; code++) {
    double gate = rint(32 / (1 + exp(-code / 32.0))) / 32;
    assert_int_equal(kiln_tensor_element(table, code).integer, (int)rint(code * gate));
  }
}

static void near_misses_stay(void **state) {
  static const char *const texts[] = {
      /* Cheaper to compute. */
      WIDEN "%y = add %x, %s; %w = round %y; %r = cast %w dtype=u8; return %r",
      /* Not a function of one byte alone. */
      WIDEN "%k = constant f32[1,2]{1, 2}; %m = mul %x, %k; %y = logistic %m;" NARROW("%y"),
      WIDEN
      "%p = input u8[n,2]; %d = cast %p dtype=f32; %m = mul %x, %d; %y = logistic %m;" NARROW("%y"),
      WIDEN "%f = input f32[]; %m = mul %x, %f; %y = logistic %m;" NARROW("%y"),
      /* Not a byte in the end. */
      WIDEN "%l = logistic %x; %y = exp %l; return %y",
  };
  for (int i = 0; i < KILN_COUNT_OF(texts); i++) {
    assert_int_equal(count_nodes(tabulated(texts[i]), KILN_OP_GATHER), 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_chain_of_activations_becomes_one_table),
      cmocka_unit_test(near_misses_stay),
  };
  return RUN_TESTS(tests);
}
