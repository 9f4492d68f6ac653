#include "import/decompose/products.h"

#include <ctype.h>

#include "base/integer.h"

kiln_value *kiln_matmul(kiln_builder *builder, kiln_value *left, kiln_value *right,
                        kiln_dtype dtype) {
  if (kiln_rank(left) == 0 || kiln_rank(right) == 0) {
    kiln_raise(KILN_INVALID_MODEL, "a matrix product does not take scalars");
  }
  kiln_value *rows = kiln_raise_rank(builder, left, 2);
  kiln_value *columns = kiln_rank(right) == 1 ? kiln_insert_axis(builder, right, 1) : right;
  kiln_value *product = kiln_dot(builder, rows, columns, dtype);
  kiln_integers added = {0};
  if (kiln_rank(left) == 1) kiln_integers_append(&added, kiln_rank(product) - 2);
  if (kiln_rank(right) == 1) kiln_integers_append(&added, kiln_rank(product) - 1);
  return kiln_squeeze(builder, product, &added);
}

kiln_value *kiln_transpose_matrices(kiln_builder *builder, kiln_value *value) {
  int rank = kiln_rank(value);
  return kiln_move_axis(builder, value, kiln_axis(-2, rank), rank - 1);
}

/* Einsum. A label is a letter, or for an axis of the ellipsis its negative distance from the end.
 */

typedef struct labelled {
  kiln_value *value;
  kiln_integers labels;
} labelled;

static int position_of(const kiln_integers *labels, int64_t label) {
  int position = 0;
  while (position < labels->count && labels->items[position] != label) {
    position++;
  }
  return position;
}

static _Noreturn void refuse_equation(const char *equation, const char *problem) {
  kiln_raise(KILN_INVALID_MODEL, "the equation \"%s\" %s", equation, problem);
}

/* Reads up to the first character that is no part of a term. */
static kiln_integers read_term(const char **cursor, int ellipsis_rank) {
  kiln_integers labels = {0};
  for (;; ++*cursor) {
    if (isalpha((unsigned char)**cursor)) {
      kiln_integers_append(&labels, **cursor);
    } else if (strncmp(*cursor, "...", strlen("...")) == 0) {
      *cursor += strlen("...") - 1;
      for (int label = -ellipsis_rank; label < 0; label++) {
        kiln_integers_append(&labels, label);
      }
    } else if (**cursor != ' ') {
      return labels;
    }
  }
}

static int occurrences(const labelled *terms, int count, int64_t label) {
  int found = 0;
  for (int i = 0; i < count; i++) {
    for (int axis = 0; axis < terms[i].labels.count; axis++) {
      found += terms[i].labels.items[axis] == label;
    }
  }
  return found;
}

/* The ellipsis, then the letters that occur once, in alphabetical order. */
static kiln_integers implicit_result(const labelled *terms, int count, int ellipsis_rank) {
  kiln_integers labels = kiln_axis_range(-ellipsis_rank, 0);
  for (int letter = 'A'; letter <= 'z'; letter++) {
    if (occurrences(terms, count, letter) == 1) kiln_integers_append(&labels, letter);
  }
  return labels;
}

/* Labels each of the `count` terms, and one more for the result. */
static void read_equation(const char *equation, labelled *terms, int count) {
  const char *cursor = equation;
  int widest_ellipsis = 0;
  for (int i = 0; i < count; i++) {
    if (i > 0 && *cursor++ != ',') refuse_equation(equation, "has too few terms");
    const char *start = cursor;
    int ellipsis_rank = kiln_rank(terms[i].value) - read_term(&cursor, 0).count;
    terms[i].labels = read_term(&start, ellipsis_rank);
    if (terms[i].labels.count != kiln_rank(terms[i].value)) {
      refuse_equation(equation, "does not fit the ranks of its operands");
    }
    widest_ellipsis = (int)kiln_larger(widest_ellipsis, ellipsis_rank);
  }
  if (strncmp(cursor, "->", strlen("->")) == 0) {
    cursor += strlen("->");
    terms[count].labels = read_term(&cursor, widest_ellipsis);
  } else {
    terms[count].labels = implicit_result(terms, count, widest_ellipsis);
  }
  if (*cursor != '\0') refuse_equation(equation, "has too many terms, or a stray character");
  for (int axis = 0; axis < terms[count].labels.count; axis++) {
    int64_t label = terms[count].labels.items[axis];
    if (occurrences(terms, count, label) == 0 || occurrences(&terms[count], 1, label) > 1) {
      refuse_equation(equation, "has an unknown or repeated letter in its result");
    }
  }
}

static kiln_value *arranged(kiln_builder *builder, const labelled *term,
                            const kiln_integers *order) {
  kiln_integers axes = {0};
  for (int i = 0; i < order->count; i++) {
    kiln_integers_append(&axes, position_of(&term->labels, order->items[i]));
  }
  return kiln_transpose(builder, term->value, &axes);
}

static kiln_integers without_axes(const kiln_integers *labels, const kiln_integers *axes) {
  kiln_integers kept = {0};
  for (int axis = 0; axis < labels->count; axis++) {
    if (!kiln_integers_contain(axes, axis)) kiln_integers_append(&kept, labels->items[axis]);
  }
  return kept;
}

static void take_diagonals(kiln_builder *builder, labelled *term) {
  for (int axis = term->labels.count - 1; axis > 0; axis--) {
    int first = position_of(&term->labels, term->labels.items[axis]);
    if (first == axis) continue;
    const kiln_size *size = kiln_dimension(term->value, axis);
    kiln_require(builder, kiln_dimension(term->value, first), KILN_EQUALS, size,
                 "sides of a diagonal");
    kiln_value *steps = kiln_positions(builder, KILN_I64, size, 0, 1);
    kiln_value *paired = kiln_move_axis(builder, term->value, axis, first + 1);
    term->value = kiln_gather(builder, paired, (kiln_value *[]){steps, steps}, 2, first);
    term->labels = without_axes(&term->labels, &(kiln_integers){1, {axis}});
  }
}

/* Sums over the labels that none of the `count` terms has but this one. */
static void sum_lone_axes(kiln_builder *builder, labelled *term, const labelled *terms, int count) {
  kiln_integers lone = {0};
  for (int axis = 0; axis < term->labels.count; axis++) {
    if (occurrences(terms, count, term->labels.items[axis]) == 1) kiln_integers_append(&lone, axis);
  }
  term->value = kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_ADD, term->value, &lone), &lone);
  term->labels = without_axes(&term->labels, &lone);
}

static kiln_integers chained(const kiln_integers *first, const kiln_integers *second,
                             const kiln_integers *third) {
  kiln_integers all = *first;
  for (int i = 0; i < second->count + third->count; i++) {
    kiln_integers_append(&all,
                         i < second->count ? second->items[i] : third->items[i - second->count]);
  }
  return all;
}

/* The labels of a pair of terms, by the part that they play in a dot. */
typedef struct roles {
  kiln_integers batch;
  kiln_integers rows;
  kiln_integers summed;
  kiln_integers columns;
} roles;

static roles find_roles(const labelled *left, const labelled *right, int later_count) {
  roles found = {0};
  for (int axis = 0; axis < left->labels.count; axis++) {
    int64_t label = left->labels.items[axis];
    kiln_integers *role = &found.rows;
    if (kiln_integers_contain(&right->labels, label)) {
      role = occurrences(right + 1, later_count, label) > 0 ? &found.batch : &found.summed;
    }
    kiln_integers_append(role, label);
  }
  for (int axis = 0; axis < right->labels.count; axis++) {
    int64_t label = right->labels.items[axis];
    if (!kiln_integers_contain(&left->labels, label)) kiln_integers_append(&found.columns, label);
  }
  return found;
}

static const kiln_size *size_of(const labelled *term, int64_t label) {
  return kiln_dimension(term->value, position_of(&term->labels, label));
}

/* A summed axis of size 1 stands for the other term's size. */
static void stretch_summed(kiln_builder *builder, labelled *term, const labelled *other,
                           const kiln_integers *summed) {
  kiln_shape shape = term->value->type.shape;
  for (int i = 0; i < summed->count; i++) {
    const kiln_size **size = &shape.sizes[position_of(&term->labels, summed->items[i])];
    if (kiln_size_is(*size, 1)) *size = size_of(other, summed->items[i]);
  }
  term->value = kiln_broadcast(builder, term->value, &shape);
}

static kiln_value *as_matrices(kiln_builder *builder, const labelled *term,
                               const kiln_integers *batch, const kiln_integers *rows,
                               const kiln_integers *columns) {
  kiln_integers order = chained(batch, rows, columns);
  int middle = batch->count + rows->count;
  kiln_value *value =
      kiln_merge_axes(builder, arranged(builder, term, &order), middle, order.count);
  return kiln_merge_axes(builder, value, batch->count, middle);
}

/* `later_count` terms follow `right`, with the result as the last. */
static labelled contract(kiln_builder *builder, labelled *left, labelled *right, int later_count) {
  roles role = find_roles(left, right, later_count);
  stretch_summed(builder, left, right, &role.summed);
  stretch_summed(builder, right, left, &role.summed);
  kiln_value *rows = as_matrices(builder, left, &role.batch, &role.rows, &role.summed);
  kiln_value *columns = as_matrices(builder, right, &role.batch, &role.summed, &role.columns);
  kiln_value *product = role.summed.count == 0 ? kiln_mul(builder, rows, columns)
                                               : kiln_dot(builder, rows, columns, rows->type.dtype);
  kiln_shape shape = product->type.shape;
  shape.rank = role.batch.count;
  for (int i = 0; i < role.rows.count; i++) {
    kiln_shape_append(&shape, size_of(left, role.rows.items[i]));
  }
  for (int i = 0; i < role.columns.count; i++) {
    kiln_shape_append(&shape, size_of(right, role.columns.items[i]));
  }
  return (labelled){kiln_reshape(builder, product, &shape),
                    chained(&role.batch, &role.rows, &role.columns)};
}

kiln_value *kiln_einsum(kiln_builder *builder, const char *equation, kiln_value *const *operands,
                        int count) {
  if (count == 0) refuse_equation(equation, "has no operands");
  labelled *terms = KILN_NEW_ARRAY(kiln_scratch(builder), labelled, count + 1);
  for (int i = 0; i < count; i++) {
    terms[i].value = operands[i];
  }
  read_equation(equation, terms, count);
  for (int i = 0; i < count; i++) {
    take_diagonals(builder, &terms[i]);
    sum_lone_axes(builder, &terms[i], terms, count + 1);
  }
  for (int i = 1; i < count; i++) {
    terms[i] = contract(builder, &terms[i - 1], &terms[i], count - i);
  }
  return arranged(builder, &terms[count - 1], &terms[count].labels);
}
