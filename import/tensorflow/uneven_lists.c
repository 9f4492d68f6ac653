#include "import/tensorflow/uneven_lists.h"

#include "import/common/ragged.h"
#include "import/decompose/elementwise.h"
#include "import/tensorflow/rows.h"

/* The columns of the places. */
enum { IS_WRITTEN, START, FIRST_SIZE };

static int column_count(const kiln_value *places) {
  int64_t count = 0;
  kiln_size_is_constant(kiln_dimension(places, 1), &count);
  return (int)count;
}

static kiln_value *column_of(kiln_builder *builder, kiln_value *places, int column) {
  return kiln_entry(builder, places, 1, column, column_count(places));
}

int tf_uneven_item_rank(const tf_value *list) {
  return column_count(list->places) - FIRST_SIZE;
}

/* Writing */

/* The places of items that have one shape, but for their `first_sizes` unless that is NULL. */
static kiln_value *describe_items(kiln_builder *builder, kiln_value *starts, const kiln_shape *item,
                                  kiln_value *first_sizes) {
  kiln_value *columns[FIRST_SIZE + KILN_MAX_RANK] = {kiln_index_constant(builder, 1), starts};
  for (int axis = 0; axis < item->rank; axis++) {
    columns[FIRST_SIZE + axis] = kiln_size_value(builder, item->sizes[axis], KILN_I64);
  }
  if (first_sizes != NULL) columns[FIRST_SIZE] = first_sizes;
  for (int i = 0; i < FIRST_SIZE + item->rank; i++) {
    columns[i] = kiln_broadcast(builder, columns[i], &starts->type.shape);
  }
  return kiln_stack(builder, columns, FIRST_SIZE + item->rank, 1);
}

kiln_shape tf_shape_of_items(const kiln_value *value) {
  kiln_axis(0, kiln_rank(value));
  return kiln_shape_splice(&value->type.shape, 0, 1, &(kiln_shape){0});
}

static kiln_value *count_of(kiln_builder *builder, const kiln_shape *shape) {
  return kiln_size_value(builder, kiln_shape_count(kiln_builder_sizes(builder), shape), KILN_I64);
}

kiln_value *tf_add_uneven_items(kiln_builder *builder, tf_value *list, kiln_value *items) {
  kiln_shape item = tf_shape_of_items(items);
  kiln_expect_item_rank(item.rank, tf_uneven_item_rank(list));
  kiln_value *numbers = kiln_positions(builder, KILN_I64, kiln_dimension(items, 0), 0, 1);
  kiln_value *starts = kiln_add(builder, kiln_mul(builder, numbers, count_of(builder, &item)),
                                count_of(builder, &list->tensor->type.shape));
  kiln_value *parts[] = {list->tensor, kiln_flatten(builder, items)};
  list->tensor = kiln_concat(builder, parts, KILN_COUNT_OF(parts), 0);
  return describe_items(builder, starts, &item, NULL);
}

void tf_make_uneven(kiln_builder *builder, tf_value *list, int item_rank) {
  if (list->places != NULL) {
    kiln_expect_item_rank(item_rank, tf_uneven_item_rank(list));
    return;
  }
  kiln_value *items = list->tensor;
  const kiln_size *length = items == NULL ? list->list.length : kiln_dimension(items, 0);
  kiln_shape table = {2, {length, kiln_fixed_size(builder, FIRST_SIZE + item_rank)}};
  list->places = kiln_zeros(builder, KILN_I64, &table);
  list->tensor =
      kiln_zeros(builder, list->list.dtype, &(kiln_shape){1, {kiln_fixed_size(builder, 0)}});
  if (items != NULL) list->places = tf_add_uneven_items(builder, list, items);
}

void tf_split_into_items(kiln_builder *builder, tf_value *list, kiln_value *whole,
                         kiln_value *lengths) {
  kiln_shape row = tf_shape_of_items(whole);
  kiln_value *total = kiln_reduce(builder, KILN_OP_ADD, lengths, &(kiln_integers){1});
  kiln_value *row_count = kiln_size_value(builder, kiln_dimension(whole, 0), KILN_I64);
  kiln_value *is_valid = kiln_less_equal(builder, kiln_index_constant(builder, 0), lengths);
  kiln_assert(builder, is_valid, "a length is negative");
  kiln_assert(builder, kiln_equal(builder, total, row_count),
              "the lengths do not add up to the tensor's");
  kiln_value *starts = kiln_mul(builder, tf_row_starts(builder, lengths), count_of(builder, &row));
  list->tensor = kiln_flatten(builder, whole);
  list->places = describe_items(builder, starts, &whole->type.shape, lengths);
}

/* Reading */

static kiln_value *written_flags(kiln_builder *builder, kiln_value *places) {
  return kiln_cast(builder, column_of(builder, places, IS_WRITTEN), KILN_BOOL);
}

/* The sizes from `first_axis` on, which all written items must share. Also gives where each
   item starts, once that has been checked. */
static kiln_shape common_shape(kiln_builder *builder, kiln_value *places, const kiln_shape *stated,
                               int first_axis, kiln_value **out_starts) {
  int rank = column_count(places) - FIRST_SIZE;
  kiln_value *is_unwritten = kiln_not(builder, written_flags(builder, places));
  kiln_value *are_alike = kiln_bool_constant(builder, true);
  kiln_shape shape = {0};
  for (int axis = first_axis; axis < rank; axis++) {
    kiln_value *sizes = column_of(builder, places, FIRST_SIZE + axis);
    bool is_stated = stated->rank == rank && stated->sizes[axis]->bounds.low >= 0;
    const kiln_size *size = is_stated ? stated->sizes[axis]
                                      : kiln_value_as_size(builder, tf_longest(builder, sizes), 0);
    kiln_value *has_it = kiln_equal(builder, sizes, kiln_size_value(builder, size, KILN_I64));
    are_alike = kiln_and(builder, are_alike, kiln_or(builder, is_unwritten, has_it));
    kiln_shape_append(&shape, size);
  }
  *out_starts = tf_provided(builder, column_of(builder, places, START), are_alike,
                            "the items differ in shape");
  return shape;
}

/* The `width` elements from each of the starts on. */
static kiln_value *positions_from(kiln_builder *builder, kiln_value *starts,
                                  const kiln_shape *row) {
  const kiln_size *width = kiln_shape_count(kiln_builder_sizes(builder), row);
  return kiln_add(builder, kiln_insert_axis(builder, starts, 1),
                  kiln_positions(builder, KILN_I64, width, 1, 2));
}

static kiln_value *as_rows(kiln_builder *builder, kiln_value *matrix, const kiln_shape *row) {
  kiln_shape shape = kiln_shape_splice(&matrix->type.shape, 1, 2, row);
  return kiln_reshape(builder, matrix, &shape);
}

/* An item that was never written starts at 0. It reads the elements of one that was, which are then
   replaced, so nothing needs to copy the list. */
static kiln_value *stack_items(kiln_builder *builder, const tf_value *list, kiln_value *places,
                               const kiln_shape *stated) {
  kiln_value *starts;
  kiln_shape item = common_shape(builder, places, stated, 0, &starts);
  kiln_value *positions = positions_from(builder, starts, &item);
  kiln_value *is_written = kiln_insert_axis(builder, written_flags(builder, places), 1);
  kiln_value *elements = tf_pick(builder, list->tensor, positions);
  elements = kiln_select(builder, is_written, elements, kiln_number_like(builder, elements, 0));
  return as_rows(builder, elements, &item);
}

kiln_value *tf_stack_uneven(kiln_builder *builder, const tf_value *list, const kiln_shape *stated) {
  return stack_items(builder, list, list->places, stated);
}

kiln_value *tf_read_uneven(kiln_builder *builder, const tf_value *list, kiln_value *indices,
                           const kiln_shape *stated) {
  kiln_value *places = tf_pick(builder, list->places, indices);
  kiln_assert(builder, written_flags(builder, places), "an item has not been written");
  return stack_items(builder, list, places, stated);
}

kiln_value *tf_concat_uneven(kiln_builder *builder, const tf_value *list, const kiln_shape *stated,
                             kiln_value **out_lengths) {
  kiln_value *places = list->places;
  kiln_assert(builder, written_flags(builder, places), "an item has not been written");
  *out_lengths = column_of(builder, places, FIRST_SIZE + kiln_axis(0, tf_uneven_item_rank(list)));
  kiln_value *starts;
  kiln_shape row = common_shape(builder, places, stated, 1, &starts);
  tf_members members = tf_members_of_rows(builder, *out_lengths);
  starts = kiln_add(builder, tf_pick(builder, starts, members.rows),
                    kiln_mul(builder, members.places, count_of(builder, &row)));
  return as_rows(builder, tf_pick(builder, list->tensor, positions_from(builder, starts, &row)),
                 &row);
}
