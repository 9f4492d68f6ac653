/* Finds the steps that can spare work on variables: pipelines that only pack them, and scatters
   that update them. */
#include "runtime/compile/assembler.h"
#include "runtime/execute/packed_variables.h"

/* Packed copies */

static bool has_fixed_sizes(const kiln_linked_pipeline *pipeline) {
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kiln_size_list *sizes = &pipeline->calls.items[i].sizes;
    for (int j = 0; j < sizes->count; j++) {
      if (!kiln_size_is_constant(sizes->items[j], NULL)) return false;
    }
  }
  return kiln_size_is_constant(pipeline->task_count, NULL);
}

/* Unlike other buffers, panels have only one writer. */
static bool only_packs_variables(const kiln_assembler *assembler, const kiln_step *step,
                                 const bool *is_read) {
  if (step->kind != KILN_STEP_PIPELINE || step->results.count != 1) return false;
  int result = step->results.items[0];
  if (!assembler->slot_drafts.items[result].holds_panels) return false;
  for (int i = 0; i < step->operands.count; i++) {
    int slot = step->operands.items[i];
    bool is_constant = assembler->program->slots.items[slot].constant != NULL;
    if (slot != result && !is_read[slot] && !is_constant) return false;
  }
  return has_fixed_sizes(step->pipeline);
}

void kiln_add_packed_copies(const kiln_assembler *assembler) {
  const kiln_program *program = assembler->program;
  bool *is_read = KILN_NEW_ARRAY(assembler->scratch, bool, program->slots.count);
  for (int i = 0; i < program->steps.count; i++) {
    kiln_step *step = program->steps.items[i];
    if (step->kind == KILN_STEP_READ) is_read[step->bindings.items[0].slot] = true;
    if (!only_packs_variables(assembler, step, is_read)) continue;
    kiln_index_list reads = {0};
    for (int j = 0; j < step->operands.count; j++) {
      int slot = step->operands.items[j];
      if (is_read[slot]) KILN_APPEND(assembler->arena, &reads, slot);
    }
    step->packed_copy = kiln_packed_copy_create(assembler->arena, reads);
    program->slots.items[step->results.items[0]].in_arena = false;
  }
}

/* Updates in place */

/* The variable that the step's handle is known to name, or -1. */
static int64_t known_variable(const kiln_program *program, const kiln_step *step) {
  const int64_t *handle = program->slots.items[step->operands.items[0]].constant;
  return handle == NULL ? -1 : *handle;
}

static bool may_use_variable(const kiln_assembler *assembler, const kiln_step *step,
                             int64_t variable) {
  const kiln_node *node = assembler->step_nodes.items[step->index];
  if (node == NULL || !kiln_node_contains(node, KILN_STATEFUL)) return false;
  bool has_handle = step->kind == KILN_STEP_READ || step->kind == KILN_STEP_ASSIGN;
  if (!has_handle) return step->kind != KILN_STEP_PRIMITIVE;
  int64_t other = known_variable(assembler->program, step);
  return other < 0 || other == variable;
}

/* Whether the next use of the variable after the scatter is sure to come, and assigns its result.
 */
static bool is_assigned_next(const kiln_assembler *assembler, const kiln_step *scatter,
                             int64_t variable) {
  const kiln_program *program = assembler->program;
  for (int i = scatter->index + 1; i < program->steps.count; i++) {
    const kiln_step *step = program->steps.items[i];
    if (!may_use_variable(assembler, step, variable)) continue;
    return step->kind == KILN_STEP_ASSIGN && known_variable(program, step) == variable &&
           step->operands.items[1] == scatter->bindings.items[0].slot;
  }
  return false;
}

void kiln_find_variable_updates(const kiln_assembler *assembler) {
  const kiln_program *program = assembler->program;
  bool has_dead_values = program->gate_count > 1;
  for (int i = 0; !has_dead_values && i < program->steps.count; i++) {
    const kiln_step *read = program->steps.items[i];
    if (read->kind != KILN_STEP_READ || known_variable(program, read) < 0) continue;
    int slot = read->bindings.items[0].slot;
    kiln_step *user = program->slots.items[slot].last_step;
    if (user == NULL || user->kind != KILN_STEP_SCATTER || user->operands.items[0] != slot) {
      continue;
    }
    if (is_assigned_next(assembler, user, known_variable(program, read))) {
      user->updated_variable = program->slots.items[read->operands.items[0]].constant;
    }
  }
}
