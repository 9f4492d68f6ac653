/* A classifier reads one token of its last layer, and a language model the logits of the last one.
   Where all that is needed of a value is one position on one axis, that alone is computed, from the
   earliest dot on. */
#include "graph/passes/rewrite.h"

enum { NO_AXIS = -1 };

typedef struct need {
  bool is_used;
  int axis; /* NO_AXIS if the whole value is needed. */
  const kiln_size *position;
  kiln_value *part; /* That position alone, once it is built. */
} need;

typedef struct analysis {
  need *needs; /* By value id. */
  int value_count;
  bool has_switch;
} analysis;

static void add_need(analysis *state, const kiln_value *value, int axis,
                     const kiln_size *position) {
  need *known = &state->needs[value->id];
  bool differs = known->is_used && (known->axis != axis || known->position != position);
  *known = (need){true, differs ? NO_AXIS : axis, position};
}

static void need_wholly(analysis *state, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    add_need(state, values->items[i], NO_AXIS, NULL);
  }
}

static void note_borders(void *context, kiln_node *node) {
  analysis *state = context;
  state->has_switch |= node->op == KILN_OP_SWITCH;
  need_wholly(state, &node->after);
  for (int i = 0; i < node->regions.count; i++) {
    need_wholly(state, &node->regions.items[i]->outputs);
  }
}

/* A position that counts from neither end may not be known yet where the first dot runs. */
static int picked_axis(const kiln_node *slice) {
  for (int axis = 0; axis < slice->attributes->shape.rank; axis++) {
    const kiln_size *size = kiln_dimension(kiln_operand(slice, 0), axis);
    const kiln_size *position = slice->attributes->offsets.sizes[axis];
    if (!kiln_size_is(slice->attributes->shape.sizes[axis], 1) || kiln_size_is(size, 1)) continue;
    if (kiln_size_is_constant(position, NULL) ||
        kiln_size_is_constant(kiln_size_subtract(size, position), NULL)) {
      return axis;
    }
  }
  return NO_AXIS;
}

static int axis_before_reshape(const kiln_node *reshape, int axis) {
  const kiln_shape *from = &kiln_operand(reshape, 0)->type.shape;
  const kiln_shape *to = &reshape->results[0].type.shape;
  kiln_size_pool *pool = to->sizes[axis]->pool;
  for (int other = 0; other < from->rank; other++) {
    if (from->sizes[other] == to->sizes[axis] &&
        kiln_shape_product(pool, from, 0, other) == kiln_shape_product(pool, to, 0, axis)) {
      return other;
    }
  }
  return NO_AXIS;
}

/* Whether the node can compute a position on an axis of its result by itself. */
static bool can_narrow(const kiln_node *node, int axis) {
  if (axis == NO_AXIS || node->after.count > 0) return false;
  if (node->op == KILN_OP_RESHAPE) return axis_before_reshape(node, axis) != NO_AXIS;
  if (node->op == KILN_OP_DOT) return axis < kiln_rank(&node->results[0]) - 1;
  return kiln_op_has(node->op, KILN_ELEMENTWISE) || node->op == KILN_OP_TRANSPOSE ||
         node->op == KILN_OP_REDUCE;
}

/* NO_AXIS if it then still reads all of the operand. */
static int axis_in_operand(const kiln_node *node, int axis, int position) {
  const kiln_value *operand = kiln_operand(node, position);
  if (node->op == KILN_OP_RESHAPE) return axis_before_reshape(node, axis);
  if (node->op == KILN_OP_TRANSPOSE) return (int)node->attributes->axes.items[axis];
  if (node->op == KILN_OP_DOT && position == 1 && axis == kiln_rank(operand) - 2) return NO_AXIS;
  return kiln_rank(operand) == 0 || kiln_size_is(kiln_dimension(operand, axis), 1) ? NO_AXIS : axis;
}

static void pass_needs_back(void *context, kiln_node *node) {
  analysis *state = context;
  int picked = node->op == KILN_OP_SLICE ? picked_axis(node) : NO_AXIS;
  if (picked != NO_AXIS) {
    add_need(state, kiln_operand(node, 0), picked, node->attributes->offsets.sizes[picked]);
    return;
  }
  need *own = node->result_count == 1 ? &state->needs[node->results[0].id] : NULL;
  if (own == NULL || !own->is_used || !can_narrow(node, own->axis)) {
    if (own != NULL) own->axis = NO_AXIS;
    need_wholly(state, &node->operands);
    return;
  }
  for (int i = 0; i < node->operands.count; i++) {
    add_need(state, kiln_operand(node, i), axis_in_operand(node, own->axis, i), own->position);
  }
}

static kiln_value *part_of(const analysis *state, const kiln_value *value) {
  return value->id < state->value_count ? state->needs[value->id].part : NULL;
}

static kiln_value *build_part(kiln_rewriter *rewriter, const kiln_node *node, const need *own) {
  kiln_builder *builder = rewriter->builder;
  const kiln_size *one = kiln_fixed_size(builder, 1);
  kiln_value *operands[3];
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value *whole = kiln_operand(node, i);
    int axis = axis_in_operand(node, own->axis, i);
    operands[i] = axis == NO_AXIS ? whole : part_of(rewriter->context, whole);
    if (operands[i] == NULL)
      operands[i] = kiln_slice_axis(builder, whole, axis, own->position, one, 1);
  }
  kiln_attributes attributes = *node->attributes;
  if (node->op == KILN_OP_RESHAPE) attributes.shape.sizes[own->axis] = one;
  return kiln_rebuild(rewriter, node, operands, &attributes);
}

static kiln_value *narrow(kiln_rewriter *rewriter, kiln_node *node) {
  analysis *state = rewriter->context;
  bool follows_a_part = false;
  for (int i = 0; i < node->operands.count; i++) {
    follows_a_part |= part_of(state, kiln_operand(node, i)) != NULL;
  }
  if (node->op == KILN_OP_SLICE && follows_a_part) {
    kiln_attributes attributes = *node->attributes;
    attributes.offsets.sizes[picked_axis(node)] = kiln_fixed_size(rewriter->builder, 0);
    kiln_value *part = part_of(state, kiln_operand(node, 0));
    return kiln_rebuild(rewriter, node, &part, &attributes);
  }
  if (!follows_a_part && node->op != KILN_OP_DOT) return NULL;
  need *own = &state->needs[node->results[0].id];
  if (own->axis != NO_AXIS) own->part = build_part(rewriter, node, own);
  return NULL;
}

bool kiln_compute_single_rows(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  analysis state = {KILN_NEW_ARRAY(&module->scratch, need, module->value_count),
                    module->value_count};
  for (int i = 0; i < module->entries.count; i++) {
    need_wholly(&state, &module->entries.items[i]->outputs);
  }
  kiln_visit_nodes(module, note_borders, &state);
  /* A slice that moved out of a dead branch could fail on an empty tensor. */
  if (state.has_switch) return false;
  kiln_visit_nodes_backwards(module, pass_needs_back, &state);
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){narrow, .context = &state});
}
