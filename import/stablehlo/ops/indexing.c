/* Ops whose operands say which elements they read or write. */
#include "import/decompose/indexing.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/scatter.h"

/* Gather and scatter describe their axes alike, under different names. */
typedef struct axis_names {
  const char *window;        /* Of the content: those that are not the batch. */
  const char *collapsed;     /* Of the tensor: those of size 1 in a box, which the content lacks. */
  const char *indexed;       /* Of the tensor: the one for each entry of an index vector. */
  const char *tensor_batch;  /* Of the tensor: those that follow an axis of the indices, */
  const char *indices_batch; /* and those axes. The content lacks the former too. */
} axis_names;

static const axis_names GATHER_NAMES = {"offset_dims", "collapsed_slice_dims", "start_index_map",
                                        "operand_batching_dims", "start_indices_batching_dims"};
static const axis_names SCATTER_NAMES = {"update_window_dims", "inserted_window_dims",
                                         "scatter_dims_to_operand_dims", "input_batching_dims",
                                         "scatter_indices_batching_dims"};

/* The slices without their window. */
static hlo_slices read_starts(kiln_builder *builder, const hlo_node *node, const axis_names *names,
                              int rank, kiln_value *indices) {
  int64_t given_axis = hlo_integer(node, "index_vector_dim");
  if (given_axis == kiln_rank(indices)) {
    indices = kiln_insert_axis(builder, indices, (int)given_axis);
  }
  int vector_axis = kiln_axis(given_axis, kiln_rank(indices));
  hlo_slices slices = {
      kiln_shape_splice(&indices->type.shape, vector_axis, vector_axis + 1, &(kiln_shape){0})};
  kiln_integers indexed = hlo_axes(node, names->indexed, rank);
  for (int i = 0; i < indexed.count; i++) {
    slices.starts[indexed.items[i]] = kiln_entry(builder, indices, vector_axis, i, indexed.count);
  }
  kiln_integers followers = hlo_axes(node, names->tensor_batch, rank);
  kiln_integers followed = hlo_axes(node, names->indices_batch, kiln_rank(indices));
  hlo_expect(followers.count == followed.count && !kiln_integers_contain(&followed, vector_axis),
             "batching axes in pairs");
  for (int i = 0; i < followers.count; i++) {
    int axis = (int)followed.items[i] - (followed.items[i] > vector_axis);
    slices.starts[followers.items[i]] =
        kiln_positions(builder, KILN_I64, slices.batch.sizes[axis], axis, slices.batch.rank);
  }
  return slices;
}

/* The axes of the tensor that the content has too. */
static kiln_integers kept_axes(const hlo_node *node, const axis_names *names, int rank) {
  kiln_integers collapsed = hlo_axes(node, names->collapsed, rank);
  kiln_integers batch = hlo_axes(node, names->tensor_batch, rank);
  kiln_integers dropped = hlo_joined_axes(&collapsed, &batch);
  return hlo_other_axes(&dropped, rank);
}

/* The content's axes, with those of the batch first. */
static kiln_integers content_order(const hlo_node *node, const axis_names *names, int rank) {
  kiln_integers window = hlo_axes(node, names->window, rank);
  kiln_integers batch = hlo_other_axes(&window, rank);
  return hlo_joined_axes(&batch, &window);
}

static kiln_value *gather(kiln_builder *builder, hlo_node *node) {
  kiln_value *data = hlo_operand(node, 0);
  int rank = kiln_rank(data);
  hlo_slices slices = read_starts(builder, node, &GATHER_NAMES, rank, hlo_operand(node, 1));
  slices.window = hlo_sizes(node, "slice_sizes", 2, rank, 0);
  kiln_integers kept = kept_axes(node, &GATHER_NAMES, rank);
  kiln_shape shape = hlo_sizes_along(&slices.window, &kept);
  shape = kiln_shape_splice(&shape, 0, 0, &slices.batch);
  kiln_value *content;
  if (kiln_size_is(kiln_shape_count(kiln_builder_sizes(builder), &shape), 0)) {
    content = kiln_zeros(builder, data->type.dtype, &shape);
  } else {
    hlo_clamp_slices(builder, &slices, &data->type.shape, NULL);
    content = kiln_reshape(builder, hlo_read_slices(builder, data, &slices), &shape);
  }
  kiln_integers order = content_order(node, &GATHER_NAMES, shape.rank);
  return hlo_place_axes(builder, content, &order);
}

static kiln_value *scatter(kiln_builder *builder, hlo_node *node) {
  int count = node->operands.count / 2;
  kiln_value_list tensors = hlo_operand_range(node, 0, count);
  kiln_value_list updates = hlo_operand_range(node, count + 1, count);
  hlo_unify_shapes(builder, tensors);
  hlo_unify_shapes(builder, updates);
  int rank = kiln_rank(tensors.items[0]);
  hlo_slices slices = read_starts(builder, node, &SCATTER_NAMES, rank, hlo_operand(node, count));

  kiln_integers kept = kept_axes(node, &SCATTER_NAMES, rank);
  kiln_integers order = content_order(node, &SCATTER_NAMES, slices.batch.rank + kept.count);
  kiln_expect_rank(updates.items[0], order.count, "the updates");
  kiln_shape ordered = hlo_sizes_along(&updates.items[0]->type.shape, &order);
  while (slices.window.rank < rank) {
    kiln_shape_append(&slices.window, kiln_fixed_size(builder, 1));
  }
  for (int i = 0; i < kept.count; i++) {
    slices.window.sizes[kept.items[i]] = ordered.sizes[slices.batch.rank + i];
  }
  ordered = kiln_shape_splice(&ordered, 0, slices.batch.rank, &slices.batch);
  kiln_shape shape = kiln_shape_splice(&slices.window, 0, 0, &slices.batch);
  for (int i = 0; i < count; i++) {
    kiln_expect_rank(tensors.items[i], rank, "each tensor");
    kiln_value *content = kiln_transpose(builder, updates.items[i], &order);
    updates.items[i] = kiln_reshape(builder, hlo_with_shape(builder, content, &ordered), &shape);
  }
  const hlo_body *body = hlo_read_body(node, hlo_region(node, 0), 2 * count, count);
  node->results = hlo_scatter(body, node->region, tensors, slices, updates,
                              hlo_integer(node, "unique_indices") != 0);
  return NULL;
}

/* One box, whose starts are the scalar operands from `first` on. */
static hlo_slices one_box(kiln_builder *builder, const hlo_node *node, int first,
                          kiln_shape window) {
  const kiln_value *data = hlo_operand(node, 0);
  hlo_slices slices = {.window = window};
  for (int axis = 0; axis < kiln_rank(data); axis++) {
    slices.starts[axis] = kiln_as_scalar(builder, hlo_operand(node, first + axis));
  }
  hlo_clamp_slices(builder, &slices, &data->type.shape, NULL);
  return slices;
}

static kiln_value *dynamic_slice(kiln_builder *builder, hlo_node *node) {
  kiln_value *data = hlo_operand(node, 0);
  kiln_shape window = hlo_sizes(node, "slice_sizes", node->operands.count, kiln_rank(data), 0);
  hlo_slices slices = one_box(builder, node, 1, window);
  return hlo_read_slices(builder, data, &slices);
}

static kiln_value *dynamic_update_slice(kiln_builder *builder, hlo_node *node) {
  kiln_value *data = hlo_operand(node, 0);
  kiln_value *update = hlo_operand(node, 1);
  if (kiln_type_equal(&data->type, &update->type)) return update;
  hlo_slices slices = one_box(builder, node, 2, update->type.shape);
  return hlo_write_slices(builder, data, &slices, update, KILN_NO_OP);
}

static kiln_value *torch_index_select(kiln_builder *builder, hlo_node *node) {
  kiln_value *data = hlo_operand(node, 0);
  kiln_value *index = hlo_operand(node, 1);
  int axis = hlo_axis(node, "dim", kiln_rank(data));
  int64_t shared = hlo_integer(node, "batch_dims");
  hlo_expect(shared >= 0 && shared <= axis && shared <= kiln_rank(index), "fewer batch axes");
  kiln_indices indices = {0};
  for (int i = 0; i < shared; i++) {
    indices.items[indices.count++] =
        kiln_positions(builder, KILN_I64, kiln_dimension(index, i), i, kiln_rank(index));
  }
  index = kiln_cast(builder, index, KILN_I64);
  indices.items[indices.count++] = kiln_clamp_index(builder, index, kiln_dimension(data, axis));
  data = kiln_move_axis(builder, data, axis, (int)shared);
  kiln_value *picked = kiln_gather(builder, data, indices.items, indices.count, 0);
  for (int i = 0; i < axis - shared; i++) {
    picked = kiln_move_axis(builder, picked, kiln_rank(index) + i, (int)shared + i);
  }
  return picked;
}

const hlo_op hlo_indexing_ops[] = {
    {"gather",
     gather,
     {"collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes "
      "start_index_map",
      "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
      "slice_sizes start_index_map start_indices_batching_dims"}},
    {"dynamic_gather",
     gather,
     {"collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map",
      "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
      "start_index_map start_indices_batching_dims"}},
    {"scatter",
     scatter,
     {"index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims "
      "unique_indices update_window_dims",
      "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
      "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
      "update_window_dims"}},
    {"dynamic_slice", dynamic_slice, {"slice_sizes"}},
    {"dynamic_update_slice", dynamic_update_slice},
    {"torch_index_select", torch_index_select, {"batch_dims dim"}},
    {NULL},
};
