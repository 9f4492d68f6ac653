/* Which steps a cluster becomes: its pipelines, or its body op by op, and any checks. */
#include "base/integer.h"
#include "runtime/compile/assembler.h"

/* `slots` and `is_named` are by buffer. The first pipeline to name a computed one gives it memory.
 */
static void add_pipeline(kiln_assembler *assembler, const kiln_node *node, int pipeline,
                         const int *slots, bool *is_named) {
  const kiln_compiled_cluster *cluster = assembler->code[node->id].cluster;
  kiln_add_step(assembler, KILN_STEP_PIPELINE, node)->pipeline = &cluster->pipelines[pipeline];
  const kiln_index_list *operands = &cluster->operands[pipeline];
  for (int i = 0; i < operands->count; i++) {
    int position = operands->items[i];
    kiln_storage_kind kind = cluster->schedule->buffers.items[position].kind;
    bool is_computed = kind == KILN_STORAGE_OUTPUT || kind == KILN_STORAGE_TEMPORARY;
    if (is_computed && !is_named[position]) kiln_add_result(assembler, slots[position]);
    is_named[position] = true;
    kiln_add_operand(assembler, slots[position]);
  }
  kiln_program *program = assembler->program;
  program->most_buffers = (int)kiln_larger(program->most_buffers, operands->count);
}

static int storage_slot(kiln_assembler *assembler, const kiln_node *node, int position) {
  const kiln_compiled_cluster *cluster = assembler->code[node->id].cluster;
  const kiln_storage *storage = &cluster->schedule->buffers.items[position];
  if (storage->kind == KILN_STORAGE_INPUT) {
    return kiln_slot_of(assembler, kiln_operand(node, storage->position));
  }
  if (storage->kind == KILN_STORAGE_OUTPUT) {
    return kiln_slot_of(assembler, &node->results[storage->position]);
  }
  int slot = kiln_add_slot(assembler, &storage->type);
  assembler->program->slots.items[slot].constant = cluster->weights[position].data;
  assembler->program->slots.items[slot].constant_bytes = cluster->weights[position].bytes;
  assembler->slot_drafts.items[slot].holds_panels = storage->is_packed;
  return slot;
}

static void add_compiled_body(kiln_assembler *assembler, const kiln_node *node) {
  const kiln_schedule *schedule = assembler->code[node->id].cluster->schedule;
  int count = schedule->buffers.count;
  for (int i = 0; i < node->result_count; i++) {
    kiln_define(assembler, &node->results[i]);
  }
  int *slots = KILN_NEW_ARRAY(assembler->scratch, int, count);
  for (int i = 0; i < count; i++) {
    slots[i] = storage_slot(assembler, node, i);
  }
  bool *is_named = KILN_NEW_ARRAY(assembler->scratch, bool, count);
  kiln_plan_depends_on_node(assembler, node);
  for (int i = 0; i < schedule->pipelines.count; i++) {
    add_pipeline(assembler, node, i, slots, is_named);
  }
}

static void add_body_op_by_op(kiln_assembler *assembler, const kiln_node *node) {
  const kiln_function *body = node->regions.items[0];
  int gate = assembler->draft.gate;
  for (int i = 0; i < body->inputs.count; i++) {
    kiln_alias(assembler, body->inputs.items[i], kiln_operand(node, i));
  }
  kiln_add_nodes(assembler, body);
  kiln_set_gate(assembler, gate);
}

static kiln_step *add_check(kiln_assembler *assembler, kiln_step_kind kind, const kiln_node *node,
                            const char *role, int position) {
  kiln_step *step = kiln_add_step(assembler, kind, node);
  step->subject = kiln_format(assembler->arena, "%s %d of %s", role, position,
                              assembler->code[node->id].cluster_name);
  return step;
}

static void check_numerics(kiln_assembler *assembler, const kiln_node *node, const char *role,
                           int position, kiln_value *value) {
  if (!kiln_dtype_is(value->type.dtype, KILN_KIND_FLOAT)) return;
  add_check(assembler, KILN_STEP_CHECK_NUMERICS, node, role, position);
  kiln_add_described(assembler, value);
}

static void verify_results(kiln_assembler *assembler, const kiln_node *node) {
  add_body_op_by_op(assembler, node);
  for (int i = 0; i < node->result_count; i++) {
    add_check(assembler, KILN_STEP_VERIFY, node, "result", i);
    kiln_add_described(assembler, &node->results[i]);
    kiln_add_described(assembler, node->regions.items[0]->outputs.items[i]);
  }
}

void kiln_add_cluster(kiln_assembler *assembler, const kiln_node *node) {
  const kiln_flags *flags = assembler->flags;
  const kiln_function *body = node->regions.items[0];
  kiln_add_requirements(assembler, body);
  kiln_place_requirements(assembler);
  for (int i = 0; flags->check_cluster_input_numerics && i < node->operands.count; i++) {
    check_numerics(assembler, node, "argument", i, kiln_operand(node, i));
  }
  if (assembler->code[node->id].cluster != NULL) {
    add_compiled_body(assembler, node);
    if (flags->verify_clusters) verify_results(assembler, node);
  } else {
    add_body_op_by_op(assembler, node);
    for (int i = 0; i < node->result_count; i++) {
      kiln_alias(assembler, &node->results[i], body->outputs.items[i]);
    }
  }
  for (int i = 0; flags->check_cluster_output_numerics && i < node->result_count; i++) {
    check_numerics(assembler, node, "result", i, &node->results[i]);
  }
}
