#include "runtime/compile/assembler.h"

#include "base/integer.h"

static kiln_slot *slot_at(const kiln_assembler *assembler, int slot) {
  return &assembler->program->slots.items[slot];
}

static kiln_step *latest_step(const kiln_assembler *assembler) {
  return assembler->program->steps.items[assembler->program->steps.count - 1];
}

/* Segments and steps */

static kiln_segment *open_segment(kiln_assembler *assembler) {
  kiln_draft *draft = &assembler->draft;
  if (draft->segment != NULL) return draft->segment;
  draft->segment = KILN_NEW(assembler->arena, kiln_segment);
  *draft->segment = (kiln_segment){assembler->program->segments.count, draft->gate};
  KILN_APPEND(assembler->arena, &assembler->program->segments, draft->segment);
  KILN_APPEND(assembler->arena, &draft->procedure->segments, draft->segment);
  return draft->segment;
}

void kiln_end_segment(kiln_assembler *assembler) {
  assembler->draft.segment = NULL;
}

kiln_step *kiln_add_step(kiln_assembler *assembler, kiln_step_kind kind, const kiln_node *node) {
  kiln_step *step = KILN_NEW(assembler->arena, kiln_step);
  *step = (kiln_step){kind, assembler->program->steps.count};
  if (node != NULL) {
    step->operation = kiln_copy_operation(assembler->copier, kiln_operation_of(node));
    step->node_id = node->id;
    /* A pipeline's calls have origins of their own. */
    if (kind != KILN_STEP_PIPELINE)
      step->origins = kiln_copy_origins(assembler->copier, node->provenance.origins);
  }
  KILN_APPEND(assembler->scratch, &assembler->step_nodes, node);
  kiln_segment *segment = open_segment(assembler);
  KILN_APPEND(assembler->arena, &assembler->program->steps, step);
  KILN_APPEND(assembler->arena, &segment->steps, step);
  return step;
}

static void add_once(kiln_arena *arena, kiln_index_list *list, int item) {
  for (int i = 0; i < list->count; i++) {
    if (list->items[i] == item) return;
  }
  KILN_APPEND(arena, list, item);
}

static void depend_on_symbol(void *context, int symbol) {
  kiln_assembler *assembler = context;
  if (!assembler->is_bound[symbol]) return;
  add_once(assembler->arena, &open_segment(assembler)->symbols, symbol);
}

void kiln_plan_depends_on_node(kiln_assembler *assembler, const kiln_node *node) {
  kiln_node_visit_symbols(node, depend_on_symbol, assembler);
}

static void depend_on_sizes(kiln_assembler *assembler, const kiln_size *const *sizes, int count) {
  for (int i = 0; i < count; i++) {
    kiln_size_visit_symbols(sizes[i], depend_on_symbol, assembler);
  }
}

/* Slots */

int kiln_add_slot(kiln_assembler *assembler, const kiln_type *type) {
  kiln_slot slot = {kiln_copy_type(assembler->copier, type)};
  KILN_APPEND(assembler->arena, &assembler->program->slots, slot);
  KILN_APPEND(assembler->scratch, &assembler->slot_drafts, (kiln_slot_draft){0});
  return assembler->program->slots.count - 1;
}

int kiln_slot_of(const kiln_assembler *assembler, const kiln_value *value) {
  return assembler->slots[value->id];
}

int kiln_define(kiln_assembler *assembler, const kiln_value *value) {
  return assembler->slots[value->id] = kiln_add_slot(assembler, &value->type);
}

void kiln_alias(kiln_assembler *assembler, const kiln_value *value, const kiln_value *original) {
  assembler->slots[value->id] = kiln_slot_of(assembler, original);
  assembler->gates[value->id] = assembler->draft.gate;
}

void kiln_add_result(kiln_assembler *assembler, int slot) {
  kiln_slot *result = slot_at(assembler, slot);
  result->in_arena = true;
  result->segment = assembler->draft.segment;
  result->last_step = latest_step(assembler);
  KILN_APPEND(assembler->arena, &result->last_step->results, slot);
  depend_on_sizes(assembler, result->type->shape.sizes, result->type->shape.rank);
}

static void make_readable(kiln_assembler *assembler, int position) {
  kiln_slot *slot = slot_at(assembler, position);
  const kiln_tensor *literal = assembler->slot_drafts.items[position].literal;
  if (literal == NULL || slot->constant != NULL) return;
  kiln_tensor dense;
  kiln_raise_if_error(assembler->is_interim ? kiln_tensor_make_dense(literal, &dense)
                                            : kiln_tensor_make_resident(literal, &dense));
  kiln_buffer_release_with(assembler->arena, dense.buffer);
  slot->constant = dense.data;
  slot->constant_bytes = kiln_tensor_bytes(&dense);
}

void kiln_add_operand(kiln_assembler *assembler, int slot) {
  kiln_slot *operand = slot_at(assembler, slot);
  make_readable(assembler, slot);
  if (operand->segment != assembler->draft.segment) operand->in_arena = false;
  operand->last_step = latest_step(assembler);
  KILN_APPEND(assembler->arena, &operand->last_step->operands, slot);
}

void kiln_add_described(kiln_assembler *assembler, kiln_value *value) {
  kiln_add_operand(assembler, assembler->slots[value->id]);
  KILN_APPEND(assembler->arena, &latest_step(assembler)->operand_types,
              kiln_copy_type(assembler->copier, &value->type));
  depend_on_sizes(assembler, value->type.shape.sizes, kiln_rank(value));
}

void kiln_share_slot(kiln_assembler *assembler, int slot) {
  slot_at(assembler, slot)->in_arena = false;
}

/* Symbols */

bool kiln_bind_symbol(kiln_assembler *assembler, int symbol) {
  if (symbol < 0 || assembler->is_bound[symbol]) return false;
  assembler->is_bound[symbol] = true;
  assembler->symbol_gates[symbol] = assembler->draft.gate;
  KILN_APPEND(assembler->scratch, &assembler->bound, symbol);
  return true;
}

kiln_shape_binding kiln_add_shape_binding(kiln_assembler *assembler, const kiln_value *value) {
  int slot = kiln_define(assembler, value);
  kiln_shape_binding binding = {slot, slot_at(assembler, slot)->type};
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (kiln_bind_symbol(assembler, kiln_size_as_symbol(kiln_dimension(value, axis)))) {
      binding.binding_axes |= 1U << axis;
    }
  }
  return binding;
}

/* Gates */

/* What a node or a requirement needs of the symbols and values before it. */
typedef struct needs {
  kiln_assembler *assembler;
  kiln_index_list gates;
  bool has_unbound_symbol;
} needs;

static void need_gate(needs *needed, int gate) {
  if (gate != KILN_ALWAYS_LIVE) add_once(needed->assembler->arena, &needed->gates, gate);
}

static void need_symbol(void *context, int symbol) {
  needs *needed = context;
  if (needed->assembler->is_bound[symbol]) {
    need_gate(needed, needed->assembler->symbol_gates[symbol]);
  } else {
    needed->has_unbound_symbol = true;
  }
}

static void need_values(needs *needed, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    need_gate(needed, needed->assembler->gates[values->items[i]->id]);
  }
}

void kiln_set_gate(kiln_assembler *assembler, int gate) {
  if (gate != assembler->draft.gate) kiln_end_segment(assembler);
  assembler->draft.gate = gate;
}

static void gate_by_all(kiln_assembler *assembler, kiln_index_list gates) {
  int gate = gates.count == 0 ? KILN_ALWAYS_LIVE : gates.items[0];
  if (gates.count > 1) {
    kiln_set_gate(assembler, KILN_ALWAYS_LIVE);
    kiln_step *step = kiln_add_step(assembler, KILN_STEP_ALL_LIVE, NULL);
    step->gates = gates;
    gate = step->gate = assembler->program->gate_count++;
  }
  kiln_set_gate(assembler, gate);
}

void kiln_gate_node(kiln_assembler *assembler, const kiln_node *node) {
  if (assembler->program->gate_count == 1) return;
  needs needed = {assembler};
  need_values(&needed, &node->operands);
  need_values(&needed, &node->after);
  kiln_node_visit_symbols(node, need_symbol, &needed);
  gate_by_all(assembler, needed.gates);
}

/* Requirements */

void kiln_add_requirements(kiln_assembler *assembler, const kiln_function *function) {
  for (int i = 0; i < function->requirements.count; i++) {
    KILN_APPEND(assembler->scratch, &assembler->draft.pending, &function->requirements.items[i]);
  }
}

static bool place_requirement(kiln_assembler *assembler, const kiln_requirement *requirement) {
  needs needed = {assembler};
  kiln_size_visit_symbols(requirement->left, need_symbol, &needed);
  kiln_size_visit_symbols(requirement->right, need_symbol, &needed);
  if (needed.has_unbound_symbol) return false;
  if (needed.gates.count > 0) {
    need_gate(&needed, assembler->draft.gate);
    gate_by_all(assembler, needed.gates);
  }
  kiln_segment *segment = open_segment(assembler);
  KILN_APPEND(assembler->arena, &segment->requirements,
              kiln_copy_requirement(assembler->copier, requirement));
  depend_on_sizes(assembler, &requirement->left, 1);
  depend_on_sizes(assembler, &requirement->right, 1);
  return true;
}

void kiln_place_requirements(kiln_assembler *assembler) {
  kiln_draft *draft = &assembler->draft;
  int gate = draft->gate;
  int kept = 0;
  for (int i = 0; i < draft->pending.count; i++) {
    const kiln_requirement *requirement = draft->pending.items[i];
    if (!place_requirement(assembler, requirement)) draft->pending.items[kept++] = requirement;
    kiln_set_gate(assembler, gate);
  }
  draft->pending.count = kept;
}

/* Procedures */

kiln_draft kiln_begin_procedure(kiln_assembler *assembler, const kiln_function *function) {
  kiln_draft outer = assembler->draft;
  kiln_procedure *procedure = KILN_NEW(assembler->arena, kiln_procedure);
  assembler->draft = (kiln_draft){procedure, .outer_bound_count = assembler->bound.count};
  for (int i = 0; i < function->inputs.count; i++) {
    kiln_shape_binding input = kiln_add_shape_binding(assembler, function->inputs.items[i]);
    KILN_APPEND(assembler->arena, &procedure->inputs, input);
  }
  kiln_program *program = assembler->program;
  program->most_passed = (int)kiln_larger(program->most_passed, function->inputs.count);
  kiln_add_requirements(assembler, function);
  kiln_place_requirements(assembler);
  return outer;
}

kiln_procedure *kiln_end_procedure(kiln_assembler *assembler, const kiln_function *function,
                                   kiln_draft outer) {
  kiln_procedure *procedure = assembler->draft.procedure;
  for (int i = 0; i < procedure->inputs.count; i++) {
    int slot = procedure->inputs.items[i].slot;
    if (slot_at(assembler, slot)->last_step == NULL) {
      KILN_APPEND(assembler->arena, &procedure->leftovers, slot);
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    int id = function->outputs.items[i]->id;
    kiln_slot *output = slot_at(assembler, assembler->slots[id]);
    make_readable(assembler, assembler->slots[id]);
    output->in_arena = false;
    output->last_step = NULL;
    KILN_APPEND(assembler->arena, &procedure->outputs, assembler->slots[id]);
    KILN_APPEND(assembler->arena, &procedure->output_gates, assembler->gates[id]);
    if (output->constant == NULL) {
      KILN_APPEND(assembler->arena, &procedure->leftovers, assembler->slots[id]);
    }
  }
  while (assembler->bound.count > assembler->draft.outer_bound_count) {
    assembler->is_bound[assembler->bound.items[--assembler->bound.count]] = false;
  }
  assembler->draft = outer;
  return procedure;
}

void kiln_finish_program(kiln_assembler *assembler) {
  for (int i = 0; i < assembler->program->slots.count; i++) {
    const kiln_slot *slot = slot_at(assembler, i);
    if (slot->last_step == NULL || slot->constant != NULL) continue;
    kiln_step *step = slot->last_step;
    KILN_APPEND(assembler->arena, slot->in_arena ? &step->dying : &step->releases, i);
  }
}
