#include "import/tensorflow/ragged.h"

#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/rows.h"

/* Where the elements of the innermost axis so far lie in the bounding box. */
typedef struct layout {
  kiln_indices coordinates;
  kiln_value *extents[KILN_MAX_RANK]; /* Scalars. */
} layout;

static layout rows_layout(kiln_builder *builder, const kiln_size *row_count) {
  return (layout){{1, {kiln_positions(builder, KILN_I64, row_count, 0, 1)}},
                  {kiln_size_value(builder, row_count, KILN_I64)}};
}

static const kiln_size *element_count(const layout *box) {
  return kiln_dimension(box->coordinates.items[0], 0);
}

/* Makes each element so far a row of its own length. */
static void add_axis(kiln_builder *builder, layout *box, kiln_value *lengths) {
  int rank = box->coordinates.count;
  if (rank == KILN_MAX_RANK) kiln_raise(KILN_UNSUPPORTED, "it has too many axes");
  kiln_require(builder, kiln_dimension(lengths, 0), KILN_EQUALS, element_count(box),
               "counts of the rows of a ragged tensor");
  tf_members members = tf_members_of_rows(builder, lengths);
  for (int axis = 0; axis < rank; axis++) {
    box->coordinates.items[axis] = tf_pick(builder, box->coordinates.items[axis], members.rows);
  }
  box->coordinates.items[box->coordinates.count++] = members.places;
  box->extents[rank] = tf_longest(builder, lengths);
}

kiln_value *tf_lengths_from_splits(kiln_builder *builder, kiln_value *splits) {
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  const kiln_size *count = kiln_size_max(kiln_size_plus(kiln_dimension(splits, 0), -1), zero);
  kiln_value *first = tf_pick(builder, splits, kiln_index_constant(builder, 0));
  kiln_assert(builder, kiln_with_number(builder, KILN_OP_EQUAL, first, 0),
              "the first row must start at 0");
  return kiln_sub(builder,
                  kiln_slice_axis(builder, splits, 0, kiln_fixed_size(builder, 1), count, 1),
                  kiln_slice_axis(builder, splits, 0, zero, count, 1));
}

static kiln_value *lengths_from_rows(kiln_builder *builder, kiln_value *rows, const layout *box) {
  kiln_assert(builder, tf_ascends(builder, KILN_OP_LESS_EQUAL, rows), "the rows are out of order");
  return tf_occurrences(builder, rows, element_count(box));
}

static kiln_value *flat_values(tf_call *call, int position, const layout *box) {
  kiln_value *values = tf_input(call, position);
  kiln_shape shape = values->type.shape;
  kiln_require(call->builder, shape.sizes[kiln_axis(0, shape.rank)], KILN_EQUALS,
               element_count(box), "the count of values and the lengths of the rows");
  shape.sizes[0] = element_count(box);
  return kiln_reshape(call->builder, values, &shape);
}

static kiln_value *import_to_sparse(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *lengths = tf_lengths_from_splits(builder, tf_index_vector(call, 0));
  layout box = rows_layout(builder, kiln_dimension(lengths, 0));
  add_axis(builder, &box, lengths);
  int last = call->inputs.count - 1;
  for (int i = 1; i < last; i++) {
    add_axis(builder, &box, tf_lengths_from_splits(builder, tf_index_vector(call, i)));
  }
  kiln_value *values = flat_values(call, last, &box);
  for (int axis = 1; axis < kiln_rank(values); axis++) {
    kiln_value *length = kiln_size_value(builder, kiln_dimension(values, axis), KILN_I64);
    add_axis(builder, &box,
             kiln_broadcast(builder, length, &(kiln_shape){1, {element_count(&box)}}));
    box.extents[box.coordinates.count - 1] = length;
  }
  tf_give(call, kiln_stack(builder, box.coordinates.items, box.coordinates.count, 1));
  tf_give(call, kiln_flatten(builder, values));
  return kiln_stack(builder, box.extents, box.coordinates.count, 0);
}

enum { FIRST_PARTITION = 3 };

/* Each partition is the splits between its rows, or the row of each element. If the first is of the
   second kind, the count of its rows comes before it. */
static layout partitioned_layout(tf_call *call) {
  kiln_builder *builder = call->builder;
  const Kiln__TfList *kinds = tf_needed_attribute(call->node, "row_partition_types")->list;
  int count = call->inputs.count - FIRST_PARTITION;
  if (count < 1 || kinds == NULL || kinds->n_strings != (size_t)count) {
    kiln_raise(KILN_INVALID_MODEL, "each partition needs a type");
  }
  layout box = {0};
  for (int i = 0; i < count; i++) {
    const char *kind = kinds->strings[i];
    int input = FIRST_PARTITION + i;
    if (i == 0 && strcmp(kind, "FIRST_DIM_SIZE") == 0) {
      box = rows_layout(builder, tf_size(call, input, 0));
    } else if (i > 0 && strcmp(kind, "VALUE_ROWIDS") == 0) {
      add_axis(builder, &box, lengths_from_rows(builder, tf_index_vector(call, input), &box));
    } else if (strcmp(kind, "ROW_SPLITS") == 0) {
      kiln_value *lengths = tf_lengths_from_splits(builder, tf_index_vector(call, input));
      if (i == 0) box = rows_layout(builder, kiln_dimension(lengths, 0));
      add_axis(builder, &box, lengths);
    } else {
      kiln_raise(KILN_UNSUPPORTED, "partition %d cannot have the type %s", i, kind);
    }
  }
  return box;
}

/* A size of -1 is that of the bounding box, and so are all if the shape is a scalar. */
static kiln_shape wanted_shape(tf_call *call, const layout *box, const kiln_value *values) {
  kiln_builder *builder = call->builder;
  int ragged_rank = box->coordinates.count;
  int rank = ragged_rank + kiln_rank(values) - 1;
  kiln_value *stated = tf_input(call, 0);
  if (kiln_rank(stated) == 0) {
    stated = kiln_broadcast(builder, stated, &(kiln_shape){1, {kiln_fixed_size(builder, rank)}});
  }
  kiln_shape shape = kiln_value_as_shape(builder, stated, -1);
  if (shape.rank != rank) kiln_raise(KILN_INVALID_MODEL, "the shape must have %d sizes", rank);
  for (int axis = 0; axis < rank; axis++) {
    const kiln_size *size = shape.sizes[axis];
    if (size->bounds.low >= 0) continue;
    const kiln_size *whole = axis < ragged_rank ? kiln_value_as_size(builder, box->extents[axis], 0)
                                                : kiln_dimension(values, axis - ragged_rank + 1);
    const kiln_size *is_open =
        kiln_size_max(kiln_size_times(size, -1), kiln_fixed_size(builder, 0));
    shape.sizes[axis] = kiln_size_max(size, kiln_size_multiply(is_open, whole));
  }
  return shape;
}

/* What lies outside the wanted shape goes to a spare row at the end, which is dropped. */
static kiln_value *import_to_dense(tf_call *call) {
  kiln_builder *builder = call->builder;
  layout box = partitioned_layout(call);
  kiln_value *values = flat_values(call, 1, &box);
  kiln_shape shape = wanted_shape(call, &box, values);
  int ragged_rank = box.coordinates.count;
  kiln_value *places = kiln_index_constant(builder, 0);
  kiln_value *is_inside = kiln_bool_constant(builder, true);
  const kiln_size *count = kiln_fixed_size(builder, 1);
  for (int axis = 0; axis < ragged_rank; axis++) {
    kiln_value *extent = kiln_size_value(builder, shape.sizes[axis], KILN_I64);
    places = kiln_add(builder, kiln_mul(builder, places, extent), box.coordinates.items[axis]);
    is_inside =
        kiln_and(builder, is_inside, kiln_less(builder, box.coordinates.items[axis], extent));
    count = kiln_size_multiply(count, shape.sizes[axis]);
  }
  places = kiln_select(builder, is_inside, places, kiln_size_value(builder, count, KILN_I64));
  kiln_shape flat =
      kiln_shape_splice(&shape, 0, ragged_rank, &(kiln_shape){1, {kiln_size_plus(count, 1)}});
  kiln_value *filler = kiln_raise_rank(builder, tf_input(call, 2), flat.rank);
  kiln_value *dense =
      tf_scatter(builder, kiln_broadcast(builder, filler, &flat), values, &places, 1, KILN_NO_OP);
  dense = kiln_slice_axis(builder, dense, 0, kiln_fixed_size(builder, 0), count, 1);
  return kiln_reshape(builder, dense, &shape);
}

/* Ops that give ragged tensors */

static void give_splits(tf_call *call, kiln_value *lengths) {
  kiln_builder *builder = call->builder;
  kiln_value *parts[] = {kiln_flatten(builder, kiln_index_constant(builder, 0)),
                         kiln_accumulate(builder, KILN_OP_ADD, lengths, 0, false, false)};
  kiln_value *splits = kiln_concat(builder, parts, KILN_COUNT_OF(parts), 0);
  tf_give(call, kiln_cast(builder, splits, tf_type(call, "Tsplits", KILN_I64)));
}

static kiln_value *import_gather(tf_call *call) {
  kiln_builder *builder = call->builder;
  if (call->inputs.count != 3 || kiln_rank(tf_input(call, 2)) != 1) {
    kiln_raise(KILN_UNSUPPORTED, "it takes only one ragged axis, and a vector of indices");
  }
  kiln_value *splits = tf_index_vector(call, 0);
  kiln_value *rows = tf_index_vector(call, 2);
  kiln_value *lengths = tf_pick(builder, tf_lengths_from_splits(builder, splits), rows);
  give_splits(call, lengths);
  tf_members members = tf_members_of_rows(builder, lengths);
  kiln_value *starts = tf_pick(builder, tf_pick(builder, splits, rows), members.rows);
  return tf_pick(builder, tf_input(call, 1), kiln_add(builder, starts, members.places));
}

/* Each of the starts, limits and steps is a vector, or a scalar for all rows. */
static kiln_value *import_range(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value **bounds = tf_inputs(call, 0, 3);
  kiln_dtype dtype = bounds[0]->type.dtype;
  if (!kiln_dtype_is(dtype, KILN_KIND_SIGNED))
    kiln_raise(KILN_UNSUPPORTED, "it takes only integers");
  kiln_value *start = kiln_cast(builder, bounds[0], KILN_I64);
  kiln_value *step = kiln_cast(builder, bounds[2], KILN_I64);
  kiln_assert(builder, kiln_cast(builder, step, KILN_BOOL), "a step is zero");
  kiln_value *span = kiln_sub(builder, kiln_cast(builder, bounds[1], KILN_I64), start);
  span = kiln_relu(builder, kiln_mul(builder, span, kiln_sign(builder, step)));
  kiln_value *stride = kiln_abs(builder, step);
  kiln_value *rounded_up =
      kiln_with_number(builder, KILN_OP_SUB, kiln_add(builder, span, stride), 1);
  kiln_value *lengths = kiln_flatten(builder, kiln_div(builder, rounded_up, stride));
  give_splits(call, lengths);
  tf_members members = tf_members_of_rows(builder, lengths);
  start = tf_pick(builder, kiln_broadcast(builder, start, &lengths->type.shape), members.rows);
  step = tf_pick(builder, kiln_broadcast(builder, step, &lengths->type.shape), members.rows);
  return kiln_cast(builder, kiln_add(builder, start, kiln_mul(builder, step, members.places)),
                   dtype);
}

const tf_op tf_ragged_ops[] = {
    {"RaggedGather", import_gather, .outputs = "output_nested_splits output_dense_values"},
    {"RaggedRange", import_range, .outputs = "rt_nested_splits rt_dense_values"},
    {"RaggedTensorToSparse", import_to_sparse,
     .outputs = "sparse_indices sparse_values sparse_dense_shape"},
    {"RaggedTensorToTensor", import_to_dense},
    {0},
};
