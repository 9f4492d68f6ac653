/* Counts of numbers, in bins or as a sparse tensor: the multi-hot and count encodings. */
#include "import/decompose/elementwise.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/ragged.h"
#include "import/tensorflow/rows.h"
#include "import/tensorflow/sparse.h"

/* How an op takes its numbers. The first counts all of them together. */
enum { FLAT, DENSE, SPARSE, RAGGED };

typedef struct tally {
  kiln_value *numbers; /* A vector of i64. */
  kiln_value *rows;    /* Of each number, or NULL if all are counted together. */
  const kiln_size *row_count;
  kiln_value *weights; /* Of each number. */
} tally;

static tally numbers_of(tf_call *call) {
  kiln_builder *builder = call->builder;
  if (call->variant == RAGGED) {
    kiln_value *lengths = tf_lengths_from_splits(builder, tf_index_vector(call, 0));
    return (tally){tf_input(call, 1), tf_members_of_rows(builder, lengths).rows,
                   kiln_dimension(lengths, 0)};
  }
  if (call->variant == SPARSE) {
    tf_sparse sparse = tf_sparse_input(call, 0, 1, 2);
    if (sparse.coordinates.count == 1) return (tally){sparse.values};
    const kiln_size *count = tf_sparse_size(builder, &sparse, 0);
    return (tally){sparse.values, tf_checked_index(builder, sparse.coordinates.items[0], count),
                   count};
  }
  kiln_value *dense = tf_input(call, 0);
  if (call->variant == FLAT || kiln_rank(dense) != 2) return (tally){dense};
  kiln_value *rows = kiln_iota(builder, KILN_I64, &dense->type.shape, 0);
  return (tally){dense, kiln_flatten(builder, rows), kiln_dimension(dense, 0)};
}

/* Weights are given for all numbers or for none, and only the run may tell which. */
static kiln_value *weights_or_ones(kiln_builder *builder, kiln_value *weights,
                                   const kiln_shape *each) {
  const kiln_size *given = kiln_dimension(weights, 0);
  const kiln_size *missing =
      kiln_size_subtract(kiln_shape_count(kiln_builder_sizes(builder), each), given);
  kiln_require(builder, kiln_size_multiply(given, missing), KILN_EQUALS,
               kiln_fixed_size(builder, 0), "there must be a weight for each number, or none");
  kiln_value *one = kiln_number_like(builder, weights, 1);
  kiln_value *parts[] = {weights, kiln_broadcast(builder, one, &(kiln_shape){1, {missing}})};
  return kiln_reshape(builder, kiln_concat(builder, parts, KILN_COUNT_OF(parts), 0), each);
}

/* The weights are the last input. They are ones if the result only tells which numbers occur. */
static tally tally_of(tf_call *call, bool is_binary) {
  kiln_builder *builder = call->builder;
  tally given = numbers_of(call);
  kiln_value *numbers = kiln_flatten(builder, kiln_cast(builder, given.numbers, KILN_I64));
  const kiln_shape *each = given.rows != NULL ? &given.rows->type.shape : &numbers->type.shape;
  given.numbers = kiln_reshape(builder, numbers, each);
  kiln_assert(builder, kiln_less_equal(builder, kiln_index_constant(builder, 0), given.numbers),
              "a bin's number is negative");
  kiln_value *weights = kiln_flatten(builder, tf_input(call, call->inputs.count - 1));
  given.weights = is_binary ? kiln_broadcast(builder, kiln_number_like(builder, weights, 1), each)
                            : weights_or_ones(builder, weights, each);
  return given;
}

/* Bins */

/* The operand of a binary op beside which stands a constant, which this gives too; else NULL. */
static kiln_value *beside_constant(const kiln_value *value, kiln_op op, kiln_value **out_constant) {
  for (int i = 0; value->node->op == op && i < 2; i++) {
    *out_constant = kiln_operand(value->node, i);
    if (kiln_literal(*out_constant) != NULL) return kiln_operand(value->node, 1 - i);
  }
  return NULL;
}

/* tf.math.bincount finds the greatest number and clamps that, even between equal bounds, which is
   how Keras fixes the width of an encoding. */
static const kiln_size *bin_count(kiln_builder *builder, kiln_value *count) {
  kiln_value *most;
  kiln_value *least;
  kiln_value *raised = beside_constant(count, KILN_OP_MIN, &most);
  if (raised != NULL && beside_constant(raised, KILN_OP_MAX, &least) != NULL &&
      kiln_holds_number(kiln_less_equal(builder, most, least), 1)) {
    count = most;
  }
  return kiln_value_as_size(builder, count, 0);
}

/* Numbers outside the bins go to a spare one at the end, which is dropped. */
static kiln_value *import_bins(tf_call *call) {
  kiln_builder *builder = call->builder;
  bool is_binary = tf_truth(call, "binary_output", false);
  tally given = tally_of(call, is_binary);
  const kiln_size *width = bin_count(builder, tf_input(call, call->inputs.count - 2));
  kiln_value *limit = kiln_size_value(builder, width, KILN_I64);
  kiln_value *bins = kiln_relu(builder, given.numbers);
  kiln_shape shape = {1, {width}};
  if (given.rows != NULL) {
    shape = (kiln_shape){2, {given.row_count, width}};
    bins = kiln_add(builder, kiln_mul(builder, given.rows, limit), bins);
  }
  const kiln_size *total = kiln_shape_count(width->pool, &shape);
  bins = kiln_select(builder, kiln_less(builder, given.numbers, limit), bins,
                     kiln_size_value(builder, total, KILN_I64));
  kiln_value *counts =
      kiln_zeros(builder, given.weights->type.dtype, &(kiln_shape){1, {kiln_size_plus(total, 1)}});
  counts =
      tf_scatter(builder, counts, given.weights, &bins, 1, is_binary ? KILN_NO_OP : KILN_OP_ADD);
  counts = kiln_slice_axis(builder, counts, 0, kiln_fixed_size(builder, 0), total, 1);
  return kiln_reshape(builder, counts, &shape);
}

/* Sparse counts */

static tally below(kiln_builder *builder, tally given, kiln_value *limit) {
  kiln_value *kept =
      kiln_flatten(builder, kiln_nonzero(builder, kiln_less(builder, given.numbers, limit)));
  given.numbers = tf_pick(builder, given.numbers, kept);
  given.weights = tf_pick(builder, given.weights, kept);
  if (given.rows != NULL) given.rows = tf_pick(builder, given.rows, kept);
  return given;
}

static kiln_value *sparse_extents(tf_call *call, const tally *given, int64_t stated_width) {
  kiln_builder *builder = call->builder;
  kiln_value *width = kiln_index_constant(builder, stated_width);
  if (stated_width < 0) {
    width = kiln_with_number(builder, KILN_OP_ADD, tf_longest(builder, given->numbers), 1);
    width =
        kiln_max(builder, width, kiln_index_constant(builder, tf_integer(call, "minlength", -1)));
  }
  if (given->rows == NULL) return kiln_flatten(builder, width);
  kiln_value *extents[] = {kiln_size_value(builder, given->row_count, KILN_I64), width};
  return kiln_stack(builder, extents, KILN_COUNT_OF(extents), 0);
}

/* Has an entry for each number that occurs in a row. */
static kiln_value *import_sparse_counts(tf_call *call) {
  kiln_builder *builder = call->builder;
  bool is_binary = tf_truth(call, "binary_output", false);
  int64_t width = tf_integer(call, "maxlength", -1);
  tally given = tally_of(call, is_binary);
  if (width >= 0) given = below(builder, given, kiln_index_constant(builder, width));
  kiln_indices coordinates = {1, {given.numbers}};
  if (given.rows != NULL) coordinates = (kiln_indices){2, {given.rows, given.numbers}};
  kiln_value *order = tf_row_major_order(builder, &coordinates);
  kiln_value *indices =
      tf_pick(builder, kiln_stack(builder, coordinates.items, coordinates.count, 1), order);
  kiln_value *first_equals = kiln_build(builder, KILN_OP_FIRST_EQUAL, &indices, 1, NULL);
  kiln_value *firsts = kiln_first_occurrences(builder, first_equals);
  kiln_value *entries = kiln_group_numbers(builder, first_equals, firsts);
  kiln_value *zeros = kiln_zeros(builder, given.weights->type.dtype, &firsts->type.shape);
  tf_give(call, tf_pick(builder, indices, firsts));
  tf_give(call, tf_scatter(builder, zeros, tf_pick(builder, given.weights, order), &entries, 1,
                           is_binary ? KILN_NO_OP : KILN_OP_ADD));
  return sparse_extents(call, &given, width);
}

#define SPARSE_OUTPUTS "output_indices output_values output_dense_shape"

const tf_op tf_count_ops[] = {
    {"Bincount", import_bins, FLAT},
    {"DenseBincount", import_bins, DENSE},
    {"SparseBincount", import_bins, SPARSE},
    {"RaggedBincount", import_bins, RAGGED},
    {"DenseCountSparseOutput", import_sparse_counts, DENSE, .outputs = SPARSE_OUTPUTS},
    {"SparseCountSparseOutput", import_sparse_counts, SPARSE, .outputs = SPARSE_OUTPUTS},
    {"RaggedCountSparseOutput", import_sparse_counts, RAGGED, .outputs = SPARSE_OUTPUTS},
    {0},
};
