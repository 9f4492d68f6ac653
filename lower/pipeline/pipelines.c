/* Two stages can share a pipeline if both divide into the same number of rows, and each row of the
   reader needs only that row of the writer. Softmax, normalisation and attention all become single
   passes over memory this way, without being recognised. */
#include "lower/pipeline/pipelines.h"

#include "base/integer.h"
#include "lower/fuse/line_buffer.h"
#include "lower/fuse/stage_cost.h"
#include "lower/pipeline/stage_kernel.h"

#include "lower/strategy/graph_queries.h"
#include "lower/strategy/winograd_nodes.h"

/* Coarser rows would leave threads idle, and overflow the cache. */
enum { MAX_ROW_CYCLES = 16384, MAX_LONE_ROW_CYCLES = 8000, FEW_ROWS = 8 };

/* A loop's cost is known for one trip only. */
enum { GUESSED_TRIPS = 8 };

/* A set of row counts, as the numbers of leading axes of a stage's domain that give them. */
typedef unsigned rank_set;

typedef struct group {
  int position; /* Counted from the last to run. */
  kiln_stage_list stages;
  kiln_size_list row_counts; /* Those that suit every member, finest first. */
  const kiln_stage *feeder;  /* Not among the stages. */
  const kiln_stage *fed;
} group;

typedef struct read {
  const kiln_stage *stage;
  group *reader;
  rank_set aligned;
} read;

typedef KILN_LIST(read) read_list;

typedef struct grouping {
  const kiln_fusion *fusion;
  kiln_size_pool *pool;
  read_list *reads; /* By buffer. */
  KILN_LIST(group *) groups;
  group *next_loops; /* The earliest group of loops so far, or NULL. */

  /* The stage whose reads are being found. */
  const kiln_stage *stage;
  group *home;
  const kiln_size *row_counts[KILN_MAX_RANK + 1];
  kiln_map visited;
} grouping;

/* Its leading axes are the stage's tasks. */
static kiln_shape task_shape(const kiln_stage *stage) {
  return stage->kind == KILN_TEMPLATE_WINOGRAD ? stage->anchor->attributes->shape
                                               : kiln_stage_domain(stage);
}

/* The fewest leading axes that make `rows` rows, or -1. */
static int rank_for(kiln_size_pool *pool, const kiln_shape *shape, const kiln_size *rows) {
  for (int rank = 1; rank <= shape->rank; rank++) {
    if (kiln_shape_product(pool, shape, 0, rank) == rows) return rank;
  }
  return -1;
}

/* Whether a node reads an operand only at its own position on a leading axis. */
static bool passes_axis(const kiln_node *node, int position, int axis) {
  const kiln_value *operand = kiln_operand(node, position);
  const kiln_value *result = &node->results[0];
  const kiln_attributes *attributes = node->attributes;
  if (axis >= kiln_rank(operand)) return false;
  if (kiln_dimension(operand, axis) != kiln_dimension(result, axis)) return false;
  switch (node->op) {
    case KILN_OP_TRANSPOSE:
      return attributes->axes.items[axis] == axis;
    case KILN_OP_SLICE:
      return attributes->strides.items[axis] == 1;
    case KILN_OP_GATHER:
      return position == 0 ? axis < attributes->axis : attributes->axis == 0;
    case KILN_OP_DOT:
      return axis < kiln_rank(result) - (position == 0 ? 1 : 2);
    case KILN_OP_CONVOLUTION:
    case KILN_OP_REDUCE_WINDOW:
      return position == 0 && (axis == 0 || kiln_is_pointwise_along(node, axis - 1));
    case KILN_OP_DEQUANTIZE_BLOCKS:
      return false;
    default:
      return true;
  }
}

static rank_set aligned_with_operand(const grouping *state, const kiln_node *node, int position,
                                     rank_set aligned) {
  if (node->op == KILN_OP_RESHAPE) return aligned;
  if (node->op == KILN_OP_WINOGRAD_OUTPUT) {
    return position == KILN_WINOGRAD_PRODUCTS ? 1U << node->attributes->axis : 0;
  }
  for (int rank = 1; rank <= KILN_MAX_RANK; rank++) {
    if (!(aligned & 1U << rank)) continue;
    int own_rank = rank_for(state->pool, &node->results[0].type.shape, state->row_counts[rank]);
    bool passes = own_rank > 0;
    for (int axis = 0; axis < own_rank; axis++) {
      passes = passes && passes_axis(node, position, axis);
    }
    if (!passes) aligned &= ~(1U << rank);
  }
  return aligned;
}

static void note_read(grouping *state, int buffer, rank_set aligned) {
  KILN_APPEND(state->fusion->scratch, &state->reads[buffer],
              (read){state->stage, state->home, aligned});
}

static void find_reads(grouping *state, const kiln_value *value, rank_set aligned);

static void find_panel_reads(grouping *state) {
  const kiln_stage *stage = state->stage;
  int values = stage->panels[KILN_PANEL_VALUES];
  if (values != KILN_NO_BUFFER) note_read(state, values, 0);
  const kiln_value *guard = stage->plan->finite_guard;
  if (guard != NULL) find_reads(state, guard, 0);
}

static void find_reads(grouping *state, const kiln_value *value, rank_set aligned) {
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
  bool reads_panels = node == stage->anchor && stage->tiling.is_packed;
  if (reads_panels) find_panel_reads(state);
  for (int i = 0; i < (reads_panels ? 1 : node->operands.count); i++) {
    find_reads(state, kiln_operand(node, i), aligned_with_operand(state, node, i, aligned));
  }
}

/* Control flow counts as reading all that it touches, so what it starts from is written first. */
static void find_control_reads(grouping *state, const kiln_stage *stage) {
  note_read(state, stage->condition, 0);
  const kiln_node *node = stage->anchor;
  for (int i = 0; i < node->result_count; i++) {
    note_read(state, kiln_buffer_of(state->fusion, &node->results[i]), 0);
  }
  for (int i = 0; i < node->operands.count; i++) {
    int buffer = kiln_buffer_of(state->fusion, kiln_under_reshapes(kiln_operand(node, i)));
    if (buffer != KILN_NO_BUFFER) note_read(state, buffer, 0);
  }
}

static void find_stage_reads(grouping *state, const kiln_stage *stage, group *home) {
  state->stage = stage;
  state->home = home;
  if (stage->kind == KILN_TEMPLATE_CONTROL) {
    find_control_reads(state, stage);
    return;
  }
  kiln_shape domain = task_shape(stage);
  rank_set aligned = 0;
  for (int rank = 1; rank <= kiln_finest_task_rank(stage); rank++) {
    state->row_counts[rank] = kiln_shape_product(state->pool, &domain, 0, rank);
    /* A tile reaches over several rows of its image, whatever their number. */
    if (stage->kind != KILN_TEMPLATE_WINOGRAD) aligned |= 1U << rank;
  }
  state->visited = (kiln_map){state->fusion->scratch};
  find_reads(state, stage->root, aligned);
}

/* A symbolic size may be a recording of any length. Threads must be able to divide it, unless it is
   the last axis and there are rows enough without it. */
static bool hides_a_length(const kiln_shape *domain, int rank, const kiln_size *rows) {
  int end = rows->bounds.high < FEW_ROWS ? domain->rank : domain->rank - 1;
  for (int axis = rank; axis < end; axis++) {
    if (!kiln_size_is_constant(domain->sizes[axis], NULL)) return true;
  }
  return false;
}

static bool suits(const grouping *state, const kiln_stage *stage, const kiln_size *rows) {
  if (kiln_finest_task_rank(stage) == 0) return false;
  kiln_shape domain = task_shape(stage);
  int rank = rank_for(state->pool, &domain, rows);
  if (rank < 0 || rank > kiln_finest_task_rank(stage)) return false;
  if (stage->anchor != NULL && kiln_goes_by_tile_rows(stage->anchor)) {
    return rank == (stage->kind == KILN_TEMPLATE_WINOGRAD ? KILN_IMAGE_ROW_RANK : 1);
  }
  if (hides_a_length(&domain, rank, rows)) return false;
  int64_t cycles = kiln_size_guess(kiln_stage_cycles(state->fusion, stage));
  if (kiln_size_is(rows, 1)) return cycles <= MAX_LONE_ROW_CYCLES;
  return cycles / kiln_larger(kiln_size_guess(rows), 1) <= MAX_ROW_CYCLES;
}

static bool readers_align(const grouping *state, const kiln_stage *stage, const group *target,
                          const kiln_size *rows) {
  const read_list *reads = &state->reads[stage->destination];
  for (int i = 0; i < reads->count; i++) {
    if (reads->items[i].reader != target) continue;
    if (reads->items[i].stage == target->feeder) return false;
    kiln_shape domain = task_shape(reads->items[i].stage);
    if (!(reads->items[i].aligned & 1U << rank_for(state->pool, &domain, rows))) return false;
  }
  return true;
}

static group *earliest_reader(const grouping *state, int buffer) {
  group *earliest = NULL;
  for (int i = 0; i < state->reads[buffer].count; i++) {
    group *reader = state->reads[buffer].items[i].reader;
    if (earliest == NULL || reader->position > earliest->position) earliest = reader;
  }
  return earliest;
}

/* All other readers run later than the earliest, so joining that one breaks no dependency. */
static group *join_reader(grouping *state, const kiln_stage *stage) {
  if (stage->destination == KILN_NO_BUFFER || stage->whole != NULL) return NULL;
  /* Its tasks are rows of tiles, which no reader shares. */
  if (stage->anchor != NULL && stage->anchor->op == KILN_OP_WINOGRAD_OUTPUT) return NULL;
  group *target = earliest_reader(state, stage->destination);
  if (target == NULL) return NULL;
  kiln_size_list shared = {0};
  for (int i = 0; i < target->row_counts.count; i++) {
    const kiln_size *rows = target->row_counts.items[i];
    if (!suits(state, stage, rows) || !readers_align(state, stage, target, rows)) continue;
    KILN_APPEND(state->fusion->scratch, &shared, rows);
  }
  if (shared.count == 0) return NULL;
  target->row_counts = shared;
  return target;
}

/* The only reader must be a window, in a pipeline that can take whole rows of its image. */
static group *feed_reader(grouping *state, const kiln_stage *stage) {
  if (stage->destination == KILN_NO_BUFFER || stage->whole != NULL) return NULL;
  const read_list *reads = &state->reads[stage->destination];
  kiln_storage_kind kind = state->fusion->schedule->buffers.items[stage->destination].kind;
  if (kind != KILN_STORAGE_TEMPORARY || reads->count != 1) return NULL;
  const read *only = &reads->items[0];
  group *target = only->reader;
  if (target->feeder != NULL) return NULL;
  if (!kiln_wants_line_buffer(state->fusion, stage, only->stage)) return NULL;
  kiln_shape domain = kiln_stage_domain(only->stage);
  const kiln_size *rows = kiln_shape_product(state->pool, &domain, 0, KILN_IMAGE_ROW_RANK);
  bool is_possible = target->stages.count == 1 && kiln_finest_task_rank(only->stage) > 0;
  for (int i = 0; i < target->row_counts.count; i++) {
    is_possible |= target->row_counts.items[i] == rows;
  }
  if (!is_possible) return NULL;
  target->row_counts = (kiln_size_list){0};
  KILN_APPEND(state->fusion->scratch, &target->row_counts, rows);
  target->feeder = stage;
  target->fed = only->stage;
  return target;
}

static bool is_loop(const kiln_stage *stage) {
  return stage->anchor != NULL && stage->anchor->op == KILN_OP_WHILE;
}

/* A compiled loop has one thread. If nothing needs its results before the next loop is over, the
   two run side by side, as the directions of a recurrent layer do. */
static group *join_next_loops(const grouping *state, const kiln_stage *stage) {
  if (!is_loop(stage) || state->next_loops == NULL) return NULL;
  for (int i = 0; i < stage->anchor->result_count; i++) {
    const group *reader =
        earliest_reader(state, kiln_buffer_of(state->fusion, &stage->anchor->results[i]));
    if (reader != NULL && reader->position >= state->next_loops->position) return NULL;
  }
  return state->next_loops;
}

static group *start_group(grouping *state, const kiln_stage *stage) {
  kiln_arena *scratch = state->fusion->scratch;
  group *fresh = KILN_NEW(scratch, group);
  fresh->position = state->groups.count;
  KILN_APPEND(scratch, &state->groups, fresh);
  if (is_loop(stage)) state->next_loops = fresh;
  for (int rank = kiln_finest_task_rank(stage); rank > 0; rank--) {
    kiln_shape domain = task_shape(stage);
    const kiln_size *rows = kiln_shape_product(state->pool, &domain, 0, rank);
    if (suits(state, stage, rows)) KILN_APPEND(scratch, &fresh->row_counts, rows);
  }
  return fresh;
}

/* A temporary that never leaves its pipeline needs memory for one strip only. */
static void shrink_to_strip(const grouping *state, const kiln_stage *stage, const group *home,
                            const kiln_size *rows) {
  kiln_storage *storage = &state->fusion->schedule->buffers.items[stage->destination];
  const read_list *reads = &state->reads[stage->destination];
  if (storage->kind != KILN_STORAGE_TEMPORARY || stage->whole != NULL || reads->count == 0) return;
  for (int i = 0; i < reads->count; i++) {
    if (reads->items[i].reader != home) return;
  }
  kiln_shape domain = kiln_stage_domain(stage);
  const kiln_size *elements =
      kiln_shape_product(state->pool, &domain, rank_for(state->pool, &domain, rows), domain.rank);
  storage->kind = KILN_STORAGE_STRIP;
  storage->task_bytes = kiln_size_times(elements, (int64_t)kiln_dtype_bytes(storage->type.dtype));
}

static void emit_group(const grouping *state, const group *members) {
  const kiln_fusion *fusion = state->fusion;
  const kiln_size *zero = kiln_size_constant(state->pool, 0);
  kiln_pipeline pipeline = {.cycles = zero, .flops = zero, .grain = 1};
  pipeline.is_side_by_side = members->stages.count > 1 && is_loop(members->stages.items[0]);
  if (members->feeder != NULL) {
    pipeline.line_buffer = kiln_describe_line_buffer(members->feeder, members->fed);
    const kiln_shape *image = &members->feeder->root->type.shape;
    shrink_to_strip(state, members->feeder, members,
                    kiln_shape_product(state->pool, image, 0, KILN_IMAGE_ROW_RANK));
    kiln_add_stage(fusion, members->feeder, KILN_IMAGE_ROW_RANK, &pipeline);
  }
  for (int i = members->stages.count - 1; i >= 0; i--) {
    const kiln_stage *stage = members->stages.items[i];
    int task_rank = KILN_ANY_TASK_RANK;
    if (!is_loop(stage) && (members->stages.count > 1 || members->feeder != NULL)) {
      kiln_shape domain = task_shape(stage);
      task_rank = rank_for(state->pool, &domain, members->row_counts.items[0]);
      shrink_to_strip(state, stage, members, members->row_counts.items[0]);
    }
    kiln_add_stage(fusion, stage, task_rank, &pipeline);
  }
  if (pipeline.is_side_by_side) {
    pipeline.task_count = kiln_size_constant(state->pool, members->stages.count);
    pipeline.cycles = kiln_size_times(pipeline.cycles, GUESSED_TRIPS);
  }
  KILN_APPEND(&fusion->module->arena, &fusion->schedule->pipelines, pipeline);
}

void kiln_build_pipelines(const kiln_fusion *fusion, const kiln_stage_list *stages) {
  grouping state = {fusion, &fusion->module->sizes};
  state.reads = KILN_NEW_ARRAY(fusion->scratch, read_list, fusion->schedule->buffers.count);
  for (int i = stages->count - 1; i >= 0; i--) {
    kiln_stage *stage = stages->items[i];
    group *home = join_reader(&state, stage);
    if (home == NULL) home = feed_reader(&state, stage);
    if (home == NULL) home = join_next_loops(&state, stage);
    if (home == NULL) home = start_group(&state, stage);
    if (stage != home->feeder) KILN_APPEND(fusion->scratch, &home->stages, stage);
    find_stage_reads(&state, stage, home);
  }
  for (int i = state.groups.count - 1; i >= 0; i--) {
    emit_group(&state, state.groups.items[i]);
  }
}
