#include "hosts/cli/tuner/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/profile.h"

const char PLACEMENT_FLAG[] = "onednn_ops";
const char REPLICAS_FLAG[] = "replicas";

static const double PROFILE_SECONDS = 0.1;

/* Moving less of a run than this to oneDNN could not gain more than the noise. */
static const double LEAST_SHARE = 0.08;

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

/* Without a label of its own, a candidate shows as its flag. */
static void propose(proposals *self, const char *flag, const char *value, const char *label) {
  char *option = format_text("--%s", flag);
  if (self->fixed_flags == NULL || strstr(self->fixed_flags, option) == NULL) {
    candidate_list *list = &self->list;
    list->items = reallocate(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = (candidate){flag, format_text("%s", value),
                                             format_text("%s=%s", option, label ? label : value)};
  }
  free(option);
}

static void propose_count(proposals *self, const char *flag, size_t count) {
  char *value = format_text("%zu", count);
  propose(self, flag, value, NULL);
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

static bool are_alike(const json_t *step, const json_t *other) {
  const char *const keys[] = {"kind", "name", "type", "flops"};
  for (size_t i = 0; i < COUNT_OF(keys); i++) {
    if (!json_equal(json_object_get(step, keys[i]), json_object_get(other, keys[i]))) return false;
  }
  return true;
}

static void append_node_names(char **names, const json_t *step) {
  const json_t *origins = json_object_get(step, "ops");
  for (size_t i = 0; i < json_array_size(origins); i++) {
    const char *name = text_at(json_array_get(origins, i), "name");
    if (*name == '\0' || strpbrk(name, ", ") != NULL) continue; /* A list cannot hold these. */
    append_text(names, "%s%s", *names == NULL ? "" : ",", name);
  }
}

/* Steps that are alike, as one in each layer, move together. The first speaks for them all. */
static void propose_placement(proposals *self, const json_t *steps, size_t first, double total) {
  const json_t *model = json_array_get(steps, first);
  if (number_at(model, "flops") == 0 || strcmp(text_at(model, "kind"), "kernel") != 0) return;
  for (size_t i = 0; i < first; i++) {
    if (are_alike(model, json_array_get(steps, i))) return;
  }
  char *names = NULL;
  double seconds = 0;
  size_t count = 0;
  for (size_t i = first; i < json_array_size(steps); i++) {
    const json_t *step = json_array_get(steps, i);
    if (!are_alike(model, step)) continue;
    append_node_names(&names, step);
    seconds += number_at(step, "seconds");
    count++;
  }
  char *label = format_text("(%zu of %s)", count, text_at(model, "type"));
  if (names != NULL && seconds >= LEAST_SHARE * total) propose(self, PLACEMENT_FLAG, names, label);
  free(label);
  free(names);
}

candidate_list list_candidates(const model_job *job, const char *fixed_flags) {
  proposals self = {.fixed_flags = fixed_flags};
  propose_thread_counts(&self, job);
  /* Single contractions come before all of them at once, after which they could not differ. */
  json_t *steps = profile_warm_runs(job, PROFILE_SECONDS).steps;
  double total = total_seconds(steps);
  for (size_t i = 0; i < json_array_size(steps); i++) {
    propose_placement(&self, steps, i, total);
  }
  json_decref(steps);
  for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
    propose(&self, SETTINGS[i].flag, SETTINGS[i].value, NULL);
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
