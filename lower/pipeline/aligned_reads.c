#include "lower/pipeline/aligned_reads.h"

#include "base/integer.h"
#include "lower/fuse/template.h"

typedef struct search {
  const kiln_fusion *fusion;
  kiln_size_pool *pool;
  const kiln_stage *stage;
  kiln_tasks tasks;
  kiln_map visited;
  kiln_aligned_reads found;
} search;

int kiln_rank_for_rows(kiln_size_pool *pool, const kiln_shape *shape, const kiln_size *rows) {
  for (int rank = 1; rank <= shape->rank; rank++) {
    if (kiln_shape_product(pool, shape, 0, rank) == rows) return rank;
  }
  return -1;
}

static kiln_rank_set ranks_up_to(int last) {
  return (2U << last) - 2;
}

static int anchor_aligned_axes(const kiln_stage *stage, int position) {
  const kiln_template *template = stage->template;
  return template->aligned_axes == NULL ? 0 : template->aligned_axes(stage->anchor, position);
}

/* False if a node moves an operand's elements along an axis, although it keeps the extent. */
static bool passes_axis(const kiln_node *node, int position, int axis) {
  const kiln_attributes *attributes = node->attributes;
  switch (node->op) {
    case KILN_OP_TRANSPOSE:
      return attributes->axes.items[axis] == axis;
    case KILN_OP_SLICE:
      return attributes->strides.items[axis] == 1;
    case KILN_OP_GATHER:
      return position == 0 ? axis < attributes->axis : attributes->axis == 0;
    case KILN_OP_DEQUANTIZE_BLOCKS:
      return false;
    default:
      return true;
  }
}

/* Along how many leading axes of its result a node reads an operand only at its own position. */
static int count_aligned_axes(const kiln_stage *stage, const kiln_node *node, int position) {
  const kiln_value *operand = kiln_operand(node, position);
  const kiln_value *result = &node->results[0];
  int64_t limit = kiln_smaller(kiln_rank(operand), kiln_rank(result));
  if (kiln_is_anchor_of(stage, node)) {
    limit = kiln_smaller(limit, anchor_aligned_axes(stage, position));
  }
  int axis = 0;
  while (axis < limit && kiln_dimension(operand, axis) == kiln_dimension(result, axis) &&
         passes_axis(node, position, axis)) {
    axis++;
  }
  return axis;
}

/* `aligned` has the task ranks at which each task reads only its own rows of the node's result.
   Returns those at which that also holds for an operand. */
static kiln_rank_set aligned_with_operand(const search *state, const kiln_node *node, int position,
                                          kiln_rank_set aligned) {
  if (node->op == KILN_OP_RESHAPE) return aligned;
  /* Tiles are not rows of the result, so only the template knows what they line up with. */
  if (kiln_is_anchor_of(state->stage, node) && state->tasks.writes_tiles) {
    return ranks_up_to(anchor_aligned_axes(state->stage, position));
  }
  int aligned_axes = count_aligned_axes(state->stage, node, position);
  for (int rank = 1; rank <= KILN_MAX_RANK; rank++) {
    if (!(aligned & 1U << rank)) continue;
    const kiln_size *rows = kiln_shape_product(state->pool, &state->tasks.shape, 0, rank);
    int own_rank = kiln_rank_for_rows(state->pool, &node->results[0].type.shape, rows);
    if (own_rank < 0 || own_rank > aligned_axes) aligned &= ~(1U << rank);
  }
  return aligned;
}

static void note_read(search *state, int buffer, kiln_rank_set aligned) {
  KILN_APPEND(state->fusion->scratch, &state->found, (kiln_aligned_read){buffer, aligned});
}

static void find_reads(search *state, const kiln_value *value, kiln_rank_set aligned) {
  const int key[] = {value->id, (int)aligned};
  void **visited = kiln_map_slot(&state->visited, key, sizeof key);
  if (*visited != NULL) return;
  *visited = state;

  const kiln_stage *stage = state->stage;
  int buffer = kiln_buffer_read(state->fusion, stage, value);
  if (buffer != KILN_NO_BUFFER) {
    note_read(state, buffer, aligned);
    return;
  }
  const kiln_node *node = value->node;
  int operand_count =
      kiln_is_anchor_of(stage, node) ? stage->reads.operand_count : node->operands.count;
  for (int i = 0; i < operand_count; i++) {
    find_reads(state, kiln_operand(node, i), aligned_with_operand(state, node, i, aligned));
  }
}

kiln_aligned_reads kiln_find_aligned_reads(const kiln_fusion *fusion, const kiln_stage *stage) {
  search state = {
      fusion, &fusion->module->sizes, stage, kiln_stage_tasks(stage), {fusion->scratch}};
  for (int i = 0; i < stage->reads.buffers.count; i++) {
    note_read(&state, stage->reads.buffers.items[i], 0);
  }
  for (int i = 0; i < stage->reads.values.count; i++) {
    find_reads(&state, stage->reads.values.items[i], 0);
  }
  if (stage->root == NULL) return state.found;
  kiln_rank_set aligned = state.tasks.writes_tiles ? 0 : ranks_up_to(state.tasks.finest_rank);
  find_reads(&state, stage->root, aligned);
  for (int i = 0; i < stage->other_roots.count; i++) {
    find_reads(&state, stage->other_roots.items[i], aligned);
  }
  return state.found;
}
