#include "tests/support/test.h"

#include <stdlib.h>
#include <string.h>

/* TSan sees oneDNN's calls to memcpy, but not the futures that its primitive cache orders them by.
 */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) { /* NOLINT */
  return "called_from_lib:libdnnl.so";
}

void reset_flags_in_environment(void) {
  setenv("KILN_FLAGS", "--verify_ir", true);
}

/* So every session of every test verifies its IR, however the test program is started. */
__attribute__((constructor)) static void verify_all_sessions(void) {
  reset_flags_in_environment();
}

void expect_success(kiln_status *status) {
  if (status != NULL) fail_msg("unexpected error: %s", kiln_status_message(status));
}

void expect_error(kiln_status *status, const char *part_of_message) {
  if (status == NULL) fail_msg("expected an error with \"%s\"", part_of_message);
  if (strstr(kiln_status_message(status), part_of_message) == NULL) {
    fail_msg("expected \"%s\" in \"%s\"", part_of_message, kiln_status_message(status));
  }
  kiln_status_destroy(status);
}

static void call_test(void *context) {
  const struct CMUnitTest *test = context;
  void *state = test->initial_state;
  if (test->setup_func != NULL) assert_int_equal(test->setup_func(&state), 0);
  test->test_func(&state);
  if (test->teardown_func != NULL) assert_int_equal(test->teardown_func(&state), 0);
}

static void attempt_test(void **state) {
  expect_success(kiln_attempt(call_test, *state));
}

int run_raising_tests(const char *group, const struct CMUnitTest *tests, int count) {
  struct CMUnitTest *wrapped = calloc(count, sizeof *wrapped);
  if (wrapped == NULL) return EXIT_FAILURE;
  for (int i = 0; i < count; i++) {
    wrapped[i] = (struct CMUnitTest){
        .name = tests[i].name, .test_func = attempt_test, .initial_state = (void *)&tests[i]};
  }
  int failures = _cmocka_run_group_tests(group, wrapped, count, NULL, NULL);
  free(wrapped);
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
