/* Which steps each op becomes. */
#include "runtime/compile/program_builder.h"

#include "base/integer.h"
#include "runtime/compile/assembler.h"

static kiln_step *add_reading_step(kiln_assembler *assembler, kiln_step_kind kind,
                                   const kiln_node *node) {
  kiln_step *step = kiln_add_step(assembler, kind, node);
  for (int i = 0; i < node->operands.count; i++) {
    kiln_add_described(assembler, kiln_operand(node, i));
  }
  return step;
}

/* A step that takes ownership of its operands, so they cannot be in the arena. */
static kiln_step *add_owning_step(kiln_assembler *assembler, kiln_step_kind kind,
                                  const kiln_node *node) {
  kiln_step *step = kiln_add_step(assembler, kind, node);
  for (int i = 0; i < node->operands.count; i++) {
    kiln_add_operand(assembler, kiln_slot_of(assembler, kiln_operand(node, i)));
    kiln_share_slot(assembler, kiln_slot_of(assembler, kiln_operand(node, i)));
  }
  return step;
}

static void note_passed(kiln_assembler *assembler, int count) {
  assembler->program->most_passed = (int)kiln_larger(assembler->program->most_passed, count);
}

static void bind_results(kiln_assembler *assembler, kiln_step *step) {
  const kiln_node *node = assembler->step_nodes.items[step->index];
  for (int i = 0; i < node->result_count; i++) {
    kiln_shape_binding binding = kiln_add_shape_binding(assembler, &node->results[i]);
    assembler->program->slots.items[binding.slot].last_step = step;
    KILN_APPEND(assembler->arena, &step->bindings, binding);
  }
  note_passed(assembler, step->bindings.count);
}

/* Plain ops */

static void add_constant(kiln_assembler *assembler, const kiln_node *node) {
  int slot = kiln_define(assembler, node->results);
  assembler->slot_drafts.items[slot].literal = node->attributes->literal;
}

static void add_handle(kiln_assembler *assembler, const kiln_node *node) {
  int64_t *handle = KILN_NEW(assembler->arena, int64_t);
  *handle = kiln_module_find_variable(assembler->module, node->attributes->name);
  int slot = kiln_define(assembler, node->results);
  assembler->program->slots.items[slot].constant = handle;
  assembler->program->slots.items[slot].constant_bytes = sizeof *handle;
}

static void add_computation(kiln_assembler *assembler, const kiln_node *node) {
  add_reading_step(assembler, KILN_STEP_PRIMITIVE, node);
  for (int i = 0; i < node->result_count; i++) {
    kiln_add_result(assembler, kiln_define(assembler, &node->results[i]));
  }
}

static void add_onednn(kiln_assembler *assembler, const kiln_node *node) {
  kiln_step *step = kiln_add_step(assembler, KILN_STEP_ONEDNN, node);
  step->onednn = assembler->code[node->id].onednn;
  kiln_add_described(assembler, kiln_operand(node, 0));
  kiln_value *second = kiln_operand(node, 1);
  if (kiln_literal(second) == NULL) {
    kiln_add_described(assembler, second);
  } else {
    KILN_APPEND(assembler->arena, &step->operand_types,
                kiln_copy_type(assembler->copier, &second->type));
  }
  kiln_plan_depends_on_node(assembler, node);
  kiln_add_result(assembler, kiln_define(assembler, node->results));
}

/* A step whose result may take over the buffer of its first operand. */
static void add_update(kiln_assembler *assembler, kiln_step_kind kind, const kiln_node *node) {
  kiln_step *step = add_reading_step(assembler, kind, node);
  kiln_share_slot(assembler, step->operands.items[0]);
  bind_results(assembler, step);
}

static void add_bind_sizes(kiln_assembler *assembler, const kiln_node *node) {
  kiln_step *step = add_reading_step(assembler, KILN_STEP_BIND_SIZES, node);
  const kiln_size_list *elements = &node->attributes->elements;
  for (int i = 0; i < elements->count; i++) {
    if (kiln_bind_symbol(assembler, kiln_size_as_symbol(elements->items[i]))) {
      KILN_APPEND(assembler->arena, &step->binding_elements, i);
    }
  }
  kiln_define(assembler, node->results);
}

/* Variables and queues */

static void add_storing_step(kiln_assembler *assembler, kiln_step_kind kind,
                             const kiln_node *node) {
  kiln_step *step = add_reading_step(assembler, kind, node);
  for (int i = kind == KILN_STEP_ASSIGN ? 1 : 0; i < step->operands.count; i++) {
    kiln_share_slot(assembler, step->operands.items[i]);
  }
  kiln_define(assembler, node->results);
}

/* Control flow */

static void hand_over(kiln_assembler *assembler, kiln_handover *handover, kiln_value *value,
                      kiln_shape_binding binding) {
  KILN_APPEND(assembler->arena, &handover->slots, kiln_slot_of(assembler, value));
  const kiln_type *type = kiln_copy_type(assembler->copier, &value->type);
  KILN_APPEND(assembler->arena, &handover->types, type);
  KILN_APPEND(assembler->arena, &handover->bindings, binding);
  if (!kiln_type_equal(type, binding.type)) handover->changes_types = true;
}

static void add_region(kiln_assembler *assembler, const kiln_node *node,
                       const kiln_function *function, kiln_region_call *region) {
  kiln_draft outer = kiln_begin_procedure(assembler, function);
  kiln_add_nodes(assembler, function);
  region->procedure = kiln_end_procedure(assembler, function, outer);
  for (int i = 0; i < function->inputs.count; i++) {
    hand_over(assembler, &region->enter, kiln_operand(node, i + 1),
              region->procedure->inputs.items[i]);
  }
}

/* A region's segments reuse the arena, so the step that enters it ends its own. */
static kiln_step *add_control(kiln_assembler *assembler, kiln_step_kind kind,
                              const kiln_node *node) {
  kiln_step *step = add_owning_step(assembler, kind, node);
  kiln_end_segment(assembler);
  step->regions = KILN_NEW_ARRAY(assembler->arena, kiln_region_call, node->regions.count);
  step->region_count = node->regions.count;
  for (int i = 0; i < node->regions.count; i++) {
    add_region(assembler, node, node->regions.items[i], &step->regions[i]);
  }
  bind_results(assembler, step);
  return step;
}

static void add_if(kiln_assembler *assembler, const kiln_node *node) {
  kiln_step *step = add_control(assembler, KILN_STEP_IF, node);
  for (int branch = 0; branch < node->regions.count; branch++) {
    const kiln_value_list *outputs = &node->regions.items[branch]->outputs;
    kiln_region_call *region = &step->regions[branch];
    region->moved = step->operands;
    for (int i = 0; i < outputs->count; i++) {
      hand_over(assembler, &region->leave, outputs->items[i], step->bindings.items[i]);
    }
  }
}

static bool is_captured(const kiln_step *loop, int slot) {
  for (int i = 1 + loop->operation.result_count; i < loop->operands.count; i++) {
    if (loop->operands.items[i] == slot) return true;
  }
  return false;
}

static void add_while(kiln_assembler *assembler, const kiln_node *node) {
  kiln_step *step = add_control(assembler, KILN_STEP_WHILE, node);
  kiln_region_call *region = step->regions;
  const kiln_shape_binding_list *inputs = &region->procedure->inputs;
  for (int i = 0; i < node->result_count; i++) {
    kiln_value *first = kiln_operand(node, i + 1);
    kiln_value *next = node->regions.items[0]->outputs.items[i + 1];
    hand_over(assembler, &region->repeat, next, inputs->items[i]);
    hand_over(assembler, &region->leave, next, step->bindings.items[i]);
    hand_over(assembler, &region->bypass, first, step->bindings.items[i]);
    if (!is_captured(step, kiln_slot_of(assembler, first))) {
      KILN_APPEND(assembler->arena, &region->moved, kiln_slot_of(assembler, first));
    }
  }
  for (int i = node->result_count; i < inputs->count; i++) {
    hand_over(assembler, &region->repeat, kiln_operand(node, i + 1), inputs->items[i]);
  }
}

static void add_switch(kiln_assembler *assembler, const kiln_node *node) {
  kiln_step *step = kiln_add_step(assembler, KILN_STEP_SWITCH, node);
  kiln_add_operand(assembler, kiln_slot_of(assembler, kiln_operand(node, 1)));
  step->gate = assembler->program->gate_count;
  for (int i = 0; i < node->result_count; i++) {
    assembler->slots[node->results[i].id] = kiln_slot_of(assembler, kiln_operand(node, 0));
    assembler->gates[node->results[i].id] = assembler->program->gate_count++;
  }
}

/* A Merge has a region's `leave` for each operand, and no procedure. */
static void add_merge(kiln_assembler *assembler, const kiln_node *node) {
  kiln_step *step = add_owning_step(assembler, KILN_STEP_MERGE, node);
  kiln_add_result(assembler, kiln_define(assembler, &node->results[1]));
  kiln_share_slot(assembler, step->results.items[0]);
  step->gate = assembler->program->gate_count++;
  kiln_set_gate(assembler, step->gate);
  kiln_shape_binding binding = kiln_add_shape_binding(assembler, node->results);
  assembler->program->slots.items[binding.slot].last_step = step;
  note_passed(assembler, 1);
  step->regions = KILN_NEW_ARRAY(assembler->arena, kiln_region_call, node->operands.count);
  step->region_count = node->operands.count;
  for (int i = 0; i < node->operands.count; i++) {
    KILN_APPEND(assembler->arena, &step->gates, assembler->gates[kiln_operand(node, i)->id]);
    hand_over(assembler, &step->regions[i].leave, kiln_operand(node, i), binding);
  }
}

/* Functions */

static void add_steps(kiln_assembler *assembler, const kiln_node *node) {
  switch (node->op) {
    case KILN_OP_CONSTANT:
      add_constant(assembler, node);
      break;
    case KILN_OP_VARIABLE:
      add_handle(assembler, node);
      break;
    case KILN_OP_RESHAPE:
    case KILN_OP_TRIM_RANK:
      kiln_alias(assembler, node->results, kiln_operand(node, 0));
      break;
    case KILN_OP_SCATTER:
      add_update(assembler, KILN_STEP_SCATTER, node);
      break;
    case KILN_OP_EXTEND:
      add_update(assembler, KILN_STEP_EXTEND, node);
      break;
    case KILN_OP_CUSTOM:
      add_computation(assembler, node);
      break;
    case KILN_OP_BIND_SIZES:
      add_bind_sizes(assembler, node);
      break;
    case KILN_OP_CLUSTER:
      kiln_add_cluster(assembler, node);
      break;
    case KILN_OP_IF:
      add_if(assembler, node);
      break;
    case KILN_OP_WHILE:
      add_while(assembler, node);
      break;
    case KILN_OP_SWITCH:
      add_switch(assembler, node);
      break;
    case KILN_OP_MERGE:
      add_merge(assembler, node);
      break;
    case KILN_OP_READ:
      bind_results(assembler, add_reading_step(assembler, KILN_STEP_READ, node));
      break;
    case KILN_OP_APPEND:
      bind_results(assembler, add_reading_step(assembler, KILN_STEP_APPEND, node));
      break;
    case KILN_OP_DEQUEUE:
      bind_results(assembler, add_reading_step(assembler, KILN_STEP_DEQUEUE, node));
      break;
    case KILN_OP_ASSIGN:
      add_storing_step(assembler, KILN_STEP_ASSIGN, node);
      break;
    case KILN_OP_ENQUEUE:
      add_storing_step(assembler, KILN_STEP_ENQUEUE, node);
      break;
    default:
      if (kiln_op_has(node->op, KILN_DECLARED)) {
        bind_results(assembler, add_reading_step(assembler, KILN_STEP_UNSIZED, node));
      } else if (node->on_onednn) {
        add_onednn(assembler, node);
      } else {
        add_computation(assembler, node);
      }
  }
}

static void add_node(kiln_assembler *assembler, const kiln_node *node) {
  if (node->op == KILN_OP_MERGE) {
    kiln_set_gate(assembler, KILN_ALWAYS_LIVE);
  } else {
    kiln_gate_node(assembler, node);
  }
  int bound_count = assembler->bound.count;
  add_steps(assembler, node);
  for (int i = 0; node->op != KILN_OP_SWITCH && i < node->result_count; i++) {
    assembler->gates[node->results[i].id] = assembler->draft.gate;
  }
  if (assembler->bound.count > bound_count) {
    kiln_end_segment(assembler);
    kiln_place_requirements(assembler);
  }
}

void kiln_add_nodes(kiln_assembler *assembler, const kiln_function *function) {
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op != KILN_OP_INPUT) add_node(assembler, node);
  }
}

kiln_program *kiln_program_build(kiln_copier *copier, const kiln_function *entry,
                                 const kiln_node_code *code, const kiln_flags *flags,
                                 bool is_interim) {
  kiln_module *module = entry->module;
  kiln_arena *arena = copier->arena;
  kiln_arena *scratch = &module->scratch;
  kiln_program *program = KILN_NEW(arena, kiln_program);
  *program = (kiln_program){kiln_copy_string(arena, entry->name), .gate_count = 1,
                            .symbol_count = module->sizes.symbols.count,
                            .variable_count = module->variables.count};
  for (int i = 0; i < entry->outputs.count; i++) {
    const kiln_value *output = entry->outputs.items[i];
    bool is_trimmed = output->node->op == KILN_OP_TRIM_RANK;
    const kiln_size *rank = is_trimmed ? output->node->attributes->elements.items[0] : NULL;
    KILN_APPEND(arena, &program->output_types, kiln_copy_type(copier, &output->type));
    KILN_APPEND(arena, &program->output_ranks, kiln_copy_size(copier, rank));
  }
  kiln_assembler assembler = {
      .arena = arena,
      .copier = copier,
      .module = module,
      .scratch = scratch,
      .program = program,
      .code = code,
      .flags = flags,
      .is_interim = is_interim,
      .slots = KILN_NEW_ARRAY(scratch, int, module->value_count),
      .gates = KILN_NEW_ARRAY(scratch, int, module->value_count),
      .is_bound = KILN_NEW_ARRAY(scratch, bool, program->symbol_count),
      .symbol_gates = KILN_NEW_ARRAY(scratch, int, program->symbol_count),
  };
  kiln_draft outer = kiln_begin_procedure(&assembler, entry);
  kiln_add_nodes(&assembler, entry);
  program->entry = kiln_end_procedure(&assembler, entry, outer);
  kiln_add_packed_copies(&assembler);
  kiln_find_variable_updates(&assembler);
  kiln_finish_program(&assembler);
  kiln_arena_release(scratch);
  return program;
}
