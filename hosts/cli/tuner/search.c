#include "hosts/cli/tuner/search.h"

#include <stdlib.h>
#include <string.h>

#include "hosts/cli/job/report.h"
#include "hosts/cli/support/output_file.h"
#include "hosts/cli/tuner/same_results.h"

search start_search(const job_arguments *arguments, stopwatch *measure) {
  search self = {&arguments->model,
                 measure,
                 {start_job(arguments), format_text("%s", "")},
                 .placed = format_text("%s", ""),
                 .speedup = 1};
  self.expected = run_job(&self.best.job);
  return self;
}

void finish_search(const search *self) {
  free_outputs(&self->best.job, self->expected);
  finish_job(&self->best.job);
  free(self->best.flags);
  free(self->placed);
}

/* NULL if the challenger loads, runs and agrees; else why not. */
static char *find_objection(const search *self, contestant *challenger) {
  model_job *job = &challenger->job;
  kiln_array **outputs = allocate(job->output_count, sizeof *outputs);
  kiln_status *status = open_model(self->model, challenger->flags, &job->session);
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

/* Leaves the loser in `challenger`. */
static char *challenge(search *self, contestant *challenger, const candidate *setting,
                       double seconds) {
  contest result = hold_contest(&self->best, challenger, self->measure, seconds);
  if (result.challenger_wins) {
    contestant loser = self->best;
    self->best = *challenger;
    *challenger = loser;
    self->speedup *= result.holder_seconds / result.challenger_seconds;
    if (setting->flag == PLACEMENT_FLAG) append_text(&self->placed, "%s,", setting->value);
  }
  return format_text("%9.4g ms against %.4g ms%s", result.challenger_seconds * 1e3,
                     result.holder_seconds * 1e3, result.challenger_wins ? ", kept" : "");
}

static char *flags_with(const search *self, const candidate *setting) {
  const char *earlier_values = setting->flag == PLACEMENT_FLAG ? self->placed : "";
  char *value = format_text("%s%s", earlier_values, setting->value);
  char *flag = NULL;
  append_flag(&flag, setting->flag, value);
  char *flags = format_text("%s%s\n", self->best.flags, flag);
  free(flag);
  free(value);
  return flags;
}

char *try_candidate(search *self, const candidate *setting, double seconds) {
  contestant challenger = {self->best.job, flags_with(self, setting)};
  challenger.job.session = NULL;
  char *verdict = find_objection(self, &challenger);
  if (verdict == NULL && setting->flag == REPLICAS_FLAG && !was_split(challenger.job.session)) {
    verdict = format_text("these inputs run whole");
  }
  if (verdict == NULL) verdict = challenge(self, &challenger, setting, seconds);
  kiln_session_destroy(challenger.job.session);
  free(challenger.flags);
  return verdict;
}

void save_flags(const search *self, const char *path) {
  FILE *file = open_output(path);
  if (self->model->flags != NULL) fprintf(file, "%s\n", self->model->flags);
  fputs(self->best.flags, file);
  close_output(file, path);
}
