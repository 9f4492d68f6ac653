/* Reductions over the rows that share a segment's number. */
#include <float.h>
#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/decompose/integer_mean.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/pooling.h"
#include "import/tensorflow/rows.h"

/* The greatest finite number of a float type. */
static double largest_float(kiln_dtype dtype) {
  if (dtype == KILN_F16) return 0x1.ffcp15;
  if (dtype == KILN_BF16) return 0x1.fep127;
  return dtype == KILN_F64 ? DBL_MAX : FLT_MAX;
}

/* Each segment starts as `empty`. Rows of a negative segment go to a spare one at the end, which is
   dropped. */
static kiln_value *fold_from(kiln_builder *builder, kiln_op combiner, kiln_scalar empty,
                             kiln_value *data, kiln_value *segments, const kiln_size *count) {
  int segment_rank = kiln_axis(kiln_rank(segments), kiln_rank(data) + 1);
  kiln_shape rows = {1, {kiln_size_plus(count, 1)}};
  kiln_shape shape = kiln_shape_splice(&data->type.shape, 0, segment_rank, &rows);
  kiln_value *start =
      kiln_broadcast(builder, kiln_scalar_constant(builder, data->type.dtype, empty), &shape);
  segments = kiln_with_number(builder, KILN_OP_MAX, tf_as_index(builder, segments), -1);
  kiln_value *folded = kiln_scatter(builder, start, data, &segments, 1, 0, combiner);
  return kiln_slice_axis(builder, folded, 0, kiln_fixed_size(builder, 0), count, 1);
}

static kiln_value *fold_segments(kiln_builder *builder, kiln_op combiner, kiln_value *data,
                                 kiln_value *segments, const kiln_size *count) {
  kiln_scalar identity = kiln_op_identity(combiner, data->type.dtype);
  return fold_from(builder, combiner, identity, data, segments, count);
}

/* An empty segment holds the combiner's identity, or the finite number that is nearest to it. */
static kiln_value *import_unsorted(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *data = tf_input(call, 0);
  kiln_value *segments = tf_as_index(builder, tf_input(call, 1));
  const kiln_size *count = tf_size(call, 2, 0);
  kiln_value *limit = kiln_size_value(builder, count, segments->type.dtype);
  kiln_assert(builder, kiln_less(builder, segments, limit), "a segment's number is out of range");
  kiln_scalar empty = kiln_op_identity(call->variant, data->type.dtype);
  if (kiln_dtype_is(data->type.dtype, KILN_KIND_FLOAT) && isinf(empty.real)) {
    empty.real = copysign(largest_float(data->type.dtype), empty.real);
  }
  return fold_from(builder, call->variant, empty, data, segments, count);
}

/* The i64 number of rows in each segment, along the first axis of `rank`. */
static kiln_value *segment_sizes(kiln_builder *builder, kiln_value *segments,
                                 const kiln_size *count, int rank) {
  kiln_value *ones =
      kiln_broadcast(builder, kiln_index_constant(builder, 1), &segments->type.shape);
  return kiln_along_axis(builder, fold_segments(builder, KILN_OP_ADD, ones, segments, count), 0,
                         rank);
}

static kiln_value *integer_means(kiln_builder *builder, kiln_value *data, kiln_value *segments,
                                 const kiln_size *count) {
  kiln_integer_parts sums = kiln_cut_integers(builder, data);
  for (int i = 0; i < sums.count; i++) {
    sums.items[i] = fold_segments(builder, KILN_OP_ADD, sums.items[i], segments, count);
  }
  return kiln_truncated_mean(builder, &sums,
                             segment_sizes(builder, segments, count, kiln_rank(data)));
}

/* The last two divide a sum by the number of its terms, and by the square root of that. */
enum { SUM = KILN_OP_ADD, MEAN = KILN_OP_DIV, ROOT_SCALED_SUM = KILN_OP_SQRT };

static void expect_sorted(kiln_builder *builder, kiln_value *segments, const kiln_size *count) {
  kiln_value *highest_so_far =
      kiln_accumulate(builder, KILN_OP_MAX, kiln_relu(builder, segments), 0, false, false);
  kiln_assert(builder, kiln_equal(builder, segments, highest_so_far),
              "the segments' numbers are negative, or not sorted");
  kiln_assert(builder,
              kiln_less(builder, segments, kiln_size_value(builder, count, segments->type.dtype)),
              "a segment's number is out of range");
}

/* A sum of any of the three kinds. An empty segment holds 0. */
static kiln_value *sum_sorted(tf_call *call, kiln_value *data, kiln_value *segments,
                              const kiln_size *count) {
  kiln_builder *builder = call->builder;
  tf_segment_sums pooled;
  if (data->type.dtype == KILN_F32) {
    pooled = tf_pool_rows(call, data, segments, count);
  } else {
    expect_sorted(builder, segments, count);
    if (call->variant == MEAN && kiln_dtype_is(data->type.dtype, KILN_KIND_INTEGER)) {
      return integer_means(builder, data, segments, count);
    }
    pooled.sums = fold_segments(builder, KILN_OP_ADD, data, segments, count);
    pooled.sizes = segment_sizes(builder, segments, count, kiln_rank(data));
  }
  if (call->variant == SUM) return pooled.sums;
  kiln_value *divisor = kiln_with_number(builder, KILN_OP_MAX, pooled.sizes, 1);
  divisor = kiln_cast(builder, divisor, data->type.dtype);
  if (call->variant == ROOT_SCALED_SUM) divisor = kiln_sqrt(builder, divisor);
  return kiln_div(builder, pooled.sums, divisor);
}

/* There are as many segments as the numbers need. */
static kiln_value *import_sorted_sum(tf_call *call) {
  kiln_value *segments = tf_index_vector(call, 1);
  return sum_sorted(call, tf_input(call, 0), segments, tf_size_to_hold(call->builder, segments));
}

/* Looks its rows up in a table first. A fourth input may state the count of segments. */
static kiln_value *import_sparse_sum(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *rows = tf_pick(builder, tf_input(call, 0), tf_input(call, 1));
  kiln_value *segments = tf_index_vector(call, 2);
  const kiln_size *count =
      call->inputs.count > 3 ? tf_size(call, 3, 0) : tf_size_to_hold(builder, segments);
  return kiln_narrow(builder, sum_sorted(call, kiln_widen(builder, rows), segments, count),
                     rows->type.dtype);
}

/* Empty segments hold 0, or 1 for a product. */
static kiln_value *import_sorted(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *segments = tf_index_vector(call, 1);
  const kiln_size *count = tf_size_to_hold(builder, segments);
  expect_sorted(builder, segments, count);
  kiln_value *folded = fold_segments(builder, call->variant, tf_input(call, 0), segments, count);
  if (call->variant == KILN_OP_MUL) return folded;
  kiln_value *sizes = segment_sizes(builder, segments, count, kiln_rank(folded));
  return kiln_select(builder, kiln_is_positive(builder, sizes), folded,
                     kiln_number_like(builder, folded, 0));
}

const tf_op tf_segment_ops[] = {
    {"SegmentSum", import_sorted_sum, SUM},
    {"SegmentProd", import_sorted, KILN_OP_MUL},
    {"SegmentMin", import_sorted, KILN_OP_MIN, .widens = true},
    {"SegmentMax", import_sorted, KILN_OP_MAX, .widens = true},
    {"SegmentMean", import_sorted_sum, MEAN, .widens = true},
    {"SparseSegmentSum", import_sparse_sum, SUM},
    {"SparseSegmentSumWithNumSegments", import_sparse_sum, SUM},
    {"SparseSegmentMean", import_sparse_sum, MEAN},
    {"SparseSegmentMeanWithNumSegments", import_sparse_sum, MEAN},
    {"SparseSegmentSqrtN", import_sparse_sum, ROOT_SCALED_SUM},
    {"SparseSegmentSqrtNWithNumSegments", import_sparse_sum, ROOT_SCALED_SUM},
    {"UnsortedSegmentSum", import_unsorted, KILN_OP_ADD},
    {"UnsortedSegmentProd", import_unsorted, KILN_OP_MUL},
    {"UnsortedSegmentMin", import_unsorted, KILN_OP_MIN},
    {"UnsortedSegmentMax", import_unsorted, KILN_OP_MAX},
    {0},
};
