#include "lower/prepare/prepare.h"

#include "graph/copy.h"
#include "graph/primitives.h"
#include "lower/prepare/planar.h"
#include "lower/strategy/graph_queries.h"

/* One reduction finds the extreme, and a second the first or last position that holds it. */
static kiln_value *search_by_reductions(kiln_builder *builder, const kiln_node *search) {
  const kiln_attributes *attributes = search->attributes;
  kiln_value *operand = kiln_operand(search, 0);
  kiln_integers axes = {1, {attributes->axis}};
  kiln_value *extreme = kiln_reduce(builder, attributes->combiner, operand, &axes);
  kiln_value *is_nan = kiln_not(builder, kiln_equal(builder, operand, operand));
  kiln_value *matches = kiln_or(builder, kiln_equal(builder, operand, extreme), is_nan);

  bool is_short = kiln_dimension(operand, attributes->axis)->bounds.high <= INT32_MAX;
  kiln_dtype dtype = is_short ? KILN_I32 : KILN_I64;
  kiln_op pick = attributes->reverse ? KILN_OP_MAX : KILN_OP_MIN;
  kiln_value *positions = kiln_iota(builder, dtype, &operand->type.shape, (int)attributes->axis);
  kiln_value *never = kiln_scalar_constant(builder, dtype, kiln_op_identity(pick, dtype));
  kiln_value *candidates = kiln_select(builder, matches, positions, never);
  return kiln_cast(builder, kiln_reduce(builder, pick, candidates, &axes), KILN_I64);
}

static kiln_value *rewrite(kiln_builder *builder, const kiln_node *node,
                           const kiln_preparation *setting) {
  if (node->op == KILN_OP_REDUCE) return kiln_prepare_reduction(builder, node);
  if (node->op == KILN_OP_REDUCE_WINDOW) return kiln_split_window(builder, node);
  if (node->op == KILN_OP_ARG_REDUCE) return search_by_reductions(builder, node);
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
  rewriting state = {setting, kiln_find_layout_needs(body, setting->target)};
  return kiln_copy_function(body, copy_and_rewrite, &state);
}
