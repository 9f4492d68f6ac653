#include "runtime/place.h"

#include "kernels/onednn.h"

static void give_to_onednn(const kiln_function_list *functions) {
  for (int i = 0; i < functions->count; i++) {
    const kiln_node_list *nodes = &functions->items[i]->nodes;
    for (int j = 0; j < nodes->count; j++) {
      kiln_node *node = nodes->items[j];
      if (node->op != KILN_OP_CLUSTER) give_to_onednn(&node->regions);
      node->on_onednn = kiln_op_has(node->op, KILN_CONTRACTION) && kiln_onednn_supports(node);
    }
  }
}

void kiln_place(kiln_module *module, const kiln_flags *flags) {
  if (flags->contractions == KILN_CONTRACTIONS_ONEDNN) give_to_onednn(&module->entries);
}

void kiln_place_leftovers(kiln_module *module, const kiln_flags *flags) {
  if (flags->contractions == KILN_CONTRACTIONS_AUTO) give_to_onednn(&module->entries);
}
