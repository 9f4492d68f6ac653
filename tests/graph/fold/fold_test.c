#include "graph/fold/fold.h"

#include "graph/primitives.h"
#include "graph/verify.h"
#include "tests/support/passes.h"

static const char shape[] =
    "%x = input f32[n,m]; %s = sizes dtype=i64 shape=[3] elements=[n,m,6];"
    "%two = constant i64[]{2}; %less_one = constant i64[]{-1}";

static void sizes_move_as_data(void **state) {
  static const rewrite_case cases[] = {
      {"%i = constant i64[2]{-2, 0}; %r = gather %s, %i; return %r",
       "%r = sizes dtype=i64 shape=[2] elements=[m,n]; return %r"},
      {"%r = gather %s, %two; return %r", "%r = constant i64[]{6}; return %r"},
      {"%r = slice %s offsets=[2] strides=[-1] shape=[2]; return %r",
       "%r = sizes dtype=i64 shape=[2] elements=[6,m]; return %r"},
      {"%a = reshape %two shape=[1]; %r = concat %a, %s; return %r",
       "%r = sizes dtype=i64 shape=[4] elements=[2,n,m,6]; return %r"},
      {"%r = pad %s, %two offsets=[1] shape=[5]; return %r",
       "%r = sizes dtype=i64 shape=[5] elements=[2,n,m,6,2]; return %r"},
      {"%a = reshape %s shape=[1,3]; %b = broadcast %a shape=[2,3]; "
       "%t = transpose %b axes=[1,0]; %r = reshape %t shape=[6]; return %r",
       "%r = sizes dtype=i64 shape=[6] elements=[n,n,m,m,6,6]; return %r"},
      {"%i = constant i64[]{1}; %r = scatter %s, %two, %i; return %r",
       "%r = sizes dtype=i64 shape=[3] elements=[n,2,6]; return %r"},
      {"%i = constant i64[]{3}; %r = gather %s, %i; return %r"},
      {"%i = input i64[]; %r = gather %s, %i; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes, shape, cases);
}

static void sizes_take_part_in_arithmetic(void **state) {
  static const rewrite_case cases[] = {
      {"%a = mul %s, %two; %b = add %a, %less_one; %r = sub %b, %s; return %r",
       "%r = sizes dtype=i64 shape=[3] elements=[n-1,m-1,5]; return %r"},
      {"%r = div %s, %two; return %r",
       "%r = sizes dtype=i64 shape=[3] elements=[floor(n, 2),floor(m, 2),3]; return %r"},
      {"%a = neg %s; %r = abs %a; return %r",
       "%r = sizes dtype=i64 shape=[3] elements=[n,m,6]; return %r"},
      {"%r = max %s, %less_one; return %r",
       "%r = sizes dtype=i64 shape=[3] elements=[n,m,6]; return %r"},
      {"%p = reduce %s combiner=mul axes=[0]; return %p",
       "%r = sizes dtype=i64 shape=[1] elements=[6*n*m]; return %r"},
      {"%r = cast %s dtype=i32; return %r",
       "%r = sizes dtype=i32 shape=[3] elements=[n,m,6]; return %r"},
      /* These wrap, and a size would not. */
      {"%r = cast %s dtype=i8; return %r"},
      {"%h = constant i64[]{6364136223846793005}; %r = mul %s, %h; return %r"},
      {"%h = constant i64[]{9223372036854775807}; %r = add %s, %h; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes, shape, cases);
}

static void bounds_decide_comparisons(void **state) {
  static const rewrite_case cases[] = {
      {"%e = equal %s, %less_one; %r = select %e, %two, %s; return %r",
       "%r = sizes dtype=i64 shape=[3] elements=[n,m,6]; return %r"},
      {"%l = less %less_one, %s; %r = not %l; return %r",
       "%r = constant bool[3]{false}; return %r"},
      {"%r = less_equal %s, %s; return %r", "%r = constant bool[3]{true}; return %r"},
      {"%e = equal %s, %two; %l = less %s, %less_one; %r = select %l, %e, %l; return %r",
       "%r = constant bool[3]{false}; return %r"},
      {"%r = equal %s, %two; return %r"},
      {"%z = constant i64[]{0}; %r = less %z, %s; return %r"},
      {"%r = cast %s dtype=bool; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes, shape, cases);
}

static void sizes_pass_through_floats_only_where_that_is_exact(void **state) {
  static const rewrite_case cases[] = {
      {"%f = cast %k dtype=f32; %c = constant f32[]{1.5}; %m = mul %f, %c; "
       "%r = cast %m dtype=i64; return %r",
       "%r = sizes dtype=i64 elements=[floor(3*k, 2)]; return %r"},
      {"%f = cast %n dtype=f64; %c = constant f64[]{3}; %d = div %f, %c; %u = ceil %d; "
       "%r = cast %u dtype=i64; return %r",
       "%r = sizes dtype=i64 elements=[floor(n+2, 3)]; return %r"},
      {"%f = cast %n dtype=f32; %r = cast %f dtype=i64; return %r"},
      {"%f = cast %k dtype=bf16; %r = cast %f dtype=i64; return %r"},
      {"%f = cast %k dtype=f32; %c = constant f32[]{0.1}; %m = mul %f, %c; "
       "%r = cast %m dtype=i64; return %r"},
      {"%f = cast %k dtype=f32; %c = constant f32[]{41}; %d = div %f, %c; %m = mul %d, %c; "
       "%r = cast %m dtype=i64; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes,
                  "symbol k high=1000; %x = input f32[k,n]; %k = sizes dtype=i64 elements=[k]; "
                  "%n = sizes dtype=i64 elements=[n]",
                  cases);
}

static void a_gather_of_one_known_index_is_a_slice(void **state) {
  static const rewrite_case cases[] = {
      {"%i = constant i32[]{-1}; %r = gather %x, %i; return %r",
       "%s = slice %x offsets=[n-1,0] strides=[1,1] shape=[1,3]; %r = reshape %s shape=[3]; "
       "return %r"},
      {"%i = constant i64[1]{2}; %r = gather %x, %i axis=1; return %r",
       "%r = slice %x offsets=[0,2] strides=[1,1] shape=[n,1]; return %r"},
      {"%i = constant i64[]{3}; %r = gather %x, %i axis=1; return %r"},
      {"%i = constant i64[]{-4}; %r = gather %x, %i axis=1; return %r"},
  };
  EXPECT_REWRITES(kiln_fold_constant_nodes, "%x = input f32[n,3]", cases);
}

static kiln_size_list output_as_sizes(kiln_module *module) {
  kiln_function *entry = module->entries.items[0];
  return kiln_value_as_sizes(&(kiln_builder){entry}, entry->outputs.items[0], 1);
}

static void division_and_remainder_of_sizes_truncate(void **state) {
  kiln_module *module = after_optimizing(
      "%x = input f32[n,m]; %a = sizes dtype=i64 shape=[3] elements=[n-5,n-5,n-5]; "
      "%b = sizes dtype=i64 shape=[3] elements=[2,-3,m]; %q = div %a, %b; %r = rem %a, %b; "
      "%c = concat %q, %r; return %c");
  kiln_size_list sizes = output_as_sizes(module);
  assert_int_equal(count_nodes(module, KILN_OP_BIND_SIZES), 0);
  for (int64_t n = 0; n < 12; n++) {
    const int64_t symbols[] = {n, n % 3};
    const int64_t divisors[] = {2, -3, n % 3};
    for (int i = 0; i < KILN_COUNT_OF(divisors); i++) {
      int64_t quotient = 0;
      int64_t rest = 0;
      assert_true(kiln_size_evaluate(sizes.items[i], symbols, &quotient));
      assert_true(kiln_size_evaluate(sizes.items[3 + i], symbols, &rest));
      assert_int_equal(quotient, divisors[i] == 0 ? 0 : (n - 5) / divisors[i]);
      assert_int_equal(rest, divisors[i] == 0 ? 0 : (n - 5) % divisors[i]);
    }
  }
}

static void a_product_in_i32_must_fit(void **state) {
  const kiln_module *module = after_optimizing(
      "%x = input f32[n]; %s = sizes dtype=i32 elements=[n]; %r = mul %s, %s; return %r");
  const kiln_requirement_list *requirements = &module->entries.items[0]->requirements;
  assert_int_equal(requirements->count, 1);
  assert_true(kiln_size_is(requirements->items[0].right, INT32_MAX));
}

static void only_unknown_elements_become_symbols_and_only_once(void **state) {
  kiln_module *module =
      parse_ir("%a = input i32[1]; %b = constant i32[1]{-1}; %c = concat %a, %b; return %c");
  kiln_size_list sizes = output_as_sizes(module);
  assert_int_equal(sizes.items[0]->bounds.low, 1);
  assert_int_equal(sizes.items[0]->bounds.high, INT32_MAX);
  assert_true(kiln_size_is(sizes.items[1], -1));
  assert_ptr_equal(output_as_sizes(module).items[0], sizes.items[0]);
  assert_int_equal(count_nodes(module, KILN_OP_BIND_SIZES), 1);
}

static void known_elements_are_traced_through_views(void **state) {
  kiln_size_list sizes = output_as_sizes(parse_ir(
      "%a = input i64[1]; %b = constant i64[3]{5, 6, 7}; %c = concat %a, %b; "
      "%d = reshape %c shape=[2,2]; %e = slice %d offsets=[1,0] strides=[-1,1] shape=[2,2]; "
      "%t = transpose %e axes=[1,0]; return %t"));
  assert_true(kiln_size_is(sizes.items[0], 6) && kiln_size_is(sizes.items[2], 7));
  assert_true(kiln_size_as_symbol(sizes.items[1]) >= 0 && kiln_size_is(sizes.items[3], 5));
}

/* Each step uses the size twice, so that it would double in length. */
static void sizes_that_nest_are_abbreviated(void **state) {
  kiln_module *module = parse_ir("%x = input f32[n]; %y = input f32[m]; return");
  kiln_builder builder = {module->entries.items[0]};
  kiln_value *value = builder.function->inputs.items[0];
  const kiln_size *other = kiln_dimension(builder.function->inputs.items[1], 0);
  assert_ptr_equal(kiln_abbreviate_sizes(&builder, value), value);
  for (int i = 0; i < 100; i++) {
    const kiln_size *size = kiln_dimension(value, 0);
    size = kiln_size_min(size, kiln_size_floor_divide(kiln_size_plus(size, 3), other));
    kiln_value *part = kiln_slice_axis(&builder, value, 0, kiln_fixed_size(&builder, 0), size, 1);
    value = kiln_abbreviate_sizes(&builder, part);
    assert_true(kiln_type_equal(&kiln_abbreviate_sizes(&builder, part)->type, &value->type));
  }
  kiln_verify(module);
}

static void a_shape_whose_count_is_too_long_is_abbreviated(void **state) {
  kiln_module *module = parse_ir(
      "%s = input i64[6]; bind_sizes %s elements=[a,b,c,d,e,f]; "
      "%x = iota dtype=i32 shape=[a+b+1,c+d+1,e+f+1,a+c+e]; return %x");
  kiln_builder builder = {module->entries.items[0]};
  const kiln_value *value = kiln_abbreviate_sizes(&builder, builder.function->outputs.items[0]);
  assert_true(kiln_size_as_symbol(kiln_dimension(value, 0)) >= 0);
  assert_true(kiln_shape_count(&module->sizes, &value->type.shape)->term_count <= 27);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sizes_move_as_data),
      cmocka_unit_test(sizes_take_part_in_arithmetic),
      cmocka_unit_test(bounds_decide_comparisons),
      cmocka_unit_test(sizes_pass_through_floats_only_where_that_is_exact),
      cmocka_unit_test(a_gather_of_one_known_index_is_a_slice),
      cmocka_unit_test(division_and_remainder_of_sizes_truncate),
      cmocka_unit_test(a_product_in_i32_must_fit),
      cmocka_unit_test(only_unknown_elements_become_symbols_and_only_once),
      cmocka_unit_test(known_elements_are_traced_through_views),
      cmocka_unit_test(sizes_that_nest_are_abbreviated),
      cmocka_unit_test(a_shape_whose_count_is_too_long_is_abbreviated),
  };
  return RUN_TESTS(tests);
}
