#include "base/integer.h"
#include "import/indexing.h"
#include "import/onnx/ops.h"

static kiln_value *constant(kiln_builder *builder, onnx_node *node) {
  if (node->attributes.count != 1) {
    kiln_raise(KILN_INVALID_MODEL, "expected 1 attribute, but got %d", node->attributes.count);
  }
  const onnx_attribute *attribute = &node->attributes.items[0];
  kiln_value *value = onnx_attribute_value(builder, attribute);
  bool is_scalar =
      strcmp(attribute->name, "value_int") == 0 || strcmp(attribute->name, "value_float") == 0;
  return is_scalar ? kiln_as_scalar(builder, value) : value;
}

static kiln_value *constant_of_shape(kiln_builder *builder, onnx_node *node) {
  kiln_shape shape = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 0), 0);
  const onnx_attribute *filler = onnx_find_attribute(node, "value");
  if (filler == NULL) return kiln_zeros(builder, KILN_F32, &shape);
  return kiln_broadcast(builder, kiln_as_scalar(builder, onnx_attribute_value(builder, filler)),
                        &shape);
}

static int clamped_axis(int64_t axis, int rank) {
  return (int)(axis < 0 ? kiln_larger(axis + rank, 0) : kiln_smaller(axis, rank));
}

static kiln_value *shape_of(kiln_builder *builder, onnx_node *node) {
  const kiln_value *x = onnx_input(node, 0);
  int end = clamped_axis(onnx_integer(node, "end", kiln_rank(x)), kiln_rank(x));
  kiln_shape part = {0};
  for (int axis = clamped_axis(onnx_integer(node, "start", 0), kiln_rank(x)); axis < end; axis++) {
    kiln_shape_append(&part, kiln_dimension(x, axis));
  }
  return kiln_shape_value(builder, &part);
}

static kiln_value *size_of(kiln_builder *builder, onnx_node *node) {
  const kiln_shape *shape = &onnx_input(node, 0)->type.shape;
  return kiln_size_value(builder, kiln_shape_count(kiln_builder_sizes(builder), shape), KILN_I64);
}

static kiln_value *range(kiln_builder *builder, onnx_node *node) {
  kiln_value *start = kiln_as_scalar(builder, onnx_input(node, 0));
  kiln_value *limit = kiln_as_scalar(builder, onnx_input(node, 1));
  return kiln_range(builder, start, limit, kiln_as_scalar(builder, onnx_input(node, 2)));
}

static kiln_value *eye_like(kiln_builder *builder, onnx_node *node) {
  const kiln_value *x = onnx_input(node, 0);
  kiln_expect_rank(x, 2, "the input");
  kiln_value *offset = kiln_index_constant(builder, onnx_integer(node, "k", 0));
  kiln_value *marks = kiln_equal(builder, kiln_diagonal_numbers(builder, &x->type.shape), offset);
  return kiln_cast(builder, marks, onnx_dtype_attribute(node, "dtype", x->type.dtype));
}

static kiln_value *one_hot(kiln_builder *builder, onnx_node *node) {
  const kiln_size *depth =
      kiln_value_as_size(builder, kiln_cast(builder, onnx_input(node, 1), KILN_I64), 0);
  kiln_value *indices = kiln_index_from_start(builder, onnx_input(node, 0), depth);
  kiln_value *marks =
      kiln_one_hot_mask(builder, indices, depth, onnx_axis(node, -1, kiln_rank(indices) + 1));
  kiln_value *values = kiln_flatten(builder, onnx_input(node, 2));
  kiln_value *off = kiln_entry(builder, values, 0, 0, 2);
  return kiln_select(builder, marks, kiln_entry(builder, values, 0, 1, 2), off);
}

const onnx_op onnx_source_ops[] = {
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},
    {"OneHot", one_hot},
    {"Range", range, ONNX_WIDENED},
    {"Shape", shape_of},
    {"Size", size_of},
    {NULL},
};
