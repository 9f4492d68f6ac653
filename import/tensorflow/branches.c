#include "import/tensorflow/branches.h"

#include <limits.h>

#include "import/tensorflow/lists.h"

static bool implies(const tf_guard *guard, const tf_guard *weaker) {
  while (guard != NULL && guard != weaker) {
    guard = guard->parent;
  }
  return guard == weaker;
}

static void add_pivots(kiln_arena *arena, tf_guard *guard, kiln_value_list pivots) {
  for (int i = 0; i < pivots.count; i++) {
    bool is_new = true;
    for (int j = 0; j < guard->pivots.count; j++) {
      is_new = is_new && guard->pivots.items[j] != pivots.items[i];
    }
    if (is_new) KILN_APPEND(arena, &guard->pivots, pivots.items[i]);
  }
}

const tf_guard *tf_join_guards(kiln_arena *arena, const tf_guard *first, const tf_guard *second) {
  if (second == NULL || implies(first, second)) return first;
  if (implies(second, first)) return second;
  tf_guard *both = KILN_NEW(arena, tf_guard);
  both->parent = first;
  add_pivots(arena, both, tf_pivots(first));
  add_pivots(arena, both, second->pivots);
  return both;
}

kiln_value *tf_guarded(kiln_builder *builder, kiln_value *tensor, const tf_guard *guard) {
  if (guard == NULL) return tensor;
  kiln_builder guarded = *builder;
  guarded.after = guard->pivots;
  kiln_attributes attributes = {.shape = tensor->type.shape};
  kiln_node_spec spec = {KILN_OP_RESHAPE, &tensor, 1, &attributes};
  return kiln_build_node(&guarded, &spec)->results;
}

/* Switch */

static kiln_node *build_switch(kiln_builder *builder, kiln_value *data, kiln_value *condition) {
  kiln_value *operands[] = {data, condition};
  kiln_node_spec spec = {KILN_OP_SWITCH, operands, KILN_COUNT_OF(operands)};
  return kiln_build_node(builder, &spec);
}

/* The guards of the false and the true side, which all Switches on one condition share. */
static const tf_guard *side_guards(tf_call *call, kiln_value *condition) {
  tf_importer *importer = call->importer;
  const uintptr_t key[] = {(uintptr_t)call->site.guard, (uintptr_t)condition};
  tf_guard **sides = (tf_guard **)kiln_map_slot(&importer->guards, key, sizeof key);
  if (*sides != NULL) return *sides;
  *sides = KILN_NEW_ARRAY(importer->arena, tf_guard, 2);
  kiln_node *pivots = build_switch(call->builder, condition, condition);
  for (int side = 0; side < 2; side++) {
    tf_guard *guard = &(*sides)[side];
    *guard = (tf_guard){.parent = call->site.guard, .other = &(*sides)[1 - side]};
    KILN_APPEND(importer->arena, &guard->pivots, &pivots->results[side]);
  }
  return *sides;
}

/* A size is checked once its symbols are bound. A merge of one operand gives a side symbols of its
   own, which no rewrite sees through, so a side that does not run makes no demand on the shapes. */
static kiln_value *with_guarded_sizes(tf_call *call, kiln_value *tensor, const tf_guard *guard) {
  if (kiln_shape_is_static(&tensor->type.shape)) return tensor;
  kiln_type types[] = {tensor->type, {KILN_I32}};
  for (int axis = 0; axis < kiln_rank(tensor); axis++) {
    const kiln_size *size = kiln_dimension(tensor, axis);
    if (kiln_size_is_constant(size, NULL)) continue;
    const uintptr_t key[] = {(uintptr_t)guard, (uintptr_t)size};
    void **symbol = kiln_map_slot(&call->importer->guards, key, sizeof key);
    if (*symbol == NULL) {
      *symbol = (void *)kiln_size_symbol(size->pool, NULL, 0, KILN_MAX_DIMENSION);
    }
    types[0].shape.sizes[axis] = *symbol;
  }
  kiln_node_spec spec = {KILN_OP_MERGE, &tensor, 1, .result_types = types,
                         .result_count = KILN_COUNT_OF(types)};
  return kiln_build_node(call->builder, &spec)->results;
}

static kiln_value *import_switch(tf_call *call) {
  tf_value data = tf_input_value(call, 0);
  kiln_value *condition = tf_input(call, 1);
  if (kiln_literal(condition) != NULL) {
    int taken = !kiln_holds_number(condition, 0);
    for (int side = 0; side < 2; side++) {
      tf_give_value(call, side == taken ? data : (tf_value){TF_DEAD});
    }
    return NULL;
  }
  const tf_guard *guards = side_guards(call, condition);
  tf_value sides[] = {data, data};
  for (int part = 0; part < TF_PART_COUNT; part++) {
    kiln_value *tensor = *tf_part(&data, part);
    if (tensor == NULL || kiln_is_known(tensor)) continue;
    kiln_node *node = build_switch(call->builder, tensor, condition);
    for (int side = 0; side < 2; side++) {
      *tf_part(&sides[side], part) = with_guarded_sizes(call, &node->results[side], &guards[side]);
    }
  }
  for (int side = 0; side < 2; side++) {
    sides[side].guard = &guards[side];
    tf_give_value(call, sides[side]);
  }
  return NULL;
}

/* Merge */

void tf_reconcile(tf_value *first, kiln_builder *first_builder, tf_value *second,
                  kiln_builder *second_builder, int first_inner_symbol) {
  if (first->kind != second->kind || first->variable != second->variable ||
      first->table != second->table) {
    kiln_raise(KILN_UNSUPPORTED,
               "a result is another variable or another kind of value, depending on the run");
  }
  if (first->kind != TF_LIST) return;
  tf_conform_list(first_builder, first, second, first_inner_symbol);
  tf_conform_list(second_builder, second, first, first_inner_symbol);
  /* The second may have become uneven just now. */
  tf_conform_list(first_builder, first, second, first_inner_symbol);
}

kiln_node *tf_build_merge(kiln_builder *builder, kiln_value *const *tensors, int count) {
  kiln_type types[] = {tensors[0]->type, {KILN_I32}};
  for (int i = 1; i < count; i++) {
    if (tensors[i]->type.dtype != types[0].dtype || kiln_rank(tensors[i]) != types[0].shape.rank) {
      kiln_raise(KILN_UNSUPPORTED,
                 "its inputs must share an element type and rank, but are %s and %s",
                 kiln_type_text(kiln_scratch(builder), &tensors[0]->type),
                 kiln_type_text(kiln_scratch(builder), &tensors[i]->type));
    }
    for (int axis = 0; axis < types[0].shape.rank; axis++) {
      if (kiln_dimension(tensors[i], axis) == types[0].shape.sizes[axis]) continue;
      types[0].shape.sizes[axis] =
          kiln_size_symbol(kiln_builder_sizes(builder), NULL, 0, KILN_MAX_DIMENSION);
    }
  }
  kiln_builder unguarded = {builder->function, builder->provenance};
  kiln_node_spec spec = {KILN_OP_MERGE, tensors, count, .result_types = types,
                         .result_count = KILN_COUNT_OF(types)};
  return kiln_build_node(&unguarded, &spec);
}

static const tf_guard *merged_guard(kiln_arena *arena, const tf_values *live,
                                    kiln_value *position) {
  const tf_guard *first = live->items[0].guard;
  if (first == NULL) return NULL;
  if (live->count == 2 && first->other != NULL && first->other == live->items[1].guard) {
    return first->parent;
  }
  tf_guard *guard = KILN_NEW(arena, tf_guard);
  KILN_APPEND(arena, &guard->pivots, position);
  return guard;
}

static kiln_value *merge_part(kiln_builder *builder, const tf_values *live, int part) {
  kiln_value **tensors = KILN_NEW_ARRAY(kiln_scratch(builder), kiln_value *, live->count);
  for (int i = 0; i < live->count; i++) {
    tensors[i] = tf_guarded(builder, *tf_part(&live->items[i], part), live->items[i].guard);
  }
  return tf_build_merge(builder, tensors, live->count)->results;
}

static kiln_value *import_merge(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_arena *arena = call->importer->arena;
  tf_values live = {0};
  kiln_value_list positions = {0};
  for (int i = 0; i < call->inputs.count; i++) {
    tf_value input = call->inputs.items[i];
    if (input.kind == TF_DEAD) continue;
    KILN_APPEND(arena, &live, input);
    kiln_value *position = kiln_size_value(builder, kiln_fixed_size(builder, i), KILN_I32);
    KILN_APPEND(arena, &positions, tf_guarded(builder, position, input.guard));
  }
  tf_value *first = &live.items[0];
  if (live.count == 1) {
    call->site.guard = first->guard;
    tf_give_value(call, *first);
    return positions.items[0];
  }

  /* The first takes the form of all the others, and in a second round they take its form. */
  for (int i = 0; i < 2 * live.count; i++) {
    tf_reconcile(first, builder, &live.items[i % live.count], builder, INT_MAX);
  }
  kiln_value *position = tf_build_merge(builder, positions.items, positions.count)->results;
  tf_value merged = *first;
  for (int part = 0; part < TF_PART_COUNT; part++) {
    if (*tf_part(first, part) != NULL) *tf_part(&merged, part) = merge_part(builder, &live, part);
  }
  merged.guard = call->site.guard = merged_guard(arena, &live, position);
  tf_give_value(call, merged);
  return position;
}

/* frames.c has replaced these wherever they make up a loop. */
static kiln_value *refuse_stray(tf_call *call) {
  kiln_raise(KILN_INVALID_MODEL, "it is needed outside a complete loop");
}

const tf_op tf_branch_ops[] = {
    {"Switch", import_switch, .outputs = "output_false output_true"},
    {"RefSwitch", import_switch, .outputs = "output_false output_true"},
    {"Merge", import_merge, .outputs = "output value_index"},
    {"RefMerge", import_merge, .outputs = "output value_index"},
    {"Enter", refuse_stray},
    {"RefEnter", refuse_stray},
    {"Exit", refuse_stray},
    {"NextIteration", refuse_stray},
    {0},
};
