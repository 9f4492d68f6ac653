#include "tests/support/passes.h"

static void equal_pure_nodes_merge(void **state) {
  static const rewrite_case cases[] = {
      {"%a = add %x, %y; %b = add %y, %x; %c = exp %a; %d = exp %b; return %c, %d",
       "%a = add %x, %y; %c = exp %a; return %c, %c"},
      {"%a, %i = top_k %x shape=[1]; %b, %j = top_k %x shape=[1]; return %a, %j",
       "%a, %i = top_k %x shape=[1]; return %a, %i"},
      {"%p = less %x, %y; %s = assert %p name=m; %t = assert %p name=m; %a = neg %x after=[%t]; "
       "return %a",
       "%p = less %x, %y; %s = assert %p name=m; %a = neg %x after=[%s]; return %a"},
      {"%p = less %x, %y; %q = less %y, %x; %s = assert %p name=m; %t = assert %q name=m; return"},
      {"%a = sub %x, %y; %b = sub %y, %x; return %a, %b"},
      {"%a = max %x, %y; %b = max %y, %x; return %a, %b"},
      {"%a = constant f32[]{0}; %b = constant f32[]{-0}; %c = constant i32[]{0}; "
       "%d = constant f32[1]{0}; return %a, %b, %c, %d"},
      {"%a = scan %x combiner=add; %b = scan %x combiner=add reverse=1; return %a, %b"},
      {"%a = neg %x scope=a; %b = neg %x scope=b; %c = neg %x scope=b mark=compile; "
       "return %a, %b, %c"},
      {"%a = neg %x; %b = neg %x after=[%y]; return %a, %b"},
      {"%h = variable name=v; %a = read %h : f32[2]; %t = assign %h, %x; "
       "%b = read %h : f32[2]; return %a, %b"},
      {"%a = constant f32[]{1}; %b = cluster : f32[] { %c = constant f32[]{1}; return %c }; "
       "return %a, %b"},
  };
  EXPECT_REWRITES(kiln_merge_equal_nodes,
                  "variable v = f32[2]{0}; %x = input f32[2]; %y = input f32[2]", cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(equal_pure_nodes_merge),
  };
  return RUN_TESTS(tests);
}
