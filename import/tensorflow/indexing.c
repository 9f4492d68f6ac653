#include "import/tensorflow/indexing.h"

#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"

kiln_value *tf_as_index(kiln_builder *builder, kiln_value *indices) {
  return indices->type.dtype == KILN_I32 ? indices : kiln_cast(builder, indices, KILN_I64);
}

static kiln_value *gather(kiln_builder *builder, kiln_value *data, kiln_value *const *indices,
                          int index_count, int axis) {
  kiln_attributes attributes = {.axis = axis, .from_start = true};
  return kiln_gather_with(builder, data, indices, index_count, &attributes);
}

kiln_value *tf_checked_index(kiln_builder *builder, kiln_value *indices, const kiln_size *size) {
  indices = tf_as_index(builder, indices);
  return gather(builder, kiln_positions(builder, indices->type.dtype, size, 0, 1), &indices, 1, 0);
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
  if (batches == 0) return gather(builder, data, &indices, 1, chosen);
  if (chosen < batches) kiln_raise(KILN_INVALID_MODEL, "axis %d is a batch axis", chosen);
  for (int i = 0; i < batches; i++) {
    kiln_require(builder, kiln_dimension(indices, i), KILN_EQUALS, kiln_dimension(data, i),
                 "batch sizes of the indices and the data");
  }

  /* Every axis up to the chosen one is addressed, each by its own positions. */
  kiln_integers between = kiln_axis_range(batches, chosen);
  kiln_value *all[KILN_MAX_RANK];
  all[chosen] = kiln_unsqueeze(builder, indices, &between);
  for (int i = 0; i < chosen; i++) {
    all[i] = kiln_positions(builder, KILN_I64, kiln_dimension(data, i), i, kiln_rank(all[chosen]));
  }
  return gather(builder, data, all, chosen + 1, 0);
}

void tf_expect_room(kiln_builder *builder, const kiln_size *room, const kiln_size *count) {
  if (!kiln_size_is(room, 0)) return;
  kiln_assert(builder, kiln_not(builder, kiln_size_value(builder, count, KILN_BOOL)),
              "an index is out of range, since what it writes to is empty");
}

kiln_value *tf_scatter(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                       kiln_value *const *indices, int index_count, kiln_op combiner) {
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  tf_expect_room(builder, kiln_shape_count(sizes, &data->type.shape),
                 kiln_shape_count(sizes, &updates->type.shape));
  kiln_attributes attributes = {.combiner = combiner, .from_start = true};
  return kiln_scatter_with(builder, data, updates, indices, index_count, &attributes);
}

/* Tuples of coordinates */

static bool ignores_bad_indices(const tf_call *call) {
  enum { DEFAULT, FAIL, IGNORE };
  return tf_choice(call, "bad_indices_policy", "DEFAULT ERROR IGNORE") == IGNORE;
}

static kiln_indices coordinates_of(kiln_builder *builder, const kiln_value *data,
                                   kiln_value *tuples) {
  kiln_indices indices = kiln_tuple_indices(builder, tf_as_index(builder, tuples), 0);
  if (indices.count >= 1 && indices.count <= kiln_rank(data)) return indices;
  kiln_raise(KILN_UNSUPPORTED, "each index has %d coordinates, for data of rank %d", indices.count,
             kiln_rank(data));
}

/* Moves each coordinate inside the data. Returns which tuples were there already. */
static kiln_value *clamp_tuples(kiln_builder *builder, const kiln_value *data,
                                kiln_indices *indices) {
  kiln_value *was_inside = kiln_bool_constant(builder, true);
  for (int i = 0; i < indices->count; i++) {
    kiln_value *given = indices->items[i];
    indices->items[i] =
        kiln_relu(builder, kiln_clamp_index(builder, given, kiln_dimension(data, i)));
    kiln_value *size = kiln_size_value(builder, kiln_dimension(data, i), given->type.dtype);
    kiln_value *is_kept = kiln_equal(builder, given, indices->items[i]);
    was_inside =
        kiln_and(builder, was_inside, kiln_and(builder, is_kept, kiln_less(builder, given, size)));
  }
  return was_inside;
}

/* A tuple that is ignored reads zeros. */
kiln_value *tf_gather_tuples(tf_call *call, kiln_value *data, kiln_value *tuples) {
  kiln_builder *builder = call->builder;
  kiln_indices indices = coordinates_of(builder, data, tuples);
  if (!ignores_bad_indices(call)) return gather(builder, data, indices.items, indices.count, 0);
  kiln_value *is_inside = clamp_tuples(builder, data, &indices);
  kiln_value *picked = gather(builder, data, indices.items, indices.count, 0);
  kiln_integers unaddressed = kiln_axis_range(kiln_rank(is_inside), kiln_rank(picked));
  return kiln_select(builder, kiln_unsqueeze(builder, is_inside, &unaddressed), picked,
                     kiln_number_like(builder, picked, 0));
}

/* The updates of bad tuples go to a spare entry at the end of the first axis, which is dropped. */
static kiln_value *scatter_ignoring_bad(kiln_builder *builder, kiln_value *data,
                                        kiln_value *updates, kiln_indices indices,
                                        kiln_op combiner) {
  const kiln_size *length = kiln_dimension(data, 0);
  kiln_value *is_inside = clamp_tuples(builder, data, &indices);
  kiln_value *spare = kiln_size_value(builder, length, indices.items[0]->type.dtype);
  indices.items[0] = kiln_select(builder, is_inside, indices.items[0], spare);
  kiln_shape before = kiln_zero_sizes(builder, kiln_rank(data));
  kiln_shape after = before;
  after.sizes[0] = kiln_fixed_size(builder, 1);
  data = kiln_pad_by(builder, data, &before, &after, KILN_PAD_CONSTANT, NULL);
  data = kiln_scatter(builder, data, updates, indices.items, indices.count, 0, combiner);
  return kiln_slice_axis(builder, data, 0, kiln_fixed_size(builder, 0), length, 1);
}

kiln_value *tf_scatter_tuples(tf_call *call, kiln_value *data, kiln_value *tuples,
                              kiln_value *updates, kiln_op combiner) {
  kiln_builder *builder = call->builder;
  kiln_indices indices = coordinates_of(builder, data, tuples);
  if (kiln_rank(updates) == 0) {
    kiln_shape shape =
        kiln_shape_splice(&data->type.shape, 0, indices.count, &indices.items[0]->type.shape);
    updates = kiln_broadcast(builder, updates, &shape);
  }
  if (combiner == KILN_OP_SUB) {
    updates = kiln_neg(builder, updates);
    combiner = KILN_OP_ADD;
  }
  if (combiner == KILN_OP_ADD && data->type.dtype == KILN_BOOL) combiner = KILN_OP_OR;
  if (ignores_bad_indices(call)) {
    return scatter_ignoring_bad(builder, data, updates, indices, combiner);
  }
  return tf_scatter(builder, data, updates, indices.items, indices.count, combiner);
}

/* Ops */

static kiln_value *import_gather(tf_call *call) {
  int64_t axis = call->inputs.count > 2 ? tf_constant_integer(call, 2) : 0;
  return tf_gather(call->builder, tf_input(call, 0), tf_input(call, 1), axis,
                   tf_integer(call, "batch_dims", 0));
}

static kiln_value *import_gather_tuples(tf_call *call) {
  return tf_gather_tuples(call, tf_input(call, 0), tf_input(call, 1));
}

static kiln_value *import_scatter(tf_call *call) {
  return tf_scatter_tuples(call, tf_input(call, 0), tf_input(call, 1), tf_input(call, 2),
                           call->variant);
}

static kiln_value *import_scatter_on_zeros(tf_call *call) {
  kiln_value *updates = tf_input(call, 1);
  kiln_shape shape = tf_sizes(call, 2, 0);
  kiln_value *zeros = kiln_zeros(call->builder, updates->type.dtype, &shape);
  return tf_scatter_tuples(call, zeros, tf_input(call, 0), updates, KILN_OP_ADD);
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
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_value *lengths = kiln_cast(builder, tf_input(call, 1), KILN_I64);
  int batch_axis = kiln_axis(tf_integer(call, "batch_dim", 0), kiln_rank(x));
  int time_axis = kiln_axis(tf_integer(call, "seq_dim", 0), kiln_rank(x));
  kiln_value *clamped =
      kiln_clamp_index(builder, lengths, kiln_size_plus(kiln_dimension(x, time_axis), 1));
  kiln_assert(builder, kiln_equal(builder, lengths, clamped),
              "a length is negative, or longer than the sequence");
  return kiln_reverse_sequences(builder, x, clamped, batch_axis, time_axis);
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

enum { BELOW, NOT_ABOVE };

/* Counts the elements of each sorted row that lie below, or not above, each value. Nothing lies
   below a NaN, and nothing above. */
static kiln_value *import_search(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *sorted = kiln_insert_axis(builder, tf_input(call, 0), 1);
  kiln_value *values = kiln_insert_axis(builder, tf_input(call, 1), 2);
  kiln_value *counts = call->variant == BELOW
                           ? kiln_less(builder, sorted, values)
                           : kiln_not(builder, kiln_less(builder, values, sorted));
  return count_along_last_axis(builder, counts, tf_type(call, "out_type", KILN_I32));
}

/* The boundaries are f32, and C++ compares an integer with one of those as f32. */
static kiln_value *import_bucketize(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  const Kiln__TfList *list = tf_needed_attribute(call->node, "boundaries")->list;
  if (list == NULL || list->n_reals == 0) return kiln_zeros(builder, KILN_I32, &x->type.shape);
  kiln_tensor listed;
  kiln_raise_if_error(
      kiln_tensor_describe(KILN_F32, 1, &(int64_t){(int64_t)list->n_reals}, &listed));
  listed.data = list->reals;
  kiln_dtype dtype = x->type.dtype == KILN_F64 ? KILN_F64 : KILN_F32;
  kiln_value *boundaries = kiln_cast(builder, kiln_constant(builder, &listed), dtype);
  x = kiln_insert_axis(builder, kiln_cast(builder, x, dtype), kiln_rank(x));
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
    {"LowerBound", import_search, BELOW},
    {"UpperBound", import_search, NOT_ABOVE},
    {0},
};
