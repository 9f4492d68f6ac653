#include "runtime/execute/execute.h"

#include "runtime/execute/packed_variables.h"
#include "runtime/execute/undo_log.h"
#include "runtime/memory/buffer_pool.h"

/* Buffers */

static kiln_status *check_room(const kiln_run *run, size_t bytes) {
  int64_t needed = run->arena_bytes + run->held_bytes + (int64_t)bytes;
  int64_t limit = run->workspace->allowance.memory_limit;
  return needed > limit ? kiln_over_memory_limit(needed, limit) : NULL;
}

kiln_status *kiln_run_hold(kiln_run *run, size_t bytes) {
  KILN_RETURN_IF_ERROR(check_room(run, bytes));
  run->held_bytes += (int64_t)bytes;
  return NULL;
}

kiln_status *kiln_run_allocate(kiln_run *run, size_t bytes, kiln_buffer **out_buffer) {
  KILN_RETURN_IF_ERROR(check_room(run, bytes));
  KILN_RETURN_IF_ERROR(kiln_buffer_pool_take(bytes, out_buffer));
  run->held_bytes += (int64_t)(*out_buffer)->bytes;
  return NULL;
}

kiln_status *kiln_run_allocate_tensor(kiln_run *run, kiln_tensor *tensor) {
  KILN_RETURN_IF_ERROR(kiln_run_allocate(run, kiln_tensor_bytes(tensor), &tensor->buffer));
  tensor->data = tensor->buffer->data;
  return NULL;
}

kiln_status *kiln_run_copy_tensor(kiln_run *run, kiln_tensor *tensor) {
  kiln_tensor copy;
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(tensor->dtype, tensor->rank, tensor->extents, &copy));
  KILN_RETURN_IF_ERROR(kiln_run_allocate_tensor(run, &copy));
  kiln_tensor_copy(tensor, &copy);
  *tensor = copy;
  return NULL;
}

void kiln_release_slot(kiln_run *run, int slot) {
  kiln_cell *cell = kiln_cell_at(run, slot);
  if (cell->buffer == NULL) return;
  if (!kiln_buffer_is_shared(cell->buffer)) run->held_bytes -= (int64_t)cell->buffer->bytes;
  kiln_buffer_pool_release(cell->buffer);
  cell->buffer = NULL;
}

static void release_slots(kiln_run *run, const kiln_index_list *slots) {
  for (int i = 0; i < slots->count; i++) {
    kiln_release_slot(run, slots->items[i]);
  }
}

void kiln_leave_procedure(kiln_run *run, const kiln_procedure *procedure) {
  release_slots(run, &procedure->leftovers);
}

void kiln_abandon_run(kiln_run *run) {
  for (int i = 0; i < run->workspace->program->slots.count; i++) {
    kiln_release_slot(run, i);
  }
}

/* Steps that compute */

static kiln_step_plan *plan_of(const kiln_run *run, const kiln_step *step) {
  return &run->workspace->steps[step->index];
}

static void *scratch_of(const kiln_run *run, const kiln_step *step) {
  return run->workspace->arena->data + plan_of(run, step)->scratch_offset;
}

kiln_tensor *kiln_step_operands(kiln_run *run, const kiln_step *step) {
  kiln_tensor *operands = plan_of(run, step)->operands;
  for (int i = 0; i < step->operands.count; i++) {
    operands[i].data = kiln_cell_at(run, step->operands.items[i])->data;
  }
  return operands;
}

static const kiln_call *call_of(kiln_run *run, const kiln_step *step) {
  kiln_call *call = &plan_of(run, step)->call;
  call->scratch = scratch_of(run, step);
  call->run_number = run->number;
  call->vocabulary = run->vocabulary;
  kiln_step_operands(run, step);
  for (int i = 0; i < step->results.count; i++) {
    call->results[i].data = kiln_cell_at(run, step->results.items[i])->data;
  }
  return call;
}

static kiln_status *step_pipeline(kiln_run *run, const kiln_step *step) {
  void **pointers = run->workspace->pointers;
  for (int i = 0; i < step->operands.count; i++) {
    pointers[i] = kiln_cell_at(run, step->operands.items[i])->data;
  }
  for (;;) {
    bool is_paused = false;
    KILN_RETURN_IF_ERROR(
        kiln_launch_run(plan_of(run, step)->launch, pointers, scratch_of(run, step), &is_paused));
    if (!is_paused) return NULL;
    KILN_RETURN_IF_ERROR(kiln_watch_poll(&run->watch));
  }
}

static kiln_status *step_onednn(kiln_run *run, const kiln_step *step) {
  return kiln_onednn_run(step->onednn, call_of(run, step), scratch_of(run, step));
}

static kiln_status *step_primitive(kiln_run *run, const kiln_step *step) {
  return kiln_run_primitive(call_of(run, step));
}

static kiln_status *can_overwrite_data(kiln_run *run, const kiln_step *step, bool *out_can) {
  int data = step->operands.items[0];
  const kiln_buffer *buffer = kiln_cell_at(run, data)->buffer;
  *out_can = buffer != NULL && kiln_dies_at(run, data, step);
  for (int i = 1; i < step->operands.count; i++) {
    *out_can &= step->operands.items[i] != data;
  }
  if (!*out_can || !kiln_buffer_is_shared(buffer)) return NULL;
  *out_can = false;
  return step->updated_variable == NULL ? NULL : kiln_prepare_update(run, step, out_can);
}

static kiln_status *step_scatter(kiln_run *run, const kiln_step *step) {
  kiln_call call = *call_of(run, step);
  kiln_tensor result = call.operands[0];
  bool is_in_place;
  KILN_RETURN_IF_ERROR(can_overwrite_data(run, step, &is_in_place));
  if (is_in_place) {
    result.buffer = kiln_buffer_retain(kiln_cell_at(run, step->operands.items[0])->buffer);
  } else {
    KILN_RETURN_IF_ERROR(kiln_run_allocate_tensor(run, &result));
  }
  kiln_cell *cell = kiln_cell_at(run, step->bindings.items[0].slot);
  *cell = (kiln_cell){result.data, result.buffer};
  call.results = &result;
  return kiln_run_primitive(&call);
}

static kiln_status *step_unsized(kiln_run *run, const kiln_step *step) {
  kiln_call call = *call_of(run, step);
  call.results = run->workspace->passed;
  KILN_RETURN_IF_ERROR(kiln_run_primitive(&call));
  for (int i = 0; i < step->bindings.count; i++) {
    run->held_bytes += (int64_t)call.results[i].buffer->bytes;
  }
  return kiln_bind_shapes(run, &step->bindings, NULL);
}

/* The loop */

static kiln_step_runner *const runners[] = {
    [KILN_STEP_PIPELINE] = step_pipeline,
    [KILN_STEP_ONEDNN] = step_onednn,
    [KILN_STEP_PRIMITIVE] = step_primitive,
    [KILN_STEP_SCATTER] = step_scatter,
    [KILN_STEP_EXTEND] = kiln_step_extend,
    [KILN_STEP_UNSIZED] = step_unsized,
    [KILN_STEP_BIND_SIZES] = kiln_step_bind_sizes,
    [KILN_STEP_IF] = kiln_step_if,
    [KILN_STEP_WHILE] = kiln_step_while,
    [KILN_STEP_SWITCH] = kiln_step_switch,
    [KILN_STEP_MERGE] = kiln_step_merge,
    [KILN_STEP_ALL_LIVE] = kiln_step_all_live,
    [KILN_STEP_READ] = kiln_step_read,
    [KILN_STEP_ASSIGN] = kiln_step_assign,
    [KILN_STEP_APPEND] = kiln_step_append,
    [KILN_STEP_ENQUEUE] = kiln_step_enqueue,
    [KILN_STEP_DEQUEUE] = kiln_step_dequeue,
    [KILN_STEP_CHECK_NUMERICS] = kiln_step_check_numerics,
    [KILN_STEP_VERIFY] = kiln_step_verify,
};

static kiln_status *provide_outside_arena(kiln_run *run, const kiln_step *step, int slot) {
  kiln_cell *cell = kiln_cell_at(run, slot);
  cell->data = NULL;
  if (run->placer.place != NULL) {
    KILN_RETURN_IF_ERROR(
        run->placer.place(run->placer.context, step, slot, cell->bytes, &cell->data));
  }
  if (cell->data != NULL) return NULL;
  KILN_RETURN_IF_ERROR(kiln_run_allocate(run, cell->bytes, &cell->buffer));
  cell->data = cell->buffer->data;
  return NULL;
}

static kiln_status *provide_results(kiln_run *run, const kiln_step *step) {
  const kiln_workspace *workspace = run->workspace;
  for (int i = 0; i < step->results.count; i++) {
    int slot = step->results.items[i];
    kiln_cell *cell = &workspace->cells[slot];
    if (workspace->program->slots.items[slot].in_arena) {
      cell->data = workspace->arena->data + cell->offset;
    } else {
      KILN_RETURN_IF_ERROR(provide_outside_arena(run, step, slot));
    }
  }
  return NULL;
}

static kiln_status *run_step(kiln_run *run, const kiln_step *step) {
  if (step->packed_copy != NULL && kiln_reuse_packed_copy(run, step)) return NULL;
  KILN_RETURN_IF_ERROR(provide_results(run, step));
  kiln_step_runner *runner = runners[step->kind];
  KILN_RETURN_IF_ERROR(run->profile == NULL ? runner(run, step)
                                            : kiln_profile_step(run, step, runner));
  if (step->packed_copy != NULL) kiln_keep_packed_copy(run, step);
  return NULL;
}

static kiln_status *run_segment(kiln_run *run, const kiln_segment *segment) {
  KILN_RETURN_IF_ERROR(kiln_workspace_plan(run->workspace, segment));
  run->has_begun = true;
  run->arena_bytes = (int64_t)run->workspace->segments[segment->index].arena_bytes;
  for (int i = 0; i < segment->steps.count; i++) {
    const kiln_step *step = segment->steps.items[i];
    KILN_RETURN_IF_ERROR(kiln_watch_poll(&run->watch));
    kiln_status *status = run_step(run, step);
    if (status != NULL) return kiln_error_at_op(status, step->operation.op, step->origins);
    release_slots(run, &step->releases);
  }
  return NULL;
}

static void skip_segment(kiln_run *run, const kiln_segment *segment) {
  for (int i = 0; i < segment->steps.count; i++) {
    const kiln_step *step = segment->steps.items[i];
    if (step->kind == KILN_STEP_SWITCH) {
      run->workspace->gates[step->gate] = run->workspace->gates[step->gate + 1] = false;
    }
    release_slots(run, &step->releases);
  }
}

kiln_status *kiln_run_procedure(kiln_run *run, const kiln_procedure *procedure) {
  for (int i = 0; i < procedure->segments.count; i++) {
    const kiln_segment *segment = procedure->segments.items[i];
    if (run->workspace->gates[segment->gate]) {
      KILN_RETURN_IF_ERROR(run_segment(run, segment));
    } else {
      skip_segment(run, segment);
    }
  }
  return NULL;
}

/* Outputs */

bool kiln_output_is_live(const kiln_run *run, int position) {
  return run->workspace->gates[run->workspace->program->entry->output_gates.items[position]];
}

static kiln_status *trim_rank(const kiln_size *size, const int64_t *symbols, kiln_tensor *tensor) {
  const kiln_tensor padded = *tensor;
  int64_t rank;
  bool fits = kiln_size_evaluate(size, symbols, &rank) && rank >= 0 && rank <= padded.rank;
  for (int axis = 0; fits && axis < padded.rank - rank; axis++) {
    fits = padded.extents[axis] == 1;
  }
  if (!fits) return kiln_error(KILN_INVALID_ARGUMENT, "trim_rank can drop only axes of size 1");
  return kiln_tensor_describe(padded.dtype, (int)rank, padded.extents + padded.rank - rank, tensor);
}

kiln_status *kiln_view_output(const kiln_run *run, int position, kiln_tensor *out_tensor) {
  const kiln_program *program = run->workspace->program;
  KILN_RETURN_IF_ERROR(kiln_type_evaluate(program->output_types.items[position],
                                          run->workspace->symbols, out_tensor));
  const kiln_size *rank = program->output_ranks.items[position];
  if (rank != NULL) KILN_RETURN_IF_ERROR(trim_rank(rank, run->workspace->symbols, out_tensor));
  out_tensor->data = kiln_cell_at(run, program->entry->outputs.items[position])->data;
  return NULL;
}
