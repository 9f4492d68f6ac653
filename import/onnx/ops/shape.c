#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/onnx/ops.h"

static kiln_value *identity(kiln_builder *builder, onnx_node *node) {
  if (node->input_count > 0 && node->output_count > 0) node->outputs[0] = node->inputs[0];
  return NULL;
}

/* The shape that a Reshape means, for sizes that may turn out to be 0 or -1 only in a run. */
static kiln_shape resolve_at_run_time(kiln_builder *builder, const kiln_value *x,
                                      kiln_value *target, const kiln_shape *copied) {
  kiln_value *is_zero = kiln_with_number(builder, KILN_OP_EQUAL, target, 0);
  target = kiln_select(builder, is_zero, kiln_shape_value(builder, copied), target);
  kiln_value *given =
      kiln_reduce(builder, KILN_OP_MUL, kiln_abs(builder, target), &(kiln_integers){1, {0}});
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &x->type.shape);
  kiln_value *rest = kiln_div(builder, kiln_size_value(builder, count, KILN_I64), given);
  kiln_value *is_inferred = kiln_with_number(builder, KILN_OP_EQUAL, target, -1);
  return kiln_value_as_shape(builder, kiln_select(builder, is_inferred, rest, target), 0);
}

static kiln_value *reshape(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_value *target = kiln_flatten(builder, onnx_sized_input(builder, node, 1));
  kiln_shape shape = kiln_value_as_shape(builder, target, -1);
  bool allows_zero = onnx_flag(node, "allowzero");
  kiln_shape copied = {0}; /* What a 0 stands for. */
  for (int axis = 0; axis < shape.rank; axis++) {
    bool copies = axis < kiln_rank(x) && !allows_zero;
    kiln_shape_append(&copied, copies ? kiln_dimension(x, axis) : kiln_fixed_size(builder, 0));
  }
  kiln_shape resolved = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    const kiln_size **size = &shape.sizes[axis];
    if (kiln_size_is(*size, 0)) {
      *size = copied.sizes[axis];
    } else if (kiln_size_as_symbol(*size) >= 0 && (*size)->bounds.low < 0) {
      if (resolved.rank == 0) resolved = resolve_at_run_time(builder, x, target, &copied);
      *size = resolved.sizes[axis];
    }
  }
  return kiln_reshape_inferring(builder, x, &shape);
}

static kiln_value *flatten(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int rank = kiln_rank(x);
  int axis = onnx_integer(node, "axis", 1) == rank ? rank : onnx_axis(node, 1, rank);
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  kiln_shape matrix = {2,
                       {kiln_shape_product(sizes, &x->type.shape, 0, axis),
                        kiln_shape_product(sizes, &x->type.shape, axis, rank)}};
  return kiln_reshape(builder, x, &matrix);
}

static kiln_value *squeeze(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_integers axes = onnx_known_integers(node, "axes", 1);
  bool takes_all = axes.count == 0;
  for (int axis = 0; takes_all && axis < kiln_rank(x); axis++) {
    const kiln_size *size = kiln_dimension(x, axis);
    if (size->bounds.low <= 1 && onnx_size_by_cases(builder, node, size) == 1) {
      kiln_integers_append(&axes, axis);
    }
  }
  axes = kiln_axes(&axes, kiln_rank(x));
  return kiln_squeeze(builder, x, &axes);
}

static kiln_value *unsqueeze(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = onnx_known_integers(node, "axes", 1);
  return kiln_unsqueeze(builder, onnx_input(node, 0), &axes);
}

static kiln_value *transpose(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_integers axes = onnx_integers(node, "perm");
  bool reverses = axes.count == 0;
  for (int axis = kiln_rank(x) - 1; reverses && axis >= 0; axis--) {
    kiln_integers_append(&axes, axis);
  }
  return kiln_transpose(builder, x, &axes);
}

static kiln_value *expand(kiln_builder *builder, onnx_node *node) {
  kiln_shape shape = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 1), 0);
  return kiln_expand(builder, onnx_input(node, 0), &shape);
}

static kiln_value *tile(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_shape repeats = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 1), 0);
  kiln_expect_rank(x, repeats.rank, "the input, with these repeats,");
  for (int axis = 0; axis < repeats.rank; axis++) {
    x = kiln_tile_axis(builder, x, axis, repeats.sizes[axis]);
  }
  return x;
}

/* Exporters write an empty first cache with any sizes beside the axis, or as an empty vector. */
static bool adds_nothing(const kiln_value *part, int axis, int rank) {
  if (kiln_rank(part) == rank) return kiln_size_is(kiln_dimension(part, axis), 0);
  return kiln_rank(part) == 1 && kiln_size_is(kiln_dimension(part, 0), 0);
}

static kiln_value *concat(kiln_builder *builder, onnx_node *node) {
  kiln_value_list given = onnx_inputs_from(builder, node, 0);
  kiln_value *widest = onnx_input(node, 0);
  for (int i = 0; i < given.count; i++) {
    if (kiln_rank(given.items[i]) > kiln_rank(widest)) widest = given.items[i];
  }
  int axis = onnx_axis(node, 1, kiln_rank(widest));
  kiln_value_list parts = {0};
  for (int i = 0; i < given.count; i++) {
    bool has_its_type = given.items[i]->type.dtype == widest->type.dtype;
    if (has_its_type && adds_nothing(given.items[i], axis, kiln_rank(widest))) continue;
    kiln_expect_rank(given.items[i], kiln_rank(widest), "each part of a concatenation");
    KILN_APPEND(kiln_scratch(builder), &parts, given.items[i]);
  }
  return parts.count == 0 ? widest : kiln_join(builder, parts.items, parts.count, axis);
}

static kiln_value *split(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int axis = onnx_axis(node, 0, kiln_rank(x));
  if (onnx_integer(node, "num_outputs", node->output_count) != node->output_count) {
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"num_outputs\" must be %d, as the outputs are",
               node->output_count);
  }
  kiln_value *given = onnx_attribute_or_input(builder, node, "split", 1);
  kiln_size_list lengths =
      given == NULL ? (kiln_size_list){0} : kiln_value_as_sizes(builder, given, 0);
  if (lengths.count == 0) {
    const kiln_size *size = kiln_dimension(x, axis);
    const kiln_size *length = kiln_size_ceil_over(size, node->output_count);
    lengths = kiln_chunk_lengths(builder, size, length, node->output_count);
  }
  if (lengths.count != node->output_count) {
    kiln_raise(KILN_INVALID_MODEL, "expected %d lengths, but got %d", node->output_count,
               lengths.count);
  }
  kiln_value_list parts = kiln_split(builder, x, axis, lengths);
  for (int i = 0; i < parts.count; i++) {
    onnx_set_output(node, i, parts.items[i]);
  }
  return NULL;
}

static bool has_channels_outermost(const onnx_node *node) {
  static const char *const modes[] = {"DCR", "CRD", NULL};
  return onnx_choice(node, "mode", modes) != 0;
}

static kiln_value *depth_to_space(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_expect_rank(x, 4, "the input");
  const kiln_size *block = kiln_fixed_size(builder, onnx_count(node, "blocksize"));
  const kiln_size *const *sizes = x->type.shape.sizes;
  const kiln_size *channels = kiln_size_floor_divide(sizes[1], kiln_size_multiply(block, block));
  kiln_shape blocks = {6, {sizes[0], block, block, channels, sizes[2], sizes[3]}};
  kiln_integers order = {6, {0, 3, 4, 1, 5, 2}};
  if (has_channels_outermost(node)) {
    blocks = (kiln_shape){6, {sizes[0], channels, block, block, sizes[2], sizes[3]}};
    order = (kiln_integers){6, {0, 1, 4, 2, 5, 3}};
  }
  kiln_value *spread = kiln_transpose(builder, kiln_reshape(builder, x, &blocks), &order);
  return kiln_merge_axes(builder, kiln_merge_axes(builder, spread, 4, 6), 2, 4);
}

static kiln_value *space_to_depth(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_expect_rank(x, 4, "the input");
  const kiln_size *block = kiln_fixed_size(builder, onnx_count(node, "blocksize"));
  const kiln_size *const *sizes = x->type.shape.sizes;
  kiln_shape blocks = {6,
                       {sizes[0], sizes[1], kiln_size_floor_divide(sizes[2], block), block,
                        kiln_size_floor_divide(sizes[3], block), block}};
  kiln_integers order = {6, {0, 3, 5, 1, 2, 4}};
  if (has_channels_outermost(node)) order = (kiln_integers){6, {0, 1, 3, 5, 2, 4}};
  return kiln_merge_axes(builder,
                         kiln_transpose(builder, kiln_reshape(builder, x, &blocks), &order), 1, 4);
}

const onnx_op onnx_shape_ops[] = {
    {"Concat", concat},
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Identity", identity},
    {"Reshape", reshape},
    {"SpaceToDepth", space_to_depth},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
    {NULL},
};
