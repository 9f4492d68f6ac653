#include "tests/support/passes.h"

#define FIRST_TOKEN "offsets=[0,0,0] strides=[1,1,1] shape=[2,1,4]"
#define LAST_TOKEN "offsets=[0,n-1,0] strides=[1,1,1] shape=[2,1,4]"

static const char inputs[] = "%x = input f32[2,n,4]; %w = input f32[1,4,4]; %b = input f32[1,1,4]";

static void a_picked_row_is_all_that_is_computed(void **state) {
  const char *text = kiln_format(&empty_module()->arena,
                                 "%s; %%d = dot %%x, %%w dtype=f32; %%a = add %%d, %%b; %%m = "
                                 "reduce %%a combiner=max axes=[2];"
                                 "%%s = sub %%a, %%m; %%r = slice %%s " LAST_TOKEN "; return %%r",
                                 inputs);
  expect_ir(after_optimizing(text),
            kiln_format(&empty_module()->arena,
                        "%s; %%p = slice %%x " LAST_TOKEN "; %%d = dot %%p, %%w dtype=f32;"
                        "%%a = add %%d, %%b; %%m = reduce %%a combiner=max axes=[2];"
                        "%%r = sub %%a, %%m; return %%r",
                        inputs));
}

static void a_value_that_is_needed_elsewhere_stays_whole(void **state) {
  static const rewrite_case cases[] = {
      {"%d = dot %x, %w dtype=f32; %r = slice %d " FIRST_TOKEN "; return %r, %d"},
      {"%d = dot %x, %w dtype=f32; %r = slice %d " FIRST_TOKEN "; %s = slice %d " LAST_TOKEN
       "; return %r, %s"},
      {"%d = dot %x, %w dtype=f32; %m = reduce %d combiner=add axes=[1]; %s = sub %d, %m;"
       "%r = slice %s " FIRST_TOKEN "; return %r"},
      {"%d = dot %x, %w dtype=f32; %t = reshape %d shape=[n,2,4];"
       "%r = slice %t offsets=[0,0,0] strides=[1,1,1] shape=[1,2,4]; return %r"},
      {"%e = exp %x; %r = slice %e " FIRST_TOKEN "; return %r"},
  };
  EXPECT_REWRITES(kiln_compute_single_rows, inputs, cases);
}

/* The same values are keys, which stay whole, and queries, which do not. */
static void attention_narrows_only_its_queries(void **state) {
  const char *model =
      "%x = input f32[2,n,4]; %w = input f32[1,4,4]; %q = dot %x, %w dtype=f32;"
      "%h = reshape %q shape=[2,n,2,2]; %heads = transpose %h axes=[0,2,1,3];"
      "%k = reshape %x shape=[2,n,2,2]; %keys = transpose %k axes=[0,2,3,1];"
      "%scores = dot %heads, %keys dtype=f32; %values = transpose %k axes=[0,2,1,3];"
      "%o = dot %scores, %values dtype=f32; %t = transpose %o axes=[0,2,1,3];"
      "%y = reshape %t shape=[2,n,4]; %z = add %y, %x; %r = slice %z " LAST_TOKEN "; return %r";
  assert_null(strstr(print_ir(after_optimizing(model)), "f32[2,2,n,n]"));
  assert_non_null(strstr(print_ir(after_optimizing(model)), "f32[2,2,1,n]"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_picked_row_is_all_that_is_computed),
      cmocka_unit_test(a_value_that_is_needed_elsewhere_stays_whole),
      cmocka_unit_test(attention_narrows_only_its_queries),
  };
  return RUN_TESTS(tests);
}
