/* The control template: an If or While as one kernel, with no dispatch between its stages.
   Everything that crosses a region's border is in memory. At symbolic sizes the kernel can also run
   a few shards of one stage, so that a large run may use several threads: see ops/kernel_abi.h. */
#include "base/integer.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/copy.h"
#include "lower/templates/templates.h"

enum { CYCLES_BETWEEN_PAUSES = 1 << 22, LEAST_ITERATION_CYCLES = 64 };

typedef struct control {
  int condition; /* Its buffer. */
  /* An If's two arms. A While has only the first: its body, and then its copies of new values. */
  kiln_stage_list regions[2];
  int sharded_stages;           /* 0 if all sizes are fixed. */
  const kiln_size *shard_count; /* NULL likewise. */
} control;

static bool is_control(const kiln_node *node) {
  return node->op == KILN_OP_IF || node->op == KILN_OP_WHILE;
}

/* Returns a buffer that holds the whole value before the stage starts. */
static int require_buffer(kiln_fusion *fusion, kiln_stage *stage, const kiln_value *value) {
  int buffer = kiln_ensure_buffer(fusion, value);
  KILN_APPEND(fusion->scratch, &stage->reads.buffers, buffer);
  return buffer;
}

static void bind_inputs(kiln_fusion *fusion, kiln_stage *stage, const kiln_function *region,
                        int first) {
  for (int i = first; i < region->inputs.count; i++) {
    int buffer = require_buffer(fusion, stage, kiln_operand(stage->anchor, 1 + i));
    kiln_store_in(fusion, region->inputs.items[i], buffer);
  }
}

static control fuse_if(kiln_fusion *fusion, kiln_stage *stage) {
  const kiln_node *node = stage->anchor;
  control branch = {require_buffer(fusion, stage, kiln_operand(node, 0))};
  for (int arm = 0; arm < node->regions.count; arm++) {
    const kiln_function *region = node->regions.items[arm];
    bind_inputs(fusion, stage, region, 0);
    kiln_stage_list stages = {0};
    for (int i = 0; i < node->result_count; i++) {
      int result = require_buffer(fusion, stage, &node->results[i]);
      kiln_deliver(fusion, &stages, region->outputs.items[i], result);
    }
    branch.regions[arm] = kiln_fuse_function(fusion, region, stages);
  }
  return branch;
}

/* Whether the body reads a tensor that it also updates in place. */
static bool reads_a_collector(const kiln_function *body, int carried_count) {
  for (int i = 0; i < carried_count; i++) {
    if (!kiln_is_collector(body, i)) continue;
    const kiln_node *scatter = body->outputs.items[1 + i]->node;
    if (!kiln_is_only_user(body, scatter, body->inputs.items[i])) return true;
  }
  return false;
}

/* Updates a carried tensor in place. With `stores_operands`, the updates and the indices are
   computed by earlier stages, so that nothing reads a tensor once it has begun to change. */
static void collect(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *scatter,
                    bool stores_operands) {
  int state = kiln_buffer_of(fusion, kiln_operand(scatter, 0));
  kiln_stage model = {.root = kiln_operand(scatter, 1), .destination = state, .whole = scatter};
  kiln_stage *update = kiln_add_sink(fusion, stages, model);
  for (int i = 2; i < scatter->operands.count; i++) {
    kiln_read_anywhere(fusion, update, kiln_operand(scatter, i));
  }
  for (int i = 1; stores_operands && i < scatter->operands.count; i++) {
    kiln_ensure_buffer(fusion, kiln_operand(scatter, i));
  }
}

/* A next value goes to a temporary, since the body may still need the present one, and is copied
   back at the end. */
static void carry(kiln_fusion *fusion, kiln_stage_list *copies, kiln_stage_list *stages,
                  const kiln_value *next, int state) {
  int temporary = kiln_add_temporary(fusion, &next->type);
  kiln_deliver(fusion, stages, next, temporary);
  kiln_add_copy(fusion, copies, next, temporary, state);
}

/* Writes the loop's operand at `position` to the buffer that the loop updates. */
static void initialize(kiln_fusion *fusion, kiln_stage_list *outer_stages, const kiln_stage *loop,
                       int position, int buffer) {
  kiln_add_sink(fusion, outer_stages,
                (kiln_stage){.root = kiln_operand(loop->anchor, position),
                             .destination = buffer,
                             .origins = loop->origins});
}

static control fuse_while(kiln_fusion *fusion, kiln_stage_list *outer_stages, kiln_stage *stage) {
  const kiln_node *node = stage->anchor;
  const kiln_function *body = node->regions.items[0];
  control loop = {kiln_add_temporary(fusion, &kiln_operand(node, 0)->type)};
  KILN_APPEND(fusion->scratch, &stage->reads.buffers, loop.condition);
  initialize(fusion, outer_stages, stage, 0, loop.condition);
  for (int i = 0; i < node->result_count; i++) {
    int state = require_buffer(fusion, stage, &node->results[i]);
    kiln_store_in(fusion, body->inputs.items[i], state);
    initialize(fusion, outer_stages, stage, 1 + i, state);
  }
  bind_inputs(fusion, stage, body, node->result_count);

  /* The updates in place are added first, so they run last. */
  kiln_stage_list stages = {0};
  bool stores_operands = reads_a_collector(body, node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    if (!kiln_is_collector(body, i)) continue;
    collect(fusion, &stages, body->outputs.items[1 + i]->node, stores_operands);
  }
  kiln_stage_list copies = {0};
  for (int i = 0; i < node->result_count; i++) {
    const kiln_value *present = body->inputs.items[i];
    const kiln_value *next = body->outputs.items[1 + i];
    if (kiln_is_collector(body, i) || next == present) continue;
    carry(fusion, &copies, &stages, next, kiln_buffer_of(fusion, present));
  }
  /* Each shard tests the condition, so the last stage changes it. The first shard does all of that
     stage, so it does not matter which value the others see. */
  carry(fusion, &copies, &stages, body->outputs.items[0], loop.condition);
  loop.regions[0] = kiln_fuse_function(fusion, body, stages);
  for (int i = 0; i < copies.count; i++) {
    KILN_APPEND(fusion->scratch, &loop.regions[0], copies.items[i]);
  }
  return loop;
}

static const kiln_size *control_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  const control *data = stage->data;
  const kiln_size *cycles = kiln_size_constant(&fusion->module->sizes, 0);
  for (int i = 0; i < KILN_COUNT_OF(data->regions); i++) {
    for (int j = 0; j < data->regions[i].count; j++) {
      cycles = kiln_size_add(cycles, kiln_stage_cycles(fusion, data->regions[i].items[j]));
    }
  }
  return cycles;
}

static bool has_fixed_cost(const kiln_fusion *fusion, const kiln_stage *stage) {
  return kiln_size_is_constant(kiln_stage_cycles(fusion, stage), NULL);
}

static void fuse_control(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage) {
  control *data = KILN_NEW(fusion->scratch, control);
  *data =
      stage->anchor->op == KILN_OP_IF ? fuse_if(fusion, stage) : fuse_while(fusion, stages, stage);
  stage->data = data;
  if (kiln_size_is_constant(control_cycles(fusion, stage), NULL)) return;
  data->sharded_stages = (int)kiln_larger(data->regions[0].count, data->regions[1].count);
  data->shard_count = kiln_size_constant(&fusion->module->sizes,
                                         (int64_t)data->sharded_stages * KILN_SHARDS_PER_STAGE);
}

/* Without shards, the empty shape is one task. */
static kiln_tasks control_tasks(const kiln_stage *stage) {
  const control *data = stage->data;
  return (kiln_tasks){.count = data->shard_count,
                      .is_serial_loop = stage->anchor->op == KILN_OP_WHILE,
                      .sharded_stages = data->sharded_stages};
}

static void emit_whole_stage(const kiln_emitter *emitter, const kiln_stage *stage) {
  kiln_stage_loops chosen =
      kiln_choose_loops((kiln_stage_loops){emitter->fusion, stage, .runs_all_tasks = true});
  kiln_emit_stage(emitter->scratch, emitter->kernel, &chosen);
}

/* How many shards of the stage at `position` come before `task`. */
static const kiln_size *shards_before(kiln_emitter *emitter, const kiln_size *task, int position) {
  const kiln_size *own = kiln_size_plus(task, -(int64_t)position * KILN_SHARDS_PER_STAGE);
  return kiln_size_min(kiln_size_max(own, kiln_fixed_index(emitter, 0)),
                       kiln_fixed_index(emitter, KILN_SHARDS_PER_STAGE));
}

/* A stage of a fixed cost is small, and the stages of a nested If would have to wait for each
   other. So the first shard of either does all of its work. */
static void emit_sharded_stage(kiln_emitter *emitter, const kiln_stage *stage, int position) {
  const kiln_size *first = shards_before(emitter, emitter->first_task, position);
  const kiln_size *end = shards_before(emitter, emitter->end_task, position);
  if (stage->template == &kiln_control_template || has_fixed_cost(emitter->fusion, stage)) {
    const kiln_size *limit = kiln_size_min(end, kiln_fixed_index(emitter, 1));
    kiln_open_if(emitter->loops, kiln_emit_less(emitter, first, limit), 1);
    emit_whole_stage(emitter, stage);
    kiln_close_if(emitter->loops, NULL);
    return;
  }
  kiln_stage_loops chosen =
      kiln_choose_loops((kiln_stage_loops){emitter->fusion, stage, KILN_ANY_TASK_RANK});
  kiln_emit_shards(emitter->scratch, emitter->kernel, &chosen, kiln_emit_size(emitter, first),
                   kiln_emit_size(emitter, end));
}

static void emit_stages(kiln_emitter *emitter, const kiln_stage_list *stages) {
  kiln_kernel_builder *kernel = emitter->kernel;
  bool runs_all_tasks = kiln_size_is_constant(emitter->end_task, NULL);
  for (int i = 0; i < stages->count; i++) {
    const kiln_stage *stage = stages->items[i];
    kernel->call.origins =
        kiln_origins_join(kernel->call_arena, kernel->call.origins, stage->origins);
    if (runs_all_tasks) {
      emit_whole_stage(emitter, stage);
    } else {
      emit_sharded_stage(emitter, stage, i);
    }
  }
}

/* A call that is given only some of the shards makes one trip. */
static const kiln_size *trips_before_pause(kiln_emitter *emitter) {
  const control *data = emitter->stage->data;
  const kiln_size *each =
      kiln_size_plus(kiln_stage_cycles(emitter->fusion, emitter->stage), LEAST_ITERATION_CYCLES);
  const kiln_size *budget = kiln_size_constant(each->pool, CYCLES_BETWEEN_PAUSES);
  const kiln_size *further = kiln_index_argument(emitter, kiln_size_floor_divide(budget, each));
  if (data->shard_count != NULL) {
    const kiln_size *given = kiln_size_subtract(emitter->end_task, emitter->first_task);
    const kiln_size *has_all =
        kiln_size_floor_divide(given, kiln_index_of_size(emitter, data->shard_count));
    further = kiln_size_multiply(further, has_all);
  }
  return kiln_size_plus(further, 1);
}

/* All of a loop's state is in its buffers, so it can pause after any iteration and be called again.
   Loops do not nest, as only the outermost could resume. */
static void emit_control(kiln_emitter *emitter, const kiln_nest *nest) {
  const kiln_stage *stage = emitter->stage;
  const control *data = stage->data;
  kiln_loop_builder *loops = emitter->loops;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  bool is_loop = stage->anchor->op == KILN_OP_WHILE;
  const kiln_size *trips = is_loop ? trips_before_pause(emitter) : kiln_fixed_index(emitter, 1);
  kiln_counted_loop iterations = kiln_open_loop(emitter, zero, trips, (kiln_loop_values){0});
  kiln_instruction *condition = kiln_buffer_argument(emitter, data->condition);
  kiln_open_if(loops, kiln_load(emitter, condition, KILN_BOOL, zero), 1);
  emit_stages(emitter, &data->regions[0]);
  kiln_open_else(loops, NULL);
  if (is_loop) {
    kiln_emit_exit(loops, 0, NULL, 0);
  } else {
    emit_stages(emitter, &data->regions[1]);
  }
  kiln_close_if(loops, NULL);
  kiln_close_loop(emitter, &iterations);
  if (is_loop) kiln_emit_exit(loops, KILN_EXIT_PAUSED, NULL, 0);
}

const kiln_template kiln_control_template = {
    .name = "control",
    .matches = is_control,
    .fuse = fuse_control,
    .tasks = control_tasks,
    .cycles = control_cycles,
    .emit = emit_control,
};
