/* A large reduction may have too few rows for threads or a pipeline, as the sum of a vector has, or
   the pooling of a whole image. It is then done as two reductions, of which the first leaves rows.
 */
#include "graph/primitives.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"

enum {
  FEW_ROWS = 8,
  SHORTEST_ROW = 16,
  FEWEST_SPLIT_ELEMENTS = 16384,
  CHUNK_ELEMENTS = 4096,
  /* The hardware's prefetcher follows this many streams of memory. */
  FEWEST_CHUNK_ROWS = 32,
};

static kiln_integers axes_that_fold(const kiln_node *reduce) {
  kiln_integers axes = {0};
  for (int i = 0; i < reduce->attributes->axes.count; i++) {
    int64_t axis = reduce->attributes->axes.items[i];
    if (!kiln_size_is(kiln_dimension(kiln_operand(reduce, 0), axis), 1)) {
      kiln_integers_append(&axes, axis);
    }
  }
  return axes;
}

static bool has_few_rows(kiln_size_pool *pool, const kiln_shape *shape, int rank) {
  if (rank == 0) return true;
  int64_t rows_per_example = kiln_size_guess(kiln_shape_product(pool, shape, 1, rank));
  return (double)kiln_batch_guess(shape->sizes[0]) * (double)rows_per_example < FEW_ROWS;
}

static kiln_value *reduce_chunks(kiln_builder *builder, const kiln_node *reduce, int axis) {
  kiln_value *operand = kiln_operand(reduce, 0);
  kiln_type type = operand->type;
  int64_t row_elements = kiln_size_guess(
      kiln_shape_product(kiln_builder_sizes(builder), &type.shape, axis + 1, type.shape.rank));
  if (row_elements == 0) return NULL;
  int64_t chunk = FEWEST_CHUNK_ROWS;
  while (chunk * row_elements < CHUNK_ELEMENTS) {
    chunk *= 2;
  }
  int64_t extent;
  bool is_long = kiln_size_is_constant(type.shape.sizes[axis], &extent) &&
                 extent >= KILN_MOST_UNCHUNKED_ELEMENTS / row_elements &&
                 extent >= FEW_ROWS * chunk;
  if (!is_long) return NULL;
  type.shape.sizes[axis] = kiln_size_ceil_over(type.shape.sizes[axis], chunk);
  kiln_attributes attributes = {
      .combiner = reduce->attributes->combiner, .axes = {1, {axis}}, .window = {1, {chunk}}};
  kiln_node_spec spec = {KILN_OP_REDUCE_CHUNKS, &operand,         1, &attributes,
                         .result_types = &type, .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

/* Rows that fill no vector are slow to fold. If they are the last axes, the operand can be one long
   axis in their place. Returns NULL if it cannot. */
static kiln_value *reduce_as_one_axis(kiln_builder *builder, const kiln_node *reduce, int first) {
  kiln_value *operand = kiln_operand(reduce, 0);
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  kiln_shape shape = operand->type.shape;
  const kiln_size *kept = kiln_shape_product(pool, &reduce->results->type.shape, first, shape.rank);
  const kiln_size *row = kiln_shape_product(pool, &shape, first + 1, shape.rank);
  const kiln_size *all = kiln_size_multiply(shape.sizes[first], row);
  if (!kiln_size_is(kept, 1) || row->bounds.high >= SHORTEST_ROW) return NULL;
  shape.sizes[first] = all;
  shape.rank = first + 1;
  kiln_value *whole =
      kiln_reduce(builder, reduce->attributes->combiner, kiln_reshape(builder, operand, &shape),
                  &(kiln_integers){1, {first}});
  kiln_value *chunked = kiln_prepare_reduction(builder, whole->node);
  return kiln_reshape(builder, chunked != NULL ? chunked : whole, &reduce->results->type.shape);
}

kiln_value *kiln_prepare_reduction(kiln_builder *builder, const kiln_node *reduce) {
  kiln_value *operand = kiln_operand(reduce, 0);
  const kiln_shape *shape = &operand->type.shape;
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  kiln_op combiner = reduce->attributes->combiner;
  kiln_integers axes = axes_that_fold(reduce);
  if (axes.count == 0) return NULL;
  int first = (int)axes.items[0];
  if (!has_few_rows(pool, shape, first) ||
      kiln_size_guess(kiln_shape_product(pool, shape, first, shape->rank)) <
          FEWEST_SPLIT_ELEMENTS) {
    return NULL;
  }
  kiln_value *merged = axes.count > 1 ? reduce_as_one_axis(builder, reduce, first) : NULL;
  if (merged != NULL) return merged;
  axes.items[0] = axes.items[--axes.count];
  kiln_value *rows = axes.count > 0 ? kiln_reduce(builder, combiner, operand, &axes)
                                    : reduce_chunks(builder, reduce, first);
  return rows == NULL ? NULL : kiln_reduce(builder, combiner, rows, &(kiln_integers){1, {first}});
}

static kiln_value *reduce_in_parts(kiln_builder *builder, kiln_op combiner, kiln_value *operand,
                                   int axis) {
  kiln_value *whole = kiln_reduce(builder, combiner, operand, &(kiln_integers){1, {axis}});
  kiln_value *in_parts = kiln_prepare_reduction(builder, whole->node);
  return in_parts != NULL ? in_parts : whole;
}

kiln_value *kiln_prepare_search(kiln_builder *builder, const kiln_node *search) {
  const kiln_attributes *attributes = search->attributes;
  int axis = (int)attributes->axis;
  kiln_value *operand = kiln_operand(search, 0);
  kiln_value *whole =
      kiln_reduce(builder, attributes->combiner, operand, &(kiln_integers){1, {axis}});
  kiln_value *best = kiln_prepare_reduction(builder, whole->node);
  if (best == NULL) return NULL;

  /* The best of elements that include NaN is NaN, which equals nothing. */
  kiln_value *is_nan = kiln_not(builder, kiln_equal(builder, operand, operand));
  kiln_value *wins = kiln_or(builder, kiln_equal(builder, operand, best), is_nan);
  kiln_value *positions = kiln_iota(builder, KILN_I64, &operand->type.shape, axis);
  double beaten = attributes->reverse ? 0 : (double)KILN_MAX_TENSOR_BYTES;
  kiln_value *never = kiln_number_like(builder, positions, beaten);
  return reduce_in_parts(builder, attributes->reverse ? KILN_OP_MAX : KILN_OP_MIN,
                         kiln_select(builder, wins, positions, never), axis);
}
