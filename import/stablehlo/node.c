#include "import/stablehlo/node.h"

#include <inttypes.h>

void hlo_expect(bool holds, const char *expectation) {
  if (!holds) kiln_raise(KILN_INVALID_MODEL, "expected %s", expectation);
}

kiln_value_list hlo_operand_range(const hlo_node *node, int first, int count) {
  hlo_expect(first >= 0 && count > 0 && first + count <= node->operands.count, "more operands");
  kiln_value **items = kiln_arena_copy(kiln_scratch(&node->region->builder),
                                       node->operands.items + first, count, sizeof *items);
  return (kiln_value_list){items, count, count};
}

kiln_value *hlo_operand(const hlo_node *node, int position) {
  hlo_expect(position >= 0 && position < node->operands.count, "more operands");
  return node->operands.items[position];
}

const hlo_block *hlo_region(const hlo_node *node, int position) {
  hlo_expect(position >= 0 && position < node->instruction->regions.count, "more regions");
  return node->instruction->regions.items[position];
}

const hlo_type *hlo_result_type(const hlo_node *node, int position) {
  hlo_expect(position < node->result_types.count, "more results");
  const hlo_type *type = node->result_types.items[position];
  hlo_expect(type->dtype != KILN_NO_DTYPE, "a tensor as the result");
  return type;
}

kiln_dtype hlo_result_dtype(const hlo_node *node, int position) {
  const hlo_type *type = hlo_result_type(node, position);
  return type->quantization != NULL ? type->quantization->real_dtype : type->dtype;
}

kiln_shape hlo_static_result_shape(const hlo_node *node, int position) {
  const hlo_type *type = hlo_result_type(node, position);
  bool is_static = type->has_rank;
  for (int axis = 0; axis < type->extents.count; axis++) {
    is_static = is_static && type->extents.items[axis] >= 0;
  }
  hlo_expect(is_static, "a result of a static shape");
  return kiln_shape_of_extents(kiln_builder_sizes(&node->region->builder), type->extents.count,
                               type->extents.items);
}

const hlo_attribute *hlo_optional(const hlo_node *node, const char *name) {
  const char *const *names = node->op->attributes;
  const char *latest = names[0];
  for (int i = 1; i < node->instruction->version; i++) {
    if (names[i] != NULL) latest = names[i];
  }
  return hlo_find_attribute(node->instruction, latest, name);
}

const hlo_attribute *hlo_required(const hlo_node *node, const char *name) {
  const hlo_attribute *attribute = hlo_optional(node, name);
  if (attribute == NULL) kiln_raise(KILN_INVALID_MODEL, "the attribute %s is missing", name);
  return attribute;
}

int64_t hlo_integer(const hlo_node *node, const char *name) {
  return hlo_as_integer(hlo_required(node, name));
}

int hlo_axis(const hlo_node *node, const char *name, int rank) {
  return kiln_axis(hlo_integer(node, name), rank);
}

kiln_integers hlo_integers(const hlo_node *node, const char *name) {
  kiln_integers integers = {0};
  const hlo_attribute *attribute = hlo_optional(node, name);
  if (attribute == NULL) return integers;
  kiln_tensor tensor = hlo_as_tensor(attribute);
  hlo_expect(kiln_dtype_is(tensor.dtype, KILN_KIND_BITS), "a list of integers");
  for (int64_t i = 0; i < kiln_tensor_count(&tensor); i++) {
    kiln_integers_append(&integers, kiln_tensor_element(&tensor, i).integer);
  }
  return integers;
}

kiln_integers hlo_axes(const hlo_node *node, const char *name, int rank) {
  kiln_integers axes = hlo_integers(node, name);
  return kiln_axes(&axes, rank);
}

kiln_value *hlo_attribute_or_operand(const hlo_node *node, const char *name, int position) {
  if (position < node->operands.count) return hlo_operand(node, position);
  kiln_tensor tensor = hlo_as_tensor(hlo_required(node, name));
  hlo_expect(kiln_tensor_count(&tensor) <= 2 * KILN_MAX_RANK, "a short list of sizes");
  return kiln_constant(&node->region->builder, &tensor);
}

kiln_shape hlo_sizes(const hlo_node *node, const char *name, int position, int count,
                     int64_t lowest) {
  kiln_value *list = hlo_attribute_or_operand(node, name, position);
  kiln_shape sizes = kiln_value_as_shape(&node->region->builder, list, lowest);
  if (sizes.rank != count) {
    kiln_raise(KILN_INVALID_MODEL, "expected %d entries in %s, but got %d", count, name,
               sizes.rank);
  }
  for (int i = 0; i < count; i++) {
    if (sizes.sizes[i]->bounds.high >= lowest) continue;
    kiln_raise(KILN_INVALID_MODEL, "expected %s of at least %" PRId64, name, lowest);
  }
  return sizes;
}

void hlo_add_result(hlo_node *node, kiln_value *value) {
  KILN_APPEND(kiln_scratch(&node->region->builder), &node->results, value);
}
