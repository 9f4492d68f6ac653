#include "hosts/cli/tuner/screening.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/profile.h"
#include "hosts/cli/measure/timing.h"
#include "hosts/cli/tuner/contractions.h"

enum { ROUNDS = 3 };

/* A contraction is hot from this share of a run on, and a choice must save this much of its time.
 */
static const double LEAST_SHARE = 0.01;
static const double LEAST_SAVING = 0.03;
static const double LONGEST_ROUND_SECONDS = 0.15;

/* The choices of one kind exclude each other. oneDNN has a kind of its own because it looks better
   here than it is: the epilogue that it leaves behind is not counted. */
typedef enum choice_kind { FORM, TILE, BLOCKING, LIBRARY, KIND_COUNT } choice_kind;

static const struct {
  choice_kind kind;
  const char *text;
} CHOICES[] = {
    {TILE, "vectors=2"},       {TILE, "vectors=3"},      {TILE, "vectors=4"},
    {FORM, "form=direct"},     {FORM, "form=winograd2"}, {FORM, "form=winograd4"},
    {LIBRARY, "form=onednn"},  {BLOCKING, "band=none"},  {BLOCKING, "band=32"},
    {BLOCKING, "band=64"},     {BLOCKING, "band=128"},   {BLOCKING, "band=256"},
    {BLOCKING, "depth=whole"}, {TILE, "vectors=1"},      {TILE, "vectors=6"},
};

/* The best choice of one kind for one key. */
typedef struct finding {
  const char *key;
  const char *choice;
  double saved_seconds;
} finding;

typedef struct screening {
  const search *owner;
  json_t *keys;      /* As list_contractions gives them. */
  finding *findings; /* By key and kind. */
} screening;

/* Lowers each key's time to that of a new profile, and returns the time of a run. */
static double time_keys(const screening *self, const model_job *job, double seconds,
                        double *times) {
  json_t *steps = profile_warm_runs(job, seconds).steps;
  for (size_t i = 0; i < json_array_size(self->keys); i++) {
    double time = seconds_of_contraction(json_array_get(self->keys, i), steps);
    times[i] = times[i] == 0 ? time : fmin(times[i], time);
  }
  double total = total_seconds(steps);
  json_decref(steps);
  return total;
}

static void compare(const screening *self, const model_job *trial, size_t choice, double seconds) {
  size_t count = json_array_size(self->keys);
  double *former = allocate(count, sizeof *former);
  double *found = allocate(count, sizeof *found);
  double total = 0;
  for (int round = 0; round < ROUNDS; round++) {
    total = time_keys(self, &self->owner->best.job, seconds, former);
    time_keys(self, trial, seconds, found);
  }
  for (size_t i = 0; i < count; i++) {
    finding *best = &self->findings[i * KIND_COUNT + CHOICES[choice].kind];
    double saved = former[i] - found[i];
    bool is_promising = former[i] >= LEAST_SHARE * total && saved >= LEAST_SAVING * former[i];
    if (!is_promising || saved <= best->saved_seconds) continue;
    *best = (finding){text_at(json_array_get(self->keys, i), "key"), CHOICES[choice].text, saved};
  }
  free(former);
  free(found);
}

static void try_on_all(const screening *self, size_t choice, double seconds) {
  char *flags =
      format_text("%s --%s=*/%s", self->owner->best.flags, CHOICES_FLAG, CHOICES[choice].text);
  model_job trial = self->owner->best.job;
  trial.session = NULL;
  kiln_status *status = open_model(self->owner->model, flags, &trial.session);
  if (status == NULL)
    compare(self, &trial, choice, fmin(seconds / (2 * ROUNDS), LONGEST_ROUND_SECONDS));
  kiln_status_destroy(status);
  kiln_session_destroy(trial.session);
  free(flags);
}

static int greatest_saving_first(const void *left, const void *right) {
  double difference =
      ((const finding *)right)->saved_seconds - ((const finding *)left)->saved_seconds;
  return (difference > 0) - (difference < 0);
}

candidate_list screen_choices(const search *self, double deadline) {
  screening state = {self, list_contractions(self->best.job.session)};
  size_t count = json_array_size(state.keys) * KIND_COUNT;
  state.findings = allocate(count, sizeof *state.findings);
  for (size_t i = 0; count > 0 && i < COUNT_OF(CHOICES) && now_seconds() < deadline; i++) {
    size_t shares = COUNT_OF(CHOICES) - i + 1;
    try_on_all(&state, i, (deadline - now_seconds()) / (double)shares);
  }
  qsort(state.findings, count, sizeof *state.findings, greatest_saving_first);
  candidate_list list = {allocate(count, sizeof *list.items)};
  for (size_t i = 0; i < count && state.findings[i].key != NULL; i++) {
    char *entry = format_text("%s/%s", state.findings[i].key, state.findings[i].choice);
    list.items[list.count++] = (candidate){CHOICES_FLAG, entry, format_text("%s", entry)};
  }
  free(state.findings);
  json_decref(state.keys);
  return list;
}
