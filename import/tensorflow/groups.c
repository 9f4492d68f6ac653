#include "import/tensorflow/groups.h"

#include "import/decompose/indexing.h"
#include "import/decompose/look_up.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/rows.h"

kiln_value *tf_before_unique(const tf_importer *importer, const kiln_value *distinct,
                             const kiln_value *groups) {
  const uintptr_t key[] = {(uintptr_t)distinct, (uintptr_t)groups};
  return kiln_map_find(&importer->uniques, key, sizeof key);
}

/* Without an axis it takes a vector. */
static int unique_axis(tf_call *call, const kiln_value *x) {
  kiln_integers axes = call->inputs.count > 1 ? tf_constant_integers(call, 1) : (kiln_integers){0};
  if (axes.count > 1) kiln_raise(KILN_INVALID_MODEL, "it takes at most one axis");
  if (axes.count == 0) kiln_expect_rank(x, 1, "its input");
  return kiln_axis(axes.items[0], kiln_rank(x));
}

enum { WITHOUT_COUNTS, WITH_COUNTS };

static kiln_value *import_unique(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  int axis = unique_axis(call, x);
  kiln_value *rows = kiln_move_axis(builder, kiln_comparable(builder, x), axis, 0);
  rows = kiln_merge_axes(builder, rows, 1, kiln_rank(x));
  kiln_value *first_equals = kiln_build(builder, KILN_OP_FIRST_EQUAL, &rows, 1, NULL);
  kiln_value *firsts = kiln_first_occurrences(builder, first_equals);
  kiln_value *distinct = kiln_gather(builder, x, &firsts, 1, axis);
  kiln_dtype dtype = tf_type(call, "out_idx", KILN_I32);
  kiln_value *groups = kiln_cast(builder, kiln_group_numbers(builder, first_equals, firsts), dtype);
  const uintptr_t key[] = {(uintptr_t)distinct, (uintptr_t)groups};
  if (kiln_rank(x) == 1) *kiln_map_slot(&call->importer->uniques, key, sizeof key) = x;
  tf_give(call, distinct);
  if (call->variant == WITHOUT_COUNTS) return groups;
  tf_give(call, groups);
  kiln_value *counts = tf_occurrences(builder, groups, kiln_dimension(firsts, 0));
  return kiln_cast(builder, counts, dtype);
}

/* The data with one first axis in place of those that it shares with the numbers. */
static kiln_value *rows_for(kiln_builder *builder, kiln_value *data, const kiln_value *numbers) {
  int rank = kiln_axis(kiln_rank(numbers), kiln_rank(data) + 1);
  for (int axis = 0; axis < rank; axis++) {
    kiln_require(builder, kiln_dimension(data, axis), KILN_EQUALS, kiln_dimension(numbers, axis),
                 "sizes of the data and of its numbers");
  }
  return kiln_merge_axes(builder, data, 0, rank);
}

static kiln_value *import_partition(tf_call *call) {
  kiln_builder *builder = call->builder;
  int count = tf_output_count(call, "num_partitions");
  kiln_value *rows = rows_for(builder, tf_input(call, 0), tf_input(call, 1));
  kiln_value *numbers = tf_checked_index(builder, kiln_flatten(builder, tf_input(call, 1)),
                                         kiln_fixed_size(builder, count));
  for (int i = 0; i < count; i++) {
    kiln_value *members =
        kiln_nonzero(builder, kiln_with_number(builder, KILN_OP_EQUAL, numbers, i));
    tf_give(call, tf_pick(builder, rows, kiln_flatten(builder, members)));
  }
  return NULL;
}

/* The inputs are the positions of all parts, and then their data. */
static kiln_value *import_stitch(tf_call *call) {
  kiln_builder *builder = call->builder;
  int count = call->inputs.count / 2;
  kiln_value **positions = tf_inputs(call, 0, count);
  kiln_value **parts = tf_inputs(call, count, 2 * count);
  for (int i = 0; i < count; i++) {
    parts[i] = rows_for(builder, parts[i], positions[i]);
    positions[i] = tf_as_index(builder, kiln_flatten(builder, positions[i]));
  }
  kiln_value *all_positions = kiln_join(builder, positions, count, 0);
  kiln_value *rows = kiln_join(builder, parts, count, 0);
  kiln_shape shape = rows->type.shape;
  shape.sizes[0] = tf_size_to_hold(builder, all_positions);
  return tf_scatter(builder, kiln_zeros(builder, rows->type.dtype, &shape), rows, &all_positions, 1,
                    KILN_NO_OP);
}

const tf_op tf_group_ops[] = {
    {"Unique", import_unique, WITHOUT_COUNTS, .outputs = "y idx"},
    {"UniqueV2", import_unique, WITHOUT_COUNTS, .outputs = "y idx"},
    {"UniqueWithCounts", import_unique, WITH_COUNTS, .outputs = "y idx count"},
    {"UniqueWithCountsV2", import_unique, WITH_COUNTS, .outputs = "y idx count"},
    {"DynamicPartition", import_partition},
    {"DynamicStitch", import_stitch},
    {"ParallelDynamicStitch", import_stitch},
    {0},
};
