/* Where a state is only ever lengthened, as a KV cache is, replaces the concat or replace_tail,
   which would copy it all, with an append and a view of its storage. With --f16_cache the storage
   is narrower than the state, and the view widens it. */
#include "graph/passes/passes.h"
#include "graph/primitives.h"

static int *count_uses(const kiln_function *entry) {
  int *uses = KILN_NEW_ARRAY(&entry->module->scratch, int, entry->module->value_count);
  for (int i = 0; i < entry->nodes.count; i++) {
    const kiln_value_list *operands = &entry->nodes.items[i]->operands;
    for (int j = 0; j < operands->count; j++) {
      uses[operands->items[j]->id]++;
    }
  }
  for (int i = 0; i < entry->outputs.count; i++) {
    uses[entry->outputs.items[i]->id]++;
  }
  return uses;
}

static bool writes_after_first_operand(const kiln_node *node) {
  return node->op == KILN_OP_REPLACE_TAIL ||
         (node->op == KILN_OP_CONCAT && node->operands.count == 2);
}

/* Whether the node assigns a state its own value, lengthened, and nothing else needs the old one.
   A state has one read and one assignment. */
static bool lengthens_state(const kiln_node *node, const kiln_module *module, const int *uses) {
  if (node->op != KILN_OP_ASSIGN) return false;
  const kiln_value *handle = kiln_operand(node, 0);
  const kiln_node *writer = kiln_operand(node, 1)->node;
  if (handle->node->op != KILN_OP_VARIABLE || !writes_after_first_operand(writer)) return false;
  int variable = kiln_module_find_variable(module, handle->node->attributes->name);
  if (!module->variables.items[variable].is_state) return false;
  const kiln_value *old = kiln_operand(writer, 0);
  return old->node->op == KILN_OP_READ && kiln_operand(old->node, 0) == handle &&
         uses[old->id] == 1;
}

/* The writer's node becomes the view, so that its users need not change. */
static void turn_into_append(kiln_function *entry, kiln_node *writer, bool keeps_halves) {
  kiln_value *old = kiln_operand(writer, 0);
  int axis = (int)writer->attributes->axis;
  kiln_builder builder = {entry, writer->provenance};
  kiln_type type = writer->results[0].type;
  if (keeps_halves && type.dtype == KILN_F32) type.dtype = KILN_F16;
  const kiln_size *length = type.shape.sizes[axis];
  type.shape.sizes[axis] = kiln_size_symbol(length->pool, "capacity", 0, KILN_MAX_DIMENSION);
  kiln_value *operands[3] = {kiln_operand(old->node, 0)};
  for (int i = 1; i < writer->operands.count; i++) {
    operands[i] = kiln_operand(writer, i);
  }
  operands[1] = kiln_cast(&builder, operands[1], type.dtype);
  builder.after = (kiln_value_list){&old, 1};
  kiln_node_spec spec = {KILN_OP_APPEND,         operands,
                         writer->operands.count, writer->attributes,
                         .result_types = &type,  .result_count = 1};
  kiln_value *storage = kiln_build_node(&builder, &spec)->results;

  builder.after = (kiln_value_list){0};
  const kiln_size *zero = kiln_fixed_size(&builder, 0);
  kiln_value *used = kiln_slice_axis(&builder, storage, axis, zero, length, 1);
  const kiln_node *view = kiln_cast(&builder, used, old->type.dtype)->node;
  writer->op = view->op;
  writer->attributes = view->attributes;
  writer->operands = view->operands;
  entry->nodes.items[entry->nodes.count - 1] = writer;
}

/* A cluster cannot span an append. Whatever reads a storage therefore waits for the latest append
   before it, so that attention is not cut in two between its keys' append and its values'. */
static void order_readers(kiln_function *entry) {
  kiln_module *module = entry->module;
  bool *is_storage = KILN_NEW_ARRAY(&module->scratch, bool, module->value_count);
  kiln_value *latest = NULL;
  for (int i = 0; i < entry->nodes.count; i++) {
    kiln_node *node = entry->nodes.items[i];
    bool reads_storage = false;
    for (int j = 0; j < node->operands.count; j++) {
      reads_storage |= is_storage[kiln_operand(node, j)->id];
    }
    if (node->op == KILN_OP_APPEND) {
      latest = node->results;
      is_storage[latest->id] = true;
    } else if (reads_storage && (kiln_op_has(node->op, KILN_VIEW) || node->op == KILN_OP_CAST)) {
      is_storage[node->results->id] = true;
    } else if (reads_storage) {
      KILN_APPEND(&module->arena, &node->after, latest);
    }
  }
}

bool kiln_append_in_place(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  if (module->variables.count == 0) return false;
  kiln_function *entry = module->entries.items[0];
  const int *uses = count_uses(entry);
  bool *is_replaced = KILN_NEW_ARRAY(&module->scratch, bool, module->node_count);
  bool has_changed = false;
  kiln_node_list nodes = entry->nodes;
  for (int i = 0; i < nodes.count; i++) {
    const kiln_node *node = nodes.items[i];
    if (!lengthens_state(node, module, uses)) continue;
    is_replaced[node->id] = is_replaced[kiln_operand(node, 1)->node->id] = true;
    has_changed = true;
  }
  entry->nodes = (kiln_node_list){0};
  for (int i = 0; i < nodes.count; i++) {
    kiln_node *node = nodes.items[i];
    if (!is_replaced[node->id]) {
      KILN_APPEND(&module->arena, &entry->nodes, node);
    } else if (node->op != KILN_OP_ASSIGN) {
      turn_into_append(entry, node, optimizer->flags->f16_cache);
    }
  }
  if (has_changed) order_readers(entry);
  return has_changed;
}
