#include "hosts/cli/tuner/search.h"

#include <stdlib.h>
#include <string.h>

#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/timing.h"
#include "hosts/cli/support/output_file.h"
#include "hosts/cli/tuner/contractions.h"
#include "hosts/cli/tuner/same_results.h"

search start_search(const job_arguments *arguments, stopwatch *measure) {
  search self = {&arguments->model, measure, {start_job(arguments), format_text("%s", "")}};
  self.expected = run_job(&self.best.job);
  return self;
}

void finish_search(const search *self) {
  free_outputs(&self->best.job, self->expected);
  finish_job(&self->best.job);
  free(self->best.flags);
  free(self->choices);
}

/* The flags of the file. The caller frees them. */
static char *all_flags(const char *flags, const char *choices) {
  if (choices == NULL) return format_text("%s", flags);
  return format_text("%s--%s=%s\n", flags, CHOICES_FLAG, choices);
}

/* NULL if the challenger loads, runs and agrees; else why not. */
static char *find_objection(const search *self, contestant *challenger, const char *choices) {
  model_job *job = &challenger->job;
  kiln_array **outputs = allocate(job->output_count, sizeof *outputs);
  char *flags = all_flags(challenger->flags, choices);
  kiln_status *status = open_model(self->model, flags, &job->session);
  free(flags);
  if (status == NULL) status = try_job(job, outputs);
  char *objection = NULL;
  if (status != NULL) objection = format_text("failed: %s", kiln_status_message(status));
  for (size_t i = 0; objection == NULL && i < job->output_count; i++) {
    if (!arrays_agree(self->expected[i], outputs[i])) {
      objection = format_text("changes the output \"%s\"", outputs[i]->name);
    }
  }
  kiln_status_destroy(status);
  free_outputs(job, outputs);
  return objection;
}

static bool was_split(kiln_session *session) {
  json_t *report = read_report(session, 0);
  bool answer = number_at(json_object_get(report, "stats"), "replicated_runs") > 0;
  json_decref(report);
  return answer;
}

/* One contraction is too small a part of a run to show through its noise, so a choice is judged by
   the steps that it changes. */
static contest judge(const search *self, contestant challenger, const candidate *setting,
                     double seconds) {
  contestant holder = self->best;
  json_t *untouched = setting->flag == CHOICES_FLAG
                          ? find_untouched_steps(&holder.job, &challenger.job, setting->value)
                          : NULL;
  holder.untimed_steps = challenger.untimed_steps = untouched;
  contest result = hold_contest(&holder, &challenger, self->measure, seconds);
  json_decref(untouched);
  return result;
}

static char *flags_with(const search *self, const candidate *setting) {
  if (setting->flag == CHOICES_FLAG) return format_text("%s", self->best.flags);
  char *flag = NULL;
  append_flag(&flag, setting->flag, setting->value);
  char *flags = format_text("%s%s\n", self->best.flags, flag);
  free(flag);
  return flags;
}

static char *choices_with(const search *self, const candidate *setting) {
  char *choices = self->choices == NULL ? NULL : format_text("%s", self->choices);
  if (setting->flag == CHOICES_FLAG) {
    append_text(&choices, "%s%s", choices == NULL ? "" : ",", setting->value);
  }
  return choices;
}

char *try_candidate(search *self, const candidate *setting, double seconds) {
  contestant challenger = {self->best.job, flags_with(self, setting)};
  challenger.job.session = NULL;
  char *choices = choices_with(self, setting);
  char *verdict = find_objection(self, &challenger, choices);
  if (verdict == NULL && setting->flag == REPLICAS_FLAG && !was_split(challenger.job.session)) {
    verdict = format_text("these inputs run whole");
  }
  contest result = {0};
  if (verdict == NULL) {
    result = judge(self, challenger, setting, seconds);
    verdict = format_text("%9.4g ms against %.4g ms%s", result.challenger_seconds * 1e3,
                          result.holder_seconds * 1e3, result.challenger_wins ? ", kept" : "");
  }
  const contestant *loser = result.challenger_wins ? &self->best : &challenger;
  kiln_session_destroy(loser->job.session);
  free(loser->flags);
  free(result.challenger_wins ? self->choices : choices);
  if (result.challenger_wins) {
    self->best = challenger;
    self->choices = choices;
  }
  return verdict;
}

double measure_speedup(const search *self, double seconds) {
  enum { ROUNDS = 9 };
  contestant untuned = {self->best.job, (char[]){""}};
  check(open_model(self->model, untuned.flags, &untuned.job.session));
  double speedups[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    speedups[round] = self->measure(&untuned, seconds / (2 * ROUNDS));
    speedups[round] /= self->measure(&self->best, seconds / (2 * ROUNDS));
  }
  kiln_session_destroy(untuned.job.session);
  return quantile(speedups, ROUNDS, 0.5);
}

void save_flags(const search *self, const char *path) {
  char *flags = all_flags(self->best.flags, self->choices);
  if (self->choices != NULL) {
    json_t *report = read_report(self->best.job.session, 0);
    char *processor = NULL;
    append_flag(&processor, "tuned_on", text_at(report, "processor"));
    append_text(&flags, "%s\n", processor);
    free(processor);
    json_decref(report);
  }
  FILE *file = open_output(path);
  if (self->model->flags != NULL) fprintf(file, "%s\n", self->model->flags);
  fputs(flags, file);
  close_output(file, path);
  free(flags);
}
