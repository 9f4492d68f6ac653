#include "tests/support/passes.h"

static const char inputs[] =
    "%x = input f32[n,5]; %u = input f32[n,2]; %c = input f32[n,1]; "
    "%rows = iota dtype=i64 shape=[n,1]";

static void a_block_is_spliced_in(void **state) {
  static const rewrite_case cases[] = {
      {"%i = constant i64[1,2]{1, 2}; %r = scatter %x, %u, %rows, %i; return %r",
       "%a = slice %x offsets=[0,0] strides=[1,1] shape=[n,1]; "
       "%b = slice %x offsets=[0,3] strides=[1,1] shape=[n,2]; "
       "%r = concat %a, %u, %b axis=1; return %r"},
      {"%i = constant i64[1]{-1}; %r = scatter %x, %c, %i axis=1; return %r",
       "%a = slice %x offsets=[0,0] strides=[1,1] shape=[n,4]; %r = concat %a, %c axis=1; return "
       "%r"},
      {"%i = iota dtype=i64 shape=[2]; %r = scatter %x, %u, %i axis=1 combiner=add; return %r",
       "%a = slice %x offsets=[0,0] strides=[1,1] shape=[n,2]; %s = add %a, %u; "
       "%b = slice %x offsets=[0,2] strides=[1,1] shape=[n,3]; %r = concat %s, %b axis=1; return "
       "%r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void other_scatters_stay(void **state) {
  static const rewrite_case cases[] = {
      {"%i = constant i64[2]{1, 3}; %r = scatter %x, %u, %i axis=1; return %r"},
      {"%i = constant i64[2]{2, 1}; %r = scatter %x, %u, %i axis=1; return %r"},
      {"%i = constant i64[1]{-1}; %r = scatter %x, %c, %i axis=1 from_start=1; return %r"},
      {"%i = constant i64[2]{-1, 0}; %r = scatter %x, %u, %i axis=1; return %r"},
      {"%i = constant i64[2]{4, 5}; %r = scatter %x, %u, %i axis=1; return %r"},
      {"%i = constant i64[2]{9223372036854775807, 0}; %r = scatter %x, %u, %i axis=1; return %r"},
      {"%k = constant i64[]{1}; %i = broadcast %k shape=[2]; "
       "%r = scatter %x, %u, %i axis=1 combiner=add; return %r"},
      /* A diagonal, a transposed block, and a small part of the data. */
      {"%s = input f32[2,2]; %v = input f32[2]; %i = constant i64[2]{0, 1}; "
       "%r = scatter %s, %v, %i, %i; return %r"},
      {"%s = input f32[3,3]; %v = input f32[2,2]; %i = constant i64[1,2]{0, 1}; "
       "%j = constant i64[2,1]{0, 1}; %r = scatter %s, %v, %i, %j; return %r"},
      {"%s = input f32[n,17]; %i = constant i64[1]{0}; %r = scatter %s, %c, %i axis=1; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify, inputs, cases);
}

static void whole_rows_need_no_index_of_their_own(void **state) {
  static const rewrite_case cases[] = {
      {"%j = iota dtype=i64 axis=1 shape=[1,3]; %r = scatter %x, %u, %wide, %j combiner=add; "
       "return %r",
       "%k = reshape %i shape=[e]; %r = scatter %x, %u, %k combiner=add; return %r"},
      {"%j = constant i64[1,3]{0, 2, 1}; %r = scatter %x, %u, %wide, %j; return %r"},
      {"%y = input f32[n,4]; %j = iota dtype=i64 axis=1 shape=[1,3]; "
       "%r = scatter %y, %u, %wide, %j; return %r"},
      {"%each = input i64[e,3]; %j = iota dtype=i64 axis=1 shape=[1,3]; "
       "%r = scatter %x, %u, %each, %j; return %r"},
  };
  EXPECT_REWRITES(kiln_simplify,
                  "%x = input f32[n,3]; %u = input f32[e,3]; %i = input i64[e,1]; "
                  "%wide = broadcast %i shape=[e,3]",
                  cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_block_is_spliced_in),
      cmocka_unit_test(other_scatters_stay),
      cmocka_unit_test(whole_rows_need_no_index_of_their_own),
  };
  return RUN_TESTS(tests);
}
