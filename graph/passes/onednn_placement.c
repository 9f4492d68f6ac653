/* Gives each contraction to oneDNN or leaves it to generated code, which fuses with its neighbours.
   Generated code measures faster, so by default oneDNN gets only what clusters leave. */
#include "graph/contraction_key.h"
#include "graph/passes/passes.h"

static bool is_named(const kiln_flag_list *names, const kiln_node *node) {
  kiln_origins origins = node->provenance.origins;
  for (int i = 0; i < names->count; i++) {
    for (int j = 0; j < origins.count; j++) {
      if (strcmp(names->items[i], origins.items[j]->name) == 0) return true;
    }
  }
  return false;
}

static bool give_to_onednn(const kiln_optimizer *optimizer, const kiln_function_list *functions,
                           bool takes_all) {
  bool has_changed = false;
  for (int i = 0; i < functions->count; i++) {
    const kiln_node_list *nodes = &functions->items[i]->nodes;
    for (int j = 0; j < nodes->count; j++) {
      kiln_node *node = nodes->items[j];
      if (node->op == KILN_OP_CLUSTER) continue;
      has_changed |= give_to_onednn(optimizer, &node->regions, takes_all);
      if (!kiln_op_has(node->op, KILN_CONTRACTION)) continue;
      if (!optimizer->backends->onednn_supports(kiln_contraction_spec_of(node))) continue;
      kiln_choices choices = kiln_choices_of(&optimizer->module->scratch, optimizer->flags, node);
      node->on_onednn = takes_all || choices.form == KILN_FORM_ONEDNN ||
                        is_named(&optimizer->flags->onednn_ops, node);
      has_changed |= node->on_onednn;
    }
  }
  return has_changed;
}

bool kiln_place_on_onednn(kiln_optimizer *optimizer) {
  bool takes_all = optimizer->flags->contractions == KILN_CONTRACTIONS_ONEDNN;
  return give_to_onednn(optimizer, &optimizer->module->entries, takes_all);
}

bool kiln_place_leftovers_on_onednn(kiln_optimizer *optimizer) {
  bool takes_all = optimizer->flags->contractions != KILN_CONTRACTIONS_JIT;
  return give_to_onednn(optimizer, &optimizer->module->entries, takes_all);
}
