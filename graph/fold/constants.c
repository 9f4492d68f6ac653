#include "graph/fold/constants.h"

#include "base/integer.h"
#include "graph/fold/halves.h"
#include "graph/primitives.h"

enum { MAX_GROWTH = 2 };

/* The evaluator is plain C, and this many steps take it some seconds. */
#define MAX_FOLDED_STEPS 2e9

bool kiln_succeeded(kiln_status *status) {
  if (status == NULL) return true;
  kiln_status_destroy(status);
  return false;
}

bool kiln_is_evaluable(const kiln_node *node) {
  if (node->op == KILN_OP_CONSTANT || node->op == KILN_OP_SWITCH) return false;
  if (kiln_op_has(node->op, KILN_BINDS) || kiln_op_has(node->op, KILN_STATEFUL)) return false;
  return kiln_dtype_is(node->results[0].type.dtype, KILN_KIND_DATA) && !kiln_computes_halves(node);
}

bool kiln_widens_matrix(const kiln_node *node) {
  if (node->op == KILN_OP_DEQUANTIZE_BLOCKS) return true;
  if (node->op != KILN_OP_CAST) return false;
  const kiln_tensor *literal = kiln_literal(kiln_operand(node, 0));
  return literal != NULL && literal->rank >= 2 && kiln_dtype_bits(literal->dtype) < 32 &&
         kiln_dtype_bits(literal->dtype) < kiln_dtype_bits(node->attributes->dtype);
}

static bool has_only_constant_inputs(const kiln_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    if (kiln_literal(kiln_operand(node, i)) == NULL) return false;
  }
  return !kiln_attributes_mention_symbols(node->attributes);
}

/* Hands out the source's axes to the view's, last first. An axis of the view may span several of
   the source's only if they follow each other in memory. */
static bool restride(const kiln_tensor *source, kiln_tensor *view) {
  int source_axis = source->rank;
  int64_t unassigned = 1;
  int64_t stride = 1;
  for (int axis = view->rank - 1; axis >= 0; axis--) {
    while (unassigned % view->extents[axis] != 0) {
      source_axis--;
      if (source->extents[source_axis] == 1) continue;
      if (unassigned == 1) stride = source->strides[source_axis];
      if (source->strides[source_axis] != stride * unassigned) return false;
      unassigned *= source->extents[source_axis];
    }
    view->strides[axis] = stride;
    stride *= view->extents[axis];
    unassigned /= view->extents[axis];
  }
  return true;
}

static void slice_strides(const kiln_attributes *slice, const kiln_tensor *source,
                          kiln_tensor *view) {
  int64_t first = 0;
  for (int axis = 0; axis < view->rank; axis++) {
    int64_t offset = 0;
    kiln_size_is_constant(slice->offsets.sizes[axis], &offset);
    first += offset * source->strides[axis];
    if (view->extents[axis] == 1) continue;
    view->strides[axis] = source->strides[axis] * slice->strides.items[axis];
  }
  view->data = (char *)source->data + first * (int64_t)kiln_dtype_bytes(source->dtype);
}

kiln_value *kiln_fold_view(kiln_builder *builder, const kiln_node *node) {
  if (!kiln_op_has(node->op, KILN_VIEW) || node->op == KILN_OP_BROADCAST) return NULL;
  kiln_tensor view;
  if (!has_only_constant_inputs(node) ||
      !kiln_succeeded(kiln_type_evaluate(&node->results[0].type, NULL, &view))) {
    return NULL;
  }
  const kiln_tensor *source = kiln_literal(kiln_operand(node, 0));
  view.data = source->data;
  view.buffer = source->buffer;
  if (kiln_tensor_count(&view) == 0) return kiln_constant(builder, &view);

  if (node->op == KILN_OP_RESHAPE && !restride(source, &view)) return NULL;
  if (node->op == KILN_OP_SLICE) slice_strides(node->attributes, source, &view);
  for (int axis = 0; node->op == KILN_OP_TRANSPOSE && axis < view.rank; axis++) {
    view.strides[axis] = source->strides[node->attributes->axes.items[axis]];
  }
  return kiln_constant(builder, &view);
}

static double steps_for_each_element(const kiln_node *node) {
  double steps = 1;
  for (int i = 0; i < node->attributes->window.count; i++) {
    steps *= (double)node->attributes->window.items[i];
  }
  if (!kiln_op_has(node->op, KILN_CONTRACTION)) return steps;
  const kiln_tensor *weights = kiln_literal(kiln_operand(node, 1));
  for (int axis = node->op == KILN_OP_DOT ? weights->rank - 2 : 0; axis < weights->rank - 1;
       axis++) {
    steps *= (double)weights->extents[axis];
  }
  return steps;
}

static bool repeats_elements(const kiln_tensor *tensor) {
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->strides[axis] == 0 && tensor->extents[axis] > 1) return true;
  }
  return false;
}

int64_t kiln_folding_bytes_within(const kiln_node *node, int64_t small_bytes) {
  if (!kiln_is_evaluable(node) || !has_only_constant_inputs(node)) return -1;
  int64_t operand_bytes = 0;
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_tensor *operand = kiln_literal(kiln_operand(node, i));
    int64_t bytes = (int64_t)kiln_tensor_bytes(operand);
    /* It is a broadcast in all but name, and the evaluator would need it written out. */
    if (bytes > KILN_SMALL_CONSTANT_BYTES && repeats_elements(operand)) return -1;
    operand_bytes += bytes;
  }
  int64_t result_bytes = 0;
  for (int i = 0; i < node->result_count; i++) {
    kiln_tensor result;
    if (!kiln_succeeded(kiln_type_evaluate(&node->results[i].type, NULL, &result))) return -1;
    double steps = (double)kiln_tensor_count(&result) * steps_for_each_element(node);
    if (steps > MAX_FOLDED_STEPS) return -1;
    result_bytes += (int64_t)kiln_tensor_bytes(&result);
  }
  int64_t limit = kiln_larger(small_bytes, MAX_GROWTH * operand_bytes);
  return result_bytes <= limit ? result_bytes : -1;
}

int64_t kiln_folding_bytes(const kiln_node *node) {
  return kiln_folding_bytes_within(node, KILN_SMALL_CONSTANT_BYTES);
}

typedef struct evaluation {
  kiln_builder *builder;
  const kiln_node *node;
  kiln_tensor *tensors; /* The operands, then the results. */
  kiln_value_list constants;
} evaluation;

static void evaluate(void *context) {
  evaluation *work = context;
  const kiln_node *node = work->node;
  kiln_module *module = kiln_builder_module(work->builder);
  kiln_tensor *results = work->tensors + node->operands.count;
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_tensor *operand = kiln_literal(kiln_operand(node, i));
    kiln_raise_if_error(kiln_tensor_make_dense(operand, &work->tensors[i]));
  }
  for (int i = 0; i < node->result_count; i++) {
    kiln_raise_if_error(kiln_type_evaluate(&node->results[i].type, NULL, &results[i]));
    kiln_raise_if_error(kiln_tensor_allocate(&results[i]));
  }
  kiln_raise_if_error(module->evaluate(kiln_operation_of(node), work->tensors, results));
  for (int i = 0; i < node->result_count; i++) {
    KILN_APPEND(&module->scratch, &work->constants, kiln_constant(work->builder, &results[i]));
  }
}

kiln_value_list kiln_fold_constants(kiln_builder *builder, const kiln_node *node) {
  kiln_module *module = kiln_builder_module(builder);
  if (module->evaluate == NULL) return (kiln_value_list){0};
  int count = node->operands.count + node->result_count;
  evaluation work = {builder, node, KILN_NEW_ARRAY(&module->scratch, kiln_tensor, count)};
  bool is_folded = kiln_succeeded(kiln_attempt(evaluate, &work));
  for (int i = 0; i < count; i++) {
    kiln_buffer_release(work.tensors[i].buffer);
  }
  return is_folded ? work.constants : (kiln_value_list){0};
}

kiln_value *kiln_fold_now(kiln_builder *builder, kiln_value *value) {
  const kiln_node *node = value->node;
  if (kiln_op_has(node->op, KILN_VIEW)) {
    kiln_value *viewed = kiln_fold_now(builder, kiln_operand(node, 0));
    if (viewed != kiln_operand(node, 0)) {
      value = kiln_build(builder, node->op, &viewed, 1, node->attributes);
    }
  }
  if (!kiln_is_evaluable(value->node) || !has_only_constant_inputs(value->node)) return value;
  kiln_value_list constants = kiln_fold_constants(builder, value->node);
  return constants.count == 0 ? value : constants.items[0];
}

bool kiln_lies_within(const kiln_value *value, double least, double most) {
  const kiln_tensor *literal = kiln_literal(value);
  if (literal == NULL) return false;
  bool is_real = kiln_dtype_is(literal->dtype, KILN_KIND_FLOAT);
  kiln_tensor stored = kiln_tensor_without_repeats(literal);
  for (int64_t i = 0; i < kiln_tensor_count(&stored); i++) {
    kiln_scalar element = kiln_tensor_element(&stored, i);
    double number = is_real ? element.real : (double)element.integer;
    if (!(number >= least && number <= most)) return false;
  }
  return true;
}
