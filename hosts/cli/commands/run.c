/* kiln run */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hosts/cli/arrays/array.h"
#include "hosts/cli/arrays/npy.h"
#include "hosts/cli/commands/commands.h"
#include "hosts/cli/job/job.h"

enum { MAX_STEM_BYTES = 200 }; /* With a number and ".npy", still a valid file name. */

enum { COMPILED = 0x100 };

typedef struct run_arguments {
  job_arguments job;
  const char *folder;
} run_arguments;

static error_t parse_option(int key, char *value, struct argp_state *state) {
  run_arguments *arguments = state->input;
  if (key == ARGP_KEY_INIT) {
    state->child_inputs[0] = &arguments->job;
  } else if (key == COMPILED) {
    arguments->job.model.is_compiled = true;
  } else if (key == 'o') {
    if (*value == '\0') argp_error(state, "--output-dir: expected a folder, got nothing");
    arguments->folder = value;
  } else {
    return ARGP_ERR_UNKNOWN;
  }
  return 0;
}

static void make_folders(const char *folder) {
  char *path = format_text("%s/", folder);
  for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(path, ACCESSPERMS) != 0 && errno != EEXIST) {
      fail("cannot create %s: %s", path, strerror(errno));
    }
    *slash = '/';
  }
  free(path);
}

/* A stem that stays in its folder, and is neither hidden nor taken for an option. */
static char *safe_stem(const char *name) {
  char *stem = format_text("%.*s", MAX_STEM_BYTES, *name == '\0' ? "_" : name);
  for (size_t i = 0; stem[i] != '\0'; i++) {
    bool is_inner_mark = i > 0 && (stem[i] == '.' || stem[i] == '-');
    if (!isalnum((unsigned char)stem[i]) && !is_inner_mark) stem[i] = '_';
  }
  return stem;
}

/* Some file systems ignore case. */
static bool is_taken(char *const *stems, size_t count, const char *stem) {
  for (size_t i = 0; i < count; i++) {
    if (stems[i] != NULL && strcasecmp(stems[i], stem) == 0) return true;
  }
  return false;
}

/* An output whose name is safe keeps it, and the others are numbered where they would collide. */
static char **choose_stems(kiln_array *const *outputs, size_t count) {
  char **stems = allocate(count, sizeof *stems);
  for (size_t i = 0; i < count; i++) {
    char *stem = safe_stem(outputs[i]->name);
    if (strcmp(stem, outputs[i]->name) == 0 && !is_taken(stems, count, stem)) {
      stems[i] = stem;
    } else {
      free(stem);
    }
  }
  for (size_t i = 0; i < count; i++) {
    if (stems[i] != NULL) continue;
    char *base = safe_stem(outputs[i]->name);
    char *stem = format_text("%s", base);
    for (int number = 2; is_taken(stems, count, stem); number++) {
      free(stem);
      stem = format_text("%s-%d", base, number);
    }
    stems[i] = stem;
    free(base);
  }
  return stems;
}

static void write_outputs(const char *folder, kiln_array *const *outputs, size_t count) {
  make_folders(folder);
  char **stems = choose_stems(outputs, count);
  for (size_t i = 0; i < count; i++) {
    char *path = format_text("%s/%s.npy", folder, stems[i]);
    write_npy(path, outputs[i]);
    print_type(stdout, outputs[i]);
    printf(" -> %s\n", path);
    free(path);
    free(stems[i]);
  }
  free(stems);
}

static void print_outputs(kiln_array *const *outputs, size_t count) {
  for (size_t i = 0; i < count; i++) {
    print_type(stdout, outputs[i]);
    print_elements(outputs[i]);
    putchar('\n');
  }
}

void run_command(int argument_count, char **argument_list) {
  const struct argp_option options[] = {
      {"output-dir", 'o', "FOLDER", 0, "Write each output there as NAME.npy"},
      COMPILED_OPTION(COMPILED),
      {0}};
  const struct argp_child children[] = {{job_parser()}, {0}};
  const struct argp parser = {options, parse_option, NULL,
                              "Runs a model once, and shows or saves its outputs.", children};
  run_arguments arguments = {0};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);

  model_job job = start_job(&arguments.job);
  kiln_array **outputs = run_job(&job);
  if (arguments.folder != NULL) {
    write_outputs(arguments.folder, outputs, job.output_count);
  } else {
    print_outputs(outputs, job.output_count);
  }
  free_outputs(&job, outputs);
  finish_job(&job);
  free_job_arguments(&arguments.job);
}
