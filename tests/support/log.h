/* A log callback that keeps what it hears, a line for each message. */
#ifndef KILN_TESTS_SUPPORT_LOG_H
#define KILN_TESTS_SUPPORT_LOG_H

#include "tests/support/test.h"

enum { MAX_HEARD_TEXT = 8192 };

typedef struct heard_log {
  char text[MAX_HEARD_TEXT];
  int warning_count;
} heard_log;

/* Options with these flags, whose messages go to `log`, from one thread at a time. */
kiln_session_options logging_to(heard_log *log, const char *flags);

void expect_heard(const heard_log *log, const char *part_of_line);

#endif
