#include "import/tensorflow/pooling.h"

#include "import/tensorflow/groups.h"
#include "import/tensorflow/indexing.h"

typedef struct picks {
  kiln_value *table;
  kiln_value *rows;    /* A vector. */
  kiln_value *weights; /* A vector, or NULL. */
} picks;

static bool gathers_rows(const kiln_value *value) {
  const kiln_node *node = value->node;
  return node->op == KILN_OP_GATHER && node->operands.count == 2 && node->attributes->axis == 0 &&
         node->attributes->from_start && kiln_rank(kiln_operand(node, 1)) == 1;
}

static bool has_rows_like(const kiln_value *value, const kiln_value *other) {
  bool is_alike = kiln_rank(value) == kiln_rank(other);
  for (int axis = 1; is_alike && axis < kiln_rank(value); axis++) {
    is_alike = kiln_dimension(value, axis) == kiln_dimension(other, axis);
  }
  return is_alike;
}

static bool has_one_element_in_a_row(const kiln_value *value, int rank) {
  bool has_one = kiln_rank(value) == rank;
  for (int axis = 1; has_one && axis < rank; axis++) {
    has_one = kiln_size_is(kiln_dimension(value, axis), 1);
  }
  return has_one;
}

/* Factors whose counts of rows are not known to be equal come through broadcasts. */
static kiln_value *factor_of(const kiln_node *product, int position) {
  kiln_value *factor = kiln_operand(product, position);
  return factor->node->op == KILN_OP_BROADCAST ? kiln_operand(factor->node, 0) : factor;
}

/* Rows that no gather gave are their own table. */
static picks picks_of(kiln_builder *builder, kiln_value *rows) {
  const kiln_node *node = rows->node;
  if (gathers_rows(rows)) return (picks){kiln_operand(node, 0), kiln_operand(node, 1)};
  kiln_shape each_row = {1, {kiln_dimension(rows, 0)}};
  for (int i = 0; node->op == KILN_OP_MUL && i < 2; i++) {
    kiln_value *gathered = factor_of(node, i);
    kiln_value *weights = factor_of(node, 1 - i);
    if (!gathers_rows(gathered) || !has_rows_like(gathered, rows) ||
        !has_one_element_in_a_row(weights, kiln_rank(rows))) {
      continue;
    }
    picks found = picks_of(builder, gathered);
    found.weights = kiln_flatten(builder, weights);
    return found;
  }
  return (picks){rows, kiln_iota(builder, KILN_I64, &each_row, 0)};
}

/* TensorFlow first looks up each distinct number once, which saves nothing in one process. */
static picks without_unique(const tf_importer *importer, picks given) {
  if (!gathers_rows(given.table)) return given;
  const kiln_node *first = given.table->node;
  kiln_value *numbers = tf_before_unique(importer, kiln_operand(first, 1), given.rows);
  return numbers == NULL ? given : (picks){kiln_operand(first, 0), numbers, given.weights};
}

tf_segment_sums tf_pool_rows(tf_call *call, kiln_value *rows, kiln_value *segments,
                             const kiln_size *count) {
  kiln_builder *builder = call->builder;
  int rank = kiln_rank(rows);
  kiln_shape each_row = {1, {kiln_dimension(rows, kiln_axis(0, rank))}};
  tf_expect_room(builder, count, each_row.sizes[0]);
  picks found = without_unique(call->importer, picks_of(builder, rows));
  kiln_value *operands[] = {
      kiln_merge_axes(builder, found.table, 1, rank),
      kiln_broadcast(builder, kiln_cast(builder, found.rows, KILN_I64), &each_row),
      kiln_cast(builder, segments, KILN_I64),
      found.weights == NULL ? NULL : kiln_broadcast(builder, found.weights, &each_row),
  };
  kiln_attributes attributes = {.shape = {1, {count}}};
  int operand_count = KILN_COUNT_OF(operands) - (found.weights == NULL);
  kiln_node *node = kiln_build_node(
      builder, &(kiln_node_spec){KILN_OP_POOL_ROWS, operands, operand_count, &attributes});
  kiln_shape shape = kiln_shape_splice(&rows->type.shape, 0, 1, &attributes.shape);
  return (tf_segment_sums){kiln_reshape(builder, &node->results[1], &shape),
                           kiln_along_axis(builder, &node->results[0], 0, rank)};
}
