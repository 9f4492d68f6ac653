#include "lower/winograd.h"

#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "graph/primitives.h"
#include "lower/structure.h"
#include "lower/tiling.h"

/* Costs in cycles of one core with 256-bit vectors, in a model whose weights do not stay in cache.
 */
typedef struct arithmetic {
  kiln_dtype transformed;
  double multiply_add_cycles;
  double direct_multiply_add_cycles;
  double transformed_element_cycles;
} arithmetic;

static const arithmetic ON_FLOATS = {KILN_F32, 1.0 / 14, 1.0 / 14, 0.9};
static const arithmetic ON_BYTES = {KILN_I16, 1.0 / 21, 1.0 / 31, 0.6};
static const arithmetic ON_WIDENED_BYTES = {KILN_I16, 1.0 / 21, 1.0 / 20, 0.6};
static const arithmetic ON_FUSED_BYTES = {KILN_I16, 1.0 / 21, 1.0 / 56, 0.6};
static const double WEIGHT_BYTE_CYCLES = 0.2;
static const double WORTHWHILE_FRACTION = 0.85;

enum { DIRECT = 1 }; /* As the side of a result tile. */
enum { FEWEST_CHANNELS = 16, FEWEST_TILE_ROWS = 8, FEWEST_TILE_COLUMNS = 7 };
/* In second-level caches. */
enum { WEIGHT_CACHES = 8, TRANSFORMED_CACHES = 4 };

/* Bytes may have been widened for the direct form. */
static kiln_value *input_of(const kiln_node *convolution) {
  kiln_value *input = kiln_operand(convolution, 0);
  bool is_widened = input->node->op == KILN_OP_CAST && input->type.dtype == KILN_I16;
  return is_widened ? kiln_operand(input->node, 0) : input;
}

/* NULL for types that have no such form. */
static const arithmetic *arithmetic_of(const kiln_node *convolution, const kiln_target *target) {
  const kiln_value *input = input_of(convolution);
  kiln_dtype filter = kiln_operand(convolution, 1)->type.dtype;
  kiln_dtype sums = convolution->attributes->dtype;
  if (input->type.dtype == KILN_F32 && filter == KILN_F32 && sums == KILN_F32) return &ON_FLOATS;
  if (input->type.dtype != KILN_U8 || filter != KILN_I8 || sums != KILN_I32) return NULL;
  if (input != kiln_operand(convolution, 0)) return &ON_WIDENED_BYTES;
  return target->byte_products == KILN_BYTES_FUSED ? &ON_FUSED_BYTES : &ON_BYTES;
}

static bool is_eligible(const kiln_node *convolution) {
  const kiln_attributes *attributes = convolution->attributes;
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  if (filter == NULL || attributes->groups != 1 || attributes->shape.rank != 2) return false;
  for (int axis = 0; axis < 2; axis++) {
    if (filter->extents[axis] != KILN_WINOGRAD_TAPS ||
        filter->extents[2 + axis] < FEWEST_CHANNELS || attributes->strides.items[axis] != 1) {
      return false;
    }
  }
  bool fills_lanes = filter->dtype == KILN_F32 || filter->extents[2] % KILN_BYTES_PER_LANE == 0;
  return fills_lanes && !kiln_is_pruned(convolution);
}

static int64_t sum_magnitudes(const kiln_tensor *filter, int64_t output) {
  const int64_t *strides = filter->strides;
  int64_t sum = 0;
  for (int tap = 0; tap < KILN_WINOGRAD_TAPS * KILN_WINOGRAD_TAPS; tap++) {
    const int8_t *first = (const int8_t *)filter->data + output * strides[3] +
                          tap / KILN_WINOGRAD_TAPS * strides[0] +
                          tap % KILN_WINOGRAD_TAPS * strides[1];
    for (int64_t input = 0; input < filter->extents[2]; input++) {
      sum += abs(first[input * strides[2]]);
    }
  }
  return sum;
}

/* Whether a form's shift leaves room for every result that bytes can give. */
static bool has_room(const kiln_tensor *filter, int outputs) {
  if (filter->dtype != KILN_I8) return true;
  int64_t most = (INT32_MAX >> kiln_winograd_form(outputs, KILN_I8).shift) / UINT8_MAX;
  if (kiln_tensor_count(filter) / filter->extents[3] * -INT8_MIN <= most) return true;
  for (int64_t output = 0; output < filter->extents[3]; output++) {
    if (sum_magnitudes(filter, output) > most) return false;
  }
  return true;
}

/* [batch, tile row, tile column, channels of `value`] */
static kiln_shape tile_shape(const kiln_node *convolution, const kiln_value *value, int outputs) {
  kiln_shape shape = value->type.shape;
  for (int axis = 0; axis < 2; axis++) {
    int64_t dilation = outputs == DIRECT ? 1 : convolution->attributes->dilations.items[axis];
    const kiln_size *extent = convolution->attributes->shape.sizes[axis];
    shape.sizes[1 + axis] =
        kiln_size_times(kiln_size_ceil_over(extent, outputs * dilation), dilation);
  }
  return shape;
}

/* For one image. */
static double estimate_cycles(const kiln_node *convolution, const arithmetic *costs, int outputs) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  kiln_shape shape = tile_shape(convolution, &convolution->results[0], outputs);
  double tiles = (double)kiln_typical(shape.sizes[1]) * (double)kiln_typical(shape.sizes[2]);
  if (kiln_size_is_constant(shape.sizes[0], NULL)) tiles *= (double)kiln_typical(shape.sizes[0]);
  double inputs = (double)filter->extents[2];
  double results = (double)filter->extents[3];
  bool is_direct = outputs == DIRECT;
  double weight_bytes = (double)kiln_dtype_bytes(is_direct ? filter->dtype : costs->transformed);
  double multiply_add = is_direct ? costs->direct_multiply_add_cycles : costs->multiply_add_cycles;
  double product = inputs * results * fmax(tiles * multiply_add, weight_bytes * WEIGHT_BYTE_CYCLES);
  double transforms =
      is_direct ? 0 : tiles * (inputs + results) * costs->transformed_element_cycles;
  int points = outputs + KILN_WINOGRAD_TAPS - 1;
  return points * points * (product + transforms);
}

/* The side of a result tile. */
static int choose_outputs(const kiln_node *convolution, const arithmetic *costs) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  int best = DIRECT;

  for (int outputs = KILN_WINOGRAD_SMALL_OUTPUTS; outputs <= KILN_WINOGRAD_LARGE_OUTPUTS;
       outputs *= 2) {
    double to_beat = WORTHWHILE_FRACTION * estimate_cycles(convolution, costs, best);
    if (estimate_cycles(convolution, costs, outputs) < to_beat && has_room(filter, outputs))
      best = outputs;
  }
  return best;
}

static kiln_value *transform(kiln_builder *builder, kiln_op op, kiln_value *operand,
                             const kiln_attributes *attributes, kiln_type type) {
  kiln_node_spec spec = {op, &operand, 1, attributes, .result_types = &type, .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

/* The transforms of a large image would pass through memory. Taking one row of tiles at a time
   keeps them in cache, but reads the weights again for each. */
static bool is_better_by_rows(const kiln_node *convolution, const kiln_shape *tiles, int64_t points,
                              const kiln_target *target) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  double operand_bytes = (double)kiln_dtype_bytes(arithmetic_of(convolution, target)->transformed);
  double input_bytes = (double)points * operand_bytes * (double)filter->extents[2];
  double sum_bytes = (double)points * sizeof(float) * (double)filter->extents[3];
  double weight_bytes = input_bytes * (double)filter->extents[3];
  int64_t rows = kiln_typical(tiles->sizes[1]);
  int64_t columns = kiln_typical(tiles->sizes[2]);
  double transformed_bytes = (double)rows * (double)columns * (input_bytes + sum_bytes);

  return rows >= FEWEST_TILE_ROWS && columns >= FEWEST_TILE_COLUMNS &&
         weight_bytes <= WEIGHT_CACHES * (double)target->level2_bytes &&
         transformed_bytes > TRANSFORMED_CACHES * (double)target->level2_bytes;
}

bool kiln_goes_by_tile_rows(const kiln_node *node) {
  if (node->op == KILN_OP_DOT) node = kiln_operand(node, 1)->node;
  bool is_winograd = node->op == KILN_OP_WINOGRAD_INPUT || node->op == KILN_OP_WINOGRAD_FILTER ||
                     node->op == KILN_OP_WINOGRAD_OUTPUT;
  return is_winograd && node->attributes->axis > 0;
}

kiln_value *kiln_rewrite_as_winograd(kiln_builder *builder, const kiln_node *convolution,
                                     const kiln_target *target) {
  const arithmetic *costs = arithmetic_of(convolution, target);
  if (costs == NULL || !is_eligible(convolution)) return NULL;
  int outputs = choose_outputs(convolution, costs);
  if (outputs == DIRECT) return NULL;
  int64_t side = outputs + KILN_WINOGRAD_TAPS - 1;
  kiln_value *input = input_of(convolution);
  kiln_value *filter = kiln_operand(convolution, 1);
  const kiln_value *result = &convolution->results[0];
  kiln_attributes attributes = {.window = {1, {outputs}},
                                .dilations = convolution->attributes->dilations,
                                .offsets = convolution->attributes->offsets,
                                .shape = tile_shape(convolution, input, outputs)};
  const kiln_size *points = kiln_fixed_size(builder, side * side);
  int group_rank = is_better_by_rows(convolution, &attributes.shape, side * side, target) ? 2 : 0;
  attributes.axis = group_rank;
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  const kiln_size *groups = kiln_shape_product(pool, &attributes.shape, 0, group_rank);
  const kiln_size *tiles = kiln_shape_product(pool, &attributes.shape, group_rank, 3);

  kiln_shape left_shape = {4, {groups, points, tiles, kiln_dimension(input, 3)}};
  kiln_shape right_shape = filter->type.shape;
  right_shape.sizes[0] = kiln_fixed_size(builder, 1);
  right_shape.sizes[1] = points;
  kiln_value *left = transform(builder, KILN_OP_WINOGRAD_INPUT, input, &attributes,
                               (kiln_type){costs->transformed, left_shape});
  kiln_value *right = transform(builder, KILN_OP_WINOGRAD_FILTER, filter, &attributes,
                                (kiln_type){costs->transformed, right_shape});
  kiln_value *products = kiln_dot(builder, left, right, result->type.dtype);
  attributes.shape = tile_shape(convolution, result, outputs);
  return transform(builder, KILN_OP_WINOGRAD_OUTPUT, products, &attributes, result->type);
}
