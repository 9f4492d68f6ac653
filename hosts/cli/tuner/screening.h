/* Finds promising choices for single contractions. Each choice is tried on all of them at once, and
   a profile tells how each one fared, so the number of sessions does not grow with the model. */
#ifndef KILN_HOSTS_CLI_TUNER_SCREENING_H
#define KILN_HOSTS_CLI_TUNER_SCREENING_H

#include "hosts/cli/tuner/search.h"

/* For each hot contraction, the best form, tile and blocking, if it beat the search's best session.
   The greatest gains come first. No new choice is tried after the deadline. */
candidate_list screen_choices(const search *self, double deadline);

#endif
