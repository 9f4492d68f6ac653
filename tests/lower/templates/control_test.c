/* Loops that update carried tensors in place. */
#include "lower/lower.h"
#include "tests/support/lowering.h"
#include "tests/support/session.h"

/* For `%i` from 0 to 2, `rows` makes `%u` and `%v`, which replace that row of `%a` and of `%b`. */
#define LOOP(rows)                                                                \
  "%x = input f32[3,40]; %p = constant bool[]{1}; %zero = constant i64[]{0};"     \
  "%e = mul %x, %x;"                                                              \
  "%n, %y, %z = while %p, %zero, %x, %e : i64[], f32[3,40], f32[3,40] {"          \
  "  %i = input i64[]; %a = input f32[3,40]; %b = input f32[3,40];"               \
  "  %one = constant i64[]{1}; %end = constant i64[]{3}; %j = add %i, %one;" rows \
  ";"                                                                             \
  "  %c = scatter %a, %u, %i; %d = scatter %b, %v, %i;"                           \
  "  %more = less %j, %end; return %more, %j, %c, %d };"                          \
  "%r = concat %y, %z axis=0; return %r"

static void a_tensor_is_read_before_it_is_updated(void **state) {
  static const char *const models[] = {
      LOOP("%u = gather %b, %i; %v = gather %a, %i"),
      LOOP("%g = gather %a, %i; %u = slice %g offsets=[39] strides=[-1] shape=[40];"
           "%v = add %g, %g"),
      LOOP("%s = slice %b offsets=[0,39] strides=[1,-1] shape=[1,40]; %v = reshape %s shape=[40];"
           "%k = constant f32[]{2}; %u = broadcast %k shape=[40]"),
  };
  kiln_array input = make_matrix(KILN_F32, 3, 40, small_number);
  for (int i = 0; i < KILN_COUNT_OF(models); i++) {
    assert_non_null(strstr(summarize(lower_for("avx2", models[i])), "control"));
    expect_agreement(models[i], &input, 1);
  }
}

static void a_tensor_that_is_read_whole_is_left_to_the_executor(void **state) {
  kiln_module *module = parse_ir(LOOP("%t = neg %a; %u = gather %t, %i; %v = neg %u"));
  const kiln_node *joined = module->entries.items[0]->outputs.items[0]->node;
  const kiln_node *loop = kiln_operand(joined, 0)->node;
  assert_string_equal(kiln_lower_refusal(loop), "its body holds a scatter that does not compile");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_tensor_is_read_before_it_is_updated),
      cmocka_unit_test(a_tensor_that_is_read_whole_is_left_to_the_executor),
  };
  return RUN_TESTS(tests);
}
