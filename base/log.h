/* What a session tells its host besides errors. The library itself never prints. */
#ifndef KILN_BASE_LOG_H
#define KILN_BASE_LOG_H

#include "base/status.h"

/* Zeroed, it drops every message. */
typedef struct kiln_logger {
  kiln_log_callback *callback;
  void *context;
  const char *model_path; /* Starts each message, unless it is NULL. */
} kiln_logger;

KILN_PRINTF(3)
void kiln_write_log(const kiln_logger *logger, kiln_log_level level, const char *format, ...);

#endif
