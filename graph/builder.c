#include "graph/builder.h"

#include "graph/infer.h"

static kiln_value_list copy_values(kiln_arena *arena, kiln_value *const *values, int count) {
  void *items = kiln_arena_copy(arena, (const void *)values, count, sizeof(kiln_value *));
  return (kiln_value_list){(kiln_value **)items, count, count};
}

static void add_results(kiln_module *module, kiln_node *node, const kiln_type *types, int count) {
  node->results = KILN_NEW_ARRAY(&module->arena, kiln_value, count);
  node->result_count = count;
  for (int i = 0; i < count; i++) {
    node->results[i] = (kiln_value){node, module->value_count++, types[i]};
  }
}

kiln_node *kiln_build_node(kiln_builder *builder, const kiln_node_spec *spec) {
  static const kiln_attributes no_attributes = {0};
  kiln_module *module = kiln_builder_module(builder);
  kiln_arena *arena = &module->arena;
  kiln_node *node = KILN_NEW(arena, kiln_node);
  node->op = spec->op;
  node->id = module->node_count++;
  node->attributes = kiln_attributes_intern(
      &module->attributes, spec->attributes == NULL ? &no_attributes : spec->attributes);
  node->operands = copy_values(arena, spec->operands, spec->operand_count);
  node->after = copy_values(arena, builder->after.items, builder->after.count);
  node->provenance = builder->provenance;
  for (int i = 0; i < spec->region_count; i++) {
    KILN_APPEND(arena, &node->regions, spec->regions[i]);
  }

  if (kiln_op_has(node->op, KILN_DECLARED)) {
    add_results(module, node, spec->result_types, spec->result_count);
    kiln_infer(builder, node);
  } else {
    kiln_inferred inferred = kiln_infer(builder, node);
    add_results(module, node, inferred.types, inferred.count);
  }
  KILN_APPEND(arena, &builder->function->nodes, node);
  return node;
}

kiln_value *kiln_build(kiln_builder *builder, kiln_op op, kiln_value *const *operands,
                       int operand_count, const kiln_attributes *attributes) {
  kiln_node_spec spec = {op, operands, operand_count, attributes};
  kiln_node *node = kiln_build_node(builder, &spec);
  kiln_value *folded = builder->fold == NULL ? NULL : builder->fold(builder, node);
  return folded != NULL ? folded : &node->results[0];
}

static bool is_proved(const kiln_requirement *requirement) {
  if (requirement->relation == KILN_AT_MOST) {
    return kiln_size_is_at_most(requirement->left, requirement->right);
  }
  if (requirement->relation == KILN_BROADCASTS_TO && kiln_size_is(requirement->left, 1)) {
    return true;
  }
  return requirement->left == requirement->right;
}

/* Nodes in a row tend to need the same thing; a rare repeat further back only costs a check. */
static bool was_just_required(const kiln_function *function, const kiln_requirement *requirement) {
  enum { LOOKBACK = 64 };
  int count = function->requirements.count;
  for (int i = count - 1; i >= 0 && i >= count - LOOKBACK; i--) {
    const kiln_requirement *known = &function->requirements.items[i];
    if (known->relation == requirement->relation && known->left == requirement->left &&
        known->right == requirement->right) {
      return true;
    }
  }
  return false;
}

void kiln_require(kiln_builder *builder, const kiln_size *left, kiln_relation relation,
                  const kiln_size *right, const char *subject) {
  kiln_module *module = kiln_builder_module(builder);
  kiln_requirement requirement = {relation, left, right, subject, builder->provenance.origins};
  if (is_proved(&requirement) || was_just_required(builder->function, &requirement)) return;
  if (kiln_size_is_constant(left, NULL) && kiln_size_is_constant(right, NULL)) {
    kiln_raise(KILN_INVALID_MODEL, "%s: %s %s %s", subject, kiln_size_text(&module->scratch, left),
               kiln_relation_text(relation), kiln_size_text(&module->scratch, right));
  }
  KILN_APPEND(&module->arena, &builder->function->requirements, requirement);
}

kiln_value *kiln_input(kiln_builder *builder, const char *name, const kiln_type *type) {
  kiln_node_spec spec = {KILN_OP_INPUT, .attributes = &(kiln_attributes){.name = name},
                         .result_types = type, .result_count = 1};
  kiln_value *value = &kiln_build_node(builder, &spec)->results[0];
  KILN_APPEND(&kiln_builder_module(builder)->arena, &builder->function->inputs, value);
  return value;
}

void kiln_output(kiln_builder *builder, const char *name, kiln_value *value) {
  kiln_arena *arena = &kiln_builder_module(builder)->arena;
  KILN_APPEND(arena, &builder->function->outputs, value);
  if (name == NULL) return;
  KILN_APPEND(arena, &builder->function->output_names, kiln_format(arena, "%s", name));
}
