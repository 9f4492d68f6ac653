/* A sort finds the order of positions along its axis, and gathers each tensor by it. Every sort is
   stable. The comparator takes a left and a right element of the first tensor, then of the second,
   and so on. */
#include "import/decompose/indexing.h"
#include "import/stablehlo/body.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/bits.h"

static kiln_value *in_order(kiln_builder *builder, kiln_value *x, kiln_value *order, int axis) {
  kiln_indices indices = kiln_element_indices(builder, order, axis);
  return kiln_gather(builder, x, indices.items, indices.count, 0);
}

/* Comparators of keys. Most compare some function of the left elements with the same function of
   the right ones, and perhaps further keys where those are equal. */

enum { LEFT = 1, RIGHT = 2 };

/* Two scalars of the body have one `formula` if they differ at most in which side they read. */
typedef struct scalar_form {
  const void *formula;
  unsigned sides;
} scalar_form;

static scalar_form *form_of(kiln_map *forms, const kiln_value *scalar) {
  void **slot = kiln_map_slot(forms, &scalar->id, sizeof scalar->id);
  if (*slot == NULL) *slot = KILN_NEW(forms->arena, scalar_form);
  return *slot;
}

static kiln_map find_forms(kiln_arena *arena, const hlo_body *body) {
  enum { MAX_OPERANDS = 3 };
  kiln_map forms = {arena};
  kiln_map formulas = {arena};
  for (int i = 0; i < body->parameters.count; i++) {
    *form_of(&forms, body->parameters.items[i]) =
        (scalar_form){body->parameters.items[i - i % 2], i % 2 == 0 ? LEFT : RIGHT};
  }
  const kiln_node_list *nodes = &body->on_scalars.builder.function->nodes;
  for (int i = body->parameters.count; i < nodes->count; i++) {
    const kiln_node *node = nodes->items[i];
    scalar_form *form = form_of(&forms, node->results);
    const void *key[2 + MAX_OPERANDS] = {kiln_op_describe(node->op), node->attributes};
    for (int j = 0; j < node->operands.count; j++) {
      const scalar_form *operand = form_of(&forms, kiln_operand(node, j));
      key[2 + j] = operand->formula;
      form->sides |= operand->sides;
    }
    form->formula = node->op == KILN_OP_INPUT
                        ? (const void *)node
                        : (const void *)kiln_map_slot(&formulas, (const void *)key, sizeof key);
  }
  return forms;
}

/* If the node applies `op` to one formula of each side, gives its first operand; else NULL. */
static kiln_value *compared_key(kiln_map *forms, const kiln_node *node, kiln_op op) {
  if (node->op != op) return NULL;
  const scalar_form *first = form_of(forms, kiln_operand(node, 0));
  const scalar_form *second = form_of(forms, kiln_operand(node, 1));
  bool is_one_each = (first->sides == LEFT && second->sides == RIGHT) ||
                     (first->sides == RIGHT && second->sides == LEFT);
  return is_one_each && first->formula == second->formula ? kiln_operand(node, 0) : NULL;
}

/* Reads `less(key) or (equal(key) and ..)`, down to a last `less`. Empty for any other body. */
static kiln_value_list find_keys(kiln_map *forms, const hlo_body *body) {
  kiln_value_list keys = {0};
  const kiln_node *test = body->results.items[0]->node;
  while (test->op == KILN_OP_OR && kiln_operand(test, 1)->node->op == KILN_OP_AND) {
    const kiln_node *on_ties = kiln_operand(test, 1)->node;
    kiln_value *key = compared_key(forms, kiln_operand(test, 0)->node, KILN_OP_LESS);
    kiln_value *tied = compared_key(forms, kiln_operand(on_ties, 0)->node, KILN_OP_EQUAL);
    if (key == NULL || tied == NULL ||
        form_of(forms, key)->formula != form_of(forms, tied)->formula) {
      return (kiln_value_list){0};
    }
    KILN_APPEND(forms->arena, &keys, key);
    test = kiln_operand(on_ties, 1)->node;
  }
  kiln_value *last = compared_key(forms, test, KILN_OP_LESS);
  if (last == NULL) return (kiln_value_list){0};
  KILN_APPEND(forms->arena, &keys, last);
  return keys;
}

static kiln_value_list interleave(kiln_arena *arena, kiln_value_list left, kiln_value_list right) {
  kiln_value_list arguments = {0};
  for (int i = 0; i < left.count; i++) {
    KILN_APPEND(arena, &arguments, left.items[i]);
    KILN_APPEND(arena, &arguments, right.items[i]);
  }
  return arguments;
}

/* Sorts by each key, the least significant first. NULL if the body does not compare keys. */
static kiln_value *order_by_keys(const hlo_body *body, kiln_region_builder *region,
                                 kiln_value_list tensors, int axis) {
  if (!body->is_elementwise) return NULL;
  kiln_builder *builder = &region->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  kiln_map forms = find_forms(scratch, body);
  kiln_value_list scalars = find_keys(&forms, body);
  kiln_value_list keys = hlo_evaluate(body, region, interleave(scratch, tensors, tensors), scalars);
  kiln_value *order = NULL;
  for (int i = keys.count - 1; i >= 0; i--) {
    kiln_value *key = order == NULL ? keys.items[i] : in_order(builder, keys.items[i], order, axis);
    bool descends = form_of(&forms, scalars.items[i])->sides == RIGHT;
    kiln_value *step =
        &kiln_top_k(builder, key, axis, kiln_dimension(key, axis), descends)->results[1];
    order = order == NULL ? step : in_order(builder, order, step, axis);
  }
  return order;
}

/* Any other comparator runs in a bitonic network. In each step, position i meets i ^ `mask`, and
   the lower of the two gets the lesser element. A position whose partner does not exist stays. */

static kiln_value *exchange(const hlo_body *body, kiln_region_builder *region,
                            kiln_value_list tensors, int axis, kiln_value *order,
                            kiln_value *mask) {
  kiln_builder *builder = &region->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  const kiln_size *length = kiln_dimension(order, axis);
  kiln_value *own = kiln_positions(builder, KILN_I64, length, 0, 1);
  kiln_value *partner = kiln_xor(builder, own, mask);
  kiln_value *exists = kiln_less(builder, partner, kiln_size_value(builder, length, KILN_I64));
  partner = kiln_select(builder, exists, partner, own);
  kiln_value *other = kiln_gather(builder, order, &partner, 1, axis);
  kiln_value *earlier = kiln_min(builder, order, other);
  kiln_value *later = kiln_max(builder, order, other);
  kiln_value_list earlier_elements = {0};
  kiln_value_list later_elements = {0};
  for (int i = 0; i < tensors.count; i++) {
    kiln_value *tensor = hlo_capture(region, region->outer, tensors.items[i]);
    KILN_APPEND(scratch, &earlier_elements, in_order(builder, tensor, earlier, axis));
    KILN_APPEND(scratch, &later_elements, in_order(builder, tensor, later, axis));
  }
  /* The element that came later is the lesser only if the comparator says so. That is stable. */
  kiln_value *later_is_less =
      hlo_apply(body, region, interleave(scratch, later_elements, earlier_elements)).items[0];
  kiln_value *is_lower =
      kiln_along_axis(builder, kiln_less(builder, own, partner), axis, kiln_rank(order));
  return kiln_select(builder, kiln_equal(builder, later_is_less, is_lower), later, earlier);
}

/* Blocks of 2, 4, 8.. are merged. Each takes the mask `block - 1`, then `block / 4` down to 1. */
static kiln_value *order_by_network(const hlo_body *body, kiln_region_builder *region,
                                    kiln_value_list tensors, int axis) {
  kiln_builder *builder = &region->builder;
  const kiln_shape *shape = &tensors.items[0]->type.shape;
  kiln_while_builder loop = {region};
  kiln_builder *inner = &loop.body.builder;
  kiln_loop_begin(&loop);
  kiln_while_value *order = kiln_loop_carry(&loop, kiln_iota(builder, KILN_I64, shape, axis));
  kiln_while_value *half = kiln_loop_carry(&loop, kiln_index_constant(builder, 1));
  kiln_while_value *distance = kiln_loop_carry(&loop, kiln_index_constant(builder, 1));
  kiln_value *block = kiln_scale(inner, half->current, 2);
  kiln_value *mask = kiln_select(inner, kiln_equal(inner, distance->current, half->current),
                                 kiln_with_number(inner, KILN_OP_SUB, block, 1), distance->current);
  order->next =
      hlo_with_shape(inner, exchange(body, &loop.body, tensors, axis, order->current, mask), shape);
  kiln_value *is_merged = kiln_with_number(inner, KILN_OP_EQUAL, distance->current, 1);
  half->next = kiln_select(inner, is_merged, block, half->current);
  distance->next = kiln_select(inner, is_merged, block,
                               kiln_with_number(inner, KILN_OP_SHIFT_RIGHT, distance->current, 1));
  kiln_value *length = kiln_size_value(inner, shape->sizes[axis], KILN_I64);
  kiln_loop_finish(&loop, NULL, kiln_less(inner, half->next, length));
  return order->final;
}

/* Gives the first `count` of each tensor once they are sorted; or all, for NULL. */
static kiln_value *sort_tensors(kiln_builder *builder, hlo_node *node, kiln_value_list tensors,
                                const hlo_block *comparator, int axis, const kiln_size *count) {
  hlo_unify_shapes(builder, tensors);
  const hlo_body *body = hlo_read_body(node, comparator, 2 * tensors.count, 1);
  kiln_value *order = order_by_keys(body, node->region, tensors, axis);
  if (order == NULL) order = order_by_network(body, node->region, tensors, axis);
  if (count != NULL) {
    order = kiln_slice_axis(builder, order, axis, kiln_fixed_size(builder, 0), count, 1);
  }
  for (int i = 0; i < tensors.count; i++) {
    hlo_add_result(node, in_order(builder, tensors.items[i], order, axis));
  }
  return NULL;
}

static kiln_value *sort(kiln_builder *builder, hlo_node *node) {
  kiln_value_list tensors = hlo_operand_range(node, 0, node->operands.count);
  int axis = hlo_axis(node, "dimension", kiln_rank(tensors.items[0]));
  return sort_tensors(builder, node, tensors, hlo_region(node, 0), axis, NULL);
}

/* The size that the first result is declared to have along an axis of the first operand. */
static const kiln_size *declared_count(kiln_builder *builder, const hlo_node *node, int axis) {
  const kiln_integers *extents = &hlo_result_type(node, 0)->extents;
  hlo_expect(axis < extents->count && extents->items[axis] >= 0, "a static number of results");
  return kiln_fixed_size(builder, extents->items[axis]);
}

/* The exact answer is as good an approximation as any. */
static kiln_value *approximate_top_k(kiln_builder *builder, hlo_node *node) {
  kiln_value_list tensors = hlo_operand_range(node, 0, node->result_types.count);
  const hlo_attribute *settings = hlo_optional(node, "mhlo.backend_config");
  if (settings == NULL) settings = hlo_required(node, "backend_config");
  const hlo_attribute *given_axis = hlo_find_entry(settings, "reduction_dim");
  hlo_expect(given_axis != NULL, "an axis to search along");
  int axis = kiln_axis(hlo_as_integer(given_axis), kiln_rank(tensors.items[0]));
  return sort_tensors(builder, node, tensors, hlo_callee(node), axis,
                      declared_count(builder, node, axis));
}

/* The greatest along the last axis, as many as the second operand or else the result says. */
static kiln_value *top_k(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  int axis = kiln_axis(-1, kiln_rank(x));
  const kiln_size *count = node->operands.count > 1
                               ? kiln_value_as_size(builder, hlo_operand(node, 1), 0)
                               : declared_count(builder, node, axis);
  const hlo_attribute *largest = hlo_find_entry(hlo_optional(node, "mhlo.attributes"), "largest");
  bool descends = largest == NULL || hlo_as_integer(largest) != 0;
  bool is_float = kiln_dtype_is(x->type.dtype, KILN_KIND_FLOAT);
  kiln_value *keys = is_float ? hlo_total_order(builder, x) : x;
  kiln_value *order = &kiln_top_k(builder, keys, axis, count, descends)->results[1];
  hlo_add_result(node, in_order(builder, x, order, axis));
  hlo_add_result(node, kiln_cast(builder, order, hlo_result_dtype(node, 1)));
  return NULL;
}

const hlo_op hlo_sorting_ops[] = {
    {"sort", sort, {"dimension"}},
    {"@chlo.top_k", top_k},
    {"@mhlo.topk", top_k},
    {"@ApproxTopK", approximate_top_k, {HLO_CUSTOM_CALL_ATTRIBUTES}},
    {"@stablehlo.dynamic_top_k", top_k},
    {NULL},
};
