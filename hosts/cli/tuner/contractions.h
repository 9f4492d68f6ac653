/* Finds a session's contractions among the steps of a profile, by the names of their source ops. */
#ifndef KILN_HOSTS_CLI_TUNER_CONTRACTIONS_H
#define KILN_HOSTS_CLI_TUNER_CONTRACTIONS_H

#include <jansson.h>

#include "hosts/cli/job/job.h"

/* An object for each distinct "key", with a set of "names". The caller releases the list. */
json_t *list_contractions(kiln_session *session);

/* The time of the steps that work on one item of that list. */
double seconds_of_contraction(const json_t *contraction, const json_t *steps);

/* The steps that an entry of --contraction_choices has left alone: both jobs have them, and they do
   not work on its contraction. The caller releases the set. */
json_t *find_untouched_steps(const model_job *before, const model_job *after, const char *entry);

/* The time of all steps but those of such a set. */
double seconds_without(const json_t *untouched, const json_t *steps);

#endif
