#include "import/tensorflow/sparse.h"

#include "import/decompose/elementwise.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/rows.h"

static int length_of(const kiln_value *extents) {
  int64_t rank;
  if (kiln_size_is_constant(kiln_dimension(extents, 0), &rank) && rank >= 1 &&
      rank <= KILN_MAX_RANK) {
    return (int)rank;
  }
  kiln_raise(KILN_UNSUPPORTED, "a sparse tensor must have a known rank, from 1 to %d",
             KILN_MAX_RANK);
}

static kiln_value *with_shape(kiln_builder *builder, kiln_value *value, kiln_shape shape,
                              const char *subject) {
  kiln_expect_rank(value, shape.rank, subject);
  for (int axis = 0; axis < shape.rank; axis++) {
    kiln_require(builder, kiln_dimension(value, axis), KILN_EQUALS, shape.sizes[axis],
                 "sizes of the parts of a sparse tensor");
  }
  return kiln_reshape(builder, value, &shape);
}

/* Either the indices or the extents must tell the rank. This leaves the values out. */
static tf_sparse sparse_layout(kiln_builder *builder, kiln_value *indices, kiln_value *extents) {
  kiln_expect_rank(indices, 2, "the indices of a sparse tensor");
  kiln_shape shape = indices->type.shape;
  if (!kiln_size_is_constant(shape.sizes[1], NULL)) shape.sizes[1] = kiln_dimension(extents, 0);
  tf_sparse sparse = {
      with_shape(builder, kiln_cast(builder, indices, KILN_I64), shape, "the indices"),
      .extents = with_shape(builder, extents, (kiln_shape){1, {shape.sizes[1]}}, "the shape")};
  length_of(sparse.extents);
  sparse.coordinates = kiln_tuple_indices(builder, sparse.indices, 0);
  return sparse;
}

static kiln_value *for_each_entry(kiln_builder *builder, const tf_sparse *sparse,
                                  kiln_value *values) {
  return with_shape(builder, values, sparse->coordinates.items[0]->type.shape, "the values");
}

tf_sparse tf_sparse_input(tf_call *call, int indices, int values, int extents) {
  tf_sparse sparse =
      sparse_layout(call->builder, tf_input(call, indices), tf_index_vector(call, extents));
  sparse.values = for_each_entry(call->builder, &sparse, tf_input(call, values));
  return sparse;
}

static kiln_value *extent_of(kiln_builder *builder, kiln_value *extents, int axis) {
  return kiln_entry(builder, extents, 0, axis, length_of(extents));
}

const kiln_size *tf_sparse_size(kiln_builder *builder, const tf_sparse *sparse, int axis) {
  return kiln_value_as_size(builder, extent_of(builder, sparse->extents, axis), 0);
}

/* Each entry's position in the row-major order of the dense tensor. */
static kiln_value *flat_positions(kiln_builder *builder, const tf_sparse *sparse) {
  kiln_value *positions = sparse->coordinates.items[0];
  for (int axis = 1; axis < sparse->coordinates.count; axis++) {
    positions = kiln_mul(builder, positions, extent_of(builder, sparse->extents, axis));
    positions = kiln_add(builder, positions, sparse->coordinates.items[axis]);
  }
  return positions;
}

/* Ops that give dense tensors */

/* One index may be a scalar, and those into a vector may be a vector. One value may serve all. */
static kiln_value *import_to_dense(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *indices = tf_input(call, 0);
  while (kiln_rank(indices) < 2) {
    indices = kiln_insert_axis(builder, indices, kiln_rank(indices));
  }
  tf_sparse sparse = sparse_layout(builder, indices, tf_index_vector(call, 1));
  kiln_value *values = tf_input(call, 2);
  if (kiln_rank(values) == 0) {
    values = kiln_broadcast(builder, values, &sparse.coordinates.items[0]->type.shape);
  }
  if (tf_truth(call, "validate_indices", true)) {
    kiln_assert(builder, tf_ascends(builder, KILN_OP_LESS, flat_positions(builder, &sparse)),
                "the indices are out of order, or repeated");
  }
  kiln_shape shape = kiln_value_as_shape(builder, sparse.extents, 0);
  kiln_value *dense = kiln_broadcast(builder, kiln_as_scalar(builder, tf_input(call, 3)), &shape);
  return tf_scatter(builder, dense, for_each_entry(builder, &sparse, values),
                    sparse.coordinates.items, sparse.coordinates.count, KILN_NO_OP);
}

static kiln_value *import_product(tf_call *call) {
  kiln_builder *builder = call->builder;
  tf_sparse left = tf_sparse_input(call, 0, 1, 2);
  kiln_value *right = tf_input(call, 3);
  kiln_expect_rank(right, 2, "the dense operand");
  if (left.coordinates.count != 2) kiln_raise(KILN_INVALID_MODEL, "it needs a sparse matrix");
  if (tf_truth(call, "adjoint_b", false)) right = kiln_move_axis(builder, right, 0, 1);
  int row_axis = tf_truth(call, "adjoint_a", false);
  kiln_require(builder, tf_sparse_size(builder, &left, 1 - row_axis), KILN_EQUALS,
               kiln_dimension(right, 0), "inner sizes of a product");
  kiln_value *terms =
      kiln_mul(builder, tf_pick(builder, right, left.coordinates.items[1 - row_axis]),
               kiln_insert_axis(builder, left.values, 1));
  kiln_shape shape = {2, {tf_sparse_size(builder, &left, row_axis), kiln_dimension(right, 1)}};
  return tf_scatter(builder, kiln_zeros(builder, terms->type.dtype, &shape), terms,
                    &left.coordinates.items[row_axis], 1, KILN_OP_ADD);
}

static kiln_value *import_sum(tf_call *call) {
  kiln_builder *builder = call->builder;
  tf_sparse sparse = tf_sparse_input(call, 0, 1, 2);
  kiln_integers axes = tf_constant_integers(call, 3);
  axes = kiln_axes(&axes, sparse.coordinates.count);
  kiln_shape shape = {0};
  for (int axis = 0; axis < sparse.coordinates.count; axis++) {
    bool is_summed = kiln_integers_contain(&axes, axis);
    if (is_summed)
      sparse.coordinates.items[axis] = kiln_zeros(builder, KILN_I64, &sparse.values->type.shape);
    kiln_shape_append(
        &shape, is_summed ? kiln_fixed_size(builder, 1) : tf_sparse_size(builder, &sparse, axis));
  }
  kiln_value *sums =
      tf_scatter(builder, kiln_zeros(builder, sparse.values->type.dtype, &shape), sparse.values,
                 sparse.coordinates.items, sparse.coordinates.count, KILN_OP_ADD);
  return tf_truth(call, "keep_dims", false) ? sums : kiln_squeeze(builder, sums, &axes);
}

/* Ops that give sparse tensors */

static kiln_value *product_of(kiln_builder *builder, kiln_value *extents) {
  kiln_value *product = extent_of(builder, extents, 0);
  for (int axis = 1; axis < length_of(extents); axis++) {
    product = kiln_mul(builder, product, extent_of(builder, extents, axis));
  }
  return product;
}

/* One of the wanted extents may be -1, and takes what the others leave. */
static kiln_value *inferred_extents(kiln_builder *builder, kiln_value *wanted, kiln_value *count) {
  kiln_value *minus_one = kiln_index_constant(builder, -1);
  kiln_value *is_open = kiln_equal(builder, wanted, minus_one);
  kiln_value *open_count =
      kiln_reduce(builder, KILN_OP_ADD, kiln_cast(builder, is_open, KILN_I64), &(kiln_integers){1});
  kiln_value *rest = kiln_div(builder, count, product_of(builder, kiln_abs(builder, wanted)));
  kiln_value *extents = kiln_select(builder, is_open, rest, wanted);
  kiln_value *is_valid = kiln_and(builder, kiln_less_equal(builder, minus_one, wanted),
                                  kiln_with_number(builder, KILN_OP_LESS_EQUAL, open_count, 1));
  kiln_value *fits = kiln_equal(builder, product_of(builder, extents), count);
  kiln_assert(builder, kiln_and(builder, is_valid, fits),
              "the new shape does not fit the sparse tensor");
  return extents;
}

static bool are_known_equal(const kiln_value *first, const kiln_value *second) {
  return kiln_is_known(first) && kiln_is_known(second) &&
         first->node->attributes == second->node->attributes;
}

/* If the shape stays, TensorFlow leaves the indices alone, even those that lie outside it. */
static kiln_value *import_reshape(tf_call *call) {
  kiln_builder *builder = call->builder;
  tf_sparse old = sparse_layout(builder, tf_input(call, 0), tf_index_vector(call, 1));
  kiln_value *extents = tf_index_vector(call, 2);
  if (are_known_equal(old.extents, extents)) {
    tf_give(call, old.indices);
    return extents;
  }
  extents = inferred_extents(builder, extents, product_of(builder, old.extents));
  int rank = length_of(extents);
  kiln_value *coordinates[KILN_MAX_RANK] = {flat_positions(builder, &old)};
  for (int axis = rank - 1; axis > 0; axis--) {
    kiln_value *extent = extent_of(builder, extents, axis);
    kiln_value *outer = kiln_div(builder, coordinates[0], extent);
    coordinates[axis] = kiln_sub(builder, coordinates[0], kiln_mul(builder, outer, extent));
    coordinates[0] = outer;
  }
  kiln_value *indices = kiln_stack(builder, coordinates, rank, 1);
  if (rank == old.coordinates.count) {
    kiln_value *stays = kiln_reduce(builder, KILN_OP_AND, kiln_equal(builder, old.extents, extents),
                                    &(kiln_integers){1});
    indices = kiln_select(builder, stays, old.indices, indices);
  }
  tf_give(call, indices);
  return extents;
}

kiln_value *tf_row_major_order(kiln_builder *builder, const kiln_indices *coordinates) {
  kiln_value *order = tf_sorting_order(builder, coordinates->items[coordinates->count - 1]);
  for (int axis = coordinates->count - 2; axis >= 0; axis--) {
    kiln_value *keys = tf_pick(builder, coordinates->items[axis], order);
    order = tf_pick(builder, order, tf_sorting_order(builder, keys));
  }
  return order;
}

static void give_in_order(tf_call *call, kiln_value *indices, kiln_value *values) {
  kiln_indices coordinates = kiln_tuple_indices(call->builder, indices, 0);
  kiln_value *order = tf_row_major_order(call->builder, &coordinates);
  tf_give(call, tf_pick(call->builder, indices, order));
  tf_give(call, tf_pick(call->builder, values, order));
}

static kiln_value *import_reorder(tf_call *call) {
  tf_sparse sparse = tf_sparse_input(call, 0, 1, 2);
  give_in_order(call, sparse.indices, sparse.values);
  return NULL;
}

/* The inputs are the indices of all parts, their values, and then their extents. */
static kiln_value *import_concat(tf_call *call) {
  kiln_builder *builder = call->builder;
  int count = call->inputs.count / 3;
  kiln_value **indices = tf_inputs(call, 0, count);
  kiln_value **values = tf_inputs(call, count, 2 * count);
  kiln_value *extents = tf_sparse_input(call, 0, count, 2 * count).extents;
  int axis = kiln_axis(tf_integer(call, "concat_dim", 0), length_of(extents));
  kiln_value *axes = kiln_iota(builder, KILN_I64, &extents->type.shape, 0);
  kiln_value *is_joined = kiln_with_number(builder, KILN_OP_EQUAL, axes, axis);
  kiln_value *zero = kiln_index_constant(builder, 0);
  extents = kiln_select(builder, is_joined, zero, extents);
  for (int i = 0; i < count; i++) {
    tf_sparse part = tf_sparse_input(call, i, count + i, 2 * count + i);
    kiln_value *own = with_shape(builder, part.extents, extents->type.shape, "the shape");
    kiln_assert(builder, kiln_or(builder, is_joined, kiln_equal(builder, own, extents)),
                "the parts differ in shape");
    indices[i] = kiln_add(builder, part.indices, kiln_select(builder, is_joined, extents, zero));
    values[i] = part.values;
    extents = kiln_add(builder, extents, kiln_select(builder, is_joined, own, zero));
  }
  give_in_order(call, kiln_join(builder, indices, count, 0), kiln_join(builder, values, count, 0));
  return extents;
}

static kiln_value *import_slice(tf_call *call) {
  kiln_builder *builder = call->builder;
  tf_sparse sparse = tf_sparse_input(call, 0, 1, 2);
  kiln_shape each_axis = sparse.extents->type.shape;
  kiln_value *start = with_shape(builder, tf_index_vector(call, 3), each_axis, "the start");
  kiln_value *size = with_shape(builder, tf_index_vector(call, 4), each_axis, "the size");
  kiln_value *moved = kiln_sub(builder, sparse.indices, start);
  kiln_value *is_inside = kiln_and(builder, kiln_less_equal(builder, start, sparse.indices),
                                   kiln_less(builder, moved, size));
  kiln_value *is_kept = kiln_reduce(builder, KILN_OP_AND, is_inside, &(kiln_integers){1, {1}});
  kiln_value *kept = kiln_flatten(builder, kiln_nonzero(builder, kiln_flatten(builder, is_kept)));
  tf_give(call, tf_pick(builder, moved, kept));
  tf_give(call, tf_pick(builder, sparse.values, kept));
  return kiln_min(builder, size, kiln_relu(builder, kiln_sub(builder, sparse.extents, start)));
}

static kiln_value *append(kiln_builder *builder, kiln_value *first, kiln_value *second) {
  return kiln_concat(builder, (kiln_value *[]){first, second}, 2, 0);
}

enum { SPARSE, RAGGED };

/* Adds an entry at the start of each empty row, and sorts all entries by their rows. The ragged
   form has those rows in place of indices, and their count in place of extents. */
static kiln_value *import_fill_empty_rows(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *indices = tf_input(call, 0);
  if (call->variant == RAGGED) indices = kiln_insert_axis(builder, indices, kiln_rank(indices));
  tf_sparse sparse = sparse_layout(builder, indices, kiln_flatten(builder, tf_input(call, 2)));
  kiln_value *values = for_each_entry(builder, &sparse, tf_input(call, 1));
  kiln_value *rows = sparse.coordinates.items[0];
  const kiln_size *row_count = tf_sparse_size(builder, &sparse, 0);
  kiln_value *lengths = tf_occurrences(builder, rows, row_count);
  kiln_value *is_empty = kiln_with_number(builder, KILN_OP_EQUAL, lengths, 0);
  kiln_value *empty_rows = kiln_flatten(builder, kiln_nonzero(builder, is_empty));
  kiln_value *order = tf_counting_order(builder, append(builder, rows, empty_rows), row_count);

  kiln_value *coordinates[KILN_MAX_RANK];
  for (int axis = 0; axis < sparse.coordinates.count; axis++) {
    kiln_value *added =
        axis == 0 ? empty_rows : kiln_zeros(builder, KILN_I64, &empty_rows->type.shape);
    coordinates[axis] =
        tf_pick(builder, append(builder, sparse.coordinates.items[axis], added), order);
  }
  tf_give(call, call->variant == RAGGED
                    ? coordinates[0]
                    : kiln_stack(builder, coordinates, sparse.coordinates.count, 1));
  kiln_value *fillers =
      kiln_broadcast(builder, kiln_as_scalar(builder, tf_input(call, 3)), &empty_rows->type.shape);
  tf_give(call, tf_pick(builder, append(builder, values, fillers), order));
  tf_give(call, is_empty);
  return kiln_slice_axis(builder, tf_sorting_order(builder, order), 0, kiln_fixed_size(builder, 0),
                         kiln_dimension(rows, 0), 1);
}

const tf_op tf_sparse_ops[] = {
    {"SparseToDense", import_to_dense},
    {"SparseTensorDenseMatMul", import_product},
    {"SparseReduceSum", import_sum},
    {"SparseConcat", import_concat, .outputs = "output_indices output_values output_shape"},
    {"SparseReshape", import_reshape, .outputs = "output_indices output_shape"},
    {"SparseReorder", import_reorder, .outputs = "output_indices output_values"},
    {"SparseSlice", import_slice, .outputs = "output_indices output_values output_shape"},
    {"SparseFillEmptyRows", import_fill_empty_rows, SPARSE,
     .outputs = "output_indices output_values empty_row_indicator reverse_index_map"},
    {"RaggedFillEmptyRows", import_fill_empty_rows, RAGGED,
     .outputs = "output_value_rowids output_values empty_row_indicator reverse_index_map"},
    {0},
};
