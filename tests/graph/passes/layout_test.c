#include "tests/support/passes.h"

static const char inputs[] =
    "%x = input f32[n,5,3]; %y = input f32[n,5,3]; %a = transpose %x axes=[0,2,1];"
    "%b = transpose %y axes=[0,2,1]";

static void transposes_cancel_around_flexible_ops(void **state) {
  static const rewrite_case cases[] = {
      {"%s = add %a, %b; %e = exp %s; %r = transpose %e axes=[0,2,1]; return %r",
       "%s = add %x, %y; %e = exp %s; return %e"},
      {"%c = constant f32[1,3,1]{1, 2, 3}; %s = mul %a, %c; %r = transpose %s axes=[0,2,1]; "
       "return %r",
       "%c = constant f32[1,1,3]{1, 2, 3}; %s = mul %x, %c; return %s"},
      {"%s = concat %a, %b axis=1; %r = transpose %s axes=[0,2,1]; return %r",
       "%s = concat %x, %y axis=2; return %s"},
      {"%s = slice %a offsets=[0,1,4] strides=[1,1,-1] shape=[n,2,5]; "
       "%r = transpose %s axes=[0,2,1]; return %r",
       "%s = slice %x offsets=[0,4,1] strides=[1,-1,1] shape=[n,5,2]; return %s"},
      {"%c = constant f32[]{7}; %s = pad %a, %c offsets=[0,0,1] shape=[n,3,7]; "
       "%r = transpose %s axes=[0,2,1]; return %r",
       "%c = constant f32[]{7}; %s = pad %x, %c offsets=[0,1,0] shape=[n,7,3]; return %s"},
      {"%s = scan %a combiner=add axis=2; %r = transpose %s axes=[0,2,1]; return %r",
       "%s = scan %x combiner=add axis=1; return %s"},
      {"%m = reduce %a combiner=add axes=[0,1]; %w = broadcast %m shape=[n,3,5]; "
       "%r = transpose %w axes=[0,2,1]; return %r",
       "%m = reduce %x combiner=add axes=[0,2]; %w = broadcast %m shape=[n,5,3]; return %w"},
      {"%s = add %a, %b; return %s", "%s = add %x, %y; %r = transpose %s axes=[0,2,1]; return %r"},
  };
  EXPECT_REWRITES(kiln_choose_layouts, inputs, cases);
}

static void a_gather_moves_to_where_it_takes_whole_rows(void **state) {
  static const rewrite_case cases[] = {
      {"%g = gather %a, %i axis=2; %r = transpose %g axes=[0,2,1]; return %r",
       "%g = gather %x, %i axis=1; return %g"},
      {"%g = gather %a, %i axis=1; return %g"},
      {"%j = input i32[4,1]; %g = gather %a, %j axis=2; %r = transpose %g axes=[0,2,1,3]; return "
       "%r"},
      {"%t = constant f32[5,3]{1}; %g = gather %t, %i axis=0; %r = transpose %g axes=[1,0]; return "
       "%r"},
  };
  EXPECT_REWRITES(kiln_choose_layouts,
                  "%x = input f32[n,5,3]; %i = input i32[2]; %a = transpose %x axes=[0,2,1]",
                  cases);
}

static void plain_repeats_become_a_broadcast(void **state) {
  static const rewrite_case cases[] = {
      {"%i = constant i32[4]{0,0,1,1}; %g = gather %x, %i axis=2; return %g",
       "%s = reshape %x shape=[n,2,2,1]; %b = broadcast %s shape=[n,2,2,2]; %g = reshape %b "
       "shape=[n,2,4]; return %g"},
      {"%i = constant i32[4]{0,1,1,1}; %g = gather %x, %i axis=2; return %g"},
      {"%i = constant i32[3]{0,0,1}; %g = gather %x, %i axis=2; return %g"},
      {"%i = constant i32[4]{0,0,1,1}; %g = gather %x, %i axis=0; return %g"},
  };
  EXPECT_REWRITES(kiln_choose_layouts, "%x = input f32[n,2,2]", cases);
}

/* The image is transposed while it is small, though neither of its sizes is known. */
static void symbolic_sizes_are_weighed(void **state) {
  static const rewrite_case cases[] = {
      {"%a = transpose %x axes=[2,0,1]; %g = gather %a, %i axis=2; %r = gather %g, %i axis=1; "
       "return %r"},
  };
  EXPECT_REWRITES(kiln_choose_layouts,
                  "%x = input f32[n,n,5]; %i = iota dtype=i32 axis=0 shape=[8*n]", cases);
}

static void a_permutation_is_not_taken_for_its_inverse(void **state) {
  static const rewrite_case cases[] = {
      {"%r = transpose %s axes=[2,0,1]; return %r",
       "%k = arg_reduce %x combiner=max axis=1; %j = iota dtype=i64 axis=2 shape=[n,3,4]; "
       "%r = add %k, %j; return %r"},
  };
  EXPECT_REWRITES(
      kiln_choose_layouts,
      "%x = input f32[n,3,4]; %a = transpose %x axes=[1,2,0]; "
      "%m = arg_reduce %a combiner=max axis=0; %i = iota dtype=i64 axis=1 shape=[3,4,n]; "
      "%s = add %m, %i",
      cases);
}

static void nothing_moves_unless_less_is_transposed(void **state) {
  static const rewrite_case cases[] = {
      {"%e = exp %a; return %e"},
      {"%z = input f32[n,3,5]; %s = add %a, %z; return %s"},
      {"%e = exp %a; %f = neg %a; return %e, %f"},
      {"%e = exp %a; return %e, %a"},
      {"%s = reshape %a shape=[n,5,3]; %r = transpose %s axes=[0,2,1]; return %r"},
  };
  EXPECT_REWRITES(kiln_choose_layouts, inputs, cases);
}

/* An instance normalization between two convolutions, and a softmax that is transposed once. */
static void rows_become_columns_only_to_save_transposes(void **state) {
  static const rewrite_case cases[] = {
      {"%m = reduce %a combiner=add axes=[2]; %d = sub %a, %m; %v = reduce %d combiner=add "
       "axes=[2];"
       "%q = div %d, %v; %r = transpose %q axes=[0,2,1]; return %r",
       "%m = reduce %x combiner=add axes=[1]; %d = sub %x, %m; %v = reduce %d combiner=add "
       "axes=[1];"
       "%q = div %d, %v; return %q"},
      {"%m = reduce %a combiner=add axes=[2]; %d = sub %a, %m; return %d"},
  };
  EXPECT_REWRITES(kiln_choose_layouts, inputs, cases);
}

static void a_transpose_of_axes_of_size_one_is_a_reshape(void **state) {
  static const rewrite_case cases[] = {
      {"%r = transpose %x axes=[0,3,1,2]; return %r", "%r = reshape %x shape=[n,3,1,1]; return %r"},
      {"%r = transpose %x axes=[3,1,2,0]; return %r"},
  };
  EXPECT_REWRITES(kiln_choose_layouts, "%x = input f32[n,1,1,3]", cases);
}

static void a_convolution_keeps_its_epilogue(void **state) {
  static const rewrite_case cases[] = {
      {"%t = transpose %c axes=[0,2,1]; %r = tanh %t; return %r",
       "%t = tanh %c; %r = transpose %t axes=[0,2,1]; return %r"},
  };
  EXPECT_REWRITES(
      kiln_choose_layouts,
      "%x = input f32[n,5,3]; %w = input f32[1,3,3]; "
      "%c = convolution %x, %w dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[0] shape=[5]",
      cases);
}

/* A residual block with squeeze-excite and a global pool, as an importer leaves it. */
static void only_the_transpose_of_the_input_is_left(void **state) {
  kiln_module *module = after_optimizing(
      "%x = input f32[n,3,5]; %w = constant f32[1,3,3]{1, 2, 3, 4, 5, 6, 7, 8, 9}; "
      "%bias = constant f32[1,3,1]{1, 2, 3}; %x1 = transpose %x axes=[0,2,1]; "
      "%c1 = convolution %x1, %w dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[0] "
      "shape=[5]; "
      "%t1 = transpose %c1 axes=[0,2,1]; %stem = add %t1, %bias; "
      "%x2 = transpose %stem axes=[0,2,1]; "
      "%c2 = convolution %x2, %w dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[0] "
      "shape=[5]; "
      "%t2 = transpose %c2 axes=[0,2,1]; %pool = reduce %t2 combiner=add axes=[2]; "
      "%x3 = transpose %pool axes=[0,2,1]; "
      "%c3 = convolution %x3, %w dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[0] "
      "shape=[1]; "
      "%t3 = transpose %c3 axes=[0,2,1]; %b3 = add %t3, %bias; %gate = logistic %b3; "
      "%gated = mul %t2, %gate; %sum = add %gated, %stem; "
      "%mean = reduce %sum combiner=add axes=[2]; %r = reshape %mean shape=[n,3]; return %r");
  assert_int_equal(count_nodes(module, KILN_OP_TRANSPOSE), 1);
  assert_int_equal(count_nodes(module, KILN_OP_RESHAPE), 1);
}

static void boxes_are_pooled_on_planes_only(void **state) {
  static const rewrite_case cases[] = {
      {"%t = transpose %x axes=[0,2,3,1]; %y = pool_boxes %t, %n, %b, %b combiner=max; return %y",
       "%y = pool_boxes %x, %n, %b, %b combiner=max axis=1; return %y"},
      {"%t = transpose %x axes=[0,3,2,1]; %y = pool_boxes %t, %n, %b, %b combiner=max; return %y"},
  };
  EXPECT_REWRITES(kiln_pool_boxes_on_planes,
                  "%x = input f32[1,4,5,6]; %n = input i64[r]; %b = input f32[r,2,2]", cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(transposes_cancel_around_flexible_ops),
      cmocka_unit_test(a_gather_moves_to_where_it_takes_whole_rows),
      cmocka_unit_test(boxes_are_pooled_on_planes_only),
      cmocka_unit_test(plain_repeats_become_a_broadcast),
      cmocka_unit_test(symbolic_sizes_are_weighed),
      cmocka_unit_test(a_permutation_is_not_taken_for_its_inverse),
      cmocka_unit_test(nothing_moves_unless_less_is_transposed),
      cmocka_unit_test(rows_become_columns_only_to_save_transposes),
      cmocka_unit_test(a_transpose_of_axes_of_size_one_is_a_reshape),
      cmocka_unit_test(a_convolution_keeps_its_epilogue),
      cmocka_unit_test(only_the_transpose_of_the_input_is_left),
  };
  return RUN_TESTS(tests);
}
