/* Two stages can share a pipeline if both divide into the same number of rows, and each row of the
   reader needs only that row of the writer. Softmax and normalisation become single
   passes over memory this way, without being recognised. */
#include "lower/pipeline/pipelines.h"

#include "base/integer.h"
#include "lower/fuse/line_buffer.h"
#include "lower/fuse/stage_cost.h"
#include "lower/fuse/template.h"
#include "lower/pipeline/aligned_reads.h"
#include "lower/pipeline/spreading.h"
#include "lower/pipeline/stage_kernel.h"
#include "lower/strategy/graph_queries.h"

/* Coarser rows would leave threads idle, and overflow the cache. */
enum { MAX_ROW_CYCLES = 16384, MAX_LONE_ROW_CYCLES = 8000, FEW_ROWS = 8 };

/* The stages that will become one pipeline, last first. */
typedef struct group {
  int position; /* Counted from the last to run. */
  kiln_stage_list stages;
  kiln_size_list row_counts; /* Those that suit every member, finest first. */
  /* The stages on either side of its line buffer, if it has one. The writer is not in `stages`. */
  const kiln_stage *line_writer;
  const kiln_stage *line_reader;
} group;

typedef struct read {
  const kiln_stage *stage;
  group *reader;
  kiln_rank_set aligned;
} read;

typedef KILN_LIST(read) read_list;

typedef struct grouping {
  const kiln_fusion *fusion;
  kiln_size_pool *pool;
  read_list *reads; /* By buffer. */
  KILN_LIST(group *) groups;
  group *next_loops; /* The earliest group of loops so far, or NULL. */
} grouping;

static void note_reads(grouping *state, const kiln_stage *stage, group *home) {
  kiln_aligned_reads found = kiln_find_aligned_reads(state->fusion, stage);
  for (int i = 0; i < found.count; i++) {
    KILN_APPEND(state->fusion->scratch, &state->reads[found.items[i].buffer],
                (read){stage, home, found.items[i].aligned});
  }
}

/* A symbolic inner axis may be long, as a recording is, so it must stay divisible among threads.
   The last axis is exempt if there are enough rows without it. */
static bool has_symbolic_inner_axis(const kiln_shape *domain, int rank, const kiln_size *rows) {
  int end = rows->bounds.high < FEW_ROWS ? domain->rank : domain->rank - 1;
  for (int axis = rank; axis < end; axis++) {
    if (!kiln_size_is_constant(domain->sizes[axis], NULL)) return true;
  }
  return false;
}

/* Whether a stage can, and should, be divided into `rows` tasks in a shared pipeline. */
static bool suits(const grouping *state, const kiln_stage *stage, const kiln_size *rows) {
  kiln_tasks tasks = kiln_stage_tasks(stage);
  if (tasks.finest_rank == 0) return false;
  int rank = kiln_rank_for_rows(state->pool, &tasks.shape, rows);
  if (rank < 0 || rank > tasks.finest_rank) return false;
  if (tasks.only_rank > 0) return rank == tasks.only_rank;
  if (has_symbolic_inner_axis(&tasks.shape, rank, rows)) return false;
  int64_t cycles = kiln_size_guess(kiln_stage_cycles(state->fusion, stage));
  if (kiln_size_is(rows, 1)) return cycles <= MAX_LONE_ROW_CYCLES;
  return cycles / kiln_larger(kiln_size_guess(rows), 1) <= MAX_ROW_CYCLES;
}

static int task_rank_for(const grouping *state, const kiln_stage *stage, const kiln_size *rows) {
  kiln_tasks tasks = kiln_stage_tasks(stage);
  return kiln_rank_for_rows(state->pool, &tasks.shape, rows);
}

/* Of all the buffers that a stage writes. */
static read_list reads_of_roots(const grouping *state, const kiln_stage *stage) {
  read_list all = {0};
  for (int root = 0; root <= stage->other_roots.count; root++) {
    int buffer = root == 0 ? stage->destination
                           : kiln_buffer_of(state->fusion, stage->other_roots.items[root - 1]);
    for (int i = 0; i < state->reads[buffer].count; i++) {
      KILN_APPEND(state->fusion->scratch, &all, state->reads[buffer].items[i]);
    }
  }
  return all;
}

static bool readers_align(const grouping *state, const read_list *reads, const group *target,
                          const kiln_size *rows) {
  for (int i = 0; i < reads->count; i++) {
    if (reads->items[i].reader != target) continue;
    if (reads->items[i].stage == target->line_writer) return false;
    int rank = task_rank_for(state, reads->items[i].stage, rows);
    if (!(reads->items[i].aligned & 1U << rank)) return false;
  }
  return true;
}

static group *earliest_reader(const read_list *reads) {
  group *earliest = NULL;
  for (int i = 0; i < reads->count; i++) {
    group *reader = reads->items[i].reader;
    if (earliest == NULL || reader->position > earliest->position) earliest = reader;
  }
  return earliest;
}

/* All other readers run later than the earliest, so joining that one breaks no dependency. */
static group *join_reader(grouping *state, const kiln_stage *stage) {
  if (stage->destination == KILN_NO_BUFFER || stage->whole != NULL) return NULL;
  if (kiln_stage_tasks(stage).writes_tiles) return NULL;
  read_list reads = reads_of_roots(state, stage);
  group *target = earliest_reader(&reads);
  if (target == NULL) return NULL;
  kiln_size_list shared = {0};
  for (int i = 0; i < target->row_counts.count; i++) {
    const kiln_size *rows = target->row_counts.items[i];
    if (!suits(state, stage, rows) || !readers_align(state, &reads, target, rows)) continue;
    KILN_APPEND(state->fusion->scratch, &shared, rows);
  }
  if (shared.count == 0) return NULL;
  target->row_counts = shared;
  return target;
}

/* The only reader must be a window, in a pipeline that can take whole rows of its image. */
static group *join_by_line_buffer(grouping *state, const kiln_stage *stage) {
  if (stage->destination == KILN_NO_BUFFER || stage->whole != NULL) return NULL;
  if (stage->other_roots.count > 0) return NULL;
  const read_list *reads = &state->reads[stage->destination];
  kiln_storage_kind kind = state->fusion->schedule->buffers.items[stage->destination].kind;
  if (kind != KILN_STORAGE_TEMPORARY || reads->count != 1) return NULL;
  const read *only = &reads->items[0];
  group *target = only->reader;
  if (target->line_writer != NULL) return NULL;
  if (!kiln_wants_line_buffer(state->fusion, stage, only->stage)) return NULL;
  kiln_shape domain = kiln_stage_domain(only->stage);
  const kiln_size *rows = kiln_shape_product(state->pool, &domain, 0, KILN_IMAGE_ROW_RANK);
  bool is_possible = target->stages.count == 1 && kiln_stage_tasks(only->stage).finest_rank > 0;
  for (int i = 0; i < target->row_counts.count; i++) {
    is_possible |= target->row_counts.items[i] == rows;
  }
  if (!is_possible) return NULL;
  target->row_counts = (kiln_size_list){0};
  KILN_APPEND(state->fusion->scratch, &target->row_counts, rows);
  target->line_writer = stage;
  target->line_reader = only->stage;
  return target;
}

static bool is_loop(const kiln_stage *stage) {
  return kiln_stage_tasks(stage).is_serial_loop;
}

/* A compiled loop usually has one thread. If nothing needs its results before the next loop is
   over, the two run side by side, as the directions of a recurrent layer do. */
static group *join_next_loops(const grouping *state, const kiln_stage *stage) {
  if (!is_loop(stage) || state->next_loops == NULL) return NULL;
  for (int i = 0; i < stage->anchor->result_count; i++) {
    const group *reader =
        earliest_reader(&state->reads[kiln_buffer_of(state->fusion, &stage->anchor->results[i])]);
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
  kiln_tasks tasks = kiln_stage_tasks(stage);
  for (int rank = tasks.finest_rank; rank > 0; rank--) {
    const kiln_size *rows = kiln_shape_product(state->pool, &tasks.shape, 0, rank);
    if (suits(state, stage, rows)) KILN_APPEND(scratch, &fresh->row_counts, rows);
  }
  return fresh;
}

/* A temporary that never leaves its pipeline needs memory for one strip only. */
static void shrink_buffer(const grouping *state, int buffer, const kiln_shape *shape,
                          const group *home, const kiln_size *rows) {
  kiln_storage *storage = &state->fusion->schedule->buffers.items[buffer];
  const read_list *reads = &state->reads[buffer];
  if (storage->kind != KILN_STORAGE_TEMPORARY || reads->count == 0) return;
  for (int i = 0; i < reads->count; i++) {
    if (reads->items[i].reader != home) return;
  }
  const kiln_size *elements = kiln_shape_product(
      state->pool, shape, kiln_rank_for_rows(state->pool, shape, rows), shape->rank);
  storage->kind = KILN_STORAGE_STRIP;
  storage->task_bytes = kiln_size_times(elements, (int64_t)kiln_dtype_bytes(storage->type.dtype));
}

static void shrink_to_strip(const grouping *state, const kiln_stage *stage, const group *home,
                            const kiln_size *rows) {
  if (stage->whole != NULL) return;
  kiln_shape domain = kiln_stage_domain(stage);
  shrink_buffer(state, stage->destination, &domain, home, rows);
  for (int i = 0; i < stage->other_roots.count; i++) {
    const kiln_value *root = stage->other_roots.items[i];
    shrink_buffer(state, kiln_buffer_of(state->fusion, root), &root->type.shape, home, rows);
  }
}

/* Picks the finest row count that suits the group, unless each row would be one element. A stage
   whose tasks are elements cannot loop over rows, and would need divisions to read a view. */
static const kiln_size *choose_rows(const grouping *state, const group *home) {
  const kiln_size *finest = home->row_counts.items[0];
  bool are_elements = true;
  for (int i = 0; i < home->stages.count && are_elements; i++) {
    const kiln_stage *stage = home->stages.items[i];
    are_elements = stage->anchor == NULL && kiln_count_elements(state->fusion, stage) == finest;
  }
  for (int i = 1; are_elements && i < home->row_counts.count; i++) {
    const kiln_size *rows = home->row_counts.items[i];
    if (rows != finest && rows->bounds.high >= FEW_ROWS) return rows;
  }
  return finest;
}

/* In the order of running. */
static kiln_pipeline_members list_members(const grouping *state, const group *home) {
  kiln_arena *scratch = state->fusion->scratch;
  kiln_pipeline_members members = {0};
  if (home->line_writer != NULL) {
    KILN_APPEND(scratch, &members, (kiln_pipeline_member){home->line_writer, KILN_IMAGE_ROW_RANK});
  }
  bool shares_rows = home->stages.count > 1 || home->line_writer != NULL;
  for (int i = home->stages.count - 1; i >= 0; i--) {
    kiln_pipeline_member member = {home->stages.items[i], KILN_ANY_TASK_RANK};
    if (shares_rows && !is_loop(member.stage)) {
      member.task_rank = task_rank_for(state, member.stage, choose_rows(state, home));
    }
    KILN_APPEND(scratch, &members, member);
  }
  return members;
}

static void emit_pipeline(const grouping *state, const kiln_pipeline_member *members, int count,
                          kiln_line_buffer lines) {
  const kiln_fusion *fusion = state->fusion;
  const kiln_size *zero = kiln_size_constant(state->pool, 0);
  kiln_pipeline pipeline = {.cycles = zero, .flops = zero, .grain = 1, .line_buffer = lines};
  for (int i = 0; i < count; i++) {
    kiln_add_kernel_call(fusion, members[i].stage, members[i].task_rank, &pipeline);
  }
  pipeline.is_control = is_loop(members[0].stage) || pipeline.calls.items[0].sharded_stages > 0;
  if (pipeline.is_control) pipeline.task_count = kiln_size_constant(state->pool, count);
  KILN_APPEND(&fusion->module->arena, &fusion->schedule->pipelines, pipeline);
}

static void emit_group(const grouping *state, const group *home) {
  kiln_pipeline_members members = list_members(state, home);
  kiln_line_buffer lines = {0};
  if (home->line_writer != NULL) {
    lines = kiln_describe_line_buffer(home->line_writer, home->line_reader);
  }
  if (!is_loop(members.items[0].stage) && kiln_spread_if_quicker(state->fusion, &lines, &members)) {
    for (int i = 0; i < members.count; i++) {
      emit_pipeline(state, &members.items[i], 1, (kiln_line_buffer){0});
    }
    return;
  }
  for (int i = 0; i < members.count; i++) {
    kiln_pipeline_member member = members.items[i];
    if (member.task_rank == KILN_ANY_TASK_RANK) continue;
    kiln_shape shape = kiln_stage_tasks(member.stage).shape;
    shrink_to_strip(state, member.stage, home,
                    kiln_shape_product(state->pool, &shape, 0, member.task_rank));
  }
  emit_pipeline(state, members.items, members.count, lines);
}

void kiln_build_pipelines(const kiln_fusion *fusion, const kiln_stage_list *stages) {
  grouping state = {fusion, &fusion->module->sizes};
  state.reads = KILN_NEW_ARRAY(fusion->scratch, read_list, fusion->schedule->buffers.count);
  for (int i = stages->count - 1; i >= 0; i--) {
    kiln_stage *stage = stages->items[i];
    group *home = join_reader(&state, stage);
    if (home == NULL) home = join_by_line_buffer(&state, stage);
    if (home == NULL) home = join_next_loops(&state, stage);
    if (home == NULL) home = start_group(&state, stage);
    if (stage != home->line_writer) KILN_APPEND(fusion->scratch, &home->stages, stage);
    note_reads(&state, stage, home);
  }
  for (int i = state.groups.count - 1; i >= 0; i--) {
    emit_group(&state, state.groups.items[i]);
  }
}
