#include "hosts/cli/job/input_arguments.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hosts/cli/arrays/array.h"
#include "hosts/cli/arrays/files.h"

enum { DIMENSION = 0x100, SHAPE, SEED };

static const struct argp_option OPTIONS[] = {
    {"input", 'i', "[NAME=]FILE", 0, "Read a .npy or .npz file; without any, inputs are random"},
    {"dim", DIMENSION, "NAME=SIZE", 0, "A named size of the random inputs (default 1)"},
    {"shape", SHAPE, "NAME=SIZES", 0, "The whole shape of a random input, as x=1,3,224,224"},
    {"seed", SEED, "NUMBER", 0, "The seed of the random inputs (default 0)"},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
  input_arguments *arguments = state->input;
  switch (key) {
    case 'i':
      push_string(&arguments->files, value);
      return 0;
    case DIMENSION:
    case SHAPE:
      if (strchr(value, '=') == NULL) argp_error(state, "expected NAME=SIZE, got \"%s\"", value);
      push_string(key == SHAPE ? &arguments->shapes : &arguments->dimensions, value);
      return 0;
    case SEED:
      arguments->seed = parse_integer("--seed", value, 0, UINT32_MAX);
      return 0;
    case ARGP_KEY_END:
      if (arguments->files.count > 0 && arguments->dimensions.count + arguments->shapes.count > 0) {
        argp_error(state,
                   "--dim and --shape are for random inputs; with --input, the files decide");
      }
      return 0;
    default:
      return ARGP_ERR_UNKNOWN;
  }
}

const struct argp INPUT_PARSER = {OPTIONS, parse_option};

void free_input_arguments(const input_arguments *arguments) {
  free(arguments->files.items);
  free(arguments->dimensions.items);
  free(arguments->shapes.items);
}

/* What follows "NAME=" in a setting, or NULL. A name may itself hold an equals sign. */
static const char *value_for(const char *setting, const char *name) {
  if (name == NULL) return NULL;
  size_t length = strlen(name);
  return strncmp(setting, name, length) == 0 && setting[length] == '=' ? setting + length + 1
                                                                       : NULL;
}

static const char *last_value_for(const string_list *settings, const char *name) {
  for (size_t i = settings->count; i > 0; i--) {
    const char *value = value_for(settings->items[i - 1], name);
    if (value != NULL) return value;
  }
  return NULL;
}

static void read_setting(const char *setting, const kiln_signature *signature,
                         const kiln_metadata *metadata, array_list *inputs) {
  for (size_t i = 0; i < signature->input_count; i++) {
    const char *path = value_for(setting, signature->inputs[i].name);
    if (path == NULL) continue;
    push_array(inputs, read_one_input(path, signature->inputs[i].name));
    return;
  }
  const char *equals = strchr(setting, '=');
  if (equals == NULL || access(setting, F_OK) == 0) {
    read_all_inputs(setting, signature, metadata, inputs);
    return;
  }
  /* The session knows other spellings of its names, and reports those that it does not. */
  char *name = format_text("%.*s", (int)(equals - setting), setting);
  push_array(inputs, read_one_input(equals + 1, name));
  free(name);
}

static void push_new_string(string_list *list, const char *item) {
  for (size_t i = 0; i < list->count; i++) {
    if (strcmp(list->items[i], item) == 0) return;
  }
  push_string(list, item);
}

static void check_names(const char *option, const string_list *settings, const string_list *names) {
  for (size_t i = 0; i < settings->count; i++) {
    bool is_known = false;
    char *known = NULL;
    for (size_t j = 0; j < names->count; j++) {
      is_known |= value_for(settings->items[i], names->items[j]) != NULL;
      append_text(&known, "%s%s", j == 0 ? "" : ", ", names->items[j]);
    }
    if (!is_known) {
      fail("%s %s: the model has no such name; it has: %s", option, settings->items[i],
           known == NULL ? "none" : known);
    }
    free(known);
  }
}

static void check_settings(const input_arguments *arguments, const kiln_signature *signature) {
  string_list input_names = {0};
  string_list size_names = {0};
  for (size_t i = 0; i < signature->input_count; i++) {
    const kiln_port *port = &signature->inputs[i];
    push_string(&input_names, port->name);
    for (int axis = 0; axis < port->rank; axis++) {
      if (port->dimension_names[axis]) push_new_string(&size_names, port->dimension_names[axis]);
    }
  }
  check_names("--shape", &arguments->shapes, &input_names);
  check_names("--dim", &arguments->dimensions, &size_names);
  free(input_names.items);
  free(size_names.items);
}

static int parse_shape(const char *text, int64_t *shape) {
  char *sizes = format_text("%s", text);
  char *rest = NULL;
  int rank = 0;
  for (char *size = strtok_r(sizes, ",x", &rest); size; size = strtok_r(NULL, ",x", &rest)) {
    if (rank == MAX_RANK) fail("--shape: expected at most %d sizes", MAX_RANK);
    shape[rank++] = parse_integer("--shape", size, 0, INT32_MAX);
  }
  free(sizes);
  return rank;
}

static int choose_shape(const input_arguments *arguments, const kiln_port *port, int64_t *shape) {
  const char *whole = last_value_for(&arguments->shapes, port->name);
  if (whole != NULL) return parse_shape(whole, shape);
  if (port->rank < 0) fail("input \"%s\" has no fixed rank; give it a --shape", port->name);
  for (int axis = 0; axis < port->rank; axis++) {
    const char *size = last_value_for(&arguments->dimensions, port->dimension_names[axis]);
    shape[axis] = port->shape[axis] >= 0 ? port->shape[axis] : 1;
    if (size != NULL) shape[axis] = parse_integer("--dim", size, 0, INT32_MAX);
  }
  return port->rank;
}

/* Values that most models accept. Floats are positive, for logarithms and roots. Bytes are taken
   for pixels, and other integers for indices, of which 0 and 1 are the likeliest to be in range.
   A mask hides nothing, and a lone integer, which tends to be a count, is 1. Strings stay empty. */
static void fill_randomly(const kiln_array *array, unsigned short generator[3]) {
  const double least_float = 1.0 / 1024;
  size_t count = array->dtype == KILN_STRING ? 0 : count_elements(array);
  bool is_ones = strcasestr(array->name, "mask") != NULL || (count == 1 && !is_float(array->dtype));
  int integer_limit = array->dtype == KILN_U8 ? UINT8_MAX + 1 : 2;
  for (size_t i = 0; i < count; i++) {
    double uniform = erand48(generator);
    double value = is_float(array->dtype) ? least_float + uniform * (1 - least_float)
                                          : (int)(uniform * integer_limit);
    write_element(array, i, is_ones ? 1 : value);
  }
}

static array_list make_random(const input_arguments *arguments, const kiln_signature *signature) {
  check_settings(arguments, signature);
  array_list inputs = {allocate(signature->input_count, sizeof(kiln_array)),
                       signature->input_count};
  const unsigned short low_bits = 0x330E; /* As srand48 sets them. */
  unsigned short generator[3] = {low_bits, arguments->seed, arguments->seed >> 16};
  for (size_t i = 0; i < inputs.count; i++) {
    const kiln_port *port = &signature->inputs[i];
    int64_t shape[MAX_RANK];
    int rank = choose_shape(arguments, port, shape);
    inputs.arrays[i] = make_array(port->name, port->dtype, rank, shape);
    fill_randomly(&inputs.arrays[i], generator);
    fputs("random input ", stderr);
    print_type(stderr, &inputs.arrays[i]);
    fputc('\n', stderr);
  }
  return inputs;
}

array_list make_inputs(const input_arguments *arguments, const kiln_signature *signature,
                       const kiln_metadata *metadata) {
  if (arguments->files.count == 0) return make_random(arguments, signature);
  array_list inputs = {0};
  for (size_t i = 0; i < arguments->files.count; i++) {
    read_setting(arguments->files.items[i], signature, metadata, &inputs);
  }
  return inputs;
}
