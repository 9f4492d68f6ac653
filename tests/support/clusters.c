#include "tests/support/clusters.h"

#include "cluster/clustering.h"
#include "graph/verify.h"

static const char *refuse_erf(const kiln_node *node) {
  for (int i = 0; i < node->regions.count; i++) {
    const kiln_node_list *nodes = &node->regions.items[i]->nodes;
    for (int j = 0; j < nodes->count; j++) {
      if (refuse_erf(nodes->items[j]) != NULL) return "its body has no lowering";
    }
  }
  return node->op == KILN_OP_ERF ? "it has no lowering" : NULL;
}

void cluster_module(kiln_module *module, const char *flags) {
  kiln_flags parsed = kiln_flags_default(&module->arena);
  kiln_flags_parse(&module->arena, kiln_format(&module->arena, "--min_cluster_size=2 %s", flags),
                   &parsed);
  kiln_cluster(module, &parsed, refuse_erf);
  kiln_verify(module);
}

kiln_module *clustered(const char *flags, const char *text) {
  kiln_module *module = parse_ir(text);
  cluster_module(module, flags);
  return module;
}

static void print_layout(kiln_text *text, const kiln_function *function) {
  const char *separator = "";
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (kiln_is_leaf(node)) continue;
    bool is_cluster = node->op == KILN_OP_CLUSTER;
    kiln_text_print(text, "%s%s", separator, is_cluster ? "" : kiln_op_name(node->op));
    separator = " ";
    for (int j = 0; j < node->regions.count; j++) {
      kiln_text_print(text, is_cluster ? "{" : "(");
      print_layout(text, node->regions.items[j]);
      kiln_text_print(text, is_cluster ? "}" : ")");
    }
  }
}

void expect_layout(const char *flags, const char *text, const char *layout) {
  kiln_module *module = clustered(flags, text);
  kiln_text actual = {&module->scratch};
  print_layout(&actual, module->entries.items[0]);
  assert_string_equal(kiln_text_string(&actual), layout);
}
