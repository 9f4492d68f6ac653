#include "lower/winograd.h"

#include <math.h>

#include "graph/primitives.h"
#include "lower/structure.h"

/* Interpolation at 0, 1, -1 and infinity; and for the larger form also at 2 and -2. */
static const kiln_winograd forms[] = {
    {
        .outputs = 2,
        .points = 4,
        .input = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
        .filter = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
        .output = {{1, 1, 1, 0}, {0, 1, -1, 1}},
    },
    {
        .outputs = 4,
        .points = 6,
        .input = {{4, 0, -5, 0, 1, 0},
                  {0, -4, -4, 1, 1, 0},
                  {0, 4, -4, -1, 1, 0},
                  {0, -2, -1, 2, 1, 0},
                  {0, 2, -1, -2, 1, 0},
                  {0, 4, 0, -5, 0, 1}},
        .filter = {{1.0 / 4, 0, 0},
                   {-1.0 / 6, -1.0 / 6, -1.0 / 6},
                   {-1.0 / 6, 1.0 / 6, -1.0 / 6},
                   {1.0 / 24, 1.0 / 12, 1.0 / 6},
                   {1.0 / 24, -1.0 / 12, 1.0 / 6},
                   {0, 0, 1}},
        .output =
            {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}},
    },
};

/* Costs in cycles of one core, in a model whose weights do not stay in cache. */
static const double MULTIPLY_ADD_CYCLES = 1.0 / 14;
static const double WEIGHT_CYCLES = 0.6;
static const double TRANSFORMED_ELEMENT_CYCLES = 0.9;
static const double WORTHWHILE_FRACTION = 0.85;
enum { FEWEST_CHANNELS = 16 };

const kiln_winograd *kiln_winograd_of(const kiln_node *node) {
  return node->attributes->window.items[0] == forms[0].outputs ? &forms[0] : &forms[1];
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
static double estimate_cycles(const kiln_node *convolution, int outputs, int points) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  kiln_shape shape = tile_shape(convolution, &convolution->results[0], outputs);
  double tiles = (double)kiln_typical(shape.sizes[1]) * (double)kiln_typical(shape.sizes[2]);
  if (kiln_size_is_constant(shape.sizes[0], NULL)) tiles *= (double)kiln_typical(shape.sizes[0]);
  double inputs = (double)filter->extents[2];
  double results = (double)filter->extents[3];
  double product = inputs * results * fmax(tiles * MULTIPLY_ADD_CYCLES, WEIGHT_CYCLES);
  double transforms = outputs == 1 ? 0 : tiles * (inputs + results) * TRANSFORMED_ELEMENT_CYCLES;
  return points * points * (product + transforms);
}

static const kiln_winograd *choose_form(const kiln_node *convolution) {
  const kiln_winograd *best = NULL;
  double fewest = estimate_cycles(convolution, 1, KILN_WINOGRAD_TAPS);
  for (int i = 0; i < KILN_COUNT_OF(forms); i++) {
    double cycles = estimate_cycles(convolution, forms[i].outputs, forms[i].points);
    if (cycles >= WORTHWHILE_FRACTION * fewest) continue;
    fewest = cycles;
    best = &forms[i];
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

kiln_value *kiln_rewrite_as_winograd(kiln_builder *builder, const kiln_node *convolution) {
  const kiln_winograd *form = is_eligible(convolution) ? choose_form(convolution) : NULL;
  if (form == NULL) return NULL;
  kiln_value *input = kiln_operand(convolution, 0);
  kiln_value *filter = kiln_operand(convolution, 1);
  const kiln_value *result = &convolution->results[0];
  kiln_attributes attributes = {.window = {1, {form->outputs}},
                                .offsets = convolution->attributes->offsets,
                                .shape = tile_shape(convolution, input, form->outputs)};
  const kiln_size *points = kiln_fixed_size(builder, (int64_t)form->points * form->points);
  const kiln_size *tiles = kiln_shape_product(kiln_builder_sizes(builder), &attributes.shape, 0, 3);

  kiln_value *left = transform(builder, KILN_OP_WINOGRAD_INPUT, input, &attributes,
                               (kiln_shape){3, {points, tiles, kiln_dimension(input, 3)}});
  kiln_value *right =
      transform(builder, KILN_OP_WINOGRAD_FILTER, filter, &attributes,
                (kiln_shape){3, {points, kiln_dimension(filter, 2), kiln_dimension(filter, 3)}});
  kiln_value *products = kiln_dot(builder, left, right, KILN_F32);
  attributes.shape = tile_shape(convolution, result, form->outputs);
  return transform(builder, KILN_OP_WINOGRAD_OUTPUT, products, &attributes, result->type.shape);
}
