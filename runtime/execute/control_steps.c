/* The steps of control flow. */
#include "runtime/execute/execute.h"
#include "runtime/memory/buffer_pool.h"

static bool holds(const kiln_run *run, int slot) {
  return *(const uint8_t *)kiln_cell_at(run, slot)->data != 0;
}

/* A handover has two halves, so that the old slots can be released in between: a loop's outputs may
   be its own inputs, in any order. */
static kiln_status *pick_up(kiln_run *run, const kiln_handover *handover) {
  kiln_tensor *passed = run->workspace->passed;
  for (int i = 0; handover->changes_types && i < handover->slots.count; i++) {
    KILN_RETURN_IF_ERROR(
        kiln_type_evaluate(handover->types.items[i], run->workspace->symbols, &passed[i]));
  }
  for (int i = 0; i < handover->slots.count; i++) {
    const kiln_cell *cell = kiln_cell_at(run, handover->slots.items[i]);
    passed[i].data = cell->data;
    passed[i].buffer = kiln_buffer_retain(cell->buffer);
  }
  return NULL;
}

static kiln_status *put_down(kiln_run *run, const kiln_handover *handover) {
  if (handover->changes_types) return kiln_bind_shapes(run, &handover->bindings, NULL);
  const kiln_tensor *passed = run->workspace->passed;
  for (int i = 0; i < handover->bindings.count; i++) {
    kiln_cell *cell = kiln_cell_at(run, handover->bindings.items[i].slot);
    cell->data = passed[i].data;
    cell->buffer = passed[i].buffer;
  }
  return NULL;
}

static kiln_status *hand_over(kiln_run *run, const kiln_handover *handover) {
  KILN_RETURN_IF_ERROR(pick_up(run, handover));
  return put_down(run, handover);
}

/* An operand that dies here is released at once, so that the region may update it in place. */
static kiln_status *enter(kiln_run *run, const kiln_step *step, const kiln_region_call *region) {
  KILN_RETURN_IF_ERROR(hand_over(run, &region->enter));
  for (int i = 0; i < region->moved.count; i++) {
    int slot = region->moved.items[i];
    if (kiln_dies_at(run, slot, step)) kiln_release_slot(run, slot);
  }
  return NULL;
}

static kiln_status *run_region(kiln_run *run, const kiln_procedure *procedure) {
  KILN_RETURN_IF_ERROR(kiln_run_procedure(run, procedure));
  for (int i = 0; i < procedure->output_gates.count; i++) {
    if (!run->workspace->gates[procedure->output_gates.items[i]]) {
      return kiln_error(KILN_INVALID_MODEL, "output %d of a region is dead", i);
    }
  }
  return NULL;
}

static kiln_status *hand_on(kiln_run *run, const kiln_procedure *procedure,
                            const kiln_handover *handover) {
  KILN_RETURN_IF_ERROR(pick_up(run, handover));
  kiln_leave_procedure(run, procedure);
  return put_down(run, handover);
}

kiln_status *kiln_step_if(kiln_run *run, const kiln_step *step) {
  const kiln_region_call *branch = &step->regions[holds(run, step->operands.items[0]) ? 0 : 1];
  KILN_RETURN_IF_ERROR(enter(run, step, branch));
  KILN_RETURN_IF_ERROR(run_region(run, branch->procedure));
  return hand_on(run, branch->procedure, &branch->leave);
}

kiln_status *kiln_step_while(kiln_run *run, const kiln_step *step) {
  const kiln_region_call *body = step->regions;
  if (!holds(run, step->operands.items[0])) return hand_over(run, &body->bypass);
  KILN_RETURN_IF_ERROR(enter(run, step, body));
  for (;;) {
    KILN_RETURN_IF_ERROR(run_region(run, body->procedure));
    if (!holds(run, body->procedure->outputs.items[0]))
      return hand_on(run, body->procedure, &body->leave);
    KILN_RETURN_IF_ERROR(hand_on(run, body->procedure, &body->repeat));
    KILN_RETURN_IF_ERROR(kiln_watch_poll(&run->watch));
  }
}

/* A value can grow in place if it starts its buffer and is the only owner. Its own readers see no
   change, and no other value can reach past its end. */
static bool has_room(const kiln_cell *cell, size_t bytes) {
  const kiln_buffer *buffer = cell->buffer;
  if (buffer == NULL || kiln_buffer_is_shared(buffer) || cell->data != buffer->data) return false;
  bool is_writable = buffer->kind == KILN_BUFFER_HEAP || buffer->kind == KILN_BUFFER_PAGES;
  return is_writable && bytes <= buffer->bytes;
}

/* A new buffer has room for half as much again, so each element moves only a few times. */
kiln_status *kiln_step_extend(kiln_run *run, const kiln_step *step) {
  const kiln_shape_binding *binding = &step->bindings.items[0];
  kiln_tensor result;
  KILN_RETURN_IF_ERROR(kiln_type_evaluate(binding->type, run->workspace->symbols, &result));
  size_t bytes = kiln_tensor_bytes(&result);
  const kiln_cell *first = kiln_cell_at(run, step->operands.items[0]);
  bool is_in_place = has_room(first, bytes);
  if (is_in_place) {
    result.buffer = kiln_buffer_retain(first->buffer);
  } else {
    KILN_RETURN_IF_ERROR(kiln_run_allocate(run, bytes + bytes / 2, &result.buffer));
  }
  *kiln_cell_at(run, binding->slot) = (kiln_cell){result.buffer->data, result.buffer};
  const kiln_tensor *parts = kiln_step_operands(run, step);
  char *end = result.buffer->data;
  for (int i = 0; i < step->operands.count; i++) {
    size_t part_bytes = kiln_tensor_bytes(&parts[i]);
    if (part_bytes > 0 && (i > 0 || !is_in_place)) memcpy(end, parts[i].data, part_bytes);
    end += part_bytes;
  }
  return NULL;
}

kiln_status *kiln_step_switch(kiln_run *run, const kiln_step *step) {
  bool condition = holds(run, step->operands.items[0]);
  run->workspace->gates[step->gate] = !condition;
  run->workspace->gates[step->gate + 1] = condition;
  return NULL;
}

kiln_status *kiln_step_merge(kiln_run *run, const kiln_step *step) {
  bool *gates = run->workspace->gates;
  int chosen = 0;
  while (chosen < step->gates.count && !gates[step->gates.items[chosen]]) {
    chosen++;
  }
  gates[step->gate] = chosen < step->gates.count;
  if (!gates[step->gate]) return NULL;
  *(int32_t *)kiln_cell_at(run, step->results.items[0])->data = chosen;
  return hand_over(run, &step->regions[chosen].leave);
}

kiln_status *kiln_step_all_live(kiln_run *run, const kiln_step *step) {
  bool *gates = run->workspace->gates;
  gates[step->gate] = true;
  for (int i = 0; i < step->gates.count; i++) {
    gates[step->gate] &= gates[step->gates.items[i]];
  }
  return NULL;
}
