#include "lower/strategy/winograd_nodes.h"

#include "graph/primitives.h"

/* Their `shape` still lacks the channels. */
static kiln_attributes attributes_of(kiln_builder *builder, const kiln_node *convolution,
                                     const kiln_winograd_plan *plan) {
  const kiln_attributes *original = convolution->attributes;
  kiln_attributes attributes = {.tile_outputs = plan->kind.outputs,
                                .tile_taps = plan->kind.taps,
                                .line_axis = plan->kind.line_axis,
                                .strides = original->strides,
                                .dilations = original->dilations,
                                .offsets = original->offsets,
                                .shape = plan->tiles,
                                .task_rank = plan->is_by_rows ? 2 : 0};
  if (plan->kind.line_axis == 0) return attributes;
  attributes.pieces = plan->pieces;
  for (int axis = 0; axis < plan->tiles.rank; axis++) {
    KILN_APPEND(&kiln_builder_module(builder)->scratch, &attributes.tile_counts,
                plan->tiles.sizes[axis]);
  }
  const kiln_size *one = kiln_fixed_size(builder, 1);
  const kiln_size *count = kiln_shape_count(one->pool, &plan->tiles);
  attributes.shape = (kiln_shape){3, {one, one, count}};
  if (plan->is_by_rows) {
    attributes.shape.sizes[1] = kiln_size_ceil_over(count, KILN_LINE_ROW_TILES);
    attributes.shape.sizes[2] = kiln_fixed_size(builder, KILN_LINE_ROW_TILES);
  }
  return attributes;
}

static kiln_value *transform(kiln_builder *builder, kiln_op op, kiln_value *const *operands,
                             int count, kiln_attributes attributes, kiln_type type) {
  kiln_shape_append(&attributes.shape, kiln_dimension(operands[0], kiln_rank(operands[0]) - 1));
  kiln_node_spec spec = {
      op, operands, count, &attributes, .result_types = &type, .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

static kiln_value *pixel_norms(kiln_builder *builder, kiln_value *image) {
  kiln_integers channels = {1, {kiln_rank(image) - 1}};
  return kiln_reduce(builder, KILN_OP_ADD, kiln_abs(builder, image), &channels);
}

kiln_value *kiln_build_winograd(kiln_builder *builder, const kiln_node *convolution,
                                const kiln_winograd_plan *plan, bool is_checked) {
  kiln_attributes attributes = attributes_of(builder, convolution, plan);
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  const kiln_size *tasks =
      kiln_shape_product(pool, &attributes.shape, 0, (int)attributes.task_rank);
  const kiln_size *tiles =
      kiln_shape_product(pool, &attributes.shape, (int)attributes.task_rank, 3);
  const kiln_size *points = kiln_fixed_size(builder, plan->points);
  const kiln_size *depth = kiln_fixed_size(builder, plan->depth);
  kiln_type inputs = {plan->transformed, {4, {tasks, points, tiles, depth}}};
  kiln_type weights = {
      inputs.dtype,
      {4, {kiln_fixed_size(builder, 1), points, depth, kiln_fixed_size(builder, plan->columns)}}};

  /* The norms come first, so that they can join the pipeline that computes the image. */
  kiln_value *norms = is_checked ? pixel_norms(builder, plan->input) : NULL;
  kiln_value *filter = kiln_operand(convolution, 1);
  kiln_value *left =
      transform(builder, KILN_OP_WINOGRAD_INPUT, &plan->input, 1, attributes, inputs);
  kiln_value *right = transform(builder, KILN_OP_WINOGRAD_FILTER, &filter, 1, attributes, weights);
  kiln_type result = convolution->results[0].type;
  kiln_value *operands[] = {kiln_dot(builder, left, right, result.dtype), plan->input, filter,
                            norms};
  return transform(builder, KILN_OP_WINOGRAD_OUTPUT, operands,
                   is_checked ? KILN_WINOGRAD_CHECKED_OPERANDS : 1, attributes, result);
}
