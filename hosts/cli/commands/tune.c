/* kiln tune: its arguments, its time budget and what it shows. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hosts/cli/commands/commands.h"
#include "hosts/cli/measure/timing.h"
#include "hosts/cli/tuner/search.h"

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

static double median_run(const contestant *runner, double seconds) {
  return time_job(&runner->job, 1, seconds).median;
}

static void try_candidates(search *self, double deadline) {
  candidate_list candidates = list_candidates(&self->best.job, self->model->flags);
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

  /* The file will take the place of KILN_FLAGS, so the search must not depend on it. */
  unsetenv("KILN_FLAGS");
  search self = start_search(&arguments.job, median_run);
  expect_writable(arguments.path);
  try_candidates(&self, deadline);
  if (*self.best.flags == '\0') {
    puts("No flag gained more than the noise.");
  } else {
    printf("The flags that were kept make it %.2f times as fast.\n", self.speedup);
  }
  save_flags(&self, arguments.path);
  printf("To use the result, set KILN_FLAGS=%s\n", arguments.path);

  finish_search(&self);
  free_job_arguments(&arguments.job);
}
