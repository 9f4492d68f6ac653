#include "runtime/compile/onednn_placement.h"

#include "kernels/onednn.h"

static bool is_named(const kiln_flag_list *names, const kiln_node *node) {
  kiln_origins origins = node->provenance.origins;
  for (int i = 0; i < names->count; i++) {
    for (int j = 0; j < origins.count; j++) {
      if (strcmp(names->items[i], origins.items[j]->name) == 0) return true;
    }
  }
  return false;
}

static void give_to_onednn(const kiln_function_list *functions, const kiln_flags *flags,
                           bool takes_all) {
  for (int i = 0; i < functions->count; i++) {
    const kiln_node_list *nodes = &functions->items[i]->nodes;
    for (int j = 0; j < nodes->count; j++) {
      kiln_node *node = nodes->items[j];
      if (node->op != KILN_OP_CLUSTER) give_to_onednn(&node->regions, flags, takes_all);
      if (!kiln_op_has(node->op, KILN_CONTRACTION) || !kiln_onednn_supports(node)) continue;
      node->on_onednn = takes_all || is_named(&flags->onednn_ops, node);
    }
  }
}

void kiln_place(kiln_module *module, const kiln_flags *flags) {
  give_to_onednn(&module->entries, flags, flags->contractions == KILN_CONTRACTIONS_ONEDNN);
}

void kiln_place_leftovers(kiln_module *module, const kiln_flags *flags) {
  give_to_onednn(&module->entries, flags, flags->contractions != KILN_CONTRACTIONS_JIT);
}
