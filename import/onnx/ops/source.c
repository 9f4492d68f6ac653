#include "base/integer.h"
#include "import/decompose/indexing.h"
#include "import/onnx/ops.h"

static kiln_value *constant(kiln_builder *builder, onnx_node *node) {
  static const struct {
    const char *name;
    bool is_scalar;
  } forms[] = {{"value"},      {"sparse_value"}, {"value_int", true},    {"value_float", true},
               {"value_ints"}, {"value_floats"}, {"value_string", true}, {"value_strings"}};
  for (int i = 0; i < KILN_COUNT_OF(forms); i++) {
    const onnx_attribute *attribute = onnx_find_attribute(node, forms[i].name);
    if (attribute == NULL) continue;
    kiln_value *value = onnx_attribute_value(builder, attribute);
    return forms[i].is_scalar ? kiln_as_scalar(builder, value) : value;
  }
  kiln_raise(KILN_INVALID_MODEL, "the attribute \"value\" must be given");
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
  onnx_ignore(node, "stash_type"); /* It is for 16-bit floats, which are computed in f32. */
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
