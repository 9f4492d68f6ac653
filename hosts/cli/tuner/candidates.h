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

/* Its values are lists of nodes. Those that win add up, where other flags' replace each other. */
extern const char PLACEMENT_FLAG[];
extern const char REPLICAS_FLAG[];

/* Profiles the job briefly, and leaves out the flags that `fixed_flags` (or NULL) sets. */
candidate_list list_candidates(const model_job *job, const char *fixed_flags);
void free_candidates(const candidate_list *candidates);

#endif
