#include "hosts/cli/job/model_arguments.h"

#include <stdlib.h>
#include <string.h>

/* Kiln's flag number n has the key FIRST_FLAG + n. */
enum { OUTPUT = 0x100, STATE, MUTABLE, SIGNATURE, FIRST_FLAG };

static const struct argp_option OWN_OPTIONS[] = {
    {"output", OUTPUT, "NAME", 0, "Keep only this output or inner value; may be repeated"},
    {"state", STATE, "INPUT=OUTPUT", 0, "Keep an output as the next run's input; may be repeated"},
    {"mutable", MUTABLE, "NAME", 0, "Make this weight a variable; may be repeated"},
    {"signature", SIGNATURE, "NAME", 0, "Use this signature of a SavedModel"},
    {"--FLAG=VALUE", 0, NULL, OPTION_DOC | OPTION_NO_USAGE, "Set a flag that `kiln flags` lists"},
};

void append_flag(char **flags, const char *name, const char *value) {
  append_text(flags, "%s--%s", *flags == NULL ? "" : " ", name);
  if (value == NULL) return;
  bool needs_quotes = strpbrk(value, " \t\r\n\v\f'\"\\#") != NULL;
  append_text(flags, needs_quotes ? "=\"" : "=");
  for (; *value != '\0'; value++) {
    append_text(flags, *value == '"' || *value == '\\' ? "\\%c" : "%c", *value);
  }
  if (needs_quotes) append_text(flags, "\"");
}

/* The names stay in the command line, which is cut at the equals sign. */
static void add_state(model_arguments *arguments, char *value, const struct argp_state *state) {
  char *output = value;
  char *input = strsep(&output, "=");
  if (output == NULL) argp_error(state, "--state: expected INPUT=OUTPUT, got \"%s\"", input);
  if (arguments->states == NULL) arguments->states = allocate(state->argc, sizeof(kiln_state));
  arguments->states[arguments->state_count++] = (kiln_state){input, output};
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
  model_arguments *arguments = state->input;
  switch (key) {
    case OUTPUT:
      push_string(&arguments->outputs, value);
      return 0;
    case STATE:
      add_state(arguments, value, state);
      return 0;
    case MUTABLE:
      push_string(&arguments->mutable_weights, value);
      return 0;
    case SIGNATURE:
      arguments->signature = value;
      return 0;
    case ARGP_KEY_ARG:
      if (arguments->path != NULL) argp_error(state, "expected one model, got \"%s\" too", value);
      arguments->path = value;
      return 0;
    case ARGP_KEY_NO_ARGS:
      argp_error(state, "expected a model");
      return 0;
    default:
      if (key < FIRST_FLAG || kiln_flag_at(key - FIRST_FLAG) == NULL) return ARGP_ERR_UNKNOWN;
      append_flag(&arguments->flags, kiln_flag_at(key - FIRST_FLAG)->name, value);
      return 0;
  }
}

static const struct argp_option *list_options(void) {
  int flag_count = 0;
  while (kiln_flag_at(flag_count) != NULL) {
    flag_count++;
  }
  struct argp_option *options = allocate(COUNT_OF(OWN_OPTIONS) + flag_count + 1, sizeof *options);
  memcpy(options, OWN_OPTIONS, sizeof OWN_OPTIONS);
  for (int i = 0; i < flag_count; i++) {
    const kiln_flag *flag = kiln_flag_at(i);
    int optional = strcmp(flag->type, "boolean") == 0 ? OPTION_ARG_OPTIONAL : 0;
    options[COUNT_OF(OWN_OPTIONS) + i] =
        (struct argp_option){flag->name, FIRST_FLAG + i, "VALUE", OPTION_HIDDEN | optional};
  }
  return options;
}

const struct argp *model_parser(void) {
  static struct argp parser = {.parser = parse_option, .args_doc = "MODEL"};
  if (parser.options == NULL) parser.options = list_options();
  return &parser;
}

void free_model_arguments(const model_arguments *arguments) {
  free(arguments->outputs.items);
  free(arguments->states);
  free(arguments->mutable_weights.items);
  free(arguments->flags);
}

static void print_warning(void *context, kiln_log_level level, const char *message) {
  if (level != KILN_LOG_WARNING) return;
  flockfile(stderr);
  fputs("kiln: warning: ", stderr);
  print_name(stderr, message);
  fputc('\n', stderr);
  funlockfile(stderr);
}

kiln_session_options options_of(const model_arguments *arguments, const char *flags) {
  return (kiln_session_options){.struct_size = sizeof(kiln_session_options),
                                .flags = flags,
                                .outputs = arguments->outputs.items,
                                .output_count = arguments->outputs.count,
                                .states = arguments->states,
                                .state_count = arguments->state_count,
                                .mutable_weights = arguments->mutable_weights.items,
                                .mutable_weight_count = arguments->mutable_weights.count,
                                .log = print_warning};
}

kiln_status *open_model(const model_arguments *arguments, const char *extra_flags,
                        kiln_session **out_session) {
  char *flags = format_text("%s %s", arguments->flags ? arguments->flags : "", extra_flags);
  kiln_session_options options = options_of(arguments, flags);
  kiln_status *status = arguments->is_compiled
                            ? kiln_session_load_compiled(arguments->path, &options, out_session)
                            : kiln_session_create(arguments->path, &options, out_session);
  free(flags);
  return status;
}

const kiln_signature *find_signature(const kiln_session *session, const char *name) {
  char *known = NULL;
  const kiln_signature *signature = NULL;
  for (size_t i = 0; (signature = kiln_session_signature(session, i)) != NULL; i++) {
    if (name == NULL || strcmp(signature->name, name) == 0) break;
    append_text(&known, "%s%s", i == 0 ? "" : ", ", signature->name);
  }
  if (signature == NULL) fail("the model has no signature \"%s\"; it has: %s", name, known);
  free(known);
  return signature;
}
