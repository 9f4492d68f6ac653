/* The search of `kiln tune`: one flag or choice at a time, on top of the best so far. */
#ifndef KILN_HOSTS_CLI_TUNER_SEARCH_H
#define KILN_HOSTS_CLI_TUNER_SEARCH_H

#include "hosts/cli/tuner/candidates.h"
#include "hosts/cli/tuner/is_faster.h"

typedef struct search {
  const model_arguments *model;
  stopwatch *measure;
  contestant best;       /* Of its flags, a later one overrides an earlier. */
  kiln_array **expected; /* The first run's outputs, without tuning. */
  char *choices;         /* The entries that were kept, between commas; or NULL. */
} search;

search start_search(const job_arguments *arguments, stopwatch *measure);
void finish_search(const search *self);

/* Keeps the setting if it gives the same outputs sooner. The caller frees the verdict. */
char *try_candidate(search *self, const candidate *setting, double seconds);

/* How many times as fast as an untuned session the best one is, over whole runs. */
double measure_speedup(const search *self, double seconds);

/* Writes a file for KILN_FLAGS. */
void save_flags(const search *self, const char *path);

#endif
