#include "base/log.h"

void kiln_write_log(const kiln_logger *logger, kiln_log_level level, const char *format, ...) {
  if (logger->callback == NULL) return;
  va_list arguments;
  va_start(arguments, format);
  /* A status is a formatted text that survives a lack of memory. */
  kiln_status *message = kiln_error_from_list(KILN_INTERNAL, format, arguments);
  va_end(arguments);
  if (logger->model_path != NULL) message = kiln_error_in(message, "%s", logger->model_path);
  logger->callback(logger->context, level, kiln_status_message(message));
  kiln_status_destroy(message);
}
