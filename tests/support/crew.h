/* Threads for tests. cmocka's assertions work only on the main thread, so work returns a status. */
#ifndef KILN_TESTS_SUPPORT_CREW_H
#define KILN_TESTS_SUPPORT_CREW_H

#include "tests/support/test.h"

typedef kiln_status *crew_work(void *context, int member);

/* Runs `work` on `count` threads at once, and expects each to succeed. */
void run_crew(int count, crew_work *work, void *context);

#endif
