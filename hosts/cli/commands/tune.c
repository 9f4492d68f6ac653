/* kiln tune: its arguments, its time budget and what it shows. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hosts/cli/commands/commands.h"
#include "hosts/cli/measure/profile.h"
#include "hosts/cli/measure/timing.h"
#include "hosts/cli/tuner/contractions.h"
#include "hosts/cli/tuner/screening.h"

enum { SECONDS = 0x100, SAVE };
enum { BAR_COLUMNS = 30 };

/* The shares of the budget that are left after the flags, the screening and the choices. */
static const double LEFT_AFTER_FLAGS = 0.75;
static const double LEFT_AFTER_SCREENING = 0.45;
static const double LEFT_AFTER_CHOICES = 0.05;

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

static double time_run(const contestant *runner, double seconds) {
  if (runner->untimed_steps == NULL) return time_job(&runner->job, 1, seconds).median;
  json_t *steps = profile_warm_runs(&runner->job, seconds).steps;
  double time = seconds_without(runner->untimed_steps, steps);
  json_decref(steps);
  return time;
}

/* It also frees them. */
static void try_candidates(search *self, candidate_list candidates, double deadline) {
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

/* Before the search, so that it is not in vain. The file keeps what it has until the end. */
static void expect_writable(const char *path) {
  struct stat old;
  bool exists = lstat(path, &old) == 0;
  FILE *file = fopen(path, "a");
  if (file == NULL) fail("cannot write %s: %s", path, strerror(errno));
  fclose(file);
  if (!exists) remove(path);
}

void tune_command(int argument_count, char **argument_list) {
  const struct argp_child children[] = {{job_parser()}, {0}};
  const struct argp parser = {
      OPTIONS, parse_option, NULL,
      "Searches for flags that make a model faster, and writes a file for KILN_FLAGS.", children};
  tune_arguments arguments = {.seconds = 60, .path = "kiln.flags"};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);
  double deadline = now_seconds() + arguments.seconds;

  if (sets_flag(arguments.job.model.flags, "flagfile")) {
    fail("--flagfile: give its flags on the command line, so that they stay fixed and are saved");
  }
  /* The file will take the place of KILN_FLAGS, so the search must not depend on it. */
  unsetenv("KILN_FLAGS");
  search self = start_search(&arguments.job, time_run);
  /* Trials would fill a persistent cache with programs that nobody needs again. */
  setenv("KILN_FLAGS", "--persistent_cache_read_only", true);
  expect_writable(arguments.path);
  try_candidates(&self, list_candidates(&self.best.job, self.model->flags),
                 deadline - LEFT_AFTER_FLAGS * arguments.seconds);
  if (!sets_flag(self.model->flags, CHOICES_FLAG)) {
    candidate_list choices =
        screen_choices(&self, deadline - LEFT_AFTER_SCREENING * arguments.seconds);
    try_candidates(&self, choices, deadline - LEFT_AFTER_CHOICES * arguments.seconds);
  }
  if (*self.best.flags == '\0' && self.choices == NULL) {
    puts("No flag gained more than the noise.");
  } else {
    printf("The flags that were kept make it %.2f times as fast.\n",
           measure_speedup(&self, LEFT_AFTER_CHOICES * arguments.seconds));
  }
  save_flags(&self, arguments.path);
  printf("To use the result, set KILN_FLAGS=%s\n", arguments.path);

  finish_search(&self);
  free_job_arguments(&arguments.job);
}
