#include "import/common/ragged.h"

#include "import/common/shapes.h"

static const kiln_integers first_axis = {1, {0}};
static const kiln_integers second_axis = {1, {1}};

kiln_shape kiln_shared_sizes(const kiln_shape *first, const kiln_shape *second) {
  kiln_shape shared = *first;
  for (int axis = 0; axis < shared.rank; axis++) {
    if (first->sizes[axis] != second->sizes[axis]) shared.sizes[axis] = NULL;
  }
  return shared;
}

/* Offsets */

static kiln_value *running_total(kiln_builder *builder, kiln_value *vector) {
  return kiln_build(builder, KILN_OP_SCAN, &vector, 1, &(kiln_attributes){.combiner = KILN_OP_ADD});
}

static kiln_value *total(kiln_builder *builder, kiln_value *vector) {
  return kiln_as_scalar(builder, kiln_reduce(builder, KILN_OP_ADD, vector, &first_axis));
}

static kiln_value *pick(kiln_builder *builder, kiln_value *table, kiln_value *positions) {
  return kiln_gather(builder, table, &positions, 1, 0);
}

static kiln_value *element_counts(kiln_builder *builder, kiln_value *shapes) {
  return kiln_flatten(builder, kiln_reduce(builder, KILN_OP_MUL, shapes, &second_axis));
}

static kiln_value *rows_between(kiln_builder *builder, kiln_value *value, const kiln_size *begin,
                                const kiln_size *end) {
  return kiln_slice_axis(builder, value, 0, begin, kiln_size_subtract(end, begin), 1);
}

/* How many elements the first `count` items have. */
static const kiln_size *elements_before(kiln_builder *builder, const kiln_ragged *list,
                                        const kiln_size *count) {
  if (count == kiln_ragged_length(list)) return kiln_dimension(list->elements, 0);
  kiln_value *shapes = rows_between(builder, list->shapes, kiln_fixed_size(builder, 0), count);
  return kiln_value_as_size(builder, total(builder, element_counts(builder, shapes)), 0);
}

/* A tensor is cut into parts along an axis. For each of its positions up to and on that axis, this
   gives the position of the same row among those of the parts, when they lie one after another. */
static kiln_value *rows_in_parts(kiln_builder *builder, const kiln_shape *whole, int axis,
                                 kiln_value *lengths) {
  const kiln_size *size = whole->sizes[axis];
  const kiln_size *outer = kiln_shape_product(kiln_builder_sizes(builder), whole, 0, axis);
  kiln_value *ends = running_total(builder, lengths);

  /* A position's part is the number of parts that end at or before it. */
  kiln_value *marks = kiln_zeros(builder, KILN_I64, &(kiln_shape){1, {kiln_size_plus(size, 1)}});
  kiln_value *ones = kiln_broadcast(builder, kiln_index_constant(builder, 1), &ends->type.shape);
  marks = kiln_scatter(builder, marks, ones, &ends, 1, 0, KILN_OP_ADD);
  kiln_value *parts =
      running_total(builder, rows_between(builder, marks, kiln_fixed_size(builder, 0), size));

  kiln_value *length = pick(builder, lengths, parts);
  kiln_value *start = kiln_sub(builder, pick(builder, ends, parts), length);
  kiln_value *first_row = kiln_mul(builder, start, kiln_size_value(builder, outer, KILN_I64));
  kiln_value *in_part = kiln_sub(builder, kiln_positions(builder, KILN_I64, size, 0, 1), start);
  kiln_value *earlier = kiln_mul(builder, kiln_positions(builder, KILN_I64, outer, 0, 2), length);
  return kiln_flatten(builder, kiln_add(builder, kiln_add(builder, first_row, in_part), earlier));
}

/* The elements of a tensor of this shape, with a row for each position up to and on `axis`. */
static kiln_value *as_rows(kiln_builder *builder, kiln_value *value, const kiln_shape *shape,
                           int axis) {
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  kiln_shape matrix = {2,
                       {kiln_shape_product(sizes, shape, 0, axis + 1),
                        kiln_shape_product(sizes, shape, axis + 1, shape->rank)}};
  return kiln_reshape(builder, value, &matrix);
}

/* Making lists */

static kiln_value *repeated_shape(kiln_builder *builder, const kiln_shape *shape,
                                  const kiln_size *count) {
  kiln_shape table = {2, {count, kiln_fixed_size(builder, shape->rank)}};
  kiln_value *row = kiln_insert_axis(builder, kiln_shape_value(builder, shape), 0);
  return kiln_broadcast(builder, row, &table);
}

kiln_ragged kiln_ragged_empty(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *known) {
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  kiln_shape table = {2, {zero, kiln_fixed_size(builder, known->rank)}};
  return (kiln_ragged){kiln_zeros(builder, dtype, &(kiln_shape){1, {zero}}),
                       kiln_zeros(builder, KILN_I64, &table), *known};
}

void kiln_expect_item_rank(int rank, int expected) {
  if (rank == expected) return;
  kiln_raise(KILN_UNSUPPORTED, "the items of this sequence must have one rank, but have %d and %d",
             expected, rank);
}

kiln_ragged kiln_ragged_of_items(kiln_builder *builder, const kiln_value_list *items) {
  kiln_value_list elements = {0};
  kiln_value_list shapes = {0};
  kiln_shape known = items->items[0]->type.shape;
  for (int i = 0; i < items->count; i++) {
    kiln_value *item = items->items[i];
    kiln_expect_item_rank(kiln_rank(item), known.rank);
    known = kiln_shared_sizes(&known, &item->type.shape);
    KILN_APPEND(kiln_scratch(builder), &elements, kiln_flatten(builder, item));
    KILN_APPEND(kiln_scratch(builder), &shapes, kiln_shape_value(builder, &item->type.shape));
  }
  return (kiln_ragged){kiln_join(builder, elements.items, elements.count, 0),
                       kiln_stack(builder, shapes.items, shapes.count, 0), known};
}

kiln_ragged kiln_ragged_of_stack(kiln_builder *builder, kiln_value *stack) {
  kiln_shape item = kiln_shape_splice(&stack->type.shape, 0, 1, &(kiln_shape){0});
  return (kiln_ragged){kiln_flatten(builder, stack),
                       repeated_shape(builder, &item, kiln_dimension(stack, 0)), item};
}

static void assert_not_negative(kiln_builder *builder, kiln_value *sizes, const char *message) {
  kiln_assert(builder, kiln_less_equal(builder, kiln_index_constant(builder, 0), sizes), message);
}

static void assert_total(kiln_builder *builder, kiln_value *counts, const kiln_size *expected,
                         const char *message) {
  kiln_value *target = kiln_size_value(builder, expected, KILN_I64);
  kiln_assert(builder, kiln_equal(builder, total(builder, counts), target), message);
}

/* A row of bools that holds on one axis of an item. */
static kiln_value *is_axis(kiln_builder *builder, int axis, int rank) {
  kiln_value *axes = kiln_positions(builder, KILN_I64, kiln_fixed_size(builder, rank), 1, 2);
  return kiln_equal(builder, axes, kiln_index_constant(builder, axis));
}

kiln_ragged kiln_ragged_split(kiln_builder *builder, kiln_value *value, int axis,
                              kiln_value *lengths) {
  const kiln_shape *whole = &value->type.shape;
  lengths = kiln_cast(builder, lengths, KILN_I64);
  assert_not_negative(builder, lengths, "the length of a part is negative");
  assert_total(builder, lengths, whole->sizes[axis], "the parts do not add up to the axis");
  kiln_value *shapes = kiln_select(builder, is_axis(builder, axis, whole->rank),
                                   kiln_insert_axis(builder, lengths, 1),
                                   repeated_shape(builder, whole, kiln_dimension(lengths, 0)));
  kiln_value *rows = as_rows(builder, value, whole, axis);
  if (axis > 0) {
    kiln_value *places = rows_in_parts(builder, whole, axis, lengths);
    rows = kiln_scatter(builder, rows, rows, &places, 1, 0, KILN_NO_OP);
  }
  kiln_ragged parts = {kiln_flatten(builder, rows), shapes, *whole};
  parts.known.sizes[axis] = NULL;
  return parts;
}

static kiln_value *sizes_on(kiln_builder *builder, const kiln_ragged *list, int axis) {
  return kiln_entry(builder, list->shapes, 1, axis, list->known.rank);
}

static void assert_sizes_on(kiln_builder *builder, const kiln_ragged *list, int axis,
                            const kiln_size *size, const char *message) {
  kiln_value *expected = kiln_size_value(builder, size, KILN_I64);
  kiln_assert(builder, kiln_equal(builder, sizes_on(builder, list, axis), expected), message);
}

void kiln_ragged_check(kiln_builder *builder, const kiln_ragged *list) {
  assert_not_negative(builder, list->shapes, "an item of a sequence has a negative size");
  assert_total(builder, element_counts(builder, list->shapes), kiln_dimension(list->elements, 0),
               "the shapes of a sequence do not add up to its elements");
  for (int axis = 0; axis < list->known.rank; axis++) {
    if (list->known.sizes[axis] == NULL) continue;
    assert_sizes_on(builder, list, axis, list->known.sizes[axis],
                    "an item of a sequence lacks a size that the model declares");
  }
}

/* Using lists */

kiln_value *kiln_ragged_item(kiln_builder *builder, const kiln_ragged *list, kiln_value *position) {
  kiln_shape shape = kiln_value_as_shape(builder, pick(builder, list->shapes, position), 0);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (list->known.sizes[axis] != NULL) shape.sizes[axis] = list->known.sizes[axis];
  }
  kiln_value *counts = element_counts(builder, list->shapes);
  kiln_value *starts = kiln_sub(builder, running_total(builder, counts), counts);
  const kiln_size *start = kiln_value_as_size(builder, pick(builder, starts, position), 0);
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &shape);
  return kiln_reshape(builder, kiln_slice_axis(builder, list->elements, 0, start, count, 1),
                      &shape);
}

kiln_ragged kiln_ragged_splice(kiln_builder *builder, const kiln_ragged *list,
                               const kiln_size *position, int removed, kiln_value *added) {
  const kiln_size *rest = kiln_size_plus(position, removed);
  kiln_ragged middle = {.known = list->known};
  if (added != NULL) {
    kiln_expect_item_rank(kiln_rank(added), list->known.rank);
    middle = kiln_ragged_of_items(builder, &(kiln_value_list){&added, 1});
  }
  return (kiln_ragged){
      kiln_splice(builder, list->elements, elements_before(builder, list, position),
                  elements_before(builder, list, rest), middle.elements),
      kiln_splice(builder, list->shapes, position, rest, middle.shapes),
      kiln_shared_sizes(&list->known, &middle.known)};
}

/* The size that every item must have on an axis. An empty list gives 0. */
static const kiln_size *common_size(kiln_builder *builder, const kiln_ragged *list, int axis) {
  if (list->known.sizes[axis] != NULL) return list->known.sizes[axis];
  kiln_value *most = kiln_reduce(builder, KILN_OP_MAX, sizes_on(builder, list, axis), &first_axis);
  most = kiln_max(builder, most, kiln_index_constant(builder, 0));
  const kiln_size *size = kiln_value_as_size(builder, most, 0);
  assert_sizes_on(builder, list, axis, size, "the items to join differ in shape");
  return size;
}

kiln_value *kiln_ragged_concat(kiln_builder *builder, const kiln_ragged *list, int axis) {
  kiln_value *lengths = sizes_on(builder, list, axis);
  kiln_shape whole = {0};
  while (whole.rank < list->known.rank) {
    kiln_shape_append(&whole, whole.rank == axis
                                  ? kiln_value_as_size(builder, total(builder, lengths), 0)
                                  : common_size(builder, list, whole.rank));
  }
  kiln_value *rows = as_rows(builder, list->elements, &whole, axis);
  if (axis > 0) rows = pick(builder, rows, rows_in_parts(builder, &whole, axis, lengths));
  return kiln_reshape(builder, rows, &whole);
}

kiln_value *kiln_ragged_stack(kiln_builder *builder, const kiln_ragged *list) {
  kiln_shape stack = {1, {kiln_ragged_length(list)}};
  for (int axis = 0; axis < list->known.rank; axis++) {
    kiln_shape_append(&stack, common_size(builder, list, axis));
  }
  return kiln_reshape(builder, list->elements, &stack);
}
