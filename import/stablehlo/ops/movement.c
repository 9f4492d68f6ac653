/* Constants, and ops that move elements to places that their shapes alone decide. */
#include "import/decompose/indexing.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/scope.h"
#include "import/stablehlo/slices.h"

static kiln_value *constant(kiln_builder *builder, hlo_node *node) {
  kiln_tensor tensor = hlo_as_tensor(hlo_required(node, "value"));
  /* Bools were unpacked, so they do not lie in the file. */
  if (tensor.dtype != KILN_BOOL) tensor.buffer = node->scope->import->file;
  if (kiln_tensor_count(&tensor) < 2 || tensor.strides[0] != 0) {
    return kiln_constant(builder, &tensor);
  }
  kiln_shape shape =
      kiln_shape_of_extents(kiln_builder_sizes(builder), tensor.rank, tensor.extents);
  kiln_value *scalar = kiln_constant(builder, &(kiln_tensor){tensor.dtype, .data = tensor.data});
  return kiln_broadcast(builder, scalar, &shape);
}

/* The shape of the result. The dynamic form of an op has it as its second operand. */
static kiln_shape target_shape(kiln_builder *builder, const hlo_node *node) {
  if (node->operands.count < 2) return hlo_static_result_shape(node, 0);
  return kiln_value_as_shape(builder, hlo_operand(node, 1), 0);
}

static kiln_value *reshape(kiln_builder *builder, hlo_node *node) {
  kiln_shape shape = target_shape(builder, node);
  return kiln_reshape(builder, hlo_operand(node, 0), &shape);
}

static kiln_value *broadcast_in_dim(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_shape shape = target_shape(builder, node);
  if (kiln_rank(x) == 0) return kiln_broadcast(builder, x, &shape);
  kiln_integers places = hlo_axes(node, "broadcast_dimensions", shape.rank);
  kiln_expect_rank(x, places.count, "the operand");
  kiln_integers order = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    for (int i = 0; i < places.count; i++) {
      if (places.items[i] == axis) kiln_integers_append(&order, i);
    }
  }
  kiln_integers added = hlo_other_axes(&places, shape.rank);
  x = kiln_unsqueeze(builder, kiln_transpose(builder, x, &order), &added);
  return kiln_broadcast(builder, x, &shape);
}

static kiln_value *broadcast(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_integers added = hlo_integers(node, "broadcast_sizes");
  kiln_shape shape = kiln_shape_of_extents(kiln_builder_sizes(builder), added.count, added.items);
  shape = kiln_shape_splice(&x->type.shape, 0, 0, &shape);
  return kiln_broadcast(builder, x, &shape);
}

static kiln_value *transpose(kiln_builder *builder, hlo_node *node) {
  kiln_integers axes = hlo_integers(node, "permutation");
  return kiln_transpose(builder, hlo_operand(node, 0), &axes);
}

static kiln_value *reverse(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_integers axes = hlo_axes(node, "dimensions", kiln_rank(x));
  for (int i = 0; i < axes.count; i++) {
    x = kiln_reverse(builder, x, (int)axes.items[i]);
  }
  return x;
}

static kiln_value *concatenate(kiln_builder *builder, hlo_node *node) {
  int axis = hlo_axis(node, "dimension", kiln_rank(hlo_operand(node, 0)));
  return kiln_join(builder, node->operands.items, node->operands.count, axis);
}

static kiln_value *pad(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_value *filler = hlo_operand(node, 1);
  int rank = kiln_rank(x);
  kiln_shape before = hlo_sizes(node, "edge_padding_low", 2, rank, -KILN_MAX_TENSOR_BYTES);
  kiln_shape after = hlo_sizes(node, "edge_padding_high", 3, rank, -KILN_MAX_TENSOR_BYTES);
  kiln_shape gaps = hlo_sizes(node, "interior_padding", 4, rank, 0);
  for (int axis = 0; axis < rank; axis++) {
    x = hlo_dilate(builder, x, axis, gaps.sizes[axis], filler);
  }
  return kiln_pad_by(builder, x, &before, &after, KILN_PAD_CONSTANT, filler);
}

static kiln_value *slice_axis(kiln_builder *builder, kiln_value *x, int axis,
                              const kiln_size *start, const kiln_size *limit,
                              const kiln_size *stride) {
  const kiln_size *span = kiln_size_subtract(limit, start);
  int64_t step;
  if (kiln_size_is_constant(stride, &step)) {
    hlo_expect(step <= INT32_MAX, "a stride of 32 bits");
    return kiln_slice_axis(builder, x, axis, start, kiln_size_ceil_over(span, step), step);
  }
  const kiln_size *count =
      kiln_size_floor_divide(kiln_size_plus(kiln_size_add(span, stride), -1), stride);
  kiln_value *positions = kiln_mul(builder, kiln_positions(builder, KILN_I64, count, 0, 1),
                                   kiln_size_value(builder, stride, KILN_I64));
  positions = kiln_add(builder, positions, kiln_size_value(builder, start, KILN_I64));
  return kiln_gather(builder, x, &positions, 1, axis);
}

static kiln_value *slice(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  int rank = kiln_rank(x);
  kiln_shape starts = hlo_sizes(node, "start_indices", 1, rank, 0);
  kiln_shape limits = hlo_sizes(node, "limit_indices", 2, rank, 0);
  kiln_shape strides = hlo_sizes(node, "strides", 3, rank, 1);
  for (int axis = 0; axis < rank; axis++) {
    x = slice_axis(builder, x, axis, starts.sizes[axis], limits.sizes[axis], strides.sizes[axis]);
  }
  return x;
}

/* JAX writes a dynamic_slice of symbolic sizes with the limits `starts + sizes`. Its sizes then
   stay known, though its starts are not. */
static kiln_value *real_dynamic_slice(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_value *starts = hlo_operand(node, 1);
  const kiln_node *limits = hlo_operand(node, 2)->node;
  bool has_sizes = limits->op == KILN_OP_ADD && kiln_operand(limits, 0) == starts &&
                   kiln_is_known(kiln_operand(limits, 1));
  kiln_shape strides = hlo_sizes(node, "strides", 3, kiln_rank(x), 1);
  for (int axis = 0; axis < strides.rank; axis++) {
    has_sizes = has_sizes && kiln_size_is(strides.sizes[axis], 1);
  }
  if (!has_sizes) return slice(builder, node);
  hlo_slices slices = {.window = kiln_value_as_shape(builder, kiln_operand(limits, 1), 0)};
  kiln_expect_rank(starts, 1, "the list of starts");
  for (int axis = 0; axis < kiln_rank(x); axis++) {
    slices.starts[axis] = kiln_entry(builder, starts, 0, axis, kiln_rank(x));
  }
  hlo_clamp_slices(builder, &slices, &x->type.shape, NULL);
  return hlo_read_slices(builder, x, &slices);
}

static kiln_value *get_dimension_size(kiln_builder *builder, hlo_node *node) {
  const kiln_value *x = hlo_operand(node, 0);
  const kiln_size *size = kiln_dimension(x, hlo_axis(node, "dimension", kiln_rank(x)));
  return kiln_size_value(builder, size, hlo_result_dtype(node, 0));
}

static kiln_value *set_dimension_size(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  const kiln_size *size = kiln_value_as_size(builder, hlo_operand(node, 1), 0);
  int axis = hlo_axis(node, "dimension", kiln_rank(x));
  return kiln_slice_axis(builder, x, axis, kiln_fixed_size(builder, 0), size, 1);
}

/* Zeros stand for a buffer that is not initialised, and for the number of the only device. */
static kiln_value *zeros(kiln_builder *builder, hlo_node *node) {
  kiln_shape shape = node->operands.count == 0
                         ? hlo_static_result_shape(node, 0)
                         : kiln_value_as_shape(builder, hlo_operand(node, 0), 0);
  return kiln_zeros(builder, hlo_result_type(node, 0)->dtype, &shape);
}

const hlo_op hlo_movement_ops[] = {
    {"constant", constant, {"value"}},
    {"reshape", reshape},
    {"dynamic_reshape", reshape},
    {"broadcast_in_dim", broadcast_in_dim, {"broadcast_dimensions"}},
    {"dynamic_broadcast_in_dim", broadcast_in_dim, {"broadcast_dimensions"}},
    {"broadcast", broadcast, {"broadcast_sizes"}},
    {"transpose", transpose, {"permutation"}},
    {"reverse", reverse, {"dimensions"}},
    {"concatenate", concatenate, {"dimension"}},
    {"pad", pad, {"edge_padding_high edge_padding_low interior_padding"}},
    {"dynamic_pad", pad},
    {"slice", slice, {"limit_indices start_indices strides"}},
    {"real_dynamic_slice", real_dynamic_slice},
    {"get_dimension_size", get_dimension_size, {"dimension"}},
    {"set_dimension_size", set_dimension_size, {"dimension"}},
    {"partition_id", zeros},
    {"replica_id", zeros},
    {"@AllocateBuffer", zeros},
    {NULL},
};
