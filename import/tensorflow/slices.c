/* Ops that take a tensor apart, or replace a part of it. */
#include "import/decompose/indexing.h"
#include "import/tensorflow/variables.h"

/* Entry i of the bounds and bit i of each mask belong to the i-th subscript, as in Python. */
typedef struct subscripts {
  kiln_value *begin;
  kiln_shape begins;
  kiln_shape ends;
  kiln_integers steps;
  int64_t begin_mask;
  int64_t end_mask;
  int64_t ellipsis_mask;
  int64_t new_axis_mask;
  int64_t shrink_axis_mask;
  int first_bound_symbol; /* Later symbols stand for bounds that are known only at run time. */
} subscripts;

static bool has_bit(int64_t mask, int position) {
  return (uint64_t)mask >> position & 1;
}

static subscripts read_subscripts(tf_call *call) {
  subscripts read = {.begin = tf_input(call, 1),
                     .begin_mask = tf_integer(call, "begin_mask", 0),
                     .end_mask = tf_integer(call, "end_mask", 0),
                     .ellipsis_mask = tf_integer(call, "ellipsis_mask", 0),
                     .new_axis_mask = tf_integer(call, "new_axis_mask", 0),
                     .shrink_axis_mask = tf_integer(call, "shrink_axis_mask", 0),
                     .first_bound_symbol = call->importer->module->sizes.symbols.count};
  read.begins = tf_sizes(call, 1, INT32_MIN);
  read.ends = tf_sizes(call, 2, INT32_MIN);
  read.steps = tf_constant_integers(call, 3);
  if (read.begins.rank != read.steps.count || read.ends.rank != read.steps.count) {
    kiln_raise(KILN_INVALID_MODEL, "it has %d begins, %d ends and %d strides", read.begins.rank,
               read.ends.rank, read.steps.count);
  }
  return read;
}

/* A position that varies is gathered: that binds no size, so a loop around it can be compiled. */
static kiln_value *take_position(kiln_builder *builder, kiln_value *x, int axis,
                                 const subscripts *read, int i) {
  const kiln_size *position = read->begins.sizes[i];
  bool has_known_sign = position->bounds.low >= 0 || position->bounds.high < 0;
  if (!has_known_sign || !kiln_size_is_older(position, read->first_bound_symbol)) {
    kiln_value *index =
        kiln_as_scalar(builder, kiln_part(builder, read->begin, 0, i, read->steps.count));
    return kiln_gather(builder, x, &index, 1, axis);
  }
  if (position->bounds.high < 0) position = kiln_size_add(position, kiln_dimension(x, axis));
  x = kiln_slice_axis(builder, x, axis, position, kiln_fixed_size(builder, 1), 1);
  return kiln_squeeze(builder, x, &(kiln_integers){1, {axis}});
}

static kiln_value *take_range(tf_call *call, kiln_value *x, int axis, const subscripts *read,
                              int i) {
  int64_t step = read->steps.items[i];
  int64_t far = step > 0 ? KILN_MAX_TENSOR_BYTES : -KILN_MAX_TENSOR_BYTES;
  const kiln_size *begin = read->begins.sizes[i];
  const kiln_size *end = read->ends.sizes[i];
  if (has_bit(read->begin_mask, i)) begin = kiln_fixed_size(call->builder, -far);
  if (has_bit(read->end_mask, i)) end = kiln_fixed_size(call->builder, far);
  return kiln_slice_range(call->builder, x, axis, begin, end, step);
}

static kiln_value *apply_subscripts(tf_call *call, kiln_value *x) {
  subscripts read = read_subscripts(call);
  int axis = 0;
  for (int i = 0; i < read.steps.count; i++) {
    if (has_bit(read.ellipsis_mask, i)) {
      axis = kiln_rank(x);
      for (int later = i + 1; later < read.steps.count; later++) {
        axis -= !has_bit(read.new_axis_mask, later);
      }
    } else if (has_bit(read.new_axis_mask, i)) {
      x = kiln_insert_axis(call->builder, x, kiln_axis(axis++, kiln_rank(x) + 1));
    } else if (has_bit(read.shrink_axis_mask, i)) {
      x = take_position(call->builder, x, kiln_axis(axis, kiln_rank(x)), &read, i);
    } else {
      x = take_range(call, x, kiln_axis(axis++, kiln_rank(x)), &read, i);
    }
  }
  return x;
}

static kiln_value *import_strided_slice(tf_call *call) {
  return apply_subscripts(call, tf_input(call, 0));
}

/* Slicing the row-major positions tells where the new values go. */
static kiln_value *with_slice_replaced(tf_call *call, kiln_value *x) {
  kiln_builder *builder = call->builder;
  kiln_value *flat = kiln_flatten(builder, x);
  kiln_value *positions = kiln_positions(builder, KILN_I64, kiln_dimension(flat, 0), 0, 1);
  positions = apply_subscripts(call, kiln_reshape(builder, positions, &x->type.shape));
  kiln_value *updates = kiln_raise_rank(builder, tf_input(call, 4), kiln_rank(positions));
  updates = kiln_broadcast(builder, updates, &positions->type.shape);
  flat = kiln_scatter(builder, flat, updates, &positions, 1, 0, KILN_NO_OP);
  return kiln_reshape(builder, flat, &x->type.shape);
}

static kiln_value *import_update_slice(tf_call *call) {
  return with_slice_replaced(call, tf_input(call, 0));
}

static kiln_value *import_assign_slice(tf_call *call) {
  tf_variable *variable = tf_input_of_kind(call, 0, TF_VARIABLE).variable;
  tf_write(call, variable, with_slice_replaced(call, tf_read(call, variable)));
  return NULL;
}

/* The corner is moved as far as it must be for the update to fit. */
static kiln_value *import_update_at_corner(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_value *update = tf_input(call, 1);
  kiln_value *corner = kiln_cast(builder, tf_input(call, 2), KILN_I64);
  int rank = kiln_rank(x);
  kiln_expect_rank(update, rank, "the update");
  kiln_expect_rank(corner, 1, "the corner");
  kiln_value *indices[KILN_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    const kiln_size *count = kiln_dimension(update, axis);
    const kiln_size *places = kiln_size_plus(kiln_size_subtract(kiln_dimension(x, axis), count), 1);
    kiln_value *start =
        kiln_clamp_index(builder, kiln_part(builder, corner, 0, axis, rank), places);
    indices[axis] = kiln_add(builder, kiln_positions(builder, KILN_I64, count, axis, rank), start);
  }
  return kiln_scatter(builder, x, update, indices, rank, 0, KILN_NO_OP);
}

/* `count`, or `rest` where that is -1. */
static const kiln_size *count_or_rest(const kiln_size *count, const kiln_size *rest) {
  const kiln_size *below_zero = kiln_size_min(count, kiln_size_constant(count->pool, 0));
  return kiln_size_subtract(count, kiln_size_multiply(below_zero, kiln_size_plus(rest, 1)));
}

static kiln_value *import_slice(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_shape begins = tf_sizes(call, 1, 0);
  kiln_shape counts = tf_sizes(call, 2, -1);
  kiln_expect_rank(x, begins.rank, "its input");
  kiln_expect_rank(x, counts.rank, "its input");
  for (int axis = 0; axis < begins.rank; axis++) {
    const kiln_size *rest = kiln_size_subtract(kiln_dimension(x, axis), begins.sizes[axis]);
    x = kiln_slice_axis(call->builder, x, axis, begins.sizes[axis],
                        count_or_rest(counts.sizes[axis], rest), 1);
  }
  return x;
}

static kiln_value *import_split(tf_call *call) {
  kiln_value *x = tf_input(call, 1);
  int axis = kiln_axis(tf_constant_integer(call, 0), kiln_rank(x));
  int count = tf_output_count(call, "num_split");
  for (int i = 0; i < count; i++) {
    tf_give(call, kiln_part(call->builder, x, axis, i, count));
  }
  return NULL;
}

static kiln_value *import_split_unevenly(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_size_list counts = kiln_value_as_sizes(builder, tf_input(call, 1), -1);
  if (counts.count != tf_output_count(call, "num_split")) {
    kiln_raise(KILN_INVALID_MODEL, "\"num_split\" is not the number of its %d sizes", counts.count);
  }
  int axis = kiln_axis(tf_constant_integer(call, 2), kiln_rank(x));
  const kiln_size *offset = kiln_fixed_size(builder, 0);
  const kiln_size *rest = kiln_dimension(x, axis);
  for (int i = 0; i < counts.count; i++) {
    rest = kiln_size_subtract(rest, kiln_size_max(counts.items[i], kiln_fixed_size(builder, 0)));
  }
  for (int i = 0; i < counts.count; i++) {
    const kiln_size *count = count_or_rest(counts.items[i], rest);
    tf_give(call, kiln_slice_axis(builder, x, axis, offset, count, 1));
    offset = kiln_size_add(offset, count);
  }
  kiln_require(builder, offset, KILN_EQUALS, kiln_dimension(x, axis), "the parts and the whole");
  return NULL;
}

static kiln_value *import_unpack(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  int axis = kiln_axis(tf_integer(call, "axis", 0), kiln_rank(x));
  int count = tf_output_count(call, "num");
  kiln_require(builder, kiln_dimension(x, axis), KILN_EQUALS, kiln_fixed_size(builder, count),
               "the unpacked size and the number of outputs");
  for (int i = 0; i < count; i++) {
    kiln_value *part = kiln_slice_axis(builder, x, axis, kiln_fixed_size(builder, i),
                                       kiln_fixed_size(builder, 1), 1);
    tf_give(call, kiln_squeeze(builder, part, &(kiln_integers){1, {axis}}));
  }
  return NULL;
}

const tf_op tf_slice_ops[] = {
    {"StridedSlice", import_strided_slice},
    {"TensorStridedSliceUpdate", import_update_slice},
    {"ResourceStridedSliceAssign", import_assign_slice},
    {"XlaDynamicUpdateSlice", import_update_at_corner},
    {"Slice", import_slice},
    {"Split", import_split},
    {"SplitV", import_split_unevenly},
    {"Unpack", import_unpack},
    {0},
};
