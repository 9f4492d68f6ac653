/* kiln tune: tries one flag at a time on top of the best so far. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hosts/cli/candidates.h"
#include "hosts/cli/commands.h"
#include "hosts/cli/compare.h"
#include "hosts/cli/timing.h"

enum { SECONDS = 0x100, SAVE };
enum { BAR_COLUMNS = 30 };

static const struct argp_option OPTIONS[] = {
    {"seconds", SECONDS, "SECONDS", 0, "The time budget (default 60)"},
    {"save", SAVE, "FILE", 0, "Where to write the flags (default kiln.flags)"},
    {0},
};

typedef struct tune_arguments {
  job_arguments job;
  double seconds;
  const char *path;
} tune_arguments;

typedef struct search {
  const model_arguments *model;
  model_job best;
  kiln_array **expected; /* The first run's outputs, without tuning. */
  char *flags;           /* Those that have won, one a line. A later one overrides an earlier. */
  char *placed;          /* The nodes that have moved to oneDNN, each followed by a comma. */
  double speedup;
} search;

static error_t parse_option(int key, char *value, struct argp_state *state) {
  tune_arguments *arguments = state->input;
  if (key == ARGP_KEY_INIT) {
    state->child_inputs[0] = &arguments->job;
  } else if (key == SECONDS) {
    arguments->seconds = parse_seconds("--seconds", value);
  } else if (key == SAVE) {
    arguments->path = value;
  } else {
    return ARGP_ERR_UNKNOWN;
  }
  return 0;
}

static void show_progress(size_t done, size_t count) {
  if (!isatty(STDERR_FILENO)) return;
  for (size_t column = 0; column < BAR_COLUMNS; column++) {
    fputc(column * count < done * BAR_COLUMNS ? '#' : '.', stderr);
  }
  fprintf(stderr, " %zu of %zu", done, count);
}

static void erase_progress(void) {
  if (isatty(STDERR_FILENO)) fputs("\r\x1b[K", stderr);
}

/* NULL if the challenger loads, runs and agrees; else why not. */
static char *find_objection(const search *self, const char *flags, model_job *challenger) {
  kiln_array **outputs = allocate(challenger->output_count, sizeof *outputs);
  kiln_status *status = open_model(self->model, flags, &challenger->session);
  if (status == NULL) status = try_job(challenger, outputs);
  char *objection = NULL;
  if (status != NULL) objection = format_text("failed: %s", kiln_status_message(status));
  for (size_t i = 0; objection == NULL && i < challenger->output_count; i++) {
    if (!arrays_agree(self->expected[i], outputs[i])) {
      objection = format_text("changes the output \"%s\"", outputs[i]->name);
    }
  }
  kiln_status_destroy(status);
  free_outputs(challenger, outputs);
  return objection;
}

/* Gives the verdict. */
static char *try_candidate(search *self, const candidate *setting, double seconds) {
  bool is_placement = setting->flag == PLACEMENT_FLAG;
  char *value = format_text("%s%s", is_placement ? self->placed : "", setting->value);
  char *flag = NULL;
  append_flag(&flag, setting->flag, value);
  char *flags = format_text("%s%s\n", self->flags, flag);

  model_job challenger = self->best;
  challenger.session = NULL;
  char *verdict = find_objection(self, flags, &challenger);
  kiln_session *loser = challenger.session;
  if (verdict == NULL) {
    contest result = hold_contest(&self->best, &challenger, seconds);
    verdict = format_text("%9.4g ms against %.4g ms%s", result.challenger_seconds * 1e3,
                          result.holder_seconds * 1e3, result.challenger_wins ? ", kept" : "");
    if (result.challenger_wins) {
      loser = self->best.session;
      self->best = challenger;
      self->speedup *= result.holder_seconds / result.challenger_seconds;
      append_text(&self->flags, "%s\n", flag);
      if (is_placement) append_text(&self->placed, "%s,", setting->value);
    }
  }
  kiln_session_destroy(loser);
  free(flags);
  free(flag);
  free(value);
  return verdict;
}

static void try_candidates(search *self, double deadline) {
  candidate_list candidates = list_candidates(&self->best, self->model->flags);
  for (size_t i = 0; i < candidates.count; i++) {
    const candidate *setting = &candidates.items[i];
    /* One share is left over, for the loading. */
    double share = (deadline - now_seconds()) / (double)(candidates.count - i + 1);
    show_progress(i, candidates.count);
    char *verdict = share > 0 ? try_candidate(self, setting, share) : format_text("no time left");
    erase_progress();
    char *line = format_text("%-44s %s", setting->label, verdict);
    print_name(stdout, line);
    putchar('\n');
    fflush(stdout);
    free(line);
    free(verdict);
  }
  free_candidates(&candidates);
}

static void save_flags(const search *self, const char *path) {
  FILE *file = fopen(path, "w");
  if (file == NULL) fail("cannot write %s: %s", path, strerror(errno));
  if (self->model->flags != NULL) fprintf(file, "%s\n", self->model->flags);
  fputs(self->flags, file);
  if (fclose(file) != 0) fail("cannot write %s: %s", path, strerror(errno));
}

void tune_command(int argument_count, char **argument_list) {
  const struct argp_child children[] = {{job_parser()}, {0}};
  const struct argp parser = {
      OPTIONS, parse_option, NULL,
      "Searches for flags that make a model faster, and writes a file for KILN_FLAGS.", children};
  tune_arguments arguments = {.seconds = 60, .path = "kiln.flags"};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);
  double deadline = now_seconds() + arguments.seconds;

  /* The file will take the place of KILN_FLAGS, so the search must not depend on it. */
  unsetenv("KILN_FLAGS");
  search self = {&arguments.job.model, start_job(&arguments.job), .flags = format_text("%s", ""),
                 .placed = format_text("%s", ""), .speedup = 1};
  self.expected = run_job(&self.best);
  try_candidates(&self, deadline);
  if (*self.flags == '\0') {
    puts("No flag gained more than the noise.");
  } else {
    printf("The flags that were kept make it %.2f times as fast.\n", self.speedup);
  }
  save_flags(&self, arguments.path);
  printf("To use the result, set KILN_FLAGS=%s\n", arguments.path);

  free(self.flags);
  free(self.placed);
  free_outputs(&self.best, self.expected);
  finish_job(&self.best);
  free_job_arguments(&arguments.job);
}
