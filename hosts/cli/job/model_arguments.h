/* The arguments that say which model to load and how: its path, a session's options and flags. */
#ifndef KILN_HOSTS_CLI_JOB_MODEL_ARGUMENTS_H
#define KILN_HOSTS_CLI_JOB_MODEL_ARGUMENTS_H

#include <argp.h>

#include "hosts/cli/support/support.h"

typedef struct model_arguments {
  const char *path;
  const char *signature;
  bool is_compiled; /* Only the commands that offer COMPILED_OPTION set it. */
  string_list outputs;
  kiln_state *states;
  size_t state_count;
  string_list mutable_weights;
  char *flags; /* NULL if there are none. */
} model_arguments;

#define COMPILED_OPTION(key) \
  {"compiled", key, NULL, 0, "MODEL is from `kiln compile`; its machine code will run"}

/* A child parser, whose input is a zeroed model_arguments. */
const struct argp *model_parser(void);
void free_model_arguments(const model_arguments *arguments);

/* Adds to an allocated string of flags, or to NULL. A boolean's value may be NULL. */
void append_flag(char **flags, const char *name, const char *value);

/* They point to `arguments`, and have `flags` in place of its own. */
kiln_session_options options_of(const model_arguments *arguments, const char *flags);

/* `extra_flags` are read last. */
kiln_status *open_model(const model_arguments *arguments, const char *extra_flags,
                        kiln_session **out_session);

/* The default one if `name` is NULL. */
const kiln_signature *find_signature(const kiln_session *session, const char *name);

#endif
