/* One call for each primitive. Elementwise calls broadcast as NumPy does, and add the reshapes and
   broadcasts that the IR wants. Views that would change nothing return their operand. */
#ifndef KILN_GRAPH_PRIMITIVES_H
#define KILN_GRAPH_PRIMITIVES_H

#include "graph/builder.h"

/* Retains the tensor's buffer, or copies its data if that is borrowed. */
kiln_value *kiln_constant(kiln_builder *builder, const kiln_tensor *tensor);
kiln_value *kiln_scalar_constant(kiln_builder *builder, kiln_dtype dtype, kiln_scalar scalar);

/* A scalar of the element type of `like`. */
kiln_value *kiln_number_like(kiln_builder *builder, const kiln_value *like, double number);

/* An integer tensor of a static shape: a constant if all of the sizes are. */
kiln_value *kiln_sizes(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *shape,
                       const kiln_size *const *elements);
kiln_value *kiln_iota(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *shape, int axis);

/* Rewrites `values` in place so that they are valid operands of one elementwise op. The last
   `skipped_axes` axes of each take no part, as a dot's do not. */
void kiln_align(kiln_builder *builder, kiln_value **values, int count, int skipped_axes);

kiln_value *kiln_unary(kiln_builder *builder, kiln_op op, kiln_value *operand);
kiln_value *kiln_binary(kiln_builder *builder, kiln_op op, kiln_value *left, kiln_value *right);

#define KILN_OP(...)
#define KILN_UNARY(ID, name, kinds, traits)                                           \
  static inline kiln_value *kiln_##name(kiln_builder *builder, kiln_value *operand) { \
    return kiln_unary(builder, KILN_OP_##ID, operand);                                \
  }
#define KILN_BINARY(ID, name, kinds, traits)                                     \
  static inline kiln_value *kiln_##name(kiln_builder *builder, kiln_value *left, \
                                        kiln_value *right) {                     \
    return kiln_binary(builder, KILN_OP_##ID, left, right);                      \
  }
#include "ops/ops.def"

kiln_value *kiln_select(kiln_builder *builder, kiln_value *condition, kiln_value *if_true,
                        kiln_value *if_false);
kiln_value *kiln_cast(kiln_builder *builder, kiln_value *operand, kiln_dtype dtype);

/* The same bits as another type of that width. */
kiln_value *kiln_bitcast(kiln_builder *builder, kiln_value *operand, kiln_dtype dtype);

/* Gives an op's result, which was computed in another type, the type that the model declares. It is
   a cast, except that it does not yet round to 16 bits. */
kiln_value *kiln_narrow(kiln_builder *builder, kiln_value *result, kiln_dtype dtype);

kiln_value *kiln_reshape(kiln_builder *builder, kiln_value *operand, const kiln_shape *shape);
kiln_value *kiln_transpose(kiln_builder *builder, kiln_value *operand, const kiln_integers *axes);
kiln_value *kiln_broadcast(kiln_builder *builder, kiln_value *operand, const kiln_shape *shape);

/* Adds leading axes of size 1. */
kiln_value *kiln_raise_rank(kiln_builder *builder, kiln_value *operand, int rank);

/* Repeats an axis as a whole (a b a b), or each of its elements (a a b b). */
kiln_value *kiln_tile_axis(kiln_builder *builder, kiln_value *value, int axis,
                           const kiln_size *repeats);
kiln_value *kiln_repeat_elements(kiln_builder *builder, kiln_value *value, int axis,
                                 const kiln_size *repeats);

/* `count` elements of one axis, from `offset` on, `stride` apart. */
kiln_value *kiln_slice_axis(kiln_builder *builder, kiln_value *operand, int axis,
                            const kiln_size *offset, const kiln_size *count, int64_t stride);
kiln_value *kiln_pad(kiln_builder *builder, kiln_value *operand, kiln_value *filler,
                     const kiln_shape *offsets, const kiln_shape *shape);
kiln_value *kiln_concat(kiln_builder *builder, kiln_value *const *parts, int count, int axis);
kiln_value *kiln_gather(kiln_builder *builder, kiln_value *data, kiln_value *const *indices,
                        int index_count, int axis);

/* `combiner` is KILN_NO_OP to overwrite. */
kiln_value *kiln_scatter(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                         kiln_value *const *indices, int index_count, int axis, kiln_op combiner);

/* The same two with all their attributes, such as `from_start`. */
kiln_value *kiln_gather_with(kiln_builder *builder, kiln_value *data, kiln_value *const *indices,
                             int index_count, const kiln_attributes *attributes);
kiln_value *kiln_scatter_with(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                              kiln_value *const *indices, int index_count,
                              const kiln_attributes *attributes);

/* The axes may come in any order. */
kiln_value *kiln_reduce(kiln_builder *builder, kiln_op combiner, kiln_value *operand,
                        const kiln_integers *axes);

/* Both operands have rank 2 or more, and their batch axes broadcast. */
kiln_value *kiln_dot(kiln_builder *builder, kiln_value *left, kiln_value *right, kiln_dtype dtype);

#endif
