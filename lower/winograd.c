#include "lower/winograd.h"

#include <math.h>

#include "graph/primitives.h"
#include "lower/structure.h"

/* Where each form interpolates, besides at infinity. The larger form's points are exact in binary,
   and give half the rounding error that the textbook's 1 and 2 do. */
static const double small_points[] = {0, 1, -1};
static const double large_points[] = {0, 0.625, -0.625, 1.625, -1.625};
enum { SMALL_OUTPUTS = 2, LARGE_OUTPUTS = 4 };

/* Costs in cycles of one core, in a model whose weights do not stay in cache. */
static const double MULTIPLY_ADD_CYCLES = 1.0 / 14;
static const double WEIGHT_CYCLES = 0.6;
static const double TRANSFORMED_ELEMENT_CYCLES = 0.9;
static const double WORTHWHILE_FRACTION = 0.85;
enum { FEWEST_CHANNELS = 16, FEWEST_TILE_ROWS = 8, FEWEST_TILE_COLUMNS = 7 };
/* In second-level caches. */
enum { WEIGHT_CACHES = 8, TRANSFORMED_CACHES = 4 };

/* The product of (x - point) over all points but `skipped`, lowest degree first. */
static void expand_roots(const double *points, int count, int skipped, double *coefficients) {
  coefficients[0] = 1;
  for (int i = 0; i < count; i++) {
    if (i == skipped) continue;
    for (int degree = count; degree >= 0; degree--) {
      double raised = degree > 0 ? coefficients[degree - 1] : 0;
      coefficients[degree] = raised - points[i] * coefficients[degree];
    }
  }
}

/* The transposed form of Lagrange interpolation. */
kiln_winograd kiln_winograd_form(int outputs) {
  kiln_winograd form = {outputs, outputs + KILN_WINOGRAD_TAPS - 1};
  const double *points = outputs == SMALL_OUTPUTS ? small_points : large_points;
  int infinity = form.points - 1;
  for (int j = 0; j < infinity; j++) {
    expand_roots(points, infinity, j, form.input[j]);
    double scale = 1;
    for (int other = 0; other < infinity; other++) {
      if (other != j) scale *= points[j] - points[other];
    }
    for (int tap = 0; tap < KILN_WINOGRAD_TAPS; tap++) {
      form.filter[j][tap] = pow(points[j], tap) / scale;
    }
    for (int output = 0; output < outputs; output++) {
      form.output[output][j] = pow(points[j], output);
    }
  }
  expand_roots(points, infinity, infinity, form.input[infinity]);
  form.filter[infinity][KILN_WINOGRAD_TAPS - 1] = 1;
  form.output[outputs - 1][infinity] = 1;
  return form;
}

static bool is_eligible(const kiln_node *convolution) {
  const kiln_attributes *attributes = convolution->attributes;
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  if (filter == NULL || filter->dtype != KILN_F32 || attributes->dtype != KILN_F32) return false;
  if (attributes->groups != 1 || attributes->shape.rank != 2) return false;
  for (int axis = 0; axis < 2; axis++) {
    if (filter->extents[axis] != KILN_WINOGRAD_TAPS ||
        filter->extents[2 + axis] < FEWEST_CHANNELS || attributes->strides.items[axis] != 1 ||
        attributes->dilations.items[axis] != 1) {
      return false;
    }
  }
  return true;
}

/* [batch, tile row, tile column, channels of `value`] */
static kiln_shape tile_shape(const kiln_node *convolution, const kiln_value *value, int outputs) {
  kiln_shape shape = value->type.shape;
  for (int axis = 0; axis < 2; axis++) {
    shape.sizes[1 + axis] =
        kiln_size_ceil_over(convolution->attributes->shape.sizes[axis], outputs);
  }
  return shape;
}

/* For one image. A side of 1 stands for the direct form. */
static double estimate_cycles(const kiln_node *convolution, int outputs) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  kiln_shape shape = tile_shape(convolution, &convolution->results[0], outputs);
  double tiles = (double)kiln_typical(shape.sizes[1]) * (double)kiln_typical(shape.sizes[2]);
  if (kiln_size_is_constant(shape.sizes[0], NULL)) tiles *= (double)kiln_typical(shape.sizes[0]);
  double inputs = (double)filter->extents[2];
  double results = (double)filter->extents[3];
  double product = inputs * results * fmax(tiles * MULTIPLY_ADD_CYCLES, WEIGHT_CYCLES);
  double transforms = outputs == 1 ? 0 : tiles * (inputs + results) * TRANSFORMED_ELEMENT_CYCLES;
  int points = outputs + KILN_WINOGRAD_TAPS - 1;
  return points * points * (product + transforms);
}

/* The side of a result tile; 1 for the direct form. */
static int choose_outputs(const kiln_node *convolution) {
  int best = 1;
  for (int outputs = SMALL_OUTPUTS; outputs <= LARGE_OUTPUTS; outputs *= 2) {
    double cycles = estimate_cycles(convolution, outputs);
    if (cycles < WORTHWHILE_FRACTION * estimate_cycles(convolution, best)) best = outputs;
  }
  return best;
}

static kiln_value *transform(kiln_builder *builder, kiln_op op, kiln_value *operand,
                             const kiln_attributes *attributes, kiln_shape shape) {
  kiln_node_spec spec = {op,
                         &operand,
                         1,
                         attributes,
                         .result_types = &(kiln_type){KILN_F32, shape},
                         .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

/* The transforms of a large image would pass through memory. Taking one row of tiles at a time
   keeps them in cache, but reads the weights again for each. */
static bool is_better_by_rows(const kiln_node *convolution, const kiln_shape *tiles, int64_t points,
                              const kiln_target *target) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  double point_bytes = (double)points * sizeof(float);
  double weight_bytes = point_bytes * (double)filter->extents[2] * (double)filter->extents[3];
  int64_t rows = kiln_typical(tiles->sizes[1]);
  int64_t columns = kiln_typical(tiles->sizes[2]);
  double transformed_bytes = point_bytes * (double)rows * (double)columns *
                             (double)(filter->extents[2] + filter->extents[3]);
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
  int outputs = is_eligible(convolution) ? choose_outputs(convolution) : 1;
  if (outputs == 1) return NULL;
  int64_t side = outputs + KILN_WINOGRAD_TAPS - 1;
  kiln_value *input = kiln_operand(convolution, 0);
  kiln_value *filter = kiln_operand(convolution, 1);
  const kiln_value *result = &convolution->results[0];
  kiln_attributes attributes = {.window = {1, {outputs}},
                                .offsets = convolution->attributes->offsets,
                                .shape = tile_shape(convolution, input, outputs)};
  const kiln_size *points = kiln_fixed_size(builder, side * side);
  int group_rank = is_better_by_rows(convolution, &attributes.shape, side * side, target) ? 2 : 0;
  attributes.axis = group_rank;
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  const kiln_size *groups = kiln_shape_product(pool, &attributes.shape, 0, group_rank);
  const kiln_size *tiles = kiln_shape_product(pool, &attributes.shape, group_rank, 3);

  kiln_value *left = transform(builder, KILN_OP_WINOGRAD_INPUT, input, &attributes,
                               (kiln_shape){4, {groups, points, tiles, kiln_dimension(input, 3)}});
  kiln_value *right =
      transform(builder, KILN_OP_WINOGRAD_FILTER, filter, &attributes,
                (kiln_shape){4,
                             {kiln_fixed_size(builder, 1), points, kiln_dimension(filter, 2),
                              kiln_dimension(filter, 3)}});
  kiln_value *products = kiln_dot(builder, left, right, KILN_F32);
  attributes.shape = tile_shape(convolution, result, outputs);
  return transform(builder, KILN_OP_WINOGRAD_OUTPUT, products, &attributes, result->type.shape);
}
