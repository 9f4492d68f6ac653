/* Makes a fixed batch size a symbol, so that a proof can be tried.

   Axes that the primitives tie together form classes, and a reshape leads from one class to the
   next. Those that an input's axis reaches are scaled by the symbol. This is only a guess, but a
   safe one: at the fixed size the copy is the function itself, and the proof speaks for the rest.
 */
#include <inttypes.h>

#include "graph/batch/prover.h"
#include "graph/copy.h"
#include "graph/primitives.h"

/* A reshape may also be reached from its result, which takes another round. */
enum { RESHAPE_ROUNDS = 3 };

typedef struct axis_class {
  struct axis_class *parent;
  /* If the class has the batch, its positions are [outer, batch, inner]; else this is NULL. */
  const kiln_size *outer;
} axis_class;

typedef struct loosening {
  kiln_arena *arena;
  axis_class **classes; /* By value id, then by axis. */
  kiln_node_list reshapes;
  int64_t rows;
  const kiln_size *batch;
} loosening;

static axis_class *class_of(const loosening *state, const kiln_value *value, int axis) {
  axis_class **axes = &state->classes[value->id];
  if (*axes == NULL) *axes = KILN_NEW_ARRAY(state->arena, axis_class, kiln_rank(value));
  axis_class *found = &(*axes)[axis];
  for (; found->parent != NULL; found = found->parent) {
    if (found->parent->parent != NULL) found->parent = found->parent->parent;
  }
  return found;
}

/* Classes */

static void tie(loosening *state, const kiln_value *first, int first_axis, const kiln_value *second,
                int second_axis) {
  if (second_axis < 0 || second_axis >= kiln_rank(second)) return;
  if (kiln_dimension(first, first_axis) != kiln_dimension(second, second_axis)) return;
  axis_class *older = class_of(state, first, first_axis);
  axis_class *newer = class_of(state, second, second_axis);
  if (older != newer) newer->parent = older;
}

static void tie_all(loosening *state, const kiln_value *first, const kiln_value *second) {
  for (int axis = 0; axis < kiln_rank(first); axis++) {
    tie(state, first, axis, second, axis);
  }
}

static void tie_operands(loosening *state, const kiln_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    const kiln_value *target = node->op == KILN_OP_SCATTER ? kiln_operand(node, 1) : node->results;
    for (int axis = 0; operand != target && axis < kiln_rank(operand); axis++) {
      tie(state, operand, axis, target, kiln_carried_axis(node, i, axis));
    }
  }
  if (node->op == KILN_OP_SCATTER) tie_all(state, kiln_operand(node, 0), node->results);
  if (node->op == KILN_OP_TOP_K) tie_all(state, &node->results[0], &node->results[1]);
}

static void tie_function(loosening *state, const kiln_function *function);

static void tie_region(loosening *state, const kiln_node *node, const kiln_function *region) {
  bool is_loop = node->op == KILN_OP_WHILE;
  for (int i = 0; i < region->inputs.count; i++) {
    tie_all(state, kiln_operand(node, i + 1), region->inputs.items[i]);
  }
  tie_function(state, region);
  for (int i = 0; i < node->result_count; i++) {
    tie_all(state, region->outputs.items[is_loop ? i + 1 : i], &node->results[i]);
    if (is_loop) tie_all(state, region->inputs.items[i], &node->results[i]);
  }
}

static void tie_function(loosening *state, const kiln_function *function) {
  for (int i = 0; i < function->nodes.count; i++) {
    kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_RESHAPE) KILN_APPEND(state->arena, &state->reshapes, node);
    for (int j = 0; j < node->regions.count; j++) {
      tie_region(state, node, node->regions.items[j]);
    }
    tie_operands(state, node);
  }
}

/* Reshapes */

static int batch_axis(const loosening *state, const kiln_value *value) {
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (class_of(state, value, axis)->outer != NULL) return axis;
  }
  return KILN_NO_BATCH_AXIS;
}

/* A reshape keeps the number of elements that the batch is repeated for. */
static void cross(loosening *state, const kiln_value *from, const kiln_value *to) {
  kiln_size_pool *pool = state->batch->pool;
  int known = batch_axis(state, from);
  if (known == KILN_NO_BATCH_AXIS || batch_axis(state, to) != KILN_NO_BATCH_AXIS) return;
  const kiln_size *outer = kiln_size_multiply(kiln_shape_product(pool, &from->type.shape, 0, known),
                                              class_of(state, from, known)->outer);
  for (int axis = 0; outer != NULL && axis < kiln_rank(to); axis++) {
    const kiln_size *extent = kiln_dimension(to, axis);
    if (kiln_size_exact_quotient(extent, kiln_size_times(outer, state->rows)) != NULL) {
      class_of(state, to, axis)->outer = outer;
      return;
    }
    outer = kiln_size_exact_quotient(outer, extent);
  }
}

/* The copy */

static kiln_type loose_type(const loosening *state, const kiln_value *value) {
  kiln_type type = value->type;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (class_of(state, value, axis)->outer == NULL) continue;
    const kiln_size **size = &type.shape.sizes[axis];
    *size = kiln_size_multiply(kiln_size_floor_over(*size, state->rows), state->batch);
  }
  return type;
}

static bool is_same_along(const kiln_tensor *tensor, int axis) {
  kiln_tensor stored = kiln_tensor_without_repeats(tensor);
  kiln_tensor repeated = stored;
  repeated.strides[axis] = 0;
  for (int64_t i = 0; i < kiln_tensor_count(&stored); i++) {
    if (memcmp(kiln_tensor_address(&stored, i), kiln_tensor_address(&repeated, i),
               kiln_dtype_bytes(stored.dtype)) != 0) {
      return false;
    }
  }
  return true;
}

/* What was a broadcast along the batch, such as a first state, may have been folded. */
static kiln_value *unfold(const loosening *state, kiln_builder *builder,
                          const kiln_node *constant) {
  int axis = batch_axis(state, constant->results);
  kiln_tensor one_row = *constant->attributes->literal;
  if (!is_same_along(&one_row, axis)) {
    kiln_raise(KILN_UNSUPPORTED, "a constant has an entry for each row of the fixed batch");
  }
  one_row.extents[axis] = 1;
  kiln_type type = loose_type(state, constant->results);
  return kiln_broadcast(builder, kiln_constant(builder, &one_row), &type.shape);
}

static kiln_value *loosen(const void *context, kiln_builder *builder, const kiln_node *original,
                          kiln_node_spec same) {
  const loosening *state = context;
  if (original->op == KILN_OP_CONSTANT &&
      batch_axis(state, original->results) != KILN_NO_BATCH_AXIS) {
    return unfold(state, builder, original);
  }
  kiln_type *types = KILN_NEW_ARRAY(state->arena, kiln_type, same.result_count);
  for (int i = 0; i < same.result_count; i++) {
    types[i] = loose_type(state, &original->results[i]);
  }
  kiln_attributes attributes = *same.attributes;
  if (same.result_count > 0 &&
      kiln_shape_equal(&attributes.shape, &original->results->type.shape)) {
    attributes.shape = types[0].shape;
  }
  same.attributes = &attributes;
  same.result_types = types;
  return kiln_build_node(builder, &same)->results;
}

kiln_function *kiln_loosen_batch(const kiln_function *entry, const kiln_value *input, int axis) {
  kiln_module *module = entry->module;
  loosening state = {&module->scratch,
                     KILN_NEW_ARRAY(&module->scratch, axis_class *, module->value_count),
                     .rows = kiln_dimension(input, axis)->bounds.low};
  const char *name = kiln_format(&module->arena, "fixed_%" PRId64, state.rows);
  state.batch = kiln_size_symbol(&module->sizes, name, 1, state.rows);
  tie_function(&state, entry);
  class_of(&state, input, axis)->outer = kiln_size_constant(&module->sizes, 1);
  for (int round = 0; round < RESHAPE_ROUNDS; round++) {
    for (int i = 0; i < state.reshapes.count; i++) {
      const kiln_node *reshape = state.reshapes.items[i];
      cross(&state, kiln_operand(reshape, 0), reshape->results);
      cross(&state, reshape->results, kiln_operand(reshape, 0));
    }
  }
  return kiln_copy_function(entry, loosen, &state);
}
