#include "import/tensorflow/rows.h"

#include "graph/fold/constants.h"
#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/tensorflow/branches.h"
#include "import/tensorflow/indexing.h"

static const kiln_integers first_axis = {1, {0}};

kiln_value *tf_index_vector(tf_call *call, int position) {
  kiln_value *vector = tf_input(call, position);
  if (kiln_rank(vector) == 1 && kiln_dtype_is(vector->type.dtype, KILN_KIND_INTEGER)) {
    return kiln_cast(call->builder, vector, KILN_I64);
  }
  kiln_raise(KILN_INVALID_MODEL, "input %d must be a vector of integers, but is %s", position,
             kiln_type_text(call->importer->arena, &vector->type));
}

kiln_value *tf_pick(kiln_builder *builder, kiln_value *data, kiln_value *positions) {
  return tf_gather(builder, data, positions, 0, 0);
}

kiln_value *tf_provided(kiln_builder *builder, kiln_value *value, kiln_value *condition,
                        const char *message) {
  if (kiln_lies_within(condition, 1, 1)) return value;
  kiln_value *token =
      kiln_build(builder, KILN_OP_ASSERT, &condition, 1, &(kiln_attributes){message});
  return tf_guarded(builder, value, &(tf_guard){.pivots = {&token, 1}});
}

static kiln_node *counting_sort(kiln_builder *builder, kiln_value *numbers,
                                const kiln_size *count) {
  numbers = kiln_cast(builder, numbers, KILN_I64);
  tf_expect_room(builder, count, kiln_dimension(numbers, 0));
  kiln_attributes attributes = {.shape = {1, {count}}};
  return kiln_build_node(builder,
                         &(kiln_node_spec){KILN_OP_COUNTING_SORT, &numbers, 1, &attributes});
}

kiln_value *tf_occurrences(kiln_builder *builder, kiln_value *numbers, const kiln_size *count) {
  return &counting_sort(builder, numbers, count)->results[0];
}

kiln_value *tf_counting_order(kiln_builder *builder, kiln_value *numbers, const kiln_size *count) {
  return &counting_sort(builder, numbers, count)->results[1];
}

kiln_value *tf_sorting_order(kiln_builder *builder, kiln_value *keys) {
  return &kiln_top_k(builder, keys, 0, kiln_dimension(keys, 0), false)->results[1];
}

kiln_value *tf_ascends(kiln_builder *builder, kiln_op relation, kiln_value *vector) {
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  const kiln_size *count = kiln_dimension(vector, 0);
  const kiln_size *second = kiln_size_min(count, kiln_fixed_size(builder, 1));
  const kiln_size *pairs = kiln_size_subtract(count, second);
  return kiln_binary(builder, relation, kiln_slice_axis(builder, vector, 0, zero, pairs, 1),
                     kiln_slice_axis(builder, vector, 0, second, pairs, 1));
}

static kiln_value *running_sum(kiln_builder *builder, kiln_value *vector) {
  return kiln_accumulate(builder, KILN_OP_ADD, vector, 0, false, false);
}

kiln_value *tf_row_starts(kiln_builder *builder, kiln_value *lengths) {
  return kiln_sub(builder, running_sum(builder, lengths), lengths);
}

/* An element's row is the number of rows that end at it or before it. */
tf_members tf_members_of_rows(kiln_builder *builder, kiln_value *lengths) {
  kiln_value *is_valid = kiln_less_equal(builder, kiln_index_constant(builder, 0), lengths);
  lengths = tf_provided(builder, lengths, is_valid, "a length is negative");
  const kiln_size *total =
      kiln_value_as_size(builder, kiln_reduce(builder, KILN_OP_ADD, lengths, &first_axis), 0);
  kiln_value *ends = running_sum(builder, lengths);
  kiln_value *ending = tf_occurrences(builder, ends, kiln_size_plus(total, 1));
  kiln_value *rows = running_sum(
      builder, kiln_slice_axis(builder, ending, 0, kiln_fixed_size(builder, 0), total, 1));
  kiln_value *starts = tf_pick(builder, kiln_sub(builder, ends, lengths), rows);
  return (tf_members){rows,
                      kiln_sub(builder, kiln_positions(builder, KILN_I64, total, 0, 1), starts)};
}

kiln_value *tf_longest(kiln_builder *builder, kiln_value *lengths) {
  kiln_value *greatest = kiln_reduce(builder, KILN_OP_MAX, lengths, &first_axis);
  return kiln_relu(builder, kiln_as_scalar(builder, greatest));
}
