#include "runtime/execute/workspace.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/memory/buffer_pool.h"

/* Freeing less than this is not worth an allocation in the next run. */
enum { HARMLESS_SPARE_BYTES = 64 * 1024 };

static void prepare_step(kiln_workspace *workspace, const kiln_step *step) {
  kiln_arena *memory = &workspace->memory;
  kiln_step_plan *plan = &workspace->steps[step->index];
  if (step->kind == KILN_STEP_PIPELINE) {
    plan->launch = kiln_launch_create(memory, step->pipeline);
    return;
  }
  plan->operands = KILN_NEW_ARRAY(memory, kiln_tensor, step->operand_types.count);
  kiln_tensor *results = KILN_NEW_ARRAY(memory, kiln_tensor, step->results.count);
  plan->call = (kiln_call){step->operation, plan->operands, results, workspace->symbols};
}

static void allocate_tables(void *context) {
  kiln_workspace *workspace = context;
  kiln_arena *memory = &workspace->memory;
  const kiln_program *program = workspace->program;
  workspace->symbols = KILN_NEW_ARRAY(memory, int64_t, program->symbol_count);
  workspace->gates = KILN_NEW_ARRAY(memory, bool, program->gate_count);
  workspace->gates[KILN_ALWAYS_LIVE] = true;
  workspace->cells = KILN_NEW_ARRAY(memory, kiln_cell, program->slots.count);
  workspace->steps = KILN_NEW_ARRAY(memory, kiln_step_plan, program->steps.count);
  workspace->segments = KILN_NEW_ARRAY(memory, kiln_segment_plan, program->segments.count);
  workspace->view = KILN_NEW_ARRAY(memory, kiln_content, program->variable_count);
  workspace->passed = KILN_NEW_ARRAY(memory, kiln_tensor, program->most_passed);
  workspace->pointers = KILN_NEW_ARRAY(memory, void *, program->most_buffers);
  workspace->ranges =
      KILN_NEW_ARRAY(memory, kiln_arena_range, program->slots.count + program->steps.count);
  workspace->joined_outputs =
      KILN_NEW_ARRAY(memory, kiln_joined_output, program->entry->outputs.count);
  for (int i = 0; i < program->slots.count; i++) {
    workspace->cells[i].data = program->slots.items[i].constant;
  }
  for (int i = 0; i < program->steps.count; i++) {
    prepare_step(workspace, program->steps.items[i]);
  }
  for (int i = 0; i < program->segments.count; i++) {
    int count = program->segments.items[i]->symbols.count;
    workspace->segments[i].symbol_values = KILN_NEW_ARRAY(memory, int64_t, count);
  }
}

kiln_status *kiln_workspace_create(const kiln_program *program, const kiln_settings *settings,
                                   kiln_workspace **out_workspace) {
  kiln_workspace *workspace = calloc(1, sizeof *workspace);
  if (workspace == NULL) return kiln_out_of_memory();
  *workspace = (kiln_workspace){.program = program, .settings = settings};
  kiln_status *status = kiln_attempt(allocate_tables, workspace);
  if (status != NULL) {
    kiln_workspace_destroy(workspace);
    return status;
  }
  *out_workspace = workspace;
  return NULL;
}

void kiln_workspace_destroy(kiln_workspace *workspace) {
  kiln_buffer_release(workspace->arena);
  kiln_arena_release(&workspace->memory);
  free(workspace);
}

void kiln_workspace_allow(kiln_workspace *workspace, kiln_allowance allowance) {
  bool is_same = workspace->allowance.threads.count == allowance.threads.count &&
                 workspace->allowance.memory_limit == allowance.memory_limit;
  for (int i = 0; !is_same && i < workspace->program->segments.count; i++) {
    workspace->segments[i].is_valid = false;
  }
  workspace->allowance = allowance;
}

void kiln_workspace_trim(kiln_workspace *workspace, int64_t run_count) {
  if (workspace->fills_arena) workspace->filled_at = run_count;
  workspace->fills_arena = false;
  if (run_count - workspace->filled_at <= KILN_RUNS_BEFORE_FREEING) return;
  kiln_buffer_release(workspace->arena);
  workspace->arena = NULL;
}

kiln_status *kiln_over_memory_limit(int64_t needed, int64_t limit) {
  return kiln_error(KILN_OUT_OF_MEMORY,
                    "the run needs %" PRId64 " bytes or more, and --memory_limit is %" PRId64,
                    needed, limit);
}

/* Requirements */

typedef struct breach {
  kiln_arena arena;
  const kiln_requirement *requirement;
  int64_t left;
  int64_t right;
} breach;

/* "7", or "7 (batch+1)". */
static const char *size_with_value(kiln_arena *arena, const kiln_size *size, int64_t value) {
  if (kiln_size_is_constant(size, NULL)) return kiln_size_text(arena, size);
  return kiln_format(arena, "%" PRId64 " (%s)", value, kiln_size_text(arena, size));
}

static void raise_breach(void *context) {
  breach *broken = context;
  const kiln_requirement *requirement = broken->requirement;
  kiln_raise(KILN_INVALID_ARGUMENT, "%s: %s %s %s", requirement->subject,
             size_with_value(&broken->arena, requirement->left, broken->left),
             kiln_relation_text(requirement->relation),
             size_with_value(&broken->arena, requirement->right, broken->right));
}

static kiln_status *check_requirement(const kiln_requirement *requirement, const int64_t *symbols) {
  breach broken = {.requirement = requirement};
  if (!kiln_size_evaluate(requirement->left, symbols, &broken.left) ||
      !kiln_size_evaluate(requirement->right, symbols, &broken.right)) {
    return kiln_error(KILN_INVALID_ARGUMENT, "%s: a size overflows 64 bits", requirement->subject);
  }
  if (kiln_relation_holds(requirement->relation, broken.left, broken.right)) return NULL;
  kiln_status *status = kiln_attempt(raise_breach, &broken);
  kiln_arena_release(&broken.arena);
  return status;
}

/* Planning */

static kiln_status *describe_tensors(kiln_workspace *workspace, const kiln_step *step) {
  const kiln_step_plan *plan = &workspace->steps[step->index];
  for (int i = 0; i < step->operand_types.count; i++) {
    KILN_RETURN_IF_ERROR(
        kiln_type_evaluate(step->operand_types.items[i], workspace->symbols, &plan->operands[i]));
  }
  for (int i = 0; i < step->results.count; i++) {
    int slot = step->results.items[i];
    kiln_tensor result;
    KILN_RETURN_IF_ERROR(kiln_type_evaluate(workspace->program->slots.items[slot].type,
                                            workspace->symbols, &result));
    workspace->cells[slot].bytes = kiln_tensor_bytes(&result);
    if (plan->call.results != NULL) plan->call.results[i] = result;
  }
  return NULL;
}

static kiln_status *plan_work(kiln_workspace *workspace, const kiln_step *step,
                              size_t *out_scratch_bytes) {
  kiln_step_plan *plan = &workspace->steps[step->index];
  plan->call.threads = workspace->allowance.threads;
  if (step->kind == KILN_STEP_PIPELINE) {
    return kiln_launch_plan(plan->launch, workspace->symbols, workspace->allowance.threads,
                            workspace->settings->target, out_scratch_bytes);
  }
  if (step->kind == KILN_STEP_ONEDNN) {
    return kiln_onednn_scratch_bytes(step->onednn, &plan->call, out_scratch_bytes);
  }
  if (step->kind == KILN_STEP_PRIMITIVE || step->kind == KILN_STEP_SCATTER) {
    *out_scratch_bytes = kiln_primitive_scratch_bytes(&plan->call);
  }
  return NULL;
}

static kiln_status *plan_step(kiln_workspace *workspace, const kiln_step *step,
                              kiln_arena_planner *planner) {
  size_t scratch_bytes = 0;
  KILN_RETURN_IF_ERROR(describe_tensors(workspace, step));
  KILN_RETURN_IF_ERROR(plan_work(workspace, step, &scratch_bytes));
  for (int i = 0; i < step->results.count; i++) {
    if (!workspace->program->slots.items[step->results.items[i]].in_arena) continue;
    kiln_cell *cell = &workspace->cells[step->results.items[i]];
    cell->range = kiln_take_range(planner, cell->bytes);
    cell->offset = cell->range->offset;
  }
  workspace->steps[step->index].scratch_offset = 0;
  if (scratch_bytes > 0) {
    kiln_arena_range *scratch = kiln_take_range(planner, scratch_bytes);
    workspace->steps[step->index].scratch_offset = scratch->offset;
    kiln_free_range(planner, scratch);
  }
  for (int i = 0; i < step->dying.count; i++) {
    kiln_free_range(planner, workspace->cells[step->dying.items[i]].range);
  }
  return NULL;
}

static kiln_status *reserve_arena(kiln_workspace *workspace, size_t bytes) {
  int64_t limit = workspace->allowance.memory_limit;
  if (bytes > (size_t)limit) return kiln_over_memory_limit((int64_t)bytes, limit);
  if (workspace->arena == NULL || bytes > workspace->arena->bytes) {
    kiln_buffer_release(workspace->arena);
    workspace->arena = NULL;
    KILN_RETURN_IF_ERROR(kiln_buffer_pool_take(bytes, &workspace->arena));
  }
  workspace->fills_arena |= workspace->arena->bytes <= 2 * bytes + HARMLESS_SPARE_BYTES;
  return NULL;
}

static kiln_status *replan(kiln_workspace *workspace, const kiln_segment *segment) {
  for (int i = 0; i < segment->requirements.count; i++) {
    const kiln_requirement *requirement = &segment->requirements.items[i];
    kiln_status *status = check_requirement(requirement, workspace->symbols);
    if (status != NULL) return kiln_error_at_origin(status, requirement->origins);
  }
  kiln_arena_planner planner = {workspace->ranges};
  for (int i = 0; i < segment->steps.count; i++) {
    const kiln_step *step = segment->steps.items[i];
    kiln_status *status = plan_step(workspace, step, &planner);
    if (status != NULL) return kiln_error_at_op(status, step->operation.op, step->origins);
  }
  workspace->segments[segment->index].arena_bytes = planner.bytes;
  return NULL;
}

kiln_status *kiln_workspace_plan(kiln_workspace *workspace, const kiln_segment *segment) {
  kiln_segment_plan *plan = &workspace->segments[segment->index];
  for (int i = 0; i < segment->symbols.count; i++) {
    int64_t value = workspace->symbols[segment->symbols.items[i]];
    if (value != plan->symbol_values[i]) plan->is_valid = false;
    plan->symbol_values[i] = value;
  }
  if (!plan->is_valid) KILN_RETURN_IF_ERROR(replan(workspace, segment));
  plan->is_valid = true;
  return reserve_arena(workspace, plan->arena_bytes);
}
