/* Ops whose data decides how many results there are. */
#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/sequence.h"

/* Rows are sorted by one pass for each column. */
enum { MAX_COMPARED_COLUMNS = 1024 };

static kiln_value *true_positions(kiln_builder *builder, kiln_value *marks) {
  return kiln_flatten(builder, kiln_nonzero(builder, marks));
}

static kiln_value *nonzero(kiln_builder *builder, onnx_node *node) {
  return kiln_nonzero(builder, kiln_raise_rank(builder, onnx_input(node, 0), 1));
}

static kiln_value *compress(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  if (onnx_find_attribute(node, "axis") == NULL) x = kiln_flatten(builder, x);
  kiln_expect_rank(onnx_input(node, 1), 1, "the condition");
  kiln_value *kept = true_positions(builder, onnx_input(node, 1));
  return kiln_gather(builder, x, &kept, 1, onnx_axis(node, 0, kiln_rank(x)));
}

static kiln_value *sorting_order(kiln_builder *builder, kiln_value *keys) {
  return &kiln_top_k(builder, keys, 0, kiln_dimension(keys, 0), false)->results[1];
}

/* The order that sorts the rows of a matrix, with equal ones in their own order. */
static kiln_value *row_order(kiln_builder *builder, const onnx_node *node, kiln_value *rows) {
  int64_t columns = onnx_known_size(builder, node, kiln_dimension(rows, 1));
  if (columns > MAX_COMPARED_COLUMNS) {
    kiln_raise(KILN_UNSUPPORTED, "slices of more than %d elements are not supported",
               MAX_COMPARED_COLUMNS);
  }
  kiln_value *order = kiln_positions(builder, KILN_I64, kiln_dimension(rows, 0), 0, 1);
  for (int column = (int)columns - 1; column >= 0; column--) {
    kiln_value *keys =
        onnx_item(builder, kiln_entry(builder, rows, 1, column, (int)columns), order);
    order = onnx_item(builder, order, sorting_order(builder, keys));
  }
  return order;
}

static kiln_value *unique(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  if (onnx_find_attribute(node, "axis") == NULL) x = kiln_flatten(builder, x);
  int axis = onnx_axis(node, 0, kiln_rank(x));
  kiln_value *rows = kiln_merge_axes(builder, kiln_move_axis(builder, x, axis, 0), 1, kiln_rank(x));
  kiln_value *first_equals = kiln_build(builder, KILN_OP_FIRST_EQUAL, &rows, 1, NULL);
  kiln_value *firsts = kiln_first_occurrences(builder, first_equals);
  if (onnx_integer(node, "sorted", 1) != 0) {
    firsts = onnx_item(builder, firsts, row_order(builder, node, onnx_item(builder, rows, firsts)));
  }
  kiln_value *groups = kiln_group_numbers(builder, first_equals, firsts);
  kiln_value *ones = kiln_broadcast(builder, kiln_index_constant(builder, 1), &groups->type.shape);
  kiln_value *zeros = kiln_zeros(builder, KILN_I64, &firsts->type.shape);
  onnx_set_output(node, 1, firsts);
  onnx_set_output(node, 2, groups);
  onnx_set_output(node, 3, kiln_scatter(builder, zeros, ones, &groups, 1, 0, KILN_OP_ADD));
  return kiln_gather(builder, x, &firsts, 1, axis);
}

/* (x, y, width, height) becomes two corners. */
static kiln_value *corners_from_centres(kiln_builder *builder, kiln_value *boxes) {
  kiln_value *centres = kiln_part(builder, boxes, 2, 0, 2);
  kiln_value *reach = kiln_scale(builder, kiln_part(builder, boxes, 2, 1, 2), 0.5);
  kiln_value *corners[] = {kiln_sub(builder, centres, reach), kiln_add(builder, centres, reach)};
  return kiln_concat(builder, corners, KILN_COUNT_OF(corners), 2);
}

static kiln_value *scalar_or(kiln_builder *builder, const onnx_node *node, int position,
                             kiln_dtype dtype, double fallback) {
  kiln_value *given = onnx_filled_input(builder, node, position);
  return given != NULL ? kiln_as_scalar(builder, given)
                       : kiln_scalar_constant(builder, dtype, kiln_scalar_of(dtype, fallback));
}

static kiln_value *non_max_suppression(kiln_builder *builder, onnx_node *node) {
  kiln_value *boxes = onnx_input(node, 0);
  kiln_expect_rank(boxes, 3, "the boxes");
  if (onnx_flag(node, "center_point_box")) boxes = corners_from_centres(builder, boxes);
  kiln_value *operands[] = {boxes, onnx_input(node, 1), scalar_or(builder, node, 2, KILN_I64, 0),
                            scalar_or(builder, node, 3, KILN_F32, 0),
                            scalar_or(builder, node, 4, KILN_F32, -INFINITY)};
  const kiln_size *count =
      kiln_size_symbol(kiln_builder_sizes(builder), NULL, 0, KILN_MAX_DIMENSION);
  kiln_type type = {KILN_I64, {2, {count, kiln_fixed_size(builder, 3)}}};
  kiln_node_spec spec = {KILN_OP_NON_MAX_SUPPRESSION, operands, KILN_COUNT_OF(operands),
                         .result_types = &type, .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

const onnx_op onnx_selection_ops[] = {
    {"Compress", compress},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", nonzero},
    {"Unique", unique},
    {NULL},
};
