#include "lower/prepare/prepare.h"

#include "graph/copy.h"
#include "graph/primitives.h"
#include "lower/prepare/planar.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/many_threads.h"

static kiln_value *rewrite(kiln_builder *builder, const kiln_node *node,
                           const kiln_preparation *setting) {
  if (node->op == KILN_OP_REDUCE) {
    kiln_value *exchanged = kiln_prepare_pairwise(builder, node);
    return exchanged != NULL ? exchanged : kiln_prepare_reduction(builder, node);
  }
  if (node->op == KILN_OP_ARG_REDUCE && kiln_has_many_threads(setting->target)) {
    return kiln_prepare_search(builder, node);
  }
  if (node->op == KILN_OP_REDUCE_WINDOW) return kiln_split_window(builder, node);
  if (!kiln_op_has(node->op, KILN_CONTRACTION) || kiln_is_depthwise(node)) return NULL;
  return kiln_prepare_contraction(builder, node, setting);
}

typedef struct rewriting {
  const kiln_preparation *setting;
  kiln_layout_needs needs;
} rewriting;

static kiln_value *copy_and_rewrite(const void *context, kiln_builder *builder,
                                    const kiln_node *original, kiln_node_spec same) {
  const rewriting *state = context;
  kiln_node *copy = kiln_build_node(builder, &same);
  kiln_value *rewritten = kiln_compute_on_planes(builder, &state->needs, original, copy);
  if (rewritten == NULL) rewritten = rewrite(builder, copy, state->setting);
  return rewritten != NULL ? rewritten : copy->results;
}

kiln_function *kiln_prepare(const kiln_function *body, const kiln_preparation *setting) {
  body = kiln_fuse_attention(body, setting->target);
  rewriting state = {setting, kiln_find_layout_needs(body, setting->target, setting->flags)};
  return kiln_copy_function(body, copy_and_rewrite, &state);
}
