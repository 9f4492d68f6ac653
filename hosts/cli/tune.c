/* kiln tune: tries one flag at a time on top of the best so far. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hosts/cli/commands.h"
#include "hosts/cli/compare.h"
#include "hosts/cli/report.h"
#include "hosts/cli/timing.h"

enum { SECONDS = 0x100, SAVE };
enum { BAR_COLUMNS = 30 };

/* The likeliest gains come first, in case time runs out. Thread counts go before them all. */
static const char *const CANDIDATES[] = {
    "--contractions=jit",    "--contractions=onednn", "--target_cpu=avx2",
    "--auto_jit=fusible",    "--min_cluster_size=4",  "--max_cluster_size=256",
    "--max_cluster_size=32", "--target_cpu=generic",  "--auto_jit=-1",
};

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

/* Takes the flag, unless the command line has set one of its name. */
static void propose(string_list *candidates, const model_arguments *model, char *flag) {
  size_t name_bytes = strcspn(flag, "=") + 1;
  if (model->flags != NULL && memmem(model->flags, strlen(model->flags), flag, name_bytes)) {
    free(flag);
  } else {
    push_string(candidates, flag);
  }
}

static string_list list_candidates(const search *self) {
  string_list candidates = {0};
  json_t *report = read_report(self->best.session, 0);
  int available = (int)number_at(json_object_get(report, "stats"), "threads");
  json_decref(report);
  for (int threads = available / 2; threads > 0; threads /= 2) {
    propose(&candidates, self->model, format_text("--threads=%d", threads));
  }
  for (size_t i = 0; i < COUNT_OF(CANDIDATES); i++) {
    propose(&candidates, self->model, format_text("%s", CANDIDATES[i]));
  }
  return candidates;
}

static void show_progress(size_t done, size_t count, const char *flag) {
  if (!isatty(STDERR_FILENO)) return;
  fputs("\r\x1b[K", stderr);
  if (flag == NULL) return;
  for (size_t column = 0; column < BAR_COLUMNS; column++) {
    fputc(column * count < done * BAR_COLUMNS ? '#' : '.', stderr);
  }
  fprintf(stderr, " %zu/%zu %s", done + 1, count, flag);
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
static char *try_flag(search *self, const char *flag, double seconds) {
  model_job challenger = self->best;
  challenger.session = NULL;
  char *flags = format_text("%s%s", self->flags, flag);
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
    }
  }
  kiln_session_destroy(loser);
  free(flags);
  return verdict;
}

static void try_candidates(search *self, double deadline) {
  string_list candidates = list_candidates(self);
  for (size_t i = 0; i < candidates.count; i++) {
    const char *flag = candidates.items[i];
    /* One share is left over, for the loading. */
    double share = (deadline - now_seconds()) / (double)(candidates.count - i + 1);
    show_progress(i, candidates.count, flag);
    char *verdict = share > 0 ? try_flag(self, flag, share) : format_text("no time left");
    show_progress(i, candidates.count, NULL);
    printf("%-26s", flag);
    print_name(stdout, verdict);
    putchar('\n');
    fflush(stdout);
    free(verdict);
    free((void *)flag);
  }
  free(candidates.items);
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
  search self = {&arguments.job.model, start_job(&arguments.job), .flags = allocate(1, 1),
                 .speedup = 1};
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
  free_outputs(&self.best, self.expected);
  finish_job(&self.best);
  free_job_arguments(&arguments.job);
}
