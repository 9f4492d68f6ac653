#include "import/onnx/node.h"

#include <inttypes.h>
#include <stdio.h>

#include "import/onnx/scope.h"

/* Inputs and outputs */

kiln_value *onnx_optional_input(const onnx_node *node, int position) {
  if (position >= node->input_count || node->inputs[position].kind == ONNX_ABSENT) return NULL;
  if (node->inputs[position].kind != ONNX_TENSOR) {
    kiln_raise(KILN_INVALID_MODEL, "input %d must be a tensor, but is a sequence", position);
  }
  return node->inputs[position].tensor;
}

kiln_value *onnx_input(const onnx_node *node, int position) {
  kiln_value *input = onnx_optional_input(node, position);
  if (input == NULL) kiln_raise(KILN_INVALID_MODEL, "input %d is missing", position);
  return input;
}

kiln_value *onnx_filled_input(kiln_builder *builder, const onnx_node *node, int position) {
  kiln_value *input = onnx_optional_input(node, position);
  if (input == NULL) return NULL;
  return kiln_size_is(kiln_shape_count(kiln_builder_sizes(builder), &input->type.shape), 0) ? NULL
                                                                                            : input;
}

kiln_value_list onnx_inputs_from(kiln_builder *builder, const onnx_node *node, int first) {
  kiln_value_list inputs = {0};
  for (int i = first; i < node->input_count; i++) {
    KILN_APPEND(kiln_scratch(builder), &inputs, onnx_input(node, i));
  }
  return inputs;
}

void onnx_refuse_input(const onnx_node *node, int position, const char *name) {
  if (onnx_optional_input(node, position) == NULL) return;
  kiln_raise(KILN_UNSUPPORTED, "the input \"%s\" is not supported", name);
}

void onnx_refuse_flag(const onnx_node *node, const char *name) {
  if (onnx_integer(node, name, 0) <= 0) return;
  kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" is not supported", name);
}

bool onnx_has_output(const onnx_node *node, int position) {
  if (position >= node->output_count) return false;
  return node->output_names == NULL || node->output_names[position][0] != '\0';
}

void onnx_set_output(onnx_node *node, int position, kiln_value *tensor) {
  if (position < node->output_count) node->outputs[position] = onnx_tensor(tensor);
}

/* Values that a decomposition needs */

void onnx_defer(const onnx_node *node, const kiln_value *value, const char *subject) {
  if (node->scope != NULL) onnx_fix_inputs_of(node->scope, value);
  kiln_raise(KILN_UNSUPPORTED, "%s must be a constant, or follow from shapes and small inputs",
             subject);
}

static const kiln_tensor *known_input(const onnx_node *node, int position) {
  const kiln_value *input = onnx_input(node, position);
  if (kiln_literal(input) != NULL) return kiln_literal(input);
  char subject[sizeof "input -2147483648"];
  (void)snprintf(subject, sizeof subject, "input %d", position);
  onnx_defer(node, input, subject);
}

static const kiln_tensor *known_of_kind(const onnx_node *node, int position,
                                        kiln_dtype_kind kinds) {
  const kiln_tensor *tensor = known_input(node, position);
  if (kiln_dtype_is(tensor->dtype, kinds)) return tensor;
  kiln_raise(KILN_INVALID_MODEL, "input %d must hold %s, but holds %s", position,
             kinds == KILN_KIND_FLOAT ? "floats" : "integers", kiln_dtype_name(tensor->dtype));
}

static kiln_scalar known_scalar(const onnx_node *node, int position, kiln_dtype_kind kinds) {
  const kiln_tensor *tensor = known_of_kind(node, position, kinds);
  if (kiln_tensor_count(tensor) == 1) return kiln_tensor_element(tensor, 0);
  kiln_raise(KILN_INVALID_MODEL, "input %d must have 1 element, but has %" PRId64, position,
             kiln_tensor_count(tensor));
}

int64_t onnx_known_integer(const onnx_node *node, int position) {
  return known_scalar(node, position, KILN_KIND_BITS).integer;
}

double onnx_known_real(const onnx_node *node, int position) {
  return known_scalar(node, position, KILN_KIND_FLOAT).real;
}

int64_t onnx_known_size(kiln_builder *builder, const onnx_node *node, const kiln_size *size) {
  int64_t constant;
  if (kiln_size_is_constant(size, &constant)) return constant;
  kiln_arena *scratch = kiln_scratch(builder);
  onnx_defer(node, kiln_size_value(builder, size, KILN_I64),
             kiln_format(scratch, "the size %s", kiln_size_text(scratch, size)));
}

int64_t onnx_size_by_cases(kiln_builder *builder, const onnx_node *node, const kiln_size *size) {
  bool is_open = !kiln_size_is_constant(size, NULL) && node->scope != NULL &&
                 onnx_fix_or_leave_to_run(node->scope, kiln_size_value(builder, size, KILN_I64));
  if (!is_open) return onnx_known_size(builder, node, size);
  node->scope->import->open_size = size;
  kiln_raise(KILN_UNSUPPORTED, "the size %s depends on data",
             kiln_size_text(kiln_scratch(builder), size));
}

kiln_value *onnx_sized_input(kiln_builder *builder, const onnx_node *node, int position) {
  /* Such an input has a number or two for each axis of a tensor whose rank may be open. */
  enum { MAX_CASES = 2 * KILN_MAX_RANK };
  kiln_value *input = onnx_input(node, position);
  for (int axis = 0; axis < kiln_rank(input); axis++) {
    const kiln_size *size = kiln_dimension(input, axis);
    if (size->bounds.low > MAX_CASES && !kiln_size_is_constant(size, NULL)) {
      kiln_raise(KILN_UNSUPPORTED, "input %d has over %d elements, and their number is not fixed",
                 position, MAX_CASES);
    }
    onnx_size_by_cases(builder, node, size);
  }
  return input;
}

kiln_integers onnx_known_integers(const onnx_node *node, const char *name, int position) {
  if (onnx_optional_input(node, position) == NULL) return onnx_integers(node, name);
  const kiln_tensor *tensor = known_of_kind(node, position, KILN_KIND_INTEGER);
  kiln_integers integers = {0};
  for (int64_t i = 0; i < kiln_tensor_count(tensor); i++) {
    kiln_integers_append(&integers, kiln_tensor_element(tensor, i).integer);
  }
  return integers;
}

kiln_integers onnx_known_axes(const onnx_node *node, int position, int fallback_count, int rank) {
  kiln_integers axes = onnx_known_integers(node, "axes", position);
  if (axes.count == 0) axes = kiln_axis_range(0, fallback_count);
  return kiln_axes(&axes, rank);
}

kiln_value *onnx_attribute_or_input(kiln_builder *builder, const onnx_node *node, const char *name,
                                    int position) {
  if (onnx_optional_input(node, position) != NULL) return onnx_sized_input(builder, node, position);
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  return attribute == NULL ? NULL : onnx_attribute_value(builder, attribute);
}

/* Attributes */

/* Of several with one name the first counts, as a caller's does before a function's default. */
const onnx_attribute *onnx_find_attribute(const onnx_node *node, const char *name) {
  const onnx_attribute *first = NULL;
  for (int i = 0; i < node->attributes.count; i++) {
    onnx_attribute *attribute = &node->attributes.items[i];
    if (strcmp(attribute->name, name) != 0) continue;
    attribute->is_read = true;
    if (first == NULL) first = attribute;
  }
  return first;
}

void onnx_ignore(const onnx_node *node, const char *name) {
  onnx_find_attribute(node, name);
}

static void expect_attribute(bool holds, const char *name, const char *expectation) {
  if (!holds) kiln_raise(KILN_INVALID_MODEL, "the attribute \"%s\" must be %s", name, expectation);
}

int64_t onnx_integer(const onnx_node *node, const char *name, int64_t fallback) {
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  if (attribute == NULL) return fallback;
  expect_attribute(attribute->integers != NULL && attribute->count == 1, name, "an integer");
  return attribute->integers[0];
}

int64_t onnx_required_integer(const onnx_node *node, const char *name) {
  expect_attribute(onnx_find_attribute(node, name) != NULL, name, "given");
  return onnx_integer(node, name, 0);
}

int onnx_count(const onnx_node *node, const char *name) {
  int64_t count = onnx_required_integer(node, name);
  expect_attribute(count > 0 && count <= INT32_MAX, name, "a positive 32-bit integer");
  return (int)count;
}

bool onnx_flag(const onnx_node *node, const char *name) {
  return onnx_integer(node, name, 0) != 0;
}

double onnx_real(const onnx_node *node, const char *name, double fallback) {
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  if (attribute == NULL) return fallback;
  expect_attribute(attribute->reals != NULL && attribute->count == 1, name, "a float");
  return attribute->reals[0];
}

const char *onnx_text(const onnx_node *node, const char *name, const char *fallback) {
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  if (attribute == NULL) return fallback;
  expect_attribute(attribute->texts != NULL && attribute->count == 1, name, "a string");
  return attribute->texts[0];
}

const onnx_graph *onnx_subgraph(const onnx_node *node, const char *name) {
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  expect_attribute(attribute != NULL && attribute->graph != NULL, name, "a graph");
  return attribute->graph;
}

int onnx_choice(const onnx_node *node, const char *name, const char *const *choices) {
  const char *text = onnx_text(node, name, choices[0]);
  for (int i = 0; choices[i] != NULL; i++) {
    if (strcmp(text, choices[i]) == 0) return i;
  }
  kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" has the unknown value \"%s\"", name, text);
}

int onnx_axis(const onnx_node *node, int64_t fallback, int rank) {
  return kiln_axis(onnx_integer(node, "axis", fallback), rank);
}

kiln_dtype onnx_dtype_attribute(const onnx_node *node, const char *name, kiln_dtype fallback) {
  int64_t number = onnx_integer(node, name, 0);
  return number == 0 ? fallback : onnx_dtype(number);
}

kiln_integers onnx_integers(const onnx_node *node, const char *name) {
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  int count = attribute == NULL ? 0 : attribute->count;
  return onnx_integer_range(node, name, 0, count, count, 0);
}

kiln_integers onnx_integer_range(const onnx_node *node, const char *name, int first, int count,
                                 int total, int64_t fallback) {
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  bool is_given = attribute != NULL && attribute->count > 0;
  expect_attribute(!is_given || attribute->integers != NULL, name, "a list of integers");
  if (is_given && attribute->count != total) {
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"%s\" must have %d integers, but has %d", name,
               total, attribute->count);
  }
  kiln_integers integers = {0};
  for (int i = first; i < first + count; i++) {
    kiln_integers_append(&integers, is_given ? attribute->integers[i] : fallback);
  }
  return integers;
}

kiln_value *onnx_attribute_value(kiln_builder *builder, const onnx_attribute *attribute) {
  if (attribute->tensor != NULL) return kiln_constant(builder, attribute->tensor);
  expect_attribute(attribute->graph == NULL, attribute->name, "a tensor or a list");
  if (attribute->texts != NULL)
    kiln_raise(KILN_UNSUPPORTED, "strings are supported only in a whole model");
  bool is_real = attribute->reals != NULL;
  int64_t count = attribute->count;
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_tensor_describe(is_real ? KILN_F32 : KILN_I64, 1, &count, &tensor));
  tensor.data = is_real ? (void *)attribute->reals : (void *)attribute->integers;
  return kiln_constant(builder, &tensor);
}

kiln_dtype onnx_dtype(int64_t number) {
  static const kiln_dtype dtypes[] = {
      [1] = KILN_F32,  [2] = KILN_U8,   [3] = KILN_I8,     [4] = KILN_U16,  [5] = KILN_I16,
      [6] = KILN_I32,  [7] = KILN_I64,  [8] = KILN_STRING, [9] = KILN_BOOL, [10] = KILN_F16,
      [11] = KILN_F64, [12] = KILN_U32, [13] = KILN_U64,   [16] = KILN_BF16};
  static const char *const others[] = {
      [14] = "complex64",  [15] = "complex128",     [17] = "float8e4m3fn", [18] = "float8e4m3fnuz",
      [19] = "float8e5m2", [20] = "float8e5m2fnuz", [21] = "uint4",        [22] = "int4",
      [23] = "float4e2m1", [24] = "float8e8m0",     [25] = "uint2",        [26] = "int2"};
  if (number > 0 && number < KILN_COUNT_OF(dtypes) && dtypes[number] != KILN_NO_DTYPE) {
    return dtypes[number];
  }
  if (number > 0 && number < KILN_COUNT_OF(others)) {
    kiln_raise(KILN_UNSUPPORTED, "the type %s is not supported", others[number]);
  }
  kiln_raise(KILN_UNSUPPORTED, "the element type numbered %" PRId64 " is not supported", number);
}
