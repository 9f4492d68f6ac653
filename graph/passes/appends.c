/* Where a state is only ever lengthened, as a KV cache is, replaces the concatenation, which would
   copy it all, with an append and a view of its storage. */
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

/* Whether the node assigns a state its own value, lengthened, and nothing else needs the old one.
   A state has one read and one assignment. */
static bool lengthens_state(const kiln_node *node, const kiln_module *module, const int *uses) {
  if (node->op != KILN_OP_ASSIGN) return false;
  const kiln_value *handle = kiln_operand(node, 0);
  const kiln_node *concat = kiln_operand(node, 1)->node;
  if (handle->node->op != KILN_OP_VARIABLE || concat->op != KILN_OP_CONCAT) return false;
  int variable = kiln_module_find_variable(module, handle->node->attributes->name);
  if (!module->variables.items[variable].is_state || concat->operands.count != 2) return false;
  const kiln_value *old = kiln_operand(concat, 0);
  return old->node->op == KILN_OP_READ && kiln_operand(old->node, 0) == handle &&
         uses[old->id] == 1;
}

/* The concatenation's node becomes the view, so that its users need not change. */
static void turn_into_append(kiln_function *entry, kiln_node *concat) {
  kiln_value *old = kiln_operand(concat, 0);
  int axis = (int)concat->attributes->axis;
  kiln_builder builder = {entry, concat->provenance, .after = {&old, 1}};
  kiln_type type = concat->results[0].type;
  const kiln_size *length = type.shape.sizes[axis];
  type.shape.sizes[axis] = kiln_size_symbol(length->pool, "capacity", 0, KILN_MAX_DIMENSION);
  kiln_value *operands[] = {kiln_operand(old->node, 0), kiln_operand(concat, 1)};
  kiln_node_spec spec = {KILN_OP_APPEND,          operands,
                         KILN_COUNT_OF(operands), &(kiln_attributes){.axis = axis},
                         .result_types = &type,   .result_count = 1};
  kiln_value *storage = kiln_build_node(&builder, &spec)->results;

  builder.after = (kiln_value_list){0};
  const kiln_size *zero = kiln_fixed_size(&builder, 0);
  const kiln_node *view = kiln_slice_axis(&builder, storage, axis, zero, length, 1)->node;
  concat->op = view->op;
  concat->attributes = view->attributes;
  concat->operands = view->operands;
  entry->nodes.items[entry->nodes.count - 1] = concat;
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
    } else if (node->op == KILN_OP_CONCAT) {
      turn_into_append(entry, node);
    }
  }
  return has_changed;
}
