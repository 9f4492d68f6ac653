#include "tests/support/log.h"

#include <stdio.h>
#include <string.h>

static void hear(void *context, kiln_log_level level, const char *message) {
  heard_log *log = context;
  size_t length = strlen(log->text);
  snprintf(log->text + length, sizeof log->text - length, "%s: %s\n",
           level == KILN_LOG_WARNING ? "warning" : "info", message);
  log->warning_count += level == KILN_LOG_WARNING;
}

kiln_session_options logging_to(heard_log *log, const char *flags) {
  return (kiln_session_options){.flags = flags, .log = hear, .log_context = log};
}

void expect_heard(const heard_log *log, const char *part_of_line) {
  if (strstr(log->text, part_of_line) != NULL) return;
  fail_msg("expected \"%s\" in the log, which has:\n%s", part_of_line, log->text);
}
