#include "hosts/cli/tuner/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "hosts/cli/job/report.h"

const char CHOICES_FLAG[] = "contraction_choices";
const char REPLICAS_FLAG[] = "replicas";

/* The likeliest gains come first, in case time runs out. */
static const struct {
  const char *flag;
  const char *value;
} SETTINGS[] = {
    {"contractions", "jit"},     {"contractions", "onednn"}, {"tile_vectors", "2"},
    {"tile_vectors", "3"},       {"tile_vectors", "4"},      {"winograd", "false"},
    {"target_cpu", "avx2"},      {"auto_jit", "fusible"},    {"min_cluster_size", "4"},
    {"max_cluster_size", "256"}, {"max_cluster_size", "32"}, {"auto_jit", "-1"},
};

typedef struct proposals {
  candidate_list list;
  const char *fixed_flags;
} proposals;

bool sets_flag(const char *flags, const char *name) {
  char *option = format_text("--%s", name);
  bool is_set = flags != NULL && strstr(flags, option) != NULL;
  free(option);
  return is_set;
}

static void propose(proposals *self, const char *flag, const char *value) {
  if (sets_flag(self->fixed_flags, flag)) return;
  candidate_list *list = &self->list;
  list->items = reallocate(list->items, list->count + 1, sizeof *list->items);
  list->items[list->count++] =
      (candidate){flag, format_text("%s", value), format_text("--%s=%s", flag, value)};
}

static void propose_count(proposals *self, const char *flag, size_t count) {
  char *value = format_text("%zu", count);
  propose(self, flag, value);
  free(value);
}

/* Replicas come first, while there are still all the threads for them to divide. */
static void propose_thread_counts(proposals *self, const model_job *job) {
  size_t thread_count = count_threads(job->session);
  for (size_t replicas = 2; replicas <= thread_count; replicas++) {
    if (thread_count % replicas == 0) propose_count(self, REPLICAS_FLAG, replicas);
  }
  for (size_t threads = thread_count / 2; threads > 0; threads /= 2) {
    propose_count(self, "threads", threads);
  }
}

candidate_list list_candidates(const model_job *job, const char *fixed_flags) {
  proposals self = {.fixed_flags = fixed_flags};
  propose_thread_counts(&self, job);
  for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
    propose(&self, SETTINGS[i].flag, SETTINGS[i].value);
  }
  return self.list;
}

void free_candidates(const candidate_list *candidates) {
  for (size_t i = 0; i < candidates->count; i++) {
    free(candidates->items[i].value);
    free(candidates->items[i].label);
  }
  free(candidates->items);
}
