#include "runtime/state/cancellation.h"

#include "base/integer.h"
#include "base/system/cpu.h"

/* Over thirty years, and few enough to count in nanoseconds. */
static const double MAX_TIMEOUT_SECONDS = 1e9;

kiln_watch kiln_watch_start(const kiln_run_options *options) {
  kiln_watch watch = {.deadline = INT64_MAX, .host_float_mode = kiln_cpu_float_mode()};
  bool has_timeout = options->timeout_seconds > 0 && options->timeout_seconds < MAX_TIMEOUT_SECONDS;
  if (!has_timeout && options->interrupt == NULL) return watch;
  int64_t now = kiln_cpu_nanoseconds();
  watch.options = options;
  if (has_timeout) watch.deadline = now + (int64_t)(options->timeout_seconds * 1e9);
  watch.next_poll = kiln_smaller(now + KILN_POLL_NANOSECONDS, watch.deadline);
  return watch;
}

static bool is_interrupted(const kiln_watch *watch) {
  uint64_t float_mode = kiln_cpu_float_mode();
  kiln_cpu_set_float_mode(watch->host_float_mode);
  bool answer = watch->options->interrupt(watch->options->interrupt_context);
  kiln_cpu_set_float_mode(float_mode);
  return answer;
}

kiln_status *kiln_watch_poll(kiln_watch *watch) {
  if (watch->is_abandoned != NULL && *watch->is_abandoned) {
    return kiln_error(KILN_CANCELLED, "another replica failed");
  }
  if (watch->options == NULL) return NULL;
  int64_t now = kiln_cpu_nanoseconds();
  if (now < watch->next_poll) return NULL;
  if (now >= watch->deadline) {
    return kiln_error(KILN_CANCELLED, "the run passed its timeout of %g s",
                      watch->options->timeout_seconds);
  }
  watch->next_poll = kiln_smaller(now + KILN_POLL_NANOSECONDS, watch->deadline);
  if (watch->options->interrupt == NULL || watch->ignores_interrupt) return NULL;
  if (!is_interrupted(watch)) return NULL;
  return kiln_error(KILN_CANCELLED, "the run was interrupted");
}
