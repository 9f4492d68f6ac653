/* cmocka, and assertions about statuses. */
#ifndef KILN_TESTS_SUPPORT_TEST_H
#define KILN_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/raise.h"

/* Both consume the status. */
void expect_success(kiln_status *status);
void expect_error(kiln_status *status, const char *part_of_message);

/* Runs a group of tests. An error that a test raises and does not catch fails that test. */
#define RUN_TESTS(tests) run_raising_tests(__FILE__, tests, KILN_COUNT_OF(tests))
int run_raising_tests(const char *group, const struct CMUnitTest *tests, int count);

/* Sets KILN_FLAGS to what every test starts with. */
void reset_flags_in_environment(void);

#endif
