#include "import/tensorflow/indexing.h"

#include <float.h>
#include <math.h>

#include "import/arithmetic.h"
#include "import/indexing.h"

static kiln_value *as_index(kiln_builder *builder, kiln_value *indices) {
  return indices->type.dtype == KILN_I32 ? indices : kiln_cast(builder, indices, KILN_I64);
}

kiln_value *tf_gather(kiln_builder *builder, kiln_value *data, kiln_value *indices, int64_t axis,
                      int64_t batch_rank) {
  int index_rank = kiln_rank(indices);
  int batches =
      batch_rank < 0 ? kiln_axis(batch_rank, index_rank) : kiln_axis(batch_rank, index_rank + 1);
  int chosen = kiln_axis(axis, kiln_rank(data));
  indices = as_index(builder, indices);
  if (batches == 0) return kiln_gather(builder, data, &indices, 1, chosen);
  if (chosen < batches) kiln_raise(KILN_INVALID_MODEL, "axis %d is a batch axis", chosen);

  /* Every axis up to the chosen one is addressed, each by its own positions. */
  kiln_integers between = kiln_axis_range(batches, chosen);
  kiln_value *all[KILN_MAX_RANK];
  all[chosen] = kiln_unsqueeze(builder, indices, &between);
  for (int i = 0; i < chosen; i++) {
    all[i] = kiln_positions(builder, KILN_I64, kiln_dimension(data, i), i, kiln_rank(all[chosen]));
  }
  return kiln_gather(builder, data, all, chosen + 1, 0);
}

kiln_value *tf_gather_tuples(kiln_builder *builder, kiln_value *data, kiln_value *tuples) {
  kiln_indices indices = kiln_tuple_indices(builder, as_index(builder, tuples), 0);
  return kiln_gather(builder, data, indices.items, indices.count, 0);
}

kiln_value *tf_scatter_tuples(kiln_builder *builder, kiln_value *data, kiln_value *tuples,
                              kiln_value *updates, kiln_op combiner) {
  if (kiln_rank(updates) == 0) {
    const kiln_shape *shape = &tf_gather_tuples(builder, data, tuples)->type.shape;
    updates = kiln_broadcast(builder, updates, shape);
  }
  if (combiner == KILN_OP_SUB) {
    updates = kiln_neg(builder, updates);
    combiner = KILN_OP_ADD;
  }
  if (combiner == KILN_OP_ADD && data->type.dtype == KILN_BOOL) combiner = KILN_OP_OR;
  kiln_indices indices = kiln_tuple_indices(builder, as_index(builder, tuples), 0);
  return kiln_scatter(builder, data, updates, indices.items, indices.count, 0, combiner);
}

static kiln_value *import_gather(tf_call *call) {
  int64_t axis = call->inputs.count > 2 ? tf_constant_integer(call, 2) : 0;
  return tf_gather(call->builder, tf_input(call, 0), tf_input(call, 1), axis,
                   tf_integer(call, "batch_dims", 0));
}

static kiln_value *import_gather_tuples(tf_call *call) {
  return tf_gather_tuples(call->builder, tf_input(call, 0), tf_input(call, 1));
}

static kiln_value *import_scatter(tf_call *call) {
  return tf_scatter_tuples(call->builder, tf_input(call, 0), tf_input(call, 1), tf_input(call, 2),
                           call->variant);
}

static kiln_value *import_scatter_on_zeros(tf_call *call) {
  kiln_value *updates = tf_input(call, 1);
  kiln_shape shape = tf_sizes(call, 2, 0);
  kiln_value *zeros = kiln_zeros(call->builder, updates->type.dtype, &shape);
  return tf_scatter_tuples(call->builder, zeros, tf_input(call, 0), updates, KILN_OP_ADD);
}

/* Folds the rows of `data` that share a segment. Rows of a negative segment go to a spare one. */
static kiln_value *fold_segments(kiln_builder *builder, kiln_op combiner, kiln_value *data,
                                 kiln_value *segments, const kiln_size *count, kiln_value *empty) {
  int segment_rank = kiln_axis(kiln_rank(segments), kiln_rank(data) + 1);
  kiln_shape rows = {1, {kiln_size_plus(count, 1)}};
  kiln_shape shape = kiln_shape_splice(&data->type.shape, 0, segment_rank, &rows);
  segments = kiln_with_number(builder, KILN_OP_MAX, as_index(builder, segments), -1);
  kiln_value *folded = kiln_scatter(builder, kiln_broadcast(builder, empty, &shape), data,
                                    &segments, 1, 0, combiner);
  return kiln_slice_axis(builder, folded, 0, kiln_fixed_size(builder, 0), count, 1);
}

/* An empty segment holds the combiner's identity, or the finite number that is nearest to it. */
static kiln_value *import_segments(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *data = tf_input(call, 0);
  kiln_dtype dtype = data->type.dtype;
  kiln_scalar empty = kiln_op_identity(call->variant, dtype);
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT) && isinf(empty.real)) {
    empty.real = copysign(dtype == KILN_F64 ? DBL_MAX : FLT_MAX, empty.real);
  }
  return fold_segments(builder, call->variant, data, tf_input(call, 1), tf_size(call, 2, 0),
                       kiln_scalar_constant(builder, dtype, empty));
}

static kiln_value *import_sorted_segment_sum(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *data = tf_input(call, 0);
  kiln_value *segments = tf_input(call, 1);
  kiln_value *last = kiln_reduce(builder, KILN_OP_MAX, segments, &(kiln_integers){1, {0}});
  last = kiln_with_number(builder, KILN_OP_MAX, last, -1);
  const kiln_size *count = kiln_size_plus(kiln_value_as_sizes(builder, last, -1).items[0], 1);
  return fold_segments(builder, KILN_OP_ADD, data, segments, count,
                       kiln_number_like(builder, data, 0));
}

static kiln_value *import_one_hot(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *indices = kiln_cast(builder, tf_input(call, 0), KILN_I64);
  int axis = kiln_axis(tf_integer(call, "axis", -1), kiln_rank(indices) + 1);
  kiln_value *is_hot = kiln_one_hot_mask(builder, indices, tf_size(call, 1, 0), axis);
  return kiln_select(builder, is_hot, tf_input(call, 2), tf_input(call, 3));
}

static kiln_value *import_where(tf_call *call) {
  return kiln_move_axis(call->builder, kiln_nonzero(call->builder, tf_input(call, 0)), 0, 1);
}

static kiln_value *import_reverse_sequence(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  return kiln_reverse_sequences(call->builder, x, tf_input(call, 1),
                                kiln_axis(tf_integer(call, "batch_dim", 0), kiln_rank(x)),
                                kiln_axis(tf_integer(call, "seq_dim", 0), kiln_rank(x)));
}

static kiln_value *import_roll(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_shape shifts = tf_sizes(call, 1, -KILN_MAX_DIMENSION);
  kiln_integers axes = tf_constant_integers(call, 2);
  if (axes.count != shifts.rank) kiln_raise(KILN_INVALID_MODEL, "each axis needs one shift");
  for (int i = 0; i < axes.count; i++) {
    int axis = kiln_axis(axes.items[i], kiln_rank(x));
    const kiln_size *size = kiln_dimension(x, axis);
    const kiln_size *wrapped = kiln_size_min(kiln_size_modulo(shifts.sizes[i], size), size);
    const kiln_size *kept = kiln_size_subtract(size, wrapped);
    kiln_value *parts[] = {kiln_slice_axis(builder, x, axis, kept, wrapped, 1),
                           kiln_slice_axis(builder, x, axis, kiln_fixed_size(builder, 0), kept, 1)};
    x = kiln_concat(builder, parts, KILN_COUNT_OF(parts), axis);
  }
  return x;
}

/* Counts the elements of each sorted row that are less than, or at most, each value. */
static kiln_value *import_search(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *sorted = kiln_insert_axis(builder, tf_input(call, 0), 1);
  kiln_value *values = kiln_insert_axis(builder, tf_input(call, 1), 2);
  kiln_value *is_before = kiln_cast(builder, kiln_binary(builder, call->variant, sorted, values),
                                    tf_type(call, "out_type", KILN_I32));
  const kiln_integers last = {1, {2}};
  return kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_ADD, is_before, &last), &last);
}

const tf_op tf_indexing_ops[] = {
    {"Gather", import_gather},
    {"GatherV2", import_gather},
    {"GatherNd", import_gather_tuples},
    {"ScatterNd", import_scatter_on_zeros},
    {"TensorScatterUpdate", import_scatter, KILN_NO_OP},
    {"TensorScatterAdd", import_scatter, KILN_OP_ADD},
    {"TensorScatterSub", import_scatter, KILN_OP_SUB},
    {"TensorScatterMin", import_scatter, KILN_OP_MIN},
    {"TensorScatterMax", import_scatter, KILN_OP_MAX},
    {"SegmentSum", import_sorted_segment_sum},
    {"UnsortedSegmentSum", import_segments, KILN_OP_ADD},
    {"UnsortedSegmentProd", import_segments, KILN_OP_MUL},
    {"UnsortedSegmentMin", import_segments, KILN_OP_MIN},
    {"UnsortedSegmentMax", import_segments, KILN_OP_MAX},
    {"OneHot", import_one_hot},
    {"Where", import_where},
    {"ReverseSequence", import_reverse_sequence},
    {"Roll", import_roll},
    {"LowerBound", import_search, KILN_OP_LESS},
    {"UpperBound", import_search, KILN_OP_LESS_EQUAL},
    {0},
};
