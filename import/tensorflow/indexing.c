#include "import/tensorflow/indexing.h"

#include "import/indexing.h"

kiln_value *tf_as_index(kiln_builder *builder, kiln_value *indices) {
  return indices->type.dtype == KILN_I32 ? indices : kiln_cast(builder, indices, KILN_I64);
}

const kiln_size *tf_size_to_hold(kiln_builder *builder, kiln_value *indices) {
  kiln_integers all = kiln_axis_range(0, kiln_rank(indices));
  kiln_value *highest = kiln_reduce(builder, KILN_OP_MAX, indices, &all);
  highest = kiln_max(builder, highest, kiln_number_like(builder, highest, -1));
  return kiln_size_plus(kiln_value_as_sizes(builder, highest, -1).items[0], 1);
}

kiln_value *tf_gather(kiln_builder *builder, kiln_value *data, kiln_value *indices, int64_t axis,
                      int64_t batch_rank) {
  int index_rank = kiln_rank(indices);
  int batches =
      batch_rank < 0 ? kiln_axis(batch_rank, index_rank) : kiln_axis(batch_rank, index_rank + 1);
  int chosen = kiln_axis(axis, kiln_rank(data));
  indices = tf_as_index(builder, indices);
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
  kiln_indices indices = kiln_tuple_indices(builder, tf_as_index(builder, tuples), 0);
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
  kiln_indices indices = kiln_tuple_indices(builder, tf_as_index(builder, tuples), 0);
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

static kiln_value *count_along_last_axis(kiln_builder *builder, kiln_value *flags,
                                         kiln_dtype dtype) {
  const kiln_integers last = {1, {kiln_rank(flags) - 1}};
  kiln_value *count = kiln_reduce(builder, KILN_OP_ADD, kiln_cast(builder, flags, dtype), &last);
  return kiln_squeeze(builder, count, &last);
}

/* Counts the elements of each sorted row that are less than, or at most, each value. */
static kiln_value *import_search(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *sorted = kiln_insert_axis(builder, tf_input(call, 0), 1);
  kiln_value *values = kiln_insert_axis(builder, tf_input(call, 1), 2);
  return count_along_last_axis(builder, kiln_binary(builder, call->variant, sorted, values),
                               tf_type(call, "out_type", KILN_I32));
}

static kiln_value *import_bucketize(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  const Kiln__TfList *list = tf_needed_attribute(call->node, "boundaries")->list;
  if (list == NULL || list->n_reals == 0) return kiln_zeros(builder, KILN_I32, &x->type.shape);
  kiln_tensor listed;
  kiln_raise_if_error(
      kiln_tensor_describe(KILN_F32, 1, &(int64_t){(int64_t)list->n_reals}, &listed));
  listed.data = list->reals;
  kiln_value *boundaries = kiln_cast(builder, kiln_constant(builder, &listed), KILN_F64);
  x = kiln_insert_axis(builder, kiln_cast(builder, x, KILN_F64), kiln_rank(x));
  return count_along_last_axis(builder, kiln_not(builder, kiln_less(builder, x, boundaries)),
                               KILN_I32);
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
    {"OneHot", import_one_hot},
    {"Where", import_where},
    {"ReverseSequence", import_reverse_sequence},
    {"Roll", import_roll},
    {"Bucketize", import_bucketize},
    {"LowerBound", import_search, KILN_OP_LESS},
    {"UpperBound", import_search, KILN_OP_LESS_EQUAL},
    {0},
};
