/* The arguments that say what to feed a model: files, or else seeded random arrays. */
#ifndef KILN_HOSTS_CLI_JOB_INPUT_ARGUMENTS_H
#define KILN_HOSTS_CLI_JOB_INPUT_ARGUMENTS_H

#include <argp.h>

#include "hosts/cli/arrays/array.h"
#include "hosts/cli/support/support.h"

typedef struct input_arguments {
  string_list files;      /* NAME=FILE or FILE */
  string_list dimensions; /* NAME=SIZE */
  string_list shapes;     /* NAME=SIZE,SIZE,... */
  uint32_t seed;
} input_arguments;

/* A child parser, whose input is a zeroed input_arguments. */
extern const struct argp INPUT_PARSER;
void free_input_arguments(const input_arguments *arguments);

array_list make_inputs(const input_arguments *arguments, const kiln_signature *signature,
                       const kiln_metadata *metadata);

#endif
