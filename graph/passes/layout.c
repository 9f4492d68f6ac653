/* Sinks transposes until they cancel.

   Elementwise ops, reductions, pads, slices, concats, broadcasts and gathers along one axis work in
   any order of axes. Such nodes that touch form a group, and a group takes the order that leaves
   the least data to transpose at its border. Deciding for whole groups handles values with several
   users, and never makes a graph worse. The weights' transposes are free: they fold to views. */
#include "graph/passes/simplify.h"
#include "graph/permutation.h"

enum { MAX_CANDIDATES = 8 };

/* Breaks ties so that nothing stands between a convolution and the ops that it can fuse with. */
#define AFTER_WINDOW_FACTOR 1.001
#define RESHAPE_FACTOR 1e-6

/* A reduction of rows that becomes one of columns still runs in vectors, but leaves its pipeline.
   That costs about this share of a transpose. */
#define COLUMN_REDUCTION_FACTOR 0.25

/* A gather along the last axis moves single elements, and so costs as much as a transpose. */
#define ELEMENT_GATHER_FACTOR 1.0

typedef struct group group;

/* A value on its way from one group to another, through a transpose or none. A NULL group stands
   for nodes whose layout is fixed. */
typedef struct crossing {
  const kiln_value *value;
  group *from;
  group *to;
  kiln_integers axes;
  double count; /* Of its elements, as guessed. */
} crossing;

struct group {
  group *parent;
  kiln_integers axes; /* The transpose that its values undergo. */
  KILN_LIST(const crossing *) border;
  double row_reductions; /* Elements reduced along the last axis alone, which is the fast way. */
  double gathered[KILN_MAX_RANK]; /* Elements, by the axis that they are gathered along. */
};

typedef struct value_layout {
  group *group; /* Of its producer; if that is fixed or a transpose, of its flexible users. */
  bool has_fixed_user;
} value_layout;

typedef struct layout_analysis {
  kiln_arena *arena;
  value_layout *values; /* By id. */
  KILN_LIST(group *) groups;
} layout_analysis;

/* Such a reshape only gives one size another name. */
static bool renames_one_size(const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  if (kiln_rank(operand) != kiln_rank(node->results)) return false;
  int renamed = 0;
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    renamed += kiln_dimension(operand, axis) != kiln_dimension(node->results, axis);
  }
  return renamed <= 1;
}

static bool is_flexible(const kiln_node *node) {
  if (node->result_count != 1 || kiln_rank(node->results) < 2) return false;
  switch (node->op) {
    case KILN_OP_IOTA:
    case KILN_OP_BROADCAST:
    case KILN_OP_SLICE:
    case KILN_OP_PAD:
    case KILN_OP_CONCAT:
    case KILN_OP_REDUCE:
    case KILN_OP_ARG_REDUCE:
    case KILN_OP_SCAN:
      return true;
    case KILN_OP_GATHER:
      return node->operands.count == 2 && kiln_rank(kiln_operand(node, 1)) == 1 &&
             kiln_literal(kiln_operand(node, 0)) == NULL;
    case KILN_OP_RESHAPE:
      return kiln_dtype_is(node->results[0].type.dtype, KILN_KIND_DATA) && renames_one_size(node);
    default:
      return kiln_op_has(node->op, KILN_ELEMENTWISE);
  }
}

static bool has_layout(const kiln_value *value) {
  return kiln_rank(value) >= 2 && kiln_literal(value) == NULL;
}

static group *group_of(const layout_analysis *analysis, const kiln_value *value) {
  group *found = analysis->values[value->id].group;
  for (; found != NULL && found->parent != found; found = found->parent) {
    found->parent = found->parent->parent;
  }
  return found;
}

static group *producer_group(const layout_analysis *analysis, const kiln_value *value) {
  return is_flexible(value->node) ? group_of(analysis, value) : NULL;
}

static void note_fixed_users(layout_analysis *analysis, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    analysis->values[values->items[i]->id].has_fixed_user = true;
  }
}

static group *new_group(layout_analysis *analysis, int rank) {
  group *created = KILN_NEW(analysis->arena, group);
  *created = (group){created, kiln_permutation_identity(rank)};
  KILN_APPEND(analysis->arena, &analysis->groups, created);
  return created;
}

static void join_groups(void *context, kiln_node *node) {
  layout_analysis *analysis = context;
  for (int i = 0; i < node->regions.count; i++) {
    note_fixed_users(analysis, &node->regions.items[i]->outputs);
  }
  if (!is_flexible(node)) {
    if (node->op != KILN_OP_TRANSPOSE) note_fixed_users(analysis, &node->operands);
    return;
  }
  group *joined = NULL;
  for (int i = 0; i < node->operands.count; i++) {
    group *other = group_of(analysis, kiln_operand(node, i));
    if (joined == NULL) joined = other;
    if (other != NULL) other->parent = joined;
  }
  if (joined == NULL) joined = new_group(analysis, kiln_rank(node->results));
  analysis->values[node->results[0].id].group = joined;
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    if (has_layout(operand)) analysis->values[operand->id].group = joined;
  }
}

/* A difference of symbols may be guessed as 0, but an empty value would weigh nothing. */
static double guessed_count(const kiln_value *value) {
  double count = 1;
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    int64_t extent = kiln_size_guess(kiln_dimension(value, axis));
    count *= (double)(extent > 0 ? extent : KILN_DEFAULT_HINT);
  }
  return count;
}

static void add_crossing(layout_analysis *analysis, crossing found) {
  if (found.from == NULL && found.to == NULL) return;
  found.count = guessed_count(found.value);
  const crossing *kept = kiln_arena_copy(analysis->arena, &found, 1, sizeof found);
  if (found.from != NULL) KILN_APPEND(analysis->arena, &found.from->border, kept);
  if (found.to != NULL && found.to != found.from) {
    KILN_APPEND(analysis->arena, &found.to->border, kept);
  }
}

static void find_crossings(layout_analysis *analysis, const kiln_value *value) {
  crossing found = {value, .axes = kiln_permutation_identity(kiln_rank(value))};
  if (value->node->op == KILN_OP_TRANSPOSE) {
    found = (crossing){kiln_operand(value->node, 0), .axes = value->node->attributes->axes};
  }
  found.from = producer_group(analysis, found.value);
  if (analysis->values[value->id].has_fixed_user) add_crossing(analysis, found);
  found.to = group_of(analysis, value);
  if (found.to != NULL && !is_flexible(value->node)) add_crossing(analysis, found);
}

static void find_borders(void *context, kiln_node *node) {
  layout_analysis *analysis = context;
  for (int i = 0; i < node->result_count; i++) {
    if (has_layout(&node->results[i])) find_crossings(analysis, &node->results[i]);
  }
  if (node->op == KILN_OP_GATHER && is_flexible(node)) {
    group_of(analysis, node->results)->gathered[node->attributes->axis] +=
        guessed_count(node->results);
  }
  const kiln_integers *axes = &node->attributes->axes;
  if (node->op == KILN_OP_REDUCE && is_flexible(node) && axes->count == 1 &&
      axes->items[0] == kiln_rank(node->results) - 1) {
    group_of(analysis, node->results)->row_reductions += guessed_count(kiln_operand(node, 0));
  }
}

static kiln_integers layout_of(const group *members, int rank) {
  return members == NULL ? kiln_permutation_identity(rank) : members->axes;
}

static double crossing_cost(const crossing *passage) {
  kiln_integers from = layout_of(passage->from, passage->axes.count);
  kiln_integers to = layout_of(passage->to, passage->axes.count);
  kiln_integers undone = kiln_permutation_inverse(&from);
  kiln_integers original = kiln_permute_integers(&undone, &passage->axes);
  kiln_integers needed = kiln_permute_integers(&original, &to);
  if (kiln_permutation_is_identity(&needed)) return 0;
  kiln_shape shape = kiln_permute_shape(&passage->value->type.shape, &from);
  double cost = passage->count;
  if (!kiln_permutation_moves_data(&needed, &shape)) cost *= RESHAPE_FACTOR;
  bool follows_window = kiln_op_has(passage->value->node->op, KILN_WINDOW);
  return follows_window ? cost * AFTER_WINDOW_FACTOR : cost;
}

static double group_cost(const group *members) {
  int last = members->axes.count - 1;
  double cost = members->axes.items[last] == last ? 0 : members->row_reductions;
  cost *= COLUMN_REDUCTION_FACTOR;
  cost += members->gathered[members->axes.items[last]] * ELEMENT_GATHER_FACTOR;
  for (int i = 0; i < members->border.count; i++) {
    cost += crossing_cost(members->border.items[i]);
  }
  return cost;
}

/* The layout of `members` in which a crossing needs no transpose. */
static kiln_integers cancelling_layout(const group *members, const crossing *passage) {
  int rank = passage->axes.count;
  if (passage->from == members) {
    kiln_integers to = layout_of(passage->to, rank);
    return kiln_permute_integers(&passage->axes, &to);
  }
  kiln_integers from = layout_of(passage->from, rank);
  kiln_integers undone = kiln_permutation_inverse(&passage->axes);
  return kiln_permute_integers(&undone, &from);
}

static void choose_layout(group *members) {
  kiln_integers tried[MAX_CANDIDATES] = {members->axes};
  int tried_count = 1;
  int best = 0;
  double least_cost = group_cost(members);
  for (int i = 0; i < members->border.count && tried_count < MAX_CANDIDATES; i++) {
    members->axes = cancelling_layout(members, members->border.items[i]);
    bool is_new = true;
    for (int j = 0; j < tried_count; j++) {
      is_new = is_new && !kiln_integers_equal(&tried[j], &members->axes);
    }
    if (!is_new) continue;
    double cost = group_cost(members);
    if (cost < least_cost) {
      least_cost = cost;
      best = tried_count;
    }
    tried[tried_count++] = members->axes;
  }
  members->axes = tried[best];
}

static kiln_attributes permute_attributes(const kiln_node *node, const kiln_integers *axes) {
  kiln_attributes permuted = *node->attributes;
  permuted.shape = kiln_permute_shape(&permuted.shape, axes);
  permuted.offsets = kiln_permute_shape(&permuted.offsets, axes);
  permuted.strides = kiln_permute_integers(&permuted.strides, axes);
  permuted.axes.count = 0;
  bool has_axis = node->op == KILN_OP_IOTA || node->op == KILN_OP_CONCAT ||
                  node->op == KILN_OP_ARG_REDUCE || node->op == KILN_OP_SCAN ||
                  node->op == KILN_OP_GATHER;
  for (int i = 0; i < axes->count; i++) {
    if (has_axis && axes->items[i] == node->attributes->axis) permuted.axis = i;
    if (kiln_integers_contain(&node->attributes->axes, axes->items[i])) {
      kiln_integers_append(&permuted.axes, i);
    }
  }
  return permuted;
}

/* Wraps a node in transposes. Those between two members of a group cancel as they are built. */
static kiln_value *transpose_node(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_builder *builder = rewriter->builder;
  if (!is_flexible(node)) return kiln_cancel_transposes(rewriter, node);
  const kiln_integers *axes = &group_of(rewriter->context, node->results)->axes;
  if (kiln_permutation_is_identity(axes)) return NULL;
  kiln_value_list operands = {0};
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value *operand = kiln_operand(node, i);
    if (kiln_rank(operand) == axes->count) operand = kiln_transpose(builder, operand, axes);
    KILN_APPEND(&kiln_builder_module(builder)->scratch, &operands, operand);
  }
  kiln_attributes attributes = permute_attributes(node, axes);
  kiln_integers inverse = kiln_permutation_inverse(axes);
  return kiln_transpose(builder, kiln_rebuild(rewriter, node, operands.items, &attributes),
                        &inverse);
}

static kiln_value *transpose_as_reshape(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_value *operand = kiln_operand(node, 0);
  if (kiln_permutation_moves_data(&node->attributes->axes, &operand->type.shape)) return NULL;
  return kiln_reshape(rewriter->builder, operand, &node->results[0].type.shape);
}

/* How often constant indices take each element in turn, if that is all that they do; else 0. */
static int64_t count_repeats(const kiln_tensor *indices, const kiln_size *extent) {
  int64_t length;
  if (indices == NULL || !kiln_size_is_constant(extent, &length) || length == 0) return 0;
  int64_t repeats = indices->extents[0] / length;
  if (repeats * length != indices->extents[0]) return 0;
  for (int64_t i = 0; i < indices->extents[0]; i++) {
    if (kiln_tensor_element(indices, i).integer != i / repeats) return 0;
  }
  return repeats;
}

/* An upsampling is quicker as a broadcast, most of all along the last axis. */
static kiln_value *gather_as_broadcast(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_builder *builder = rewriter->builder;
  kiln_value *data = kiln_operand(node, 0);
  int axis = (int)node->attributes->axis;
  if (!is_flexible(node) || kiln_rank(data) + 1 >= KILN_MAX_RANK) return NULL;
  int64_t repeats = count_repeats(kiln_literal(kiln_operand(node, 1)), kiln_dimension(data, axis));
  if (repeats == 0) return NULL;
  return kiln_repeat_elements(builder, data, axis, kiln_fixed_size(builder, repeats));
}

/* This comes last, as a reshape would hide which axis is which. */
static kiln_value *use_reshapes(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op == KILN_OP_GATHER) return gather_as_broadcast(rewriter, node);
  return node->op == KILN_OP_TRANSPOSE ? transpose_as_reshape(rewriter, node) : NULL;
}

bool kiln_choose_layouts(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  kiln_arena *scratch = &module->scratch;
  layout_analysis analysis = {scratch, KILN_NEW_ARRAY(scratch, value_layout, module->value_count)};
  for (int i = 0; i < module->entries.count; i++) {
    note_fixed_users(&analysis, &module->entries.items[i]->outputs);
  }
  kiln_visit_nodes(module, join_groups, &analysis);
  kiln_visit_nodes(module, find_borders, &analysis);
  for (int i = 0; i < analysis.groups.count; i++) {
    choose_layout(analysis.groups.items[i]);
  }
  kiln_rewrite_plan plan = {transpose_node, kiln_cancel_transposes, &analysis};
  bool has_changed = kiln_rewrite(optimizer, plan);
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){use_reshapes}) || has_changed;
}
