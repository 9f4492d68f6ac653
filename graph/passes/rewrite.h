/* The driver of local rewrites. It walks every function and region once, in order, and offers each
   node to a rule. A rule only builds the replacement: the driver rewires the users, and hands on
   provenance and control edges. */
#ifndef KILN_GRAPH_PASSES_REWRITE_H
#define KILN_GRAPH_PASSES_REWRITE_H

#include "graph/passes/passes.h"
#include "graph/primitives.h"

typedef struct kiln_rewriter {
  kiln_builder *builder; /* Appends after the node in hand. */
  kiln_optimizer *optimizer;
  void *context;
} kiln_rewriter;

/* Returns what replaces the node's first result, or NULL. Its sizes must equal the result's at run
   time. The node's operands and regions have been rewritten already. */
typedef kiln_value *kiln_rewrite_rule(kiln_rewriter *rewriter, kiln_node *node);

typedef struct kiln_rewrite_plan {
  kiln_rewrite_rule *rule;
  kiln_rewrite_rule *rule_for_new_nodes; /* Or NULL. Small constants fold in any case. */
  void *context;
} kiln_rewrite_plan;

bool kiln_rewrite(kiln_optimizer *optimizer, kiln_rewrite_plan plan);

/* For the rule of a node with several results. */
void kiln_replace(kiln_rewriter *rewriter, kiln_value *result, kiln_value *replacement);

/* A guide to what is worth doing, which may err on the high side. */
int kiln_use_count(kiln_rewriter *rewriter, const kiln_value *value);

/* Builds a node like `node`, with its provenance, on other operands. */
kiln_value *kiln_rebuild(kiln_rewriter *rewriter, const kiln_node *node,
                         kiln_value *const *operands, const kiln_attributes *attributes);

/* The node that gives `value`, if it applies `op`; else NULL. */
static inline kiln_node *kiln_produced_by(const kiln_value *value, kiln_op op) {
  return value->node->op == op ? value->node : NULL;
}

#endif
