/* The `kiln` command, which uses only the public API. */
#include <argp.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/commands/commands.h"
#include "hosts/cli/support/support.h"

static const struct {
  const char *name;
  void (*perform)(int argument_count, char **argument_list);
} COMMANDS[] = {
    {"run", run_command},   {"explain", explain_command}, {"bench", bench_command},
    {"tune", tune_command}, {"compile", compile_command}, {"flags", flags_command},
};

static const char HELP[] =
    "Compiles ONNX, TensorFlow and StableHLO models for the CPU and runs them.\n\n"
    "  run MODEL      Run a model on .npy files or on random inputs\n"
    "  explain MODEL  Show its clusters and kernels, and why ops stayed outside\n"
    "  bench MODEL    Time it, and find where the time goes\n"
    "  tune MODEL     Search for flags that make it faster\n"
    "  compile MODEL  Compile it ahead of time, to one file\n"
    "  flags          List the flags that these commands and KILN_FLAGS accept"
    "\v`kiln COMMAND --help` gives a command's options.";

static bool perform_command(const char *name, int argument_count, char **argument_list) {
  for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
    if (strcmp(name, COMMANDS[i].name) != 0) continue;
    char *title = format_text("kiln %s", name);
    argument_list[0] = title;
    COMMANDS[i].perform(argument_count, argument_list);
    free(title);
    return true;
  }
  return false;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
  switch (key) {
    case 'V':
      printf("kiln %s\n", kiln_version());
      exit(EXIT_SUCCESS);
    case ARGP_KEY_ARGS:
      if (!perform_command(state->argv[state->next], state->argc - state->next,
                           state->argv + state->next)) {
        argp_error(state, "there is no command \"%s\"", state->argv[state->next]);
      }
      return 0;
    case ARGP_KEY_NO_ARGS:
      argp_state_help(state, stderr, ARGP_HELP_SHORT_USAGE | ARGP_HELP_DOC | ARGP_HELP_EXIT_ERR);
      return 0;
    default:
      return ARGP_ERR_UNKNOWN;
  }
}

int main(int argument_count, char **argument_list) {
  const struct argp_option options[] = {{"version", 'V', NULL, 0, "Print the version", -1}, {0}};
  const struct argp parser = {options, parse_option, "COMMAND [ARGUMENT...]", HELP};
  argp_err_exit_status = EXIT_USAGE;
  argp_parse(&parser, argument_count, argument_list, ARGP_IN_ORDER, NULL, NULL);
  if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the output: %s", strerror(errno));
  return EXIT_SUCCESS;
}
