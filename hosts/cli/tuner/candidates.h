/* The settings that `kiln tune` tries. */
#ifndef KILN_HOSTS_CLI_TUNER_CANDIDATES_H
#define KILN_HOSTS_CLI_TUNER_CANDIDATES_H

#include "hosts/cli/job/job.h"

typedef struct candidate {
  const char *flag;
  char *value;
  char *label;
} candidate;

typedef struct candidate_list {
  candidate *items;
  size_t count;
} candidate_list;

/* Its winning values add up, where other flags' replace each other. */
extern const char CHOICES_FLAG[];
extern const char REPLICAS_FLAG[];

/* Whether a text of flags, or NULL, sets this one. */
bool sets_flag(const char *flags, const char *name);

/* The flags for a whole model, but for those that `fixed_flags` sets. */
candidate_list list_candidates(const model_job *job, const char *fixed_flags);
void free_candidates(const candidate_list *candidates);

#endif
