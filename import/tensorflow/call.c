#include "import/tensorflow/call.h"

#include <inttypes.h>

#include "import/tensorflow/variables.h"

enum { MAX_OUTPUTS = 1 << 16 };

static const char *const kind_names[] = {
    [TF_TENSOR] = "a tensor",
    [TF_LIST] = "a tensor list",
    [TF_VARIABLE] = "a variable",
    [TF_TABLE] = "a table",
    [TF_OPAQUE] = "a string with NUL, or another opaque value",
    [TF_DEAD] = "a value that is never computed",
};

static tf_value expect_kind(tf_value value, tf_kind kind) {
  if (value.kind == kind) return value;
  kiln_raise(value.kind == TF_OPAQUE ? KILN_UNSUPPORTED : KILN_INVALID_MODEL,
             "expected %s, but got %s", kind_names[kind], kind_names[value.kind]);
}

tf_value tf_input_value(const tf_call *call, int position) {
  if (position >= 0 && position < call->inputs.count) return call->inputs.items[position];
  kiln_raise(KILN_INVALID_MODEL, "it needs more than its %d inputs", call->inputs.count);
}

tf_value tf_input_of_kind(const tf_call *call, int position, tf_kind kind) {
  return expect_kind(tf_input_value(call, position), kind);
}

kiln_value *tf_as_tensor(tf_call *call, tf_value value) {
  if (tf_is_reference(value)) return tf_read(call, value.variable);
  return expect_kind(value, TF_TENSOR).tensor;
}

kiln_value *tf_input(tf_call *call, int position) {
  return tf_as_tensor(call, tf_input_value(call, position));
}

kiln_value **tf_inputs(tf_call *call, int begin, int end) {
  if (end <= begin) tf_input_value(call, call->inputs.count);
  kiln_value **tensors = KILN_NEW_ARRAY(call->importer->arena, kiln_value *, end - begin);
  for (int i = begin; i < end; i++) {
    tensors[i - begin] = tf_input(call, i);
  }
  return tensors;
}

static const kiln_tensor *known_input(tf_call *call, int position) {
  kiln_value *value = tf_input(call, position);
  if (kiln_literal(value) != NULL) return kiln_literal(value);
  kiln_fix_inputs_of(&call->importer->specializer, call->site.place->region, value);
  kiln_raise(KILN_UNSUPPORTED, "input %d must be known before the model runs", position);
}

kiln_integers tf_constant_integers(tf_call *call, int position) {
  const kiln_tensor *tensor = known_input(call, position);
  if (!kiln_dtype_is(tensor->dtype, KILN_KIND_INTEGER)) {
    kiln_raise(KILN_INVALID_MODEL, "input %d must hold integers, but holds %s", position,
               kiln_dtype_name(tensor->dtype));
  }
  kiln_integers integers = {0};
  for (int64_t i = 0; i < kiln_tensor_count(tensor); i++) {
    kiln_integers_append(&integers, kiln_tensor_element(tensor, i).integer);
  }
  return integers;
}

static void expect_count(int position, int count, int expected) {
  if (count == expected) return;
  kiln_raise(KILN_INVALID_MODEL, "input %d has %d elements instead of %d", position, count,
             expected);
}

int64_t tf_constant_integer(tf_call *call, int position) {
  kiln_integers integers = tf_constant_integers(call, position);
  expect_count(position, integers.count, 1);
  return integers.items[0];
}

/* The number of sizes decides a rank, so it must be known. */
static kiln_size_list size_list(tf_call *call, int position, int64_t lowest) {
  kiln_value *value = tf_input(call, position);
  if (!kiln_shape_is_static(&value->type.shape)) known_input(call, position);
  return kiln_value_as_sizes(call->builder, value, lowest);
}

kiln_shape tf_sizes(tf_call *call, int position, int64_t lowest) {
  kiln_size_list sizes = size_list(call, position, lowest);
  kiln_shape shape = {0};
  for (int i = 0; i < sizes.count; i++) {
    kiln_shape_append(&shape, sizes.items[i]);
  }
  return shape;
}

const kiln_size *tf_size(tf_call *call, int position, int64_t lowest) {
  kiln_size_list sizes = size_list(call, position, lowest);
  expect_count(position, sizes.count, 1);
  return sizes.items[0];
}

void tf_size_pairs(tf_call *call, int position, int rank, kiln_shape *out_before,
                   kiln_shape *out_after) {
  kiln_size_list sizes = size_list(call, position, 0);
  expect_count(position, sizes.count, 2 * rank);
  *out_before = *out_after = (kiln_shape){0};
  for (int i = 0; i < sizes.count; i++) {
    kiln_require(call->builder, kiln_fixed_size(call->builder, 0), KILN_AT_MOST, sizes.items[i],
                 "a margin");
    kiln_shape_append(i % 2 == 0 ? out_before : out_after, sizes.items[i]);
  }
}

int64_t tf_integer(const tf_call *call, const char *name, int64_t fallback) {
  const Kiln__TfValue *value = tf_attribute(call->node, name);
  return value == NULL ? fallback : value->integer;
}

double tf_real(const tf_call *call, const char *name, double fallback) {
  const Kiln__TfValue *value = tf_attribute(call->node, name);
  return value == NULL ? fallback : value->real;
}

bool tf_truth(const tf_call *call, const char *name, bool fallback) {
  const Kiln__TfValue *value = tf_attribute(call->node, name);
  return value == NULL ? fallback : value->truth;
}

const char *tf_text(const tf_call *call, const char *name, const char *fallback) {
  const Kiln__TfValue *value = tf_attribute(call->node, name);
  return value == NULL ? fallback : value->text;
}

int tf_choice(const tf_call *call, const char *name, const char *choices) {
  const char *text = tf_text(call, name, "");
  int position = text[0] == '\0' ? 0 : tf_word_position(choices, text, strlen(text));
  if (position >= 0) return position;
  kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" is \"%s\", but must be one of: %s", name, text,
             choices);
}

kiln_integers tf_integers(const tf_call *call, const char *name) {
  const Kiln__TfValue *value = tf_attribute(call->node, name);
  kiln_integers integers = {0};
  for (size_t i = 0; value != NULL && value->list != NULL && i < value->list->n_integers; i++) {
    kiln_integers_append(&integers, value->list->integers[i]);
  }
  return integers;
}

const Kiln__TfValue *tf_needed_attribute(const tf_node *node, const char *name) {
  const Kiln__TfValue *value = tf_attribute(node, name);
  if (value == NULL) kiln_raise(KILN_INVALID_MODEL, "the attribute \"%s\" is missing", name);
  return value;
}

kiln_dtype tf_type(const tf_call *call, const char *name, kiln_dtype fallback) {
  if (fallback != KILN_NO_DTYPE && tf_attribute(call->node, name) == NULL) return fallback;
  return tf_dtype(tf_needed_attribute(call->node, name)->type);
}

int tf_output_count(const tf_call *call, const char *name) {
  int64_t count = tf_needed_attribute(call->node, name)->integer;
  if (count >= 0 && count <= MAX_OUTPUTS) return (int)count;
  kiln_raise(KILN_INVALID_MODEL, "\"%s\" must be from 0 to %d, but is %" PRId64, name, MAX_OUTPUTS,
             count);
}

void tf_give_value(tf_call *call, tf_value value) {
  KILN_APPEND(call->importer->arena, &call->outputs, value);
}

void tf_give(tf_call *call, kiln_value *tensor) {
  tf_give_value(call, (tf_value){TF_TENSOR, tensor});
}

kiln_value *tf_give_opaque(tf_call *call) {
  tf_give_value(call, (tf_value){TF_OPAQUE});
  return NULL;
}
