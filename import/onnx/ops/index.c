#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/decompose/integer_mean.h"
#include "import/onnx/ops.h"

static kiln_shape slice_bounds(kiln_builder *builder, const onnx_node *node, const char *name,
                               int position) {
  /* There must be a bound for each axis, even if only a run can tell how many there are. */
  const kiln_value *axes = onnx_optional_input(node, 3);
  kiln_value *bounds = onnx_optional_input(node, position);
  if (axes != NULL && bounds != NULL && kiln_rank(bounds) == 1 &&
      !kiln_size_is_constant(kiln_dimension(bounds, 0), NULL)) {
    bounds = kiln_reshape(builder, bounds, &onnx_sized_input(builder, node, 3)->type.shape);
  } else {
    bounds = onnx_attribute_or_input(builder, node, name, position);
  }
  return kiln_slice_bounds(builder, bounds != NULL ? bounds : onnx_input(node, position));
}

static kiln_value *slice(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_shape starts = slice_bounds(builder, node, "starts", 1);
  kiln_shape ends = slice_bounds(builder, node, "ends", 2);
  kiln_integers axes = onnx_known_axes(node, 3, starts.rank, kiln_rank(x));
  kiln_integers steps = onnx_known_integers(node, "steps", 4);
  if (ends.rank != starts.rank || axes.count != starts.rank ||
      (steps.count > 0 && steps.count != starts.rank)) {
    kiln_raise(KILN_INVALID_MODEL, "starts, ends, axes and steps must have one length");
  }
  for (int i = 0; i < axes.count; i++) {
    int64_t step = steps.count == 0 ? 1 : steps.items[i];
    const kiln_size *start = starts.sizes[i];
    /* Unlike Python's, a backward slice that starts before the axis starts at its first element. */
    if (step < 0 && start->bounds.low < -1) {
      const kiln_size *size =
          kiln_size_max(kiln_dimension(x, axes.items[i]), kiln_fixed_size(builder, 1));
      start = kiln_size_max(start, kiln_size_times(size, -1));
    }
    x = kiln_slice_range(builder, x, (int)axes.items[i], start, ends.sizes[i], step);
  }
  return x;
}

static kiln_value *pad(kiln_builder *builder, onnx_node *node) {
  static const char *const modes[] = {[KILN_PAD_CONSTANT] = "constant",
                                      [KILN_PAD_REFLECT] = "reflect",
                                      [KILN_PAD_EDGE] = "edge",
                                      [KILN_PAD_WRAP] = "wrap",
                                      NULL};
  kiln_value *x = onnx_input(node, 0);
  kiln_integers axes = onnx_known_axes(node, 3, kiln_rank(x), kiln_rank(x));
  kiln_value *pads = onnx_attribute_or_input(builder, node, "pads", 1);
  kiln_size_list amounts =
      kiln_value_as_sizes(builder, pads != NULL ? pads : onnx_input(node, 1), -KILN_MAX_DIMENSION);
  if (amounts.count != 2 * axes.count) {
    kiln_raise(KILN_INVALID_MODEL, "expected %d pads, but got %d", 2 * axes.count, amounts.count);
  }
  kiln_shape before = kiln_zero_sizes(builder, kiln_rank(x));
  kiln_shape after = before;
  for (int i = 0; i < axes.count; i++) {
    before.sizes[axes.items[i]] = amounts.items[i];
    after.sizes[axes.items[i]] = amounts.items[axes.count + i];
  }
  kiln_value *filler = onnx_filled_input(builder, node, 2);
  if (filler == NULL) filler = kiln_number_like(builder, x, onnx_real(node, "value", 0));
  return kiln_pad_by(builder, x, &before, &after, onnx_choice(node, "mode", modes), filler);
}

static kiln_value *center_crop_pad(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_shape target = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 1), 0);
  kiln_integers axes = onnx_known_axes(node, 2, kiln_rank(x), kiln_rank(x));
  if (target.rank != axes.count) {
    kiln_raise(KILN_INVALID_MODEL, "expected %d sizes, but got %d", axes.count, target.rank);
  }
  kiln_shape before = kiln_zero_sizes(builder, kiln_rank(x));
  kiln_shape after = before;
  for (int i = 0; i < axes.count; i++) {
    int64_t axis = axes.items[i];
    const kiln_size *growth = kiln_size_subtract(target.sizes[i], kiln_dimension(x, axis));
    /* Half of it, rounded towards zero. */
    before.sizes[axis] =
        kiln_size_max(kiln_size_floor_over(growth, 2),
                      kiln_size_min(kiln_size_ceil_over(growth, 2), kiln_fixed_size(builder, 0)));
    after.sizes[axis] = kiln_size_subtract(growth, before.sizes[axis]);
  }
  return kiln_pad_by(builder, x, &before, &after, KILN_PAD_CONSTANT, NULL);
}

static kiln_value *gather(kiln_builder *builder, onnx_node *node) {
  kiln_value *data = onnx_input(node, 0);
  kiln_value *indices = onnx_input(node, 1);
  return kiln_gather(builder, data, &indices, 1, onnx_axis(node, 0, kiln_rank(data)));
}

static kiln_indices element_indices(kiln_builder *builder, const onnx_node *node) {
  int rank = kiln_rank(onnx_input(node, 0));
  kiln_expect_rank(onnx_input(node, 1), rank, "the indices");
  return kiln_element_indices(builder, onnx_input(node, 1), onnx_axis(node, 0, rank));
}

static kiln_indices tuple_indices(kiln_builder *builder, const onnx_node *node) {
  kiln_value *tuples = onnx_input(node, 1);
  onnx_known_size(builder, node, kiln_dimension(tuples, kiln_axis(-1, kiln_rank(tuples))));
  return kiln_tuple_indices(builder, tuples,
                            kiln_axis(onnx_integer(node, "batch_dims", 0), kiln_rank(tuples)));
}

static kiln_value *gather_at(kiln_builder *builder, const onnx_node *node, kiln_indices indices) {
  return kiln_gather(builder, onnx_input(node, 0), indices.items, indices.count, 0);
}

static kiln_value *add_at(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                          const kiln_indices *indices) {
  return kiln_scatter(builder, data, updates, indices->items, indices->count, 0, KILN_OP_ADD);
}

/* Of each element and its updates. Floats are summed in f64, where they cannot overflow. */
static kiln_value *scatter_mean(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                                const kiln_indices *indices) {
  kiln_value *one = kiln_index_constant(builder, 1);
  kiln_value *counts = add_at(builder, kiln_broadcast(builder, one, &data->type.shape),
                              kiln_broadcast(builder, one, &updates->type.shape), indices);
  if (kiln_dtype_is(data->type.dtype, KILN_KIND_INTEGER)) {
    kiln_integer_parts sums = kiln_cut_integers(builder, data);
    kiln_integer_parts added = kiln_cut_integers(builder, kiln_cast(builder, updates, sums.dtype));
    for (int i = 0; i < sums.count; i++) {
      sums.items[i] = add_at(builder, sums.items[i], added.items[i], indices);
    }
    return kiln_floored_mean(builder, &sums, counts);
  }
  kiln_expect_floats(data);
  kiln_value *sums = add_at(builder, kiln_cast(builder, data, KILN_F64),
                            kiln_cast(builder, updates, KILN_F64), indices);
  return kiln_narrow(builder, kiln_div(builder, sums, kiln_cast(builder, counts, KILN_F64)),
                     data->type.dtype);
}

static kiln_value *scatter_at(kiln_builder *builder, const onnx_node *node, kiln_indices indices) {
  static const char *const names[] = {"none", "add", "mul", "max", "min", NULL};
  static const kiln_op combiners[] = {KILN_NO_OP, KILN_OP_ADD, KILN_OP_MUL, KILN_OP_MAX,
                                      KILN_OP_MIN};
  static const kiln_op of_bools[] = {KILN_NO_OP, KILN_OP_OR, KILN_OP_AND, KILN_OP_OR, KILN_OP_AND};
  kiln_value *data = onnx_input(node, 0);
  kiln_value *updates = onnx_input(node, 2);
  if (strcmp(onnx_text(node, "reduction", ""), "mean") == 0) {
    return scatter_mean(builder, data, updates, &indices);
  }
  int choice = onnx_choice(node, "reduction", names);
  kiln_op combiner = data->type.dtype == KILN_BOOL ? of_bools[choice] : combiners[choice];
  return kiln_scatter(builder, data, updates, indices.items, indices.count, 0, combiner);
}

static kiln_value *gather_elements(kiln_builder *builder, onnx_node *node) {
  return gather_at(builder, node, element_indices(builder, node));
}

static kiln_value *gather_tuples(kiln_builder *builder, onnx_node *node) {
  return gather_at(builder, node, tuple_indices(builder, node));
}

static kiln_value *scatter_elements(kiln_builder *builder, onnx_node *node) {
  return scatter_at(builder, node, element_indices(builder, node));
}

static kiln_value *scatter_tuples(kiln_builder *builder, onnx_node *node) {
  return scatter_at(builder, node, tuple_indices(builder, node));
}

/* Writes each batch entry's update into a cache, from its own position on. */
static kiln_value *tensor_scatter(kiln_builder *builder, onnx_node *node) {
  static const char *const modes[] = {"linear", "circular", NULL};
  kiln_value *cache = onnx_input(node, 0);
  kiln_value *update = onnx_input(node, 1);
  kiln_expect_rank(update, kiln_rank(cache), "the update");
  int axis = onnx_axis(node, -2, kiln_rank(cache));
  kiln_indices indices = {axis + 1};
  for (int i = 0; i <= axis; i++) {
    indices.items[i] = kiln_positions(builder, KILN_I64, kiln_dimension(update, i), i, axis + 1);
  }
  kiln_value **steps = &indices.items[axis];
  kiln_value *starts = onnx_optional_input(node, 2);
  if (starts != NULL) {
    *steps = kiln_add(builder, *steps, kiln_along_axis(builder, starts, 0, axis + 1));
  }
  if (onnx_choice(node, "mode", modes) != 0) {
    *steps = kiln_floor_mod(builder, *steps,
                            kiln_size_value(builder, kiln_dimension(cache, axis), KILN_I64));
  }
  return kiln_scatter(builder, cache, update, indices.items, indices.count, 0, KILN_NO_OP);
}

static kiln_value *triangle(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_value *edge = onnx_optional_input(node, 1);
  edge = edge == NULL ? kiln_index_constant(builder, 0) : kiln_as_scalar(builder, edge);
  kiln_value *diagonals = kiln_diagonal_numbers(builder, &x->type.shape);
  kiln_value *is_kept = onnx_integer(node, "upper", 1) != 0
                            ? kiln_less_equal(builder, edge, diagonals)
                            : kiln_less_equal(builder, diagonals, edge);
  return kiln_select(builder, is_kept, x, kiln_number_like(builder, x, 0));
}

static kiln_value *reverse_sequence(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  return kiln_reverse_sequences(builder, x, onnx_input(node, 1),
                                kiln_axis(onnx_integer(node, "batch_axis", 1), kiln_rank(x)),
                                kiln_axis(onnx_integer(node, "time_axis", 0), kiln_rank(x)));
}

const onnx_op onnx_index_ops[] = {
    {"CenterCropPad", center_crop_pad},
    {"DynamicSlice", slice}, /* Slice's inputs, before opset 10 gave them to it. */
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_tuples},
    {"Pad", pad},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_tuples},
    {"Slice", slice},
    {"TensorScatter", tensor_scatter},
    {"Trilu", triangle},
    {NULL},
};
