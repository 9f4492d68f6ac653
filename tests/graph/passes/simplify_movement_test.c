#include "tests/support/passes.h"

static const char inputs[] = "%x = input f32[n,8]; %y = input f32[n,8]";

static void views_that_change_nothing_go(void **state) {
  static const rewrite_case cases[] = {
      {"%r = reshape %x shape=[n,8]; return %r", "return %x"},
      {"%r = transpose %x axes=[0,1]; return %r", "return %x"},
      {"%r = broadcast %x shape=[n,8]; return %r", "return %x"},
      {"%r = slice %x offsets=[0,0] strides=[1,1] shape=[n,8]; return %r", "return %x"},
      {"%c = constant f32[]{1}; %r = pad %x, %c offsets=[0,0] shape=[n,8]; return %r", "return %x"},
      {"%r = concat %x; return %r", "return %x"},
      {"%r = reduce %x combiner=max; return %r", "return %x"},
      {"%r = slice %x offsets=[0,7] strides=[1,-1] shape=[n,8]; return %r"},
      {"%r = reduce %x combiner=max axes=[0]; return %r"},
      {"%s = input f32[4,4]; %r = transpose %s axes=[1,0]; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void views_of_views_merge(void **state) {
  static const rewrite_case cases[] = {
      {"%a = reshape %x shape=[8*n]; %r = reshape %a shape=[n,2,4]; return %r",
       "%r = reshape %x shape=[n,2,4]; return %r"},
      {"%a = transpose %x axes=[1,0]; %r = transpose %a axes=[1,0]; return %r", "return %x"},
      {"%c = input f32[2,3,4]; %a = transpose %c axes=[1,0,2]; "
       "%r = transpose %a axes=[0,2,1]; return %r",
       "%c = input f32[2,3,4]; %r = transpose %c axes=[1,2,0]; return %r"},
      {"%a = slice %x offsets=[0,7] strides=[1,-2] shape=[n,4]; "
       "%r = slice %a offsets=[0,1] strides=[1,2] shape=[n,2]; return %r",
       "%r = slice %x offsets=[0,5] strides=[1,-4] shape=[n,2]; return %r"},
      {"%a = transpose %x axes=[1,0]; %r = reshape %a shape=[n,8]; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void a_slice_reads_through_a_concat(void **state) {
  static const rewrite_case cases[] = {
      {"%r = slice %c offsets=[0,8] strides=[1,1] shape=[n,8]; return %r", "return %y"},
      {"%r = slice %c offsets=[0,9] strides=[1,1] shape=[n,2]; return %r",
       "%r = slice %y offsets=[0,1] strides=[1,1] shape=[n,2]; return %r"},
      {"%r = slice %c offsets=[0,7] strides=[1,1] shape=[n,2]; return %r"},
      {"%r = slice %c offsets=[0,9] strides=[1,-1] shape=[n,3]; return %r"},
      {"%r = slice %c offsets=[0,5] strides=[1,3] shape=[n,2]; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify,
                  "%x = input f32[n,8]; %y = input f32[n,8]; %c = concat %x, %y axis=1", cases);
}

static void adjacent_slices_under_a_concat_merge(void **state) {
  static const rewrite_case cases[] = {
      {"%b = slice %x offsets=[0,3] strides=[1,1] shape=[n,5]; %r = concat %a, %b axis=1; "
       "return %r",
       "return %x"},
      {"%b = slice %x offsets=[0,3] strides=[1,1] shape=[n,2]; %r = concat %a, %b, %y axis=1; "
       "return %r",
       "%b = slice %x offsets=[0,0] strides=[1,1] shape=[n,5]; %r = concat %b, %y axis=1; "
       "return %r"},
      {"%b = slice %x offsets=[0,3] strides=[1,1] shape=[n,5]; %r = concat %b, %a axis=1; "
       "return %r"},
      {"%b = slice %y offsets=[0,3] strides=[1,1] shape=[n,5]; %r = concat %a, %b axis=1; "
       "return %r"},
      {"%b = slice %x offsets=[0,4] strides=[1,1] shape=[n,4]; %r = concat %a, %b axis=1; "
       "return %r"},
      {"%b = slice %x offsets=[0,3] strides=[1,2] shape=[n,2]; %r = concat %a, %b axis=1; "
       "return %r"},
      {"%b = slice %x offsets=[0,3] strides=[1,1] shape=[n,3]; %r = concat %a, %b axis=0; "
       "return %r"},
      {"%b = slice %x offsets=[n-1,3] strides=[-1,1] shape=[n,5]; %r = concat %a, %b axis=1; "
       "return %r"},
  };
  EXPECT_REWRITES(kiln_simplify,
                  "%x = input f32[n,8]; %y = input f32[n,8]; "
                  "%a = slice %x offsets=[0,0] strides=[1,1] shape=[n,3]",
                  cases);
}

static void concats_flatten(void **state) {
  static const rewrite_case cases[] = {
      {"%e = input f32[0,8]; %r = concat %x, %e, %y; return %r",
       "%e = input f32[0,8]; %r = concat %x, %y; return %r"},
      {"%a = concat %x, %y; %r = concat %a, %x; return %r", "%r = concat %x, %y, %x; return %r"},
      {"%a = concat %x, %y; %r = concat %a, %x; return %r, %a"},
      {"%a = concat %x, %y; %b = concat %y, %x; %r = concat %a, %b axis=1; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void a_stack_of_unstacked_rows_is_the_tensor(void **state) {
  expect_ir(after_optimizing(
                "%x = input f32[2,n]; %zero = constant i64[]{0}; %last = constant i64[]{-1}; "
                "%a = gather %x, %zero; %b = gather %x, %last; %c = reshape %a shape=[1,n]; "
                "%d = reshape %b shape=[1,n]; %r = concat %c, %d; return %r"),
            "%x = input f32[2,n]; return %x");
}

static void zero_padding_joins_a_convolution(void **state) {
  static const rewrite_case cases[] = {
      {"%p = pad %x, %zero offsets=[0,2,0] shape=[1,9,2]; "
       "%r = convolution %p, %w dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[1] "
       "shape=[8]; "
       "return %r",
       "%r = convolution %x, %w dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[3] "
       "shape=[8]; "
       "return %r"},
      {"%p = pad %x, %one offsets=[0,2,0] shape=[1,9,2]; "
       "%r = convolution %p, %w dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[0] "
       "shape=[7]; "
       "return %r"},
      {"%p = pad %x, %zero offsets=[0,0,0] shape=[1,6,3]; "
       "%r = convolution %p, %v dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[0] "
       "shape=[4]; "
       "return %r"},
      {"%p = pad %x, %zero offsets=[0,2,0] shape=[1,9,2]; "
       "%r = reduce_window %p combiner=max window=[3] strides=[1] dilations=[1] offsets=[0] "
       "shape=[7]; "
       "return %r"},
  };
  EXPECT_REWRITES(kiln_simplify,
                  "%x = input f32[1,6,2]; %w = input f32[3,2,4]; %v = input f32[3,3,4]; "
                  "%zero = constant f32[]{0}; %one = constant f32[]{1}",
                  cases);
}

#define CONVOLVE(filter, rest) \
  "%r = convolution %x, " filter " dtype=f32 groups=1 " rest "; return %r"

static void taps_that_meet_only_padding_go(void **state) {
  static const rewrite_case cases[] = {
      {CONVOLVE("%w", "strides=[1] dilations=[4] offsets=[4] shape=[4]"),
       "%v = constant f32[1,1,1]{2};" CONVOLVE("%v",
                                               "strides=[1] dilations=[4] offsets=[0] shape=[4]")},
      {CONVOLVE("%w", "strides=[2] dilations=[3] offsets=[3] shape=[2]"),
       "%v = constant f32[2,1,1]{2,3};" CONVOLVE(
           "%v", "strides=[2] dilations=[3] offsets=[0] shape=[2]")},
      {CONVOLVE("%w", "strides=[1] dilations=[3] offsets=[3] shape=[4]")},
      {CONVOLVE("%w", "strides=[1] dilations=[1] offsets=[9] shape=[2]")},
  };
  EXPECT_REWRITES(kiln_simplify, "%x = input f32[n,4,1]; %w = constant f32[3,1,1]{1,2,3}", cases);
}

static void broadcasts_sink_into_their_users(void **state) {
  static const rewrite_case cases[] = {
      {"%r = add %x, %b; return %r", "%r = add %x, %row; return %r"},
      {"%r = exp %b; return %r", "%e = exp %row; %r = broadcast %e shape=[n,8]; return %r"},
      {"%t = transpose %b axes=[1,0]; return %t",
       "%t = transpose %row axes=[1,0]; %r = broadcast %t shape=[8,n]; return %r"},
      {"%r = reshape %b shape=[1,n,1,8]; return %r",
       "%s = reshape %row shape=[1,1,1,8]; %r = broadcast %s shape=[1,n,1,8]; return %r"},
      {"%c = constant f32[1,8]{3}; %r = mul %x, %c; return %r",
       "%c = constant f32[]{3}; %r = mul %x, %c; return %r"},
      {"%r = reshape %b shape=[8,n]; return %r"},
      {"%r = reduce %b combiner=add axes=[0]; return %r"},
      /* Only a run can tell whether m is 1. */
      {"%m = input f32[m,8]; %c = broadcast %m shape=[n,8]; %r = add %x, %c; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify,
                  "%x = input f32[n,8]; %row = input f32[1,8]; %b = broadcast %row shape=[n,8]",
                  cases);
}

static void a_dot_takes_in_broadcasts_of_batch_axes(void **state) {
  static const rewrite_case cases[] = {
      {"%b = broadcast %w shape=[n,3,4]; %r = dot %x, %b dtype=f32; return %r",
       "%r = dot %x, %w dtype=f32; return %r"},
      {"%r = dot %x, %w dtype=f32; return %r"},
      {"%b = broadcast %k shape=[n,3,4]; %r = dot %x, %b dtype=f32; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify,
                  "%x = input f32[n,2,3]; %w = input f32[1,3,4]; %k = input f32[n,1,4]", cases);
}

#define POOLING(rest) \
  "%y = reduce_window %x combiner=max strides=[1] dilations=[1] " rest "; return %y"

static void pooling_of_a_whole_image_is_a_reduction(void **state) {
  static const rewrite_case cases[] = {
      {POOLING("window=[9] offsets=[0] shape=[1]"),
       "%y = reduce %x combiner=max axes=[1]; return %y"},
      {POOLING("window=[8] offsets=[0] shape=[1]")},
      {POOLING("window=[9] offsets=[1] shape=[1]")},
  };
  EXPECT_REWRITES(kiln_simplify, "%x = input f32[n,9,4]", cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(views_that_change_nothing_go),
      cmocka_unit_test(views_of_views_merge),
      cmocka_unit_test(a_slice_reads_through_a_concat),
      cmocka_unit_test(adjacent_slices_under_a_concat_merge),
      cmocka_unit_test(concats_flatten),
      cmocka_unit_test(a_stack_of_unstacked_rows_is_the_tensor),
      cmocka_unit_test(zero_padding_joins_a_convolution),
      cmocka_unit_test(pooling_of_a_whole_image_is_a_reduction),
      cmocka_unit_test(taps_that_meet_only_padding_go),
      cmocka_unit_test(broadcasts_sink_into_their_users),
      cmocka_unit_test(a_dot_takes_in_broadcasts_of_batch_axes),
  };
  return RUN_TESTS(tests);
}
