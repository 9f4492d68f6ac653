#include "runtime/compile/link_pipeline.h"

typedef struct linker {
  kiln_copier *copier;
  kiln_arena *work;
  const kiln_schedule *schedule;
  /* Both have positions among the schedule's buffers, in the order of first use. */
  kiln_index_list operands;
  kiln_index_list strips;
} linker;

static int find_or_append(kiln_arena *arena, kiln_index_list *list, int item) {
  for (int i = 0; i < list->count; i++) {
    if (list->items[i] == item) return i;
  }
  KILN_APPEND(arena, list, item);
  return list->count - 1;
}

static kiln_kernel_argument argument_for(linker *state, int buffer) {
  bool is_strip = state->schedule->buffers.items[buffer].kind == KILN_STORAGE_STRIP;
  kiln_index_list *list = is_strip ? &state->strips : &state->operands;
  return (kiln_kernel_argument){is_strip, find_or_append(state->work, list, buffer)};
}

static const kiln_type *last_written_type(const kiln_schedule *schedule,
                                          const kiln_kernel_call *call) {
  for (int i = call->buffers.count - 1; i >= 0; i--) {
    if (kiln_loop_kernel_use(call->kernel, i).is_written) {
      return &schedule->buffers.items[call->buffers.items[i]].type;
    }
  }
  return NULL;
}

static kiln_linked_call link_call(const linker *state, const kiln_kernel_call *call) {
  kiln_copier *copier = state->copier;
  kiln_linked_call linked = {
      .argument_count = call->buffers.count,
      .sharded_stages = call->sharded_stages,
      .sizes = kiln_copy_sizes(copier, &call->sizes),
      .origins = kiln_copy_origins(copier, call->origins),
      .result_type = kiln_copy_type(copier, last_written_type(state->schedule, call)),
  };
  for (int i = 0; i < call->checked.count; i++) {
    const kiln_node *node = call->checked.items[i];
    kiln_checked_op checked = {node->op, kiln_copy_origins(copier, node->provenance.origins)};
    KILN_APPEND(copier->arena, &linked.checked, checked);
  }
  return linked;
}

kiln_linked_pipeline kiln_link_pipeline(kiln_compiler *compiler, const kiln_schedule *schedule,
                                        int number, kiln_index_list *out_operands) {
  kiln_copier *copier = &compiler->copier;
  linker state = {copier, &compiler->module->arena, schedule};
  const kiln_pipeline *pipeline = &schedule->pipelines.items[number];
  kiln_linked_pipeline linked = {
      .number = number,
      .task_count = kiln_copy_size(copier, pipeline->task_count),
      .cycles = kiln_copy_size(copier, pipeline->cycles),
      .flops = kiln_copy_size(copier, pipeline->flops),
      .grain = pipeline->grain,
      .strip_tasks = pipeline->strip_tasks,
      .line_buffer = pipeline->line_buffer,
      .is_control = pipeline->is_control,
  };
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kiln_kernel_call *call = &pipeline->calls.items[i];
    KILN_APPEND(copier->arena, &linked.calls, link_call(&state, call));
    for (int j = 0; j < call->buffers.count; j++) {
      KILN_APPEND(copier->arena, &linked.arguments, argument_for(&state, call->buffers.items[j]));
    }
  }
  if (pipeline->line_buffer.height > 0) {
    linked.line_buffer.buffer = argument_for(&state, pipeline->line_buffer.buffer).position;
  }
  for (int i = 0; i < state.strips.count; i++) {
    const kiln_storage *storage = &schedule->buffers.items[state.strips.items[i]];
    kiln_strip_size strip = {kiln_copy_size(copier, storage->task_bytes), storage->fixed_bytes};
    KILN_APPEND(copier->arena, &linked.strips, strip);
  }
  *out_operands = state.operands;
  return linked;
}
