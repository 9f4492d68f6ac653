#include "tests/support/ir.h"

static const char inputs[] =
    "%x = input f32[n,3,4]; %y = input f32[1,4,m]; %w = input f32[3,2,6]; "
    "%i = input i64[5,1]; %j = input i32[1,2]; %s = input f32[]; %p = input bool[]";

static const kiln_function *parse_node(const char *node) {
  kiln_arena *arena = &empty_module()->arena;
  return parse_ir(kiln_format(arena, "%s; %s; return", inputs, node))->entries.items[0];
}

static void each_rule_gives_its_type(void **state) {
  static const char *const cases[][2] = {
      {"less %s, %x", "bool[n,3,4]"},
      {"select %p, %s, %x", "f32[n,3,4]"},
      {"bitcast %x dtype=u32", "u32[n,3,4]"},
      {"transpose %x axes=[1,2,0]", "f32[3,4,n]"},
      {"concat %x, %x, %x", "f32[3*n,3,4]"},
      {"gather %x, %i axis=1", "f32[n,5,1,4]"},
      {"reduce %x combiner=max axes=[0,2]", "f32[1,3,1]"},
      {"arg_reduce %x combiner=min axis=1", "i64[n,1,4]"},
      {"top_k %x axis=2 shape=[n,3,2]", "f32[n,3,2]"},
      {"dot %x, %y dtype=f64", "f64[n,3,m]"},
      {"dot %i, %j dtype=i32", "i32[5,2]"},
      {"convolution %x, %w dtype=f32 groups=2 strides=[2] dilations=[1] offsets=[1] shape=[2]",
       "f32[n,2,6]"},
      {"reduce_window %x combiner=max window=[2] strides=[2] dilations=[1] offsets=[1] shape=[2]",
       "f32[n,2,4]"},
      {"%k = cast %j dtype=i64; gather %x, %i, %k", "f32[5,2,4]"},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    const kiln_function *function = parse_node(cases[i][0]);
    const kiln_node *last = function->nodes.items[function->nodes.count - 1];
    assert_string_equal(kiln_type_text(&function->module->arena, &last->results[0].type),
                        cases[i][1]);
    assert_int_equal(function->requirements.count, 0);
  }
}

static bool accepts(const kiln_function *function, int64_t n, int64_t m) {
  const int64_t symbols[] = {n, m};
  for (int i = 0; i < function->requirements.count; i++) {
    const kiln_requirement *requirement = &function->requirements.items[i];
    int64_t left = 0;
    int64_t right = 0;
    assert_true(kiln_size_evaluate(requirement->left, symbols, &left));
    assert_true(kiln_size_evaluate(requirement->right, symbols, &right));
    if (!kiln_relation_holds(requirement->relation, left, right)) return false;
  }
  return true;
}

static void what_is_not_proved_is_required(void **state) {
  const kiln_function *reshape = parse_node("reshape %x shape=[m,6]");
  const kiln_function *broadcast = parse_node("broadcast %x shape=[m,3,4]");
  const kiln_function *pad = parse_node("pad %x, %s offsets=[1,0,0] shape=[m,3,4]");
  const kiln_function *up = parse_node("slice %x offsets=[1,0,0] strides=[2,1,1] shape=[m,3,4]");
  const kiln_function *down = parse_node("slice %x offsets=[2,0,0] strides=[-1,1,1] shape=[m,3,4]");
  for (int64_t n = 0; n < 6; n++) {
    for (int64_t m = 0; m < 6; m++) {
      assert_int_equal(accepts(reshape, n, m), m == 2 * n);
      assert_int_equal(accepts(broadcast, n, m), n == 1 || n == m);
      assert_int_equal(accepts(pad, n, m), n < m);
      assert_int_equal(accepts(up, n, m), 2 * m <= n);
      assert_int_equal(accepts(down, n, m), m == 0 || (n > 2 && m <= 3));
    }
  }
}

static void what_is_plainly_wrong_is_refused(void **state) {
  static const char *const cases[][2] = {
      {"add %x, %y", "the shapes [n,3,4] and [1,4,m] differ"},
      {"add %i, %j", "one element type"},
      {"exp %i", "exp does not take i64"},
      {"bitcast %x dtype=i64", "two types of one width"},
      {"reshape %w shape=[5]", "36 must equal 5"},
      {"reshape %w shape=[-6,-6]", "size of an axis"},
      {"transpose %x axes=[0,0,1]", "each axis once"},
      {"slice %i offsets=[4,0] strides=[1,1] shape=[2,1]", "room around a slice"},
      {"slice %i offsets=[0,0] strides=[0,1] shape=[2,1]", "nonzero 32-bit strides"},
      {"concat %w, %y", "sizes beside a concat's axis"},
      {"concat", "needs an operand"},
      {"gather", "needs indices"},
      {"gather %x, %s", "indices of i32 or i64"},
      {"gather %x, %i, %i axis=2", "axis 3 does not fit rank 3"},
      {"reduce %x combiner=sub axes=[0]", "as its combiner"},
      {"reduce %x combiner=add axes=[1,0]", "ascending axes"},
      {"top_k %x axis=1 shape=[n,4,4]", "4 must be at most 3"},
      {"dot %x, %x dtype=f32", "contracted sizes"},
      {"convolution %x, %w dtype=f32 groups=1 strides=[2] dilations=[1] offsets=[1] shape=[2]",
       "input channels"},
      {"variable name=v", "the name of a variable"},
  };
  kiln_arena *arena = &empty_module()->arena;
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    expect_invalid_ir(kiln_format(arena, "%s; %s; return", inputs, cases[i][0]), cases[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_rule_gives_its_type),
      cmocka_unit_test(what_is_not_proved_is_required),
      cmocka_unit_test(what_is_plainly_wrong_is_refused),
  };
  return RUN_TESTS(tests);
}
