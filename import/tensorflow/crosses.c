/* SparseCross: for each row, a hash of every way to take one feature from each column. */
#include "base/hashes.h"
#include "import/decompose/look_up.h"
#include "import/tensorflow/rows.h"
#include "import/tensorflow/sparse.h"
#include "import/tensorflow/strings.h"

typedef struct column {
  kiln_value *features; /* Those of all rows, as u64. */
  kiln_value *lengths;  /* Of each row. A dense column has one scalar for all. */
} column;

/* A string counts as its fingerprint, and an integer as itself. */
static kiln_value *features_of(kiln_builder *builder, kiln_value *values) {
  if (values->type.dtype != KILN_I64) values = tf_fingerprints(builder, values);
  return kiln_flatten(builder, kiln_cast(builder, values, KILN_U64));
}

static void share_row_count(kiln_builder *builder, const kiln_size **row_count,
                            const kiln_size *own) {
  if (*row_count == NULL) *row_count = own;
  kiln_require(builder, own, KILN_EQUALS, *row_count, "batch sizes of crossed columns");
}

static column sparse_column(kiln_builder *builder, tf_sparse sparse, const kiln_size **row_count) {
  if (sparse.coordinates.count != 2) kiln_raise(KILN_INVALID_MODEL, "it crosses only matrices");
  share_row_count(builder, row_count, tf_sparse_size(builder, &sparse, 0));
  kiln_value *rows = sparse.coordinates.items[0];
  kiln_assert(builder, tf_ascends(builder, KILN_OP_LESS_EQUAL, rows), "the rows are out of order");
  return (column){features_of(builder, sparse.values), tf_occurrences(builder, rows, *row_count)};
}

static column dense_column(kiln_builder *builder, kiln_value *dense, const kiln_size **row_count) {
  kiln_expect_rank(dense, 2, "a dense column");
  share_row_count(builder, row_count, kiln_dimension(dense, 0));
  return (column){features_of(builder, dense),
                  kiln_size_value(builder, kiln_dimension(dense, 1), KILN_I64)};
}

/* The rows have one length if all columns are dense. */
static tf_members crosses_of_rows(kiln_builder *builder, kiln_value *lengths,
                                  const kiln_size *row_count) {
  if (kiln_rank(lengths) == 1) return tf_members_of_rows(builder, lengths);
  kiln_shape grid = {2, {row_count, kiln_value_as_size(builder, lengths, 0)}};
  return (tf_members){kiln_flatten(builder, kiln_iota(builder, KILN_I64, &grid, 0)),
                      kiln_flatten(builder, kiln_iota(builder, KILN_I64, &grid, 1))};
}

/* A cross's place in its row has a digit for each column. This takes off the lowest, and gives the
   feature that it names. */
static kiln_value *take_feature(kiln_builder *builder, const column *source, tf_members *crosses) {
  kiln_value *length = source->lengths;
  kiln_value *start = NULL;
  if (kiln_rank(length) == 0) {
    start = kiln_mul(builder, crosses->rows, length);
  } else {
    start = tf_pick(builder, tf_row_starts(builder, length), crosses->rows);
    length = tf_pick(builder, length, crosses->rows);
  }
  kiln_value *digit = kiln_rem(builder, crosses->places, length);
  crosses->places = kiln_div(builder, crosses->places, length);
  return tf_pick(builder, source->features, kiln_add(builder, start, digit));
}

static kiln_value *fold_high_bits(kiln_builder *builder, kiln_value *x) {
  enum { SHIFT = 47 };
  return kiln_xor(builder, x, kiln_with_word(builder, KILN_OP_SHIFT_RIGHT, x, SHIFT));
}

static kiln_value *spread(kiln_builder *builder, kiln_value *x) {
  return kiln_with_word(builder, KILN_OP_MUL, x, KILN_MURMUR_FACTOR);
}

static kiln_value *scramble(kiln_builder *builder, kiln_value *x) {
  return spread(builder, fold_high_bits(builder, spread(builder, x)));
}

/* TensorFlow's FingerprintCat64. */
static kiln_value *extend_hash(kiln_builder *builder, kiln_value *hash, kiln_value *feature) {
  hash = kiln_with_word(builder, KILN_OP_XOR, hash, KILN_MURMUR_FACTOR);
  hash = kiln_xor(builder, hash, scramble(builder, feature));
  return fold_high_bits(builder, scramble(builder, hash));
}

static kiln_value *hash_crosses(tf_call *call, const column *columns, int count,
                                tf_members crosses) {
  kiln_builder *builder = call->builder;
  kiln_value **features = KILN_NEW_ARRAY(call->importer->arena, kiln_value *, count);
  for (int i = count - 1; i >= 0; i--) {
    features[i] = take_feature(builder, &columns[i], &crosses);
  }
  kiln_scalar key = {.integer = tf_integer(call, "hash_key", 0)};
  kiln_value *hash = kiln_scalar_constant(builder, KILN_U64, key);
  for (int i = 0; i < count; i++) {
    hash = extend_hash(builder, hash, features[i]);
  }
  int64_t bucket_count = tf_integer(call, "num_buckets", 0);
  return tf_buckets(builder, hash, bucket_count == 0 ? INT64_MAX : bucket_count);
}

/* The inputs are the indices of all sparse columns, their values, their extents, and then the dense
   columns. */
static kiln_value *import_cross(tf_call *call) {
  kiln_builder *builder = call->builder;
  if (!tf_truth(call, "hashed_output", false)) {
    kiln_raise(KILN_UNSUPPORTED, "a cross must be hashed, since strings cannot be joined");
  }
  int sparse_count = tf_output_count(call, "N");
  int count = call->inputs.count - 2 * sparse_count;
  if (count < 1 || count < sparse_count) kiln_raise(KILN_INVALID_MODEL, "it has too few inputs");
  column *columns = KILN_NEW_ARRAY(call->importer->arena, column, count);
  const kiln_size *row_count = NULL;
  kiln_value *lengths = kiln_index_constant(builder, 1);
  for (int i = 0; i < count; i++) {
    int last_input = 2 * sparse_count + i;
    columns[i] =
        i < sparse_count
            ? sparse_column(builder, tf_sparse_input(call, i, sparse_count + i, last_input),
                            &row_count)
            : dense_column(builder, tf_input(call, last_input), &row_count);
    lengths = kiln_mul(builder, lengths, columns[i].lengths);
  }
  tf_members crosses = crosses_of_rows(builder, lengths, row_count);
  tf_give(call, kiln_stack(builder, (kiln_value *[]){crosses.rows, crosses.places}, 2, 1));
  tf_give(call, hash_crosses(call, columns, count, crosses));

  /* A batch without rows has no columns either. */
  kiln_value *rows = kiln_size_value(builder, row_count, KILN_I64);
  kiln_value *width =
      kiln_rank(lengths) == 1
          ? tf_longest(builder, lengths)
          : kiln_mul(builder, lengths, kiln_with_number(builder, KILN_OP_MIN, rows, 1));
  return kiln_stack(builder, (kiln_value *[]){rows, width}, 2, 0);
}

const tf_op tf_cross_ops[] = {
    {"SparseCross", import_cross, .outputs = "output_indices output_values output_shape"},
    {0},
};
