#include "tests/support/passes.h"

static const char inputs[] = "%image = input f32[n,8,h,w]; %tokens = input f32[n,h*w,8]";

static void a_reshape_changes_places_with_its_transpose(void **state) {
  static const rewrite_case cases[] = {
      {"%t = transpose %tokens axes=[0,2,1]; %r = reshape %t shape=[n,8,h,w]; return %r",
       "%s = reshape %tokens shape=[n,h,w,8]; %r = transpose %s axes=[0,3,1,2]; return %r"},
      {"%t = transpose %tokens axes=[2,0,1]; %r = reshape %t shape=[2,4,n,h,w]; return %r",
       "%s = reshape %tokens shape=[n,h,w,2,4]; %r = transpose %s axes=[3,4,0,1,2]; return %r"},
      {"%m = reshape %image shape=[n,8,h*w]; %r = transpose %m axes=[2,0,1]; return %r",
       "%t = transpose %image axes=[2,3,0,1]; %r = reshape %t shape=[h*w,n,8]; return %r"},
  };
  EXPECT_REWRITES(kiln_free_reshaped_transposes, inputs, cases);
}

static void near_misses_stay(void **state) {
  static const rewrite_case cases[] = {
      /* The other way round. */
      {"%t = transpose %image axes=[0,2,3,1]; %r = reshape %t shape=[n,h*w,8]; return %r"},
      {"%s = reshape %tokens shape=[n,h,w,8]; %r = transpose %s axes=[0,3,1,2]; return %r"},
      /* The axes are cut elsewhere. */
      {"%t = transpose %tokens axes=[0,2,1]; %r = reshape %t shape=[n,4,2*h,w]; return %r"},
      /* The transpose would be done twice. */
      {"%t = transpose %tokens axes=[0,2,1]; %r = reshape %t shape=[n,8,h,w]; return %r, %t"},
  };
  EXPECT_REWRITES(kiln_free_reshaped_transposes, inputs, cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_reshape_changes_places_with_its_transpose),
      cmocka_unit_test(near_misses_stay),
  };
  return RUN_TESTS(tests);
}
