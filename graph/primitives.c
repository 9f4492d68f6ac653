#include "graph/primitives.h"

#include "base/integer.h"

kiln_value *kiln_constant(kiln_builder *builder, const kiln_tensor *tensor) {
  kiln_node_spec spec = {KILN_OP_CONSTANT, .attributes = &(kiln_attributes){.literal = tensor}};
  return &kiln_build_node(builder, &spec)->results[0];
}

kiln_value *kiln_scalar_constant(kiln_builder *builder, kiln_dtype dtype, kiln_scalar scalar) {
  uint64_t element = 0;
  kiln_scalar_store(dtype, scalar, &element);
  return kiln_constant(builder, &(kiln_tensor){.dtype = dtype, .data = &element});
}

kiln_value *kiln_number_like(kiln_builder *builder, const kiln_value *like, double number) {
  return kiln_scalar_constant(builder, like->type.dtype, kiln_scalar_of(like->type.dtype, number));
}

kiln_value *kiln_sizes(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *shape,
                       const kiln_size *const *elements) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_type_evaluate(&(kiln_type){dtype, *shape}, NULL, &tensor));
  int count = (int)kiln_tensor_count(&tensor);
  size_t element_bytes = kiln_dtype_bytes(dtype);
  tensor.data = kiln_arena_allocate(&kiln_builder_module(builder)->scratch, count, element_bytes);
  for (int i = 0; i < count; i++) {
    kiln_scalar element;
    if (!kiln_size_is_constant(elements[i], &element.integer)) {
      kiln_attributes attributes = {
          .dtype = dtype, .shape = *shape, .elements = {(const kiln_size **)elements, count}};
      kiln_node_spec spec = {KILN_OP_SIZES, .attributes = &attributes};
      return &kiln_build_node(builder, &spec)->results[0];
    }
    kiln_scalar_store(dtype, element, (char *)tensor.data + i * element_bytes);
  }
  return kiln_constant(builder, &tensor);
}

kiln_value *kiln_iota(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *shape, int axis) {
  kiln_attributes attributes = {.dtype = dtype, .shape = *shape, .axis = axis};
  return kiln_build(builder, KILN_OP_IOTA, NULL, 0, &attributes);
}

/* Gives each axis that is not the constant 1 the size that `joined` has there. */
static kiln_value *stretch(kiln_builder *builder, kiln_value *value, const kiln_shape *joined) {
  kiln_shape renamed = value->type.shape;
  kiln_shape stretched = value->type.shape;
  for (int axis = 0; axis < joined->rank; axis++) {
    const kiln_size *size = kiln_dimension(value, axis);
    if (kiln_size_is(size, 1)) continue;
    stretched.sizes[axis] = joined->sizes[axis];
    if (kiln_size_broadcasts_only_to_itself(size, joined->sizes[axis])) {
      kiln_require(builder, size, KILN_EQUALS, joined->sizes[axis], "broadcast sizes");
      renamed.sizes[axis] = joined->sizes[axis];
    }
  }
  return kiln_broadcast(builder, kiln_reshape(builder, value, &renamed), &stretched);
}

void kiln_align(kiln_builder *builder, kiln_value **values, int count, int skipped_axes) {
  int rank = 0;
  for (int i = 0; i < count; i++) {
    rank = (int)kiln_larger(rank, kiln_rank(values[i]));
  }
  kiln_shape joined = {0};
  while (joined.rank < rank - skipped_axes) {
    kiln_shape_append(&joined, kiln_fixed_size(builder, 1));
  }
  for (int i = 0; i < count; i++) {
    if (kiln_rank(values[i]) == 0) continue;
    values[i] = kiln_raise_rank(builder, values[i], rank);
    for (int axis = 0; axis < joined.rank; axis++) {
      joined.sizes[axis] = kiln_size_broadcast(joined.sizes[axis], kiln_dimension(values[i], axis));
    }
  }
  for (int i = 0; i < count; i++) {
    if (kiln_rank(values[i]) > 0) values[i] = stretch(builder, values[i], &joined);
  }
}

kiln_value *kiln_unary(kiln_builder *builder, kiln_op op, kiln_value *operand) {
  return kiln_build(builder, op, &operand, 1, NULL);
}

kiln_value *kiln_binary(kiln_builder *builder, kiln_op op, kiln_value *left, kiln_value *right) {
  kiln_value *operands[] = {left, right};
  kiln_align(builder, operands, KILN_COUNT_OF(operands), 0);
  return kiln_build(builder, op, operands, KILN_COUNT_OF(operands), NULL);
}

kiln_value *kiln_select(kiln_builder *builder, kiln_value *condition, kiln_value *if_true,
                        kiln_value *if_false) {
  kiln_value *operands[] = {condition, if_true, if_false};
  kiln_align(builder, operands, KILN_COUNT_OF(operands), 0);
  return kiln_build(builder, KILN_OP_SELECT, operands, KILN_COUNT_OF(operands), NULL);
}

kiln_value *kiln_cast(kiln_builder *builder, kiln_value *operand, kiln_dtype dtype) {
  if (operand->type.dtype == dtype) return operand;
  return kiln_build(builder, KILN_OP_CAST, &operand, 1, &(kiln_attributes){.dtype = dtype});
}

kiln_value *kiln_bitcast(kiln_builder *builder, kiln_value *operand, kiln_dtype dtype) {
  if (operand->type.dtype == dtype) return operand;
  return kiln_build(builder, KILN_OP_BITCAST, &operand, 1, &(kiln_attributes){.dtype = dtype});
}

kiln_value *kiln_narrow(kiln_builder *builder, kiln_value *result, kiln_dtype dtype) {
  if (result->type.dtype == dtype || !kiln_dtype_is_half(dtype)) {
    return kiln_cast(builder, result, dtype);
  }
  result = kiln_cast(builder, result, KILN_F32);
  return kiln_build(builder, KILN_OP_NARROW, &result, 1, &(kiln_attributes){.dtype = dtype});
}

kiln_value *kiln_reshape(kiln_builder *builder, kiln_value *operand, const kiln_shape *shape) {
  if (kiln_shape_equal(&operand->type.shape, shape)) return operand;
  return kiln_build(builder, KILN_OP_RESHAPE, &operand, 1, &(kiln_attributes){.shape = *shape});
}

kiln_value *kiln_transpose(kiln_builder *builder, kiln_value *operand, const kiln_integers *axes) {
  bool is_identity = axes->count == kiln_rank(operand);
  for (int i = 0; i < axes->count; i++) {
    is_identity = is_identity && axes->items[i] == i;
  }
  if (is_identity) return operand;
  return kiln_build(builder, KILN_OP_TRANSPOSE, &operand, 1, &(kiln_attributes){.axes = *axes});
}

kiln_value *kiln_raise_rank(kiln_builder *builder, kiln_value *operand, int rank) {
  kiln_shape shape = {0};
  while (shape.rank + kiln_rank(operand) < rank) {
    kiln_shape_append(&shape, kiln_fixed_size(builder, 1));
  }
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    kiln_shape_append(&shape, kiln_dimension(operand, axis));
  }
  return kiln_reshape(builder, operand, &shape);
}

kiln_value *kiln_broadcast(kiln_builder *builder, kiln_value *operand, const kiln_shape *shape) {
  if (kiln_rank(operand) > 0) operand = kiln_raise_rank(builder, operand, shape->rank);
  if (kiln_shape_equal(&operand->type.shape, shape)) return operand;
  return kiln_build(builder, KILN_OP_BROADCAST, &operand, 1, &(kiln_attributes){.shape = *shape});
}

/* Broadcasts a new axis at `added`, and merges it with `axis`, its neighbour. */
static kiln_value *repeat(kiln_builder *builder, kiln_value *value, int axis, int added,
                          const kiln_size *repeats) {
  if (kiln_size_is(repeats, 1)) return value;
  kiln_shape split = {0};
  for (int i = 0; i <= kiln_rank(value); i++) {
    if (i == added) kiln_shape_append(&split, kiln_fixed_size(builder, 1));
    if (i < kiln_rank(value)) kiln_shape_append(&split, kiln_dimension(value, i));
  }
  kiln_shape merged = value->type.shape;
  merged.sizes[axis] = kiln_size_multiply(merged.sizes[axis], repeats);
  value = kiln_reshape(builder, value, &split);
  split.sizes[added] = repeats;
  return kiln_reshape(builder, kiln_broadcast(builder, value, &split), &merged);
}

kiln_value *kiln_tile_axis(kiln_builder *builder, kiln_value *value, int axis,
                           const kiln_size *repeats) {
  return repeat(builder, value, axis, axis, repeats);
}

kiln_value *kiln_repeat_elements(kiln_builder *builder, kiln_value *value, int axis,
                                 const kiln_size *repeats) {
  return repeat(builder, value, axis, axis + 1, repeats);
}

kiln_value *kiln_slice_axis(kiln_builder *builder, kiln_value *operand, int axis,
                            const kiln_size *offset, const kiln_size *count, int64_t stride) {
  if (kiln_size_is(offset, 0) && stride == 1 && count == kiln_dimension(operand, axis)) {
    return operand;
  }
  kiln_attributes attributes = {.shape = operand->type.shape};
  attributes.shape.sizes[axis] = count;
  for (int i = 0; i < kiln_rank(operand); i++) {
    kiln_shape_append(&attributes.offsets, i == axis ? offset : kiln_fixed_size(builder, 0));
    kiln_integers_append(&attributes.strides, i == axis ? stride : 1);
  }
  return kiln_build(builder, KILN_OP_SLICE, &operand, 1, &attributes);
}

kiln_value *kiln_pad(kiln_builder *builder, kiln_value *operand, kiln_value *filler,
                     const kiln_shape *offsets, const kiln_shape *shape) {
  kiln_value *operands[] = {operand, filler};
  kiln_attributes attributes = {.offsets = *offsets, .shape = *shape};
  return kiln_build(builder, KILN_OP_PAD, operands, KILN_COUNT_OF(operands), &attributes);
}

kiln_value *kiln_concat(kiln_builder *builder, kiln_value *const *parts, int count, int axis) {
  return kiln_build(builder, KILN_OP_CONCAT, parts, count, &(kiln_attributes){.axis = axis});
}

/* Builds a gather or scatter from its leading operands and its indices. */
static kiln_value *build_indexed(kiln_builder *builder, kiln_op op, kiln_value_list operands,
                                 kiln_value *const *indices, int index_count,
                                 const kiln_attributes *attributes) {
  int first_index = operands.count;
  for (int i = 0; i < index_count; i++) {
    KILN_APPEND(&kiln_builder_module(builder)->scratch, &operands, indices[i]);
  }
  kiln_align(builder, operands.items + first_index, index_count, 0);
  return kiln_build(builder, op, operands.items, operands.count, attributes);
}

kiln_value *kiln_gather_with(kiln_builder *builder, kiln_value *data, kiln_value *const *indices,
                             int index_count, const kiln_attributes *attributes) {
  return build_indexed(builder, KILN_OP_GATHER, (kiln_value_list){&data, 1, 1}, indices,
                       index_count, attributes);
}

kiln_value *kiln_scatter_with(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                              kiln_value *const *indices, int index_count,
                              const kiln_attributes *attributes) {
  kiln_value *leading[] = {data, updates};
  return build_indexed(builder, KILN_OP_SCATTER, (kiln_value_list){leading, 2, 2}, indices,
                       index_count, attributes);
}

kiln_value *kiln_gather(kiln_builder *builder, kiln_value *data, kiln_value *const *indices,
                        int index_count, int axis) {
  return kiln_gather_with(builder, data, indices, index_count, &(kiln_attributes){.axis = axis});
}

kiln_value *kiln_scatter(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                         kiln_value *const *indices, int index_count, int axis, kiln_op combiner) {
  return kiln_scatter_with(builder, data, updates, indices, index_count,
                           &(kiln_attributes){.axis = axis, .combiner = combiner});
}

kiln_value *kiln_reduce(kiln_builder *builder, kiln_op combiner, kiln_value *operand,
                        const kiln_integers *axes) {
  kiln_attributes attributes = {.combiner = combiner};
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    if (kiln_integers_contain(axes, axis)) kiln_integers_append(&attributes.axes, axis);
  }
  if (attributes.axes.count != axes->count) {
    kiln_raise(KILN_INVALID_MODEL, "reduce needs distinct axes that fit rank %d",
               kiln_rank(operand));
  }
  if (axes->count == 0) return operand;
  return kiln_build(builder, KILN_OP_REDUCE, &operand, 1, &attributes);
}

kiln_value *kiln_dot(kiln_builder *builder, kiln_value *left, kiln_value *right, kiln_dtype dtype) {
  kiln_value *operands[] = {left, right};
  kiln_align(builder, operands, KILN_COUNT_OF(operands), 2);
  return kiln_build(builder, KILN_OP_DOT, operands, KILN_COUNT_OF(operands),
                    &(kiln_attributes){.dtype = dtype});
}
