/* What mutated models have found, each reduced. Most of these faults show only under a sanitizer.
 */
#include <math.h>

#include "base/tensor/dtype.h"
#include "base/text.h"
#include "tests/support/session.h"

static void an_absurd_offset_is_refused_before_it_is_computed_with(void **state) {
  kiln_session *session = open_session(
      "%x = input f32[1,2,1]; %w = constant f32[1,1,1]{3}\n"
      "%y = convolution %x, %w dtype=f32 groups=1 strides=[1] dilations=[1] "
      "offsets=[-9223372036854775807] shape=[2]\n"
      "return %y",
      "--contractions=onednn");
  expect_run_error(session, "x=f32[1,2,1]{1}", "the offset on axis 0 is too large");
  kiln_session_destroy(session);
}

static void a_stride_too_long_for_onednn_runs_in_c(void **state) {
  static const char *const WINDOWS[] = {"strides=[1,2147483647] dilations=[1,1]",
                                        "strides=[1,1] dilations=[2147483647,1]"};
  kiln_arena arena = {0};
  for (int i = 0; i < KILN_COUNT_OF(WINDOWS); i++) {
    const char *model =
        kiln_format(&arena,
                    "%%x = input f32[1,2,5,1]; %%w = input f32[1,3,1,1]\n"
                    "%%y = convolution %%x, %%w dtype=f32 groups=1 %s offsets=[0,1] shape=[2,1]\n"
                    "return %%y",
                    WINDOWS[i]);
    kiln_session *session = open_session(model, "--contractions=onednn");
    expect_run(session, "x=f32[1,2,5,1]{1} w=f32[1,3,1,1]{2}", "y=f32[1,2,1,1]{4,4}");
    kiln_session_destroy(session);
  }
  kiln_arena_release(&arena);
}

static void no_integer_is_infinite(void **state) {
  static const double NUMBERS[] = {INFINITY, -INFINITY, NAN, 0x1p63};
  for (int i = 0; i < KILN_COUNT_OF(NUMBERS); i++) {
    assert_int_equal(kiln_scalar_of(KILN_I64, NUMBERS[i]).integer, 0);
  }
  assert_true(kiln_scalar_of(KILN_I64, -0x1p62).integer == INT64_MIN / 2);
}

static void a_long_size_is_not_spelled_out_as_a_name(void **state) {
  kiln_session *session = open_session(
      "%x = input f32[a,b,c,d]\n"
      "%short = iota dtype=i32 shape=[a+1]\n"
      "%long = iota dtype=i32 shape=[a*b+b*c+c*d+a*d+a*c+b*d+1]\n"
      "return %short, %long",
      "--auto_jit=-1");
  const kiln_port *outputs = kiln_session_signature(session, 0)->outputs;
  assert_string_equal(outputs[0].dimension_names[0], "a+1");
  assert_null(outputs[1].dimension_names[0]);
  kiln_session_destroy(session);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_absurd_offset_is_refused_before_it_is_computed_with),
      cmocka_unit_test(a_stride_too_long_for_onednn_runs_in_c),
      cmocka_unit_test(no_integer_is_infinite),
      cmocka_unit_test(a_long_size_is_not_spelled_out_as_a_name),
  };
  return RUN_TESTS(tests);
}
