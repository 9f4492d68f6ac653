/* Judges one session of a model against another. */
#ifndef KILN_HOSTS_CLI_COMPARE_H
#define KILN_HOSTS_CLI_COMPARE_H

#include "hosts/cli/job.h"

/* Floats agree within 1e-3 of the largest finite magnitude; all else must be equal. */
bool arrays_agree(const kiln_array *expected, const kiln_array *found);

typedef struct contest {
  double holder_seconds; /* Of a run. */
  double challenger_seconds;
  bool challenger_wins; /* By more than the noise. */
} contest;

/* They take turns, so that the machine's drift hits both alike. */
contest hold_contest(const model_job *holder, const model_job *challenger, double seconds);

#endif
