/* Tells a real gain in speed from noise. */
#ifndef KILN_HOSTS_CLI_TUNER_IS_FASTER_H
#define KILN_HOSTS_CLI_TUNER_IS_FASTER_H

#include <jansson.h>

#include "hosts/cli/job/job.h"

typedef struct contestant {
  model_job job;
  char *flags; /* Those that its session has beyond the command line's, one a line. */
  const json_t *untimed_steps; /* If not NULL, only the other steps count: see contractions.h. */
} contestant;

/* The time of one run, from about `seconds` of them. */
typedef double stopwatch(const contestant *runner, double seconds);

typedef struct contest {
  double holder_seconds; /* Of a run. */
  double challenger_seconds;
  bool challenger_wins; /* By more than the noise. */
} contest;

/* They take turns, so that the machine's drift hits both alike. */
contest hold_contest(const contestant *holder, const contestant *challenger, stopwatch *measure,
                     double seconds);

#endif
