/* kiln compile */
#include "hosts/cli/commands/commands.h"
#include "hosts/cli/job/input_arguments.h"
#include "hosts/cli/job/model_arguments.h"

typedef struct compile_arguments {
  model_arguments model;
  input_arguments inputs;
  const char *path;
} compile_arguments;

static error_t parse_option(int key, char *value, struct argp_state *state) {
  compile_arguments *arguments = state->input;
  switch (key) {
    case ARGP_KEY_INIT:
      state->child_inputs[0] = &arguments->model;
      state->child_inputs[1] = &arguments->inputs;
      return 0;
    case 'o':
      arguments->path = value;
      return 0;
    case ARGP_KEY_END:
      if (arguments->path == NULL) argp_error(state, "expected -o FILE");
      if (arguments->model.signature != NULL) {
        argp_error(state, "--signature: the file holds all signatures, so choose one as it runs");
      }
      return 0;
    default:
      return ARGP_ERR_UNKNOWN;
  }
}

/* Inputs are made from the model's signature, which takes a session, but no code. */
static array_list given_inputs(const compile_arguments *arguments) {
  const input_arguments *inputs = &arguments->inputs;
  if (inputs->files.count + inputs->shapes.count + inputs->dimensions.count == 0) {
    return (array_list){0};
  }
  kiln_session *session;
  check(open_model(&arguments->model, "--target_cpu=host --always_defer_compilation", &session));
  array_list arrays =
      make_inputs(inputs, find_signature(session, NULL), kiln_session_metadata(session));
  kiln_session_destroy(session);
  return arrays;
}

void compile_command(int argument_count, char **argument_list) {
  const struct argp_option options[] = {{"output-file", 'o', "FILE", 0, "The file to write"}, {0}};
  const struct argp_child children[] = {{model_parser()}, {&INPUT_PARSER}, {0}};
  const struct argp parser = {
      options, parse_option, NULL,
      "Compiles a model to one file, which `run --compiled` and kiln.load_compiled start at once. "
      "Inputs are needed only by a model that is imported for each signature.",
      children};
  compile_arguments arguments = {0};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);

  array_list inputs = given_inputs(&arguments);
  kiln_session_options session_options = options_of(&arguments.model, arguments.model.flags);
  check(kiln_compile(arguments.model.path, &session_options, inputs.arrays, inputs.count,
                     arguments.path));
  free_arrays(&inputs);
  free_input_arguments(&arguments.inputs);
  free_model_arguments(&arguments.model);
}
