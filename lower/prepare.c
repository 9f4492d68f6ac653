#include "lower/prepare.h"

#include "graph/primitives.h"
#include "lower/structure.h"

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
  if (node->op == KILN_OP_ARG_REDUCE) return search_by_reductions(builder, node);
  if (!kiln_op_has(node->op, KILN_CONTRACTION) || kiln_is_depthwise(node)) return NULL;
  return kiln_prepare_contraction(builder, node, setting);
}

static void **copy_slot(kiln_map *copies, const kiln_value *value) {
  return kiln_map_slot(copies, &value->id, sizeof value->id);
}

static kiln_value_list copies_of(kiln_map *copies, const kiln_value_list *values) {
  kiln_value_list list = {0};
  for (int i = 0; i < values->count; i++) {
    KILN_APPEND(copies->arena, &list, *copy_slot(copies, values->items[i]));
  }
  return list;
}

static kiln_node *copy_node(kiln_builder *builder, kiln_map *copies, const kiln_node *node,
                            const kiln_preparation *setting) {
  kiln_value_list operands = copies_of(copies, &node->operands);
  kiln_function_list regions = {0};
  for (int i = 0; i < node->regions.count; i++) {
    KILN_APPEND(copies->arena, &regions, kiln_prepare(node->regions.items[i], setting));
  }
  kiln_type *types = KILN_NEW_ARRAY(copies->arena, kiln_type, node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    types[i] = node->results[i].type;
  }
  kiln_node_spec spec = {node->op,      operands.items, operands.count, node->attributes,
                         regions.items, regions.count,  types,          node->result_count};
  return kiln_build_node(builder, &spec);
}

kiln_function *kiln_prepare(const kiln_function *body, const kiln_preparation *setting) {
  kiln_builder builder = {kiln_function_create(body->module, body->name)};
  kiln_map copies = {&body->module->scratch};
  for (int i = 0; i < body->nodes.count; i++) {
    const kiln_node *node = body->nodes.items[i];
    builder.provenance = node->provenance;
    kiln_node *copy = copy_node(&builder, &copies, node, setting);
    kiln_value *rewritten = rewrite(&builder, copy, setting);
    for (int j = 0; j < node->result_count; j++) {
      *copy_slot(&copies, &node->results[j]) = rewritten != NULL ? rewritten : &copy->results[j];
    }
  }
  builder.function->inputs = copies_of(&copies, &body->inputs);
  builder.function->outputs = copies_of(&copies, &body->outputs);
  return builder.function;
}
