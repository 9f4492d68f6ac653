/* Hints reach the choices that need a size, and change no result. */
#include "tests/support/log.h"
#include "tests/support/lowering.h"
#include "tests/support/passes.h"
#include "tests/support/session.h"

static const kiln_size *output_size(const char *flags, const char *model, int axis) {
  return kiln_dimension(after_optimizing_with(flags, model)->entries.items[0]->outputs.items[0],
                        axis);
}

static void a_guess_follows_the_hints(void **state) {
  const char *model =
      "%x = input f32[b,s,2]; %y = reshape %x shape=[b*s+b*s]; %z = neg %y; return %z";
  const kiln_size *unhinted = output_size("", model, 0);
  assert_int_equal(kiln_size_guess(unhinted), 2 * KILN_DEFAULT_HINT * KILN_DEFAULT_HINT);
  const kiln_size *partly = output_size("--typical_sizes=s:7", model, 0);
  assert_int_equal(kiln_size_guess(partly), 2 * 7 * KILN_DEFAULT_HINT);
  assert_false(kiln_size_is_hinted(partly));
  assert_int_equal(kiln_batch_guess(partly), 1);
  const kiln_size *wholly = output_size("--typical_sizes=b:9,s:7,b:3", model, 0);
  assert_int_equal(kiln_size_guess(wholly), 2 * 7 * 3);
  assert_int_equal(kiln_batch_guess(wholly), 2 * 7 * 3);
}

static void equal_sizes_share_a_hint(void **state) {
  const char *model =
      "%x = input f32[2,a]; %w = input f32[b,2]; %d = dot %x, %w dtype=f32; %y = neg %x;"
      "return %y, %d";
  assert_int_equal(kiln_size_guess(output_size("--typical_sizes=b:5", model, 1)), 5);
}

static const char *schedule_with(const char *flags, const char *model) {
  kiln_module *module = after_optimizing_with(flags, model);
  kiln_flags defaults = kiln_flags_default(&module->arena);
  return summarize(lower_entry(module, kiln_target_named("avx2"), &defaults));
}

static void hints_steer_the_lowering(void **state) {
  const char *pooling =
      "%x = input f32[n,28,28,64]; %y = reduce %x axes=[1,2] combiner=add; return %y";
  assert_string_equal(schedule_with("", pooling), "reduce+reduce");
  assert_string_equal(schedule_with("--typical_sizes=n:16", pooling), "reduce");
  const char *centring =
      "%x = input f32[64,n]; %m = reduce %x combiner=max axes=[1]; %y = sub %x, %m; return %y";
  assert_string_equal(schedule_with("", centring), "reduce+map");
  assert_string_equal(schedule_with("--typical_sizes=n:1000000", centring), "reduce map");
}

static void only_an_unknown_name_gets_a_warning(void **state) {
  const char *model = "%x = input f32[n]; %y = neg %x; return %y";
  static heard_log log;
  kiln_session *session = open_with(model, logging_to(&log, "--typical_sizes=n:1000,x:0_0:4"));
  expect_run(session, "x=f32[2]{1,2}", "y=f32[2]{-1,-2}");
  expect_heard(&log, "no symbolic dimension named \"x:0_0\"");
  assert_int_equal(log.warning_count, 1);
  kiln_session_destroy(session);
}

static void a_hint_needs_a_name_and_a_positive_size(void **state) {
  static const char *const mistakes[] = {"n", "n:", ":4", "n:0", "n:-1", "n:none", "n:2147483648"};
  for (int i = 0; i < KILN_COUNT_OF(mistakes); i++) {
    kiln_session_options options = {
        .flags = kiln_format(&empty_module()->arena, "--typical_sizes=%s", mistakes[i])};
    kiln_session *session;
    expect_error(try_open("%x = input f32[n]; return %x", options, &session), "expected name:size");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_guess_follows_the_hints),
      cmocka_unit_test(equal_sizes_share_a_hint),
      cmocka_unit_test(hints_steer_the_lowering),
      cmocka_unit_test(only_an_unknown_name_gets_a_warning),
      cmocka_unit_test(a_hint_needs_a_name_and_a_positive_size),
  };
  return RUN_TESTS(tests);
}
