#include "lower/emit/element.h"

#include <limits.h>

#include "lower/emit/gather.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/graph_queries.h"

static const double EVEN_ODDS = 0.5;

static kiln_shape shape_of(kiln_emitter *emitter, const kiln_value *value) {
  return kiln_index_shape(emitter, &value->type.shape);
}

static kiln_instruction *constant_like(kiln_emitter *emitter, const kiln_value *value,
                                       kiln_scalar scalar) {
  return kiln_emit_constant(emitter->loops, kiln_dtype_computed(value->type.dtype), scalar);
}

/* Guards. Between the two calls, elements are emitted only for lanes where the condition holds. */

typedef struct guard {
  kiln_instruction *condition;
  kiln_instruction *outer_mask;
} guard;

static bool is_true(const kiln_instruction *condition) {
  return condition->kind == KILN_LOOP_CONSTANT && condition->immediate.integer != 0;
}

static kiln_instruction *both(kiln_emitter *emitter, kiln_instruction *first,
                              kiln_instruction *second) {
  if (first == NULL || is_true(first)) return second;
  if (is_true(second)) return first;
  return kiln_emit(emitter->loops, KILN_OP_AND, first, second);
}

kiln_instruction *kiln_emit_inside(kiln_emitter *emitter, kiln_instruction *condition,
                                   const kiln_size *position, const kiln_size *extent) {
  condition =
      both(emitter, condition, kiln_emit_less(emitter, kiln_fixed_index(emitter, -1), position));
  return both(emitter, condition, kiln_emit_less(emitter, position, extent));
}

static guard open_guard(kiln_emitter *emitter, kiln_instruction *condition) {
  guard opened = {condition, emitter->vector.mask};
  if (condition->lanes > 1) {
    emitter->vector.mask = both(emitter, emitter->vector.mask, condition);
    condition = kiln_emit_any(emitter->loops, emitter->vector.mask);
  }
  kiln_open_if(emitter->loops, condition, EVEN_ODDS);
  return opened;
}

static kiln_instruction *close_guard(kiln_emitter *emitter, guard opened, kiln_instruction *element,
                                     kiln_instruction *filler) {
  emitter->vector.mask = opened.outer_mask;
  if (opened.condition->lanes > 1) {
    element = kiln_emit_select(emitter->loops, opened.condition, element, filler);
  }
  kiln_open_else(emitter->loops, element);
  return kiln_close_if(emitter->loops, filler);
}

kiln_instruction *kiln_element_if(kiln_emitter *emitter, kiln_instruction *condition,
                                  const kiln_value *value, const kiln_index *index,
                                  kiln_instruction *filler) {
  if (condition == NULL || is_true(condition)) return kiln_element(emitter, value, index);
  if (condition->kind == KILN_LOOP_CONSTANT) return filler;
  guard opened = open_guard(emitter, condition);
  return close_guard(emitter, opened, kiln_element(emitter, value, index), filler);
}

/* Views */

static kiln_index broadcast_index(kiln_emitter *emitter, const kiln_node *node, kiln_index index) {
  const kiln_value *operand = kiln_operand(node, 0);
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    const kiln_size *size = kiln_dimension(operand, axis);
    if (size == kiln_dimension(&node->results[0], axis)) continue;
    const kiln_size *one = kiln_size_constant(size->pool, 1);
    const kiln_size *stride = kiln_size_min(kiln_size_plus(kiln_size_max(size, one), -1), one);
    index.sizes[axis] = kiln_size_multiply(index.sizes[axis], kiln_index_of_size(emitter, stride));
  }
  return index;
}

static kiln_index slice_index(kiln_emitter *emitter, const kiln_node *node, kiln_index index) {
  const kiln_attributes *attributes = node->attributes;
  for (int axis = 0; axis < index.rank; axis++) {
    const kiln_size *offset = attributes->offsets.sizes[axis];
    bool picks_one = kiln_size_is(attributes->shape.sizes[axis], 1) &&
                     !kiln_size_is(kiln_dimension(kiln_operand(node, 0), axis), 1);
    const kiln_size *first =
        picks_one ? kiln_index_argument(emitter, offset) : kiln_index_of_size(emitter, offset);
    index.sizes[axis] =
        kiln_size_add(first, kiln_size_times(index.sizes[axis], attributes->strides.items[axis]));
  }
  return index;
}

static kiln_index view_index(kiln_emitter *emitter, const kiln_node *node,
                             const kiln_index *index) {
  if (node->op == KILN_OP_BROADCAST) return broadcast_index(emitter, node, *index);
  if (node->op == KILN_OP_SLICE) return slice_index(emitter, node, *index);
  if (node->op == KILN_OP_RESHAPE) {
    kiln_shape from = shape_of(emitter, &node->results[0]);
    kiln_shape to = shape_of(emitter, kiln_operand(node, 0));
    return kiln_reshape_index(emitter, &from, index, &to);
  }
  kiln_index permuted = *index;
  for (int axis = 0; axis < index->rank; axis++) {
    permuted.sizes[node->attributes->axes.items[axis]] = index->sizes[axis];
  }
  return permuted;
}

/* Pads and concats */

/* Adds to `condition` that `position` is inside `extent` once `offset` is taken off it. */
static kiln_instruction *require_inside(kiln_emitter *emitter, kiln_instruction *condition,
                                        const kiln_size **position, const kiln_size *offset,
                                        const kiln_size *extent, const kiln_size *outer_extent) {
  *position = kiln_size_subtract(*position, kiln_index_of_size(emitter, offset));
  if (extent == outer_extent) return condition;
  return kiln_emit_inside(emitter, condition, *position, kiln_index_of_size(emitter, extent));
}

static kiln_instruction *pad_element(kiln_emitter *emitter, const kiln_node *node,
                                     kiln_index index) {
  const kiln_value *operand = kiln_operand(node, 0);
  kiln_instruction *filler = kiln_element(emitter, kiln_operand(node, 1), &index);
  kiln_instruction *is_inside = NULL;
  for (int axis = 0; axis < index.rank; axis++) {
    is_inside = require_inside(emitter, is_inside, &index.sizes[axis],
                               node->attributes->offsets.sizes[axis], kiln_dimension(operand, axis),
                               node->attributes->shape.sizes[axis]);
  }
  return kiln_element_if(emitter, is_inside, operand, &index, filler);
}

static kiln_instruction *concat_element(kiln_emitter *emitter, const kiln_node *node,
                                        const kiln_index *index) {
  int64_t axis = node->attributes->axis;
  const kiln_size *total = kiln_dimension(&node->results[0], axis);
  const kiln_size *offset = kiln_size_constant(total->pool, 0);
  kiln_instruction *element = constant_like(emitter, &node->results[0], (kiln_scalar){0});
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *part = kiln_operand(node, i);
    const kiln_size *extent = kiln_dimension(part, axis);
    kiln_index inner = *index;
    kiln_instruction *is_inside =
        require_inside(emitter, NULL, &inner.sizes[axis], offset, extent, total);
    element = kiln_element_if(emitter, is_inside, part, &inner, element);
    offset = kiln_size_add(offset, extent);
  }
  return element;
}

/* Sources */

static kiln_instruction *sizes_element(kiln_emitter *emitter, const kiln_node *node,
                                       const kiln_index *index) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_shape shape = shape_of(emitter, &node->results[0]);
  kiln_instruction *position = kiln_emit_size(emitter, kiln_flat_index(emitter, &shape, index));
  kiln_instruction *element = kiln_emit_integer(loops, 0);
  for (int i = 0; i < node->attributes->elements.count; i++) {
    const kiln_size *size = kiln_index_of_size(emitter, node->attributes->elements.items[i]);
    element = kiln_emit_select(loops, kiln_emit_immediate(loops, KILN_OP_EQUAL, position, i),
                               kiln_emit_size(emitter, size), element);
  }
  return kiln_emit_cast(loops, element, node->attributes->dtype);
}

static kiln_instruction *dequantized_element(kiln_emitter *emitter, const kiln_node *node,
                                             const kiln_index *index) {
  kiln_loop_builder *loops = emitter->loops;
  int64_t bits = node->attributes->bits;
  const kiln_size *depth = index->sizes[index->rank - 2];
  const kiln_size *byte = kiln_size_floor_over(depth, CHAR_BIT / bits);
  kiln_shape codes = shape_of(emitter, kiln_operand(node, 0));
  kiln_index place = {.sizes = {index->sizes[index->rank - 1]}};
  kiln_unflatten(emitter, &codes, 1, codes.rank, byte, &place);

  kiln_instruction *code = kiln_element(emitter, kiln_operand(node, 0), &place);
  kiln_instruction *shift = kiln_emit_size(
      emitter, kiln_size_subtract(kiln_size_times(depth, bits), kiln_size_times(byte, CHAR_BIT)));
  code = kiln_emit(loops, KILN_OP_SHIFT_RIGHT, code, kiln_emit_cast(loops, shift, KILN_U8));
  code = kiln_emit_immediate(loops, KILN_OP_AND, code, (1 << bits) - 1);
  kiln_instruction *centred = kiln_emit(loops, KILN_OP_SUB, kiln_emit_cast(loops, code, KILN_F32),
                                        kiln_element(emitter, kiln_operand(node, 2), &place));
  return kiln_emit(loops, KILN_OP_MUL, centred,
                   kiln_element(emitter, kiln_operand(node, 1), &place));
}

static kiln_instruction *dequantized_row_element(kiln_emitter *emitter, const kiln_node *node,
                                                 const kiln_index *index) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *code = kiln_element(emitter, kiln_operand(node, 0), index);
  kiln_instruction *centred =
      kiln_emit_immediate(loops, KILN_OP_SUB, kiln_emit_cast(loops, code, KILN_F32), -INT8_MIN);
  return kiln_emit(loops, KILN_OP_MUL, centred,
                   kiln_element(emitter, kiln_operand(node, 1), index));
}

static kiln_instruction *compute_element(kiln_emitter *emitter, const kiln_node *node,
                                         const kiln_index *index) {
  if (kiln_op_has(node->op, KILN_ELEMENTWISE)) {
    kiln_instruction *operands[3] = {0};
    for (int i = 0; i < node->operands.count; i++) {
      operands[i] = kiln_element(emitter, kiln_operand(node, i), index);
    }
    return kiln_emit_elementwise(emitter->loops, node, operands);
  }
  switch (node->op) {
    case KILN_OP_IOTA:
      return kiln_emit_cast(emitter->loops,
                            kiln_emit_size(emitter, index->sizes[node->attributes->axis]),
                            node->attributes->dtype);
    case KILN_OP_STAND_IN:
      return emitter->stand_in_element;
    case KILN_OP_SIZES:
      return sizes_element(emitter, node, index);
    case KILN_OP_DEQUANTIZE_BLOCKS:
      return dequantized_element(emitter, node, index);
    case KILN_OP_DEQUANTIZE_ROWS:
      return dequantized_row_element(emitter, node, index);
    case KILN_OP_PAD:
      return pad_element(emitter, node, *index);
    case KILN_OP_CONCAT:
      return concat_element(emitter, node, index);
    case KILN_OP_GATHER:
      return kiln_gather_element(emitter, node, index);
    default: {
      kiln_index place = view_index(emitter, node, index);
      return kiln_element(emitter, kiln_operand(node, 0), &place);
    }
  }
}

static kiln_instruction *load_element(kiln_emitter *emitter, int buffer, const kiln_value *value,
                                      const kiln_index *index) {
  kiln_shape shape = shape_of(emitter, value);
  return kiln_load(emitter, kiln_buffer_argument(emitter, buffer), value->type.dtype,
                   kiln_flat_index(emitter, &shape, index));
}

static kiln_instruction *find_element(kiln_emitter *emitter, const kiln_value *value,
                                      const kiln_index *index) {
  const kiln_stage *stage = emitter->stage;
  if (value->node == stage->anchor) return emitter->anchor_element;
  if (kiln_literal(value) != NULL && kiln_is_single(value)) {
    return constant_like(emitter, value, kiln_tensor_element(kiln_literal(value), 0));
  }
  int buffer = kiln_buffer_read(emitter->fusion, stage, value);
  if (buffer == KILN_NO_BUFFER) return compute_element(emitter, value->node, index);
  return load_element(emitter, buffer, value, index);
}

kiln_instruction *kiln_element(kiln_emitter *emitter, const kiln_value *value,
                               const kiln_index *index) {
  /* Empty values are reached only in code that never runs. */
  if (kiln_size_is(kiln_shape_count(&emitter->fusion->module->sizes, &value->type.shape), 0)) {
    return constant_like(emitter, value, (kiln_scalar){0});
  }
  kiln_index own = {kiln_rank(value)};
  const void *key[KILN_MAX_RANK + 2] = {value, emitter->vector.mask};
  for (int axis = 0; axis < own.rank; axis++) {
    bool is_unit = kiln_size_is(kiln_dimension(value, axis), 1);
    own.sizes[axis] = is_unit ? kiln_fixed_index(emitter, 0) : index->sizes[axis];
    key[2 + axis] = own.sizes[axis];
  }
  /* The body is kept too: a hoisted value outlives the checks that were emitted with it. */
  typedef struct emitted {
    kiln_instruction *element;
    const kiln_loop_body *body;
  } emitted;
  void **slot = kiln_map_slot(&emitter->elements, (const void *)key, (2 + own.rank) * sizeof *key);
  const emitted *known = *slot;
  if (known != NULL && !known->body->is_closed) return known->element;
  emitted fresh = {find_element(emitter, value, &own), emitter->loops->body};
  *slot = kiln_arena_copy(emitter->scratch, &fresh, 1, sizeof fresh);
  return fresh.element;
}

static const kiln_size *destination_offset(kiln_emitter *emitter, kiln_index index) {
  const kiln_stage *stage = emitter->stage;
  const kiln_node *whole = stage->whole;
  kiln_shape shape = shape_of(emitter, whole == NULL ? stage->root : &whole->results[0]);
  if (whole != NULL && whole->op == KILN_OP_SCATTER) {
    index = kiln_scattered_index(emitter, whole, &index);
  } else if (whole != NULL) {
    const kiln_size **position = &index.sizes[whole->attributes->axis];
    *position = kiln_size_add(*position, kiln_index_argument(emitter, stage->offset));
  }
  return kiln_flat_index(emitter, &shape, &index);
}

int kiln_epilogue_lanes(const kiln_emitter *emitter, int lanes) {
  enum { INTERLEAVED_VECTORS = 4 };
  bool fills_register = lanes * (int)sizeof(float) == emitter->loops->target->vector_bytes;
  return emitter->stage->costly_count > 0 && fills_register ? INTERLEAVED_VECTORS * lanes : lanes;
}

void kiln_finish_element(kiln_emitter *emitter, const kiln_index *index,
                         kiln_instruction *anchor_element) {
  const kiln_stage *stage = emitter->stage;
  kiln_index root_index = *index;
  if (anchor_element != NULL) {
    kiln_shape from = shape_of(emitter, &stage->anchor->results[0]);
    kiln_shape to = shape_of(emitter, stage->root);
    root_index = kiln_reshape_index(emitter, &from, index, &to);
  }
  emitter->anchor_element = anchor_element;
  kiln_instruction *element = kiln_element(emitter, stage->root, &root_index);
  const kiln_size *offset = destination_offset(emitter, root_index);
  kiln_store(emitter, kiln_buffer_argument(emitter, stage->destination), stage->root->type.dtype,
             offset, element);
}

void kiln_store_other_root(kiln_emitter *emitter, const kiln_value *root, const kiln_index *index,
                           kiln_instruction *element) {
  kiln_shape shape = shape_of(emitter, root);
  kiln_store(emitter, kiln_buffer_argument(emitter, kiln_buffer_of(emitter->fusion, root)),
             root->type.dtype, kiln_flat_index(emitter, &shape, index), element);
}
