/* A variable that no entry function writes, and that the host may not assign, is a constant. */
#include "graph/passes/rewrite.h"

/* By variable. */
typedef struct variable_uses {
  const kiln_module *module;
  bool *is_written;
  bool *escapes; /* Its handle goes elsewhere than straight to a read or an assign. */
  bool has_unknown_write;
} variable_uses;

static int variable_of(const kiln_module *module, const kiln_value *handle) {
  if (handle->node->op != KILN_OP_VARIABLE) return -1;
  return kiln_module_find_variable(module, handle->node->attributes->name);
}

static void note_escapes(variable_uses *uses, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    int variable = variable_of(uses->module, values->items[i]);
    if (variable >= 0) uses->escapes[variable] = true;
  }
}

static void note_uses(void *context, kiln_node *node) {
  variable_uses *uses = context;
  if (node->op == KILN_OP_ASSIGN) {
    int variable = variable_of(uses->module, kiln_operand(node, 0));
    if (variable >= 0) uses->is_written[variable] = true;
    if (variable < 0) uses->has_unknown_write = true;
  } else if (node->op != KILN_OP_READ) {
    note_escapes(uses, &node->operands);
  }
  for (int i = 0; i < node->regions.count; i++) {
    note_escapes(uses, &node->regions.items[i]->outputs);
  }
}

/* A read with other sizes than the value's stays, to bind its symbols or to fail. */
static kiln_value *freeze_read(kiln_rewriter *rewriter, kiln_node *node) {
  const variable_uses *uses = rewriter->context;
  int position = node->op == KILN_OP_READ ? variable_of(uses->module, kiln_operand(node, 0)) : -1;
  if (position < 0) return NULL;
  const kiln_variable *variable = &uses->module->variables.items[position];
  if (variable->is_mutable || variable->initial == NULL || uses->is_written[position]) return NULL;
  if (uses->has_unknown_write && uses->escapes[position]) return NULL;
  kiln_value *constant = kiln_constant(rewriter->builder, variable->initial);
  return kiln_type_equal(&constant->type, &node->results[0].type) ? constant : NULL;
}

bool kiln_freeze_variables(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  int count = module->variables.count;
  if (count == 0 || optimizer->flags->disable_constant_folding) return false;
  variable_uses uses = {module, KILN_NEW_ARRAY(&module->scratch, bool, count),
                        KILN_NEW_ARRAY(&module->scratch, bool, count)};
  kiln_visit_nodes(module, note_uses, &uses);
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){freeze_read, .context = &uses});
}
