#include "import/stablehlo/body.h"

#include "import/common/request.h"

static bool is_scalar_arithmetic(const kiln_node *node) {
  bool is_source = node->op == KILN_OP_INPUT || kiln_is_known(node->results);
  return (is_source || kiln_op_has(node->op, KILN_ELEMENTWISE)) && kiln_rank(node->results) == 0;
}

const hlo_body *hlo_read_body(const hlo_node *node, const hlo_block *block, int parameter_count,
                              int result_count) {
  kiln_arena *scratch = kiln_scratch(&node->region->builder);
  hlo_body *body = KILN_NEW(scratch, hlo_body);
  hlo_scope *scope = kiln_arena_copy(scratch, node->scope, 1, sizeof *scope);
  scope->is_in_body = true;
  *body = (hlo_body){scope, block, .is_elementwise = true};
  kiln_region_begin(&body->on_scalars, node->region, "scalars");
  hlo_type_list types = hlo_tensor_types(scratch, &block->arguments);
  hlo_expect(types.count == parameter_count, "a body with a parameter for each value");
  for (int i = 0; i < types.count; i++) {
    kiln_type scalar = {types.items[i]->dtype};
    hlo_expect(scalar.dtype != KILN_NO_DTYPE, "tensors as the parameters of a body");
    KILN_APPEND(scratch, &body->parameters, kiln_input(&body->on_scalars.builder, NULL, &scalar));
  }
  body->results = hlo_build_block(scope, &body->on_scalars, block, body->parameters);
  hlo_expect(body->results.count == result_count, "a body with a result for each value");
  for (int i = 0; i < result_count; i++) {
    kiln_expect_rank(body->results.items[i], 0, "a body's result");
  }
  const kiln_node_list *nodes = &body->on_scalars.builder.function->nodes;
  for (int i = 0; i < nodes->count && body->is_elementwise; i++) {
    const kiln_node *built = nodes->items[i];
    body->is_elementwise = built->result_count == 1 && is_scalar_arithmetic(built);
  }
  return body;
}

void hlo_promote(kiln_builder *builder, const hlo_body *body, kiln_value_list tensors) {
  for (int i = 0; i < tensors.count; i++) {
    tensors.items[i] = kiln_cast(builder, tensors.items[i], body->parameters.items[i]->type.dtype);
  }
}

/* Recognizing */

kiln_op hlo_combiner(const hlo_body *body) {
  if (body->parameters.count != 2 || !body->is_elementwise) return KILN_NO_OP;
  const kiln_node *node = body->results.items[0]->node;
  bool folds = node->op == KILN_OP_ADD || node->op == KILN_OP_MUL || node->op == KILN_OP_MIN ||
               node->op == KILN_OP_MAX || node->op == KILN_OP_AND || node->op == KILN_OP_OR;
  bool takes_both = kiln_values_contain(&node->operands, body->parameters.items[0]) &&
                    kiln_values_contain(&node->operands, body->parameters.items[1]);
  return folds && takes_both ? node->op : KILN_NO_OP;
}

static void spell(kiln_text *text, const hlo_body *body, const kiln_value *value) {
  enum { MAX_LENGTH = 256, LETTERS = 26 };
  if (text->length > MAX_LENGTH) return;
  const kiln_node *node = value->node;
  if (node->operands.count == 0) {
    char letter = '?';
    for (int i = 0; i < body->parameters.count && i < LETTERS; i++) {
      if (body->parameters.items[i] == value) letter = (char)('a' + i);
    }
    kiln_text_print(text, "%c", letter);
    return;
  }
  kiln_text_print(text, "%s", kiln_op_name(node->op));
  for (int i = 0; i < node->operands.count; i++) {
    kiln_text_print(text, i == 0 ? "(" : ",");
    spell(text, body, kiln_operand(node, i));
  }
  kiln_text_print(text, ")");
}

const char *hlo_spelling(const hlo_body *body, const kiln_value *value) {
  kiln_text text = {kiln_scratch(&body->on_scalars.builder)};
  if (body->is_elementwise) spell(&text, body, value);
  return kiln_text_string(&text);
}

/* Applying */

static kiln_shape common_shape(kiln_value_list arguments) {
  for (int i = 0; i < arguments.count; i++) {
    if (kiln_rank(arguments.items[i]) > 0) return arguments.items[i]->type.shape;
  }
  return (kiln_shape){0};
}

static void **tensor_for(kiln_map *tensors, const kiln_value *scalar) {
  return kiln_map_slot(tensors, &scalar->id, sizeof scalar->id);
}

static kiln_value *build_again(kiln_builder *builder, kiln_map *tensors, const kiln_node *node) {
  enum { MAX_OPERANDS = 3 };
  kiln_value *operands[MAX_OPERANDS];
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = *tensor_for(tensors, kiln_operand(node, i));
  }
  if (node->operands.count == 0) {
    return kiln_build_node(builder, &(kiln_node_spec){node->op, .attributes = node->attributes})
        ->results;
  }
  kiln_align(builder, operands, node->operands.count, 0);
  return kiln_build(builder, node->op, operands, node->operands.count, node->attributes);
}

kiln_value_list hlo_evaluate(const hlo_body *body, kiln_region_builder *region,
                             kiln_value_list arguments, kiln_value_list scalars) {
  kiln_builder *builder = &region->builder;
  const kiln_region_builder *on_scalars = &body->on_scalars;
  kiln_limit_primitives(kiln_builder_module(builder));
  kiln_map tensors = {kiln_scratch(builder)};
  for (int i = 0; i < arguments.count; i++) {
    const kiln_value *parameter = body->parameters.items[i];
    hlo_expect(arguments.items[i]->type.dtype == parameter->type.dtype,
               "a body whose parameters have the types of its values");
    *tensor_for(&tensors, parameter) = arguments.items[i];
  }
  for (int i = 0; i < on_scalars->captured.count; i++) {
    *tensor_for(&tensors, on_scalars->arguments.items[i]) =
        hlo_capture(region, on_scalars->outer, on_scalars->captured.items[i]);
  }
  const kiln_node_list *nodes = &on_scalars->builder.function->nodes;
  for (int i = 0; i < nodes->count; i++) {
    const kiln_node *node = nodes->items[i];
    if (node->op == KILN_OP_INPUT) continue;
    *tensor_for(&tensors, node->results) = build_again(builder, &tensors, node);
  }
  kiln_shape shape = common_shape(arguments);
  kiln_value_list results = {0};
  for (int i = 0; i < scalars.count; i++) {
    KILN_APPEND(kiln_scratch(builder), &results,
                kiln_broadcast(builder, *tensor_for(&tensors, scalars.items[i]), &shape));
  }
  return results;
}

static kiln_value_list apply_in_loop(const hlo_body *body, kiln_region_builder *region,
                                     kiln_value_list arguments) {
  kiln_builder *builder = &region->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  kiln_shape shape = common_shape(arguments);
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &shape);
  kiln_while_builder loop = {region, kiln_size_value(builder, count, KILN_I64)};
  kiln_loop_begin(&loop);
  kiln_value_list elements = {0};
  for (int i = 0; i < arguments.count; i++) {
    kiln_value *flat = kiln_flatten(builder, kiln_broadcast(builder, arguments.items[i], &shape));
    KILN_APPEND(scratch, &elements,
                kiln_gather(&loop.body.builder, kiln_region_capture(&loop.body, flat),
                            &loop.body.trip, 1, 0));
  }
  kiln_value_list results = hlo_build_block(body->scope, &loop.body, body->block, elements);
  kiln_collection *collections = KILN_NEW_ARRAY(scratch, kiln_collection, results.count);
  for (int i = 0; i < results.count; i++) {
    collections[i] = kiln_loop_collect(&loop, results.items[i], count, false);
  }
  kiln_loop_finish(&loop, NULL, NULL); /* It carries only the collections, whose shapes stay. */
  for (int i = 0; i < results.count; i++) {
    results.items[i] = kiln_reshape(builder, kiln_loop_collected(&loop, &collections[i]), &shape);
  }
  return results;
}

kiln_value_list hlo_apply(const hlo_body *body, kiln_region_builder *region,
                          kiln_value_list arguments) {
  if (!body->is_elementwise) return apply_in_loop(body, region, arguments);
  return hlo_evaluate(body, region, arguments, body->results);
}

kiln_value_list hlo_apply_to_pairs(const hlo_body *body, kiln_region_builder *region,
                                   kiln_value_list left, kiln_value_list right) {
  kiln_value_list arguments = {0};
  for (int i = 0; i < left.count + right.count; i++) {
    KILN_APPEND(kiln_scratch(&region->builder), &arguments,
                i < left.count ? left.items[i] : right.items[i - left.count]);
  }
  return hlo_apply(body, region, arguments);
}
