/* `reduce` and `map`. */
#include "import/stablehlo/ops/reductions.h"

#include "import/stablehlo/ops.h"
#include "import/stablehlo/tree.h"

hlo_reduction hlo_read_reduction(const hlo_node *node, const hlo_block *body, int count) {
  kiln_builder *builder = &node->region->builder;
  hlo_reduction reduction = {.tensors = hlo_operand_range(node, 0, count),
                             .initial = hlo_operand_range(node, count, count)};
  reduction.body = hlo_read_body(node, body, 2 * count, count);
  reduction.combiner = hlo_combiner(reduction.body);
  hlo_unify_shapes(builder, reduction.tensors);
  hlo_promote(builder, reduction.body, reduction.tensors);
  hlo_promote(builder, reduction.body, reduction.initial);
  for (int i = 0; i < count; i++) {
    kiln_expect_rank(reduction.tensors.items[i], kiln_rank(reduction.tensors.items[0]),
                     "each tensor");
    kiln_expect_rank(reduction.initial.items[i], 0, "a first value");
  }
  return reduction;
}

static bool starts_at_identity(const hlo_reduction *reduction) {
  const kiln_tensor *literal = kiln_literal(reduction->initial.items[0]);
  if (literal == NULL) return false;
  kiln_scalar given = kiln_tensor_element(literal, 0);
  kiln_scalar identity = kiln_op_identity(reduction->combiner, literal->dtype);
  return kiln_dtype_is(literal->dtype, KILN_KIND_FLOAT) ? given.real == identity.real
                                                        : given.integer == identity.integer;
}

kiln_value *hlo_with_initial(kiln_builder *builder, const hlo_reduction *reduction,
                             kiln_value *totals) {
  if (starts_at_identity(reduction)) return totals;
  return kiln_binary(builder, reduction->combiner, reduction->initial.items[0], totals);
}

/* The body of JAX's argmin and argmax keeps the better value, or a NaN, and of equal values the
   lower index. Gives the combiner that finds that value, or KILN_NO_OP for any other body. */
static kiln_op searching_combiner(kiln_arena *arena, const hlo_body *body) {
  static const struct {
    const char *keeps_left;
    kiln_op combiner;
    kiln_dtype_kind kinds;
  } forms[] = {
      {"or(less(c,a),not(equal(a,a)))", KILN_OP_MAX, KILN_KIND_DATA},
      {"or(less(a,c),not(equal(a,a)))", KILN_OP_MIN, KILN_KIND_DATA},
      {"less(c,a)", KILN_OP_MAX, KILN_KIND_BITS},
      {"less(a,c)", KILN_OP_MIN, KILN_KIND_BITS},
  };
  if (body->results.count != 2) return KILN_NO_OP;
  const kiln_value *value = body->results.items[0];
  const kiln_value *index = body->results.items[1];
  for (int i = 0; i < KILN_COUNT_OF(forms); i++) {
    const char *kept_value = kiln_format(arena, "select(%s,a,c)", forms[i].keeps_left);
    const char *kept_index =
        kiln_format(arena, "select(or(%s,and(equal(a,c),less(b,d))),b,d)", forms[i].keeps_left);
    if (kiln_dtype_is(value->type.dtype, forms[i].kinds) &&
        kiln_dtype_is(index->type.dtype, KILN_KIND_INTEGER) &&
        strcmp(hlo_spelling(body, value), kept_value) == 0 &&
        strcmp(hlo_spelling(body, index), kept_index) == 0) {
      return forms[i].combiner;
    }
  }
  return KILN_NO_OP;
}

/* Finds the best value, and then the lowest index that has it. */
static kiln_value_list search(kiln_builder *builder, const hlo_reduction *reduction,
                              kiln_op combiner, const kiln_integers *axes) {
  kiln_value *values = reduction->tensors.items[0];
  kiln_value *indices = reduction->tensors.items[1];
  kiln_dtype dtype = indices->type.dtype;
  kiln_value *best = kiln_reduce(builder, combiner, values, axes);
  kiln_value *is_best =
      kiln_or(builder, kiln_equal(builder, values, best), kiln_is_nan(builder, values));
  kiln_value *none = kiln_scalar_constant(builder, dtype, kiln_scalar_highest(dtype));
  kiln_value *lowest =
      kiln_reduce(builder, KILN_OP_MIN, kiln_select(builder, is_best, indices, none), axes);
  kiln_value_list found = {0};
  KILN_APPEND(kiln_scratch(builder), &found, kiln_squeeze(builder, best, axes));
  KILN_APPEND(kiln_scratch(builder), &found, kiln_squeeze(builder, lowest, axes));
  return found;
}

static kiln_value *reduce(kiln_builder *builder, hlo_node *node) {
  hlo_reduction reduction = hlo_read_reduction(node, hlo_region(node, 0), node->operands.count / 2);
  kiln_value_list tensors = reduction.tensors;
  int rank = kiln_rank(tensors.items[0]);
  kiln_integers axes = hlo_axes(node, "dimensions", rank);
  if (reduction.combiner != KILN_NO_OP) {
    kiln_value *totals = kiln_reduce(builder, reduction.combiner, tensors.items[0], &axes);
    return kiln_squeeze(builder, hlo_with_initial(builder, &reduction, totals), &axes);
  }
  kiln_op combiner = searching_combiner(kiln_scratch(builder), reduction.body);
  if (combiner != KILN_NO_OP) {
    kiln_value_list found = search(builder, &reduction, combiner, &axes);
    node->results = hlo_apply_to_pairs(reduction.body, node->region, reduction.initial, found);
    return NULL;
  }
  kiln_integers kept = hlo_other_axes(&axes, rank);
  kiln_integers ascending = hlo_other_axes(&kept, rank);
  kiln_integers order = hlo_joined_axes(&kept, &ascending);
  for (int i = 0; i < tensors.count; i++) {
    kiln_value *ordered = kiln_transpose(builder, tensors.items[i], &order);
    tensors.items[i] = kiln_merge_axes(builder, ordered, kept.count, rank);
  }
  node->results = hlo_reduce_from(reduction.body, node->region, reduction.initial, tensors);
  return NULL;
}

static kiln_value *map(kiln_builder *builder, hlo_node *node) {
  kiln_value_list tensors = hlo_operand_range(node, 0, node->operands.count);
  hlo_unify_shapes(builder, tensors);
  const hlo_body *body = hlo_read_body(node, hlo_region(node, 0), tensors.count, 1);
  return hlo_apply(body, node->region, tensors).items[0];
}

const hlo_op hlo_reductions_ops[] = {
    {"reduce", reduce, {"dimensions"}},
    {"map", map},
    {NULL},
};
