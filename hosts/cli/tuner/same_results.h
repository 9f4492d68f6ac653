/* Judges one session of a model against another. */
#ifndef KILN_HOSTS_CLI_TUNER_SAME_RESULTS_H
#define KILN_HOSTS_CLI_TUNER_SAME_RESULTS_H

#include "hosts/cli/job/job.h"

/* Floats agree within 1e-3 of the largest finite magnitude; all else must be equal. */
bool arrays_agree(const kiln_array *expected, const kiln_array *found);

#endif
