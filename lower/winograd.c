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

enum { LINE_ROW_TILES = 24, MOST_PIECES = 16 };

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
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  if (filter == NULL || convolution->attributes->groups != 1) return false;
  int64_t inputs = filter->extents[filter->rank - 2];
  bool fills_lanes = filter->dtype == KILN_F32 || inputs % KILN_BYTES_PER_LANE == 0;
  return fills_lanes && kiln_smaller(inputs, filter->extents[filter->rank - 1]) >= FEWEST_CHANNELS;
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
static bool has_room(const kiln_tensor *filter, kiln_winograd_kind kind) {
  if (filter->dtype != KILN_I8) return true;
  int64_t most = (INT32_MAX >> kiln_winograd_form(kind, KILN_I8).shift) / UINT8_MAX;
  if (kiln_tensor_count(filter) / filter->extents[3] * -INT8_MIN <= most) return true;
  for (int64_t output = 0; output < filter->extents[3]; output++) {
    if (sum_magnitudes(filter, output) > most) return false;
  }
  return true;
}

/* One way to run a convolution. The direct one has no outputs in its kind. */
typedef struct candidate {
  const kiln_node *convolution;
  const arithmetic *costs;
  kiln_winograd_kind kind;
  kiln_shape tiles;     /* [N, spatial..] */
  kiln_integers pieces; /* Of the filter, along each spatial axis. */
  int64_t points;
  int64_t depth;
  int64_t columns;
} candidate;

static candidate describe(const kiln_node *convolution, const arithmetic *costs,
                          kiln_winograd_kind kind) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  int last = filter->rank - 1;
  candidate way = {convolution,
                   costs,
                   kind,
                   convolution->results[0].type.shape,
                   .points = kind.outputs > 0 ? kiln_winograd_points(kind) : 1,
                   .depth = filter->extents[last - 1],
                   .columns = filter->extents[last]};
  way.tiles.rank = last;
  for (int axis = 1; axis < last; axis++) {
    int64_t pieces = filter->extents[axis - 1];
    if (kind.outputs > 0 && (kind.line_axis == 0 || kind.line_axis == axis)) {
      int64_t dilation = convolution->attributes->dilations.items[axis - 1];
      const kiln_size *spans = kiln_size_ceil_over(way.tiles.sizes[axis], kind.outputs * dilation);
      way.tiles.sizes[axis] = kiln_size_times(spans, dilation);
      pieces = kiln_ceil_divide(pieces, kind.taps);
    }
    kiln_integers_append(&way.pieces, pieces);
    way.depth *= pieces;
  }
  return way;
}

/* A batch of unknown size may well be one image. */
static double typical_tiles(const candidate *way) {
  double tiles = 1;
  for (int axis = kiln_size_is_constant(way->tiles.sizes[0], NULL) ? 0 : 1; axis < way->tiles.rank;
       axis++) {
    tiles *= (double)kiln_typical(way->tiles.sizes[axis]);
  }
  return tiles;
}

static double estimate_cycles(const candidate *way) {
  const arithmetic *costs = way->costs;
  bool is_direct = way->kind.outputs == 0;
  kiln_dtype weight =
      is_direct ? kiln_operand(way->convolution, 1)->type.dtype : costs->transformed;
  double multiply_add = is_direct ? costs->direct_multiply_add_cycles : costs->multiply_add_cycles;
  double tiles = typical_tiles(way);
  double per_weight =
      fmax(tiles * multiply_add, (double)kiln_dtype_bytes(weight) * WEIGHT_BYTE_CYCLES);
  double transformed = is_direct ? 0 : tiles * (double)(way->depth + way->columns);
  return (double)way->points * ((double)way->depth * (double)way->columns * per_weight +
                                transformed * costs->transformed_element_cycles);
}

static void consider_squares(candidate *best) {
  const kiln_node *convolution = best->convolution;
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  if (convolution->attributes->shape.rank != 2) return;
  for (int axis = 0; axis < 2; axis++) {
    if (filter->extents[axis] != KILN_WINOGRAD_TAPS ||
        convolution->attributes->strides.items[axis] != 1)
      return;
  }
  for (int outputs = KILN_WINOGRAD_SMALL_OUTPUTS; outputs <= KILN_WINOGRAD_LARGE_OUTPUTS;
       outputs *= 2) {
    candidate square =
        describe(convolution, best->costs, (kiln_winograd_kind){outputs, KILN_WINOGRAD_TAPS});
    bool is_quicker = estimate_cycles(&square) < WORTHWHILE_FRACTION * estimate_cycles(best);
    if (is_quicker && has_room(filter, square.kind)) *best = square;
  }
}

static void consider_lines(candidate *best) {
  const kiln_node *convolution = best->convolution;
  int64_t channels = kiln_dimension(kiln_operand(convolution, 1), best->tiles.rank - 1)->bounds.low;
  double fewest = WORTHWHILE_FRACTION * estimate_cycles(best);
  for (int axis = best->tiles.rank - 1; axis > 0; axis--) {
    if (convolution->attributes->strides.items[axis - 1] != 1) continue;
    for (int taps = KILN_WINOGRAD_TAPS; taps <= KILN_WINOGRAD_MAX_TAPS; taps++) {
      candidate line = describe(convolution, best->costs,
                                (kiln_winograd_kind){KILN_WINOGRAD_LARGE_OUTPUTS, taps, axis});
      if (line.depth > MOST_PIECES * channels || estimate_cycles(&line) >= fewest) continue;
      fewest = estimate_cycles(&line);
      *best = line;
    }
  }
}

/* The transforms of a large image would pass through memory. Taking one row of tiles at a time
   keeps them in cache, but reads the weights again for each. */
static bool is_better_by_rows(const candidate *way, const kiln_target *target) {
  double input_bytes =
      (double)(way->points * way->depth) * (double)kiln_dtype_bytes(way->costs->transformed);
  double sum_bytes = (double)(way->points * way->columns) * sizeof(float);
  bool is_line = way->kind.line_axis > 0;
  double columns = is_line ? LINE_ROW_TILES : (double)kiln_typical(way->tiles.sizes[2]);
  double rows = is_line ? typical_tiles(way) / columns : (double)kiln_typical(way->tiles.sizes[1]);
  return rows >= FEWEST_TILE_ROWS && columns >= FEWEST_TILE_COLUMNS &&
         input_bytes * (double)way->columns <= WEIGHT_CACHES * (double)target->level2_bytes &&
         rows * columns * (input_bytes + sum_bytes) >
             TRANSFORMED_CACHES * (double)target->level2_bytes;
}

bool kiln_goes_by_tile_rows(const kiln_node *node) {
  if (node->op == KILN_OP_DOT) node = kiln_operand(node, 1)->node;
  bool is_winograd = node->op == KILN_OP_WINOGRAD_INPUT || node->op == KILN_OP_WINOGRAD_FILTER ||
                     node->op == KILN_OP_WINOGRAD_OUTPUT;
  return is_winograd && node->attributes->axis > 0;
}

/* Their `shape` still lacks the channels. */
static kiln_attributes attributes_of(kiln_builder *builder, const candidate *way, bool is_by_rows) {
  const kiln_attributes *original = way->convolution->attributes;
  kiln_attributes attributes = {
      .window = {KILN_WINOGRAD_FIRST_PIECES, {way->kind.outputs, way->kind.taps}},
      .strides = original->strides,
      .dilations = original->dilations,
      .offsets = original->offsets,
      .shape = way->tiles,
      .axis = is_by_rows ? 2 : 0};
  if (way->kind.line_axis == 0) return attributes;
  kiln_integers_append(&attributes.axes, way->kind.line_axis);
  for (int axis = 0; axis < way->tiles.rank; axis++) {
    KILN_APPEND(&kiln_builder_module(builder)->scratch, &attributes.elements,
                way->tiles.sizes[axis]);
    if (axis > 0) kiln_integers_append(&attributes.window, way->pieces.items[axis - 1]);
  }
  const kiln_size *one = kiln_fixed_size(builder, 1);
  const kiln_size *count = kiln_shape_count(one->pool, &way->tiles);
  attributes.shape = (kiln_shape){3, {one, one, count}};
  if (is_by_rows) {
    attributes.shape.sizes[1] = kiln_size_ceil_over(count, LINE_ROW_TILES);
    attributes.shape.sizes[2] = kiln_fixed_size(builder, LINE_ROW_TILES);
  }
  return attributes;
}

static kiln_value *transform(kiln_builder *builder, kiln_op op, kiln_value *operand,
                             kiln_attributes attributes, kiln_type type) {
  kiln_shape_append(&attributes.shape, kiln_dimension(operand, kiln_rank(operand) - 1));
  kiln_node_spec spec = {op, &operand, 1, &attributes, .result_types = &type, .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

static kiln_value *build(kiln_builder *builder, const candidate *way, const kiln_target *target) {
  kiln_attributes attributes = attributes_of(builder, way, is_better_by_rows(way, target));
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  const kiln_size *groups = kiln_shape_product(pool, &attributes.shape, 0, (int)attributes.axis);
  const kiln_size *tiles = kiln_shape_product(pool, &attributes.shape, (int)attributes.axis, 3);
  const kiln_size *points = kiln_fixed_size(builder, way->points);
  const kiln_size *depth = kiln_fixed_size(builder, way->depth);
  kiln_type inputs = {way->costs->transformed, {4, {groups, points, tiles, depth}}};
  kiln_type weights = {
      inputs.dtype,
      {4, {kiln_fixed_size(builder, 1), points, depth, kiln_fixed_size(builder, way->columns)}}};
  const kiln_node *convolution = way->convolution;
  kiln_value *left =
      transform(builder, KILN_OP_WINOGRAD_INPUT, input_of(convolution), attributes, inputs);
  kiln_value *right = transform(builder, KILN_OP_WINOGRAD_FILTER, kiln_operand(convolution, 1),
                                attributes, weights);
  kiln_type result = convolution->results[0].type;
  return transform(builder, KILN_OP_WINOGRAD_OUTPUT, kiln_dot(builder, left, right, result.dtype),
                   attributes, result);
}

kiln_value *kiln_rewrite_as_winograd(kiln_builder *builder, const kiln_node *convolution,
                                     const kiln_target *target) {
  const arithmetic *costs = arithmetic_of(convolution, target);
  if (costs == NULL || !is_eligible(convolution)) return NULL;
  candidate best = describe(convolution, costs, (kiln_winograd_kind){0});
  consider_squares(&best);
  if (best.kind.outputs == 0 && costs == &ON_FLOATS) consider_lines(&best);
  return best.kind.outputs == 0 || kiln_is_pruned(convolution) ? NULL
                                                               : build(builder, &best, target);
}
