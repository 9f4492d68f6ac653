/* `dot_general`, and the retired ops that it replaced. */
#include "import/decompose/products.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/factors.h"

/* The axes of one factor. */
typedef struct roles {
  kiln_integers batch;
  kiln_integers contracted;
  kiln_integers free;
  int first_place; /* Where its free axes start in the result. */
} roles;

static roles read_roles(const hlo_node *node, const kiln_value *x, const char *batch_name,
                        const char *contracted_name) {
  roles axes = {hlo_axes(node, batch_name, kiln_rank(x)),
                hlo_axes(node, contracted_name, kiln_rank(x))};
  kiln_integers named = hlo_joined_axes(&axes.batch, &axes.contracted);
  named = kiln_axes(&named, kiln_rank(x));
  axes.free = hlo_other_axes(&named, kiln_rank(x));
  return axes;
}

/* Gives [batch.., the left's free axes.., the right's..]. The left keeps its free axes apart, and
   the right is broadcast along all but the last of them, as a layer's weights are in a matmul. */
static kiln_value *multiply(kiln_builder *builder, hlo_factors given, const roles *left_axes,
                            const roles *right_axes) {
  kiln_value *left = hlo_transpose_groups(builder, given.left, &left_axes->batch, &left_axes->free,
                                          &left_axes->contracted);
  kiln_value *right = hlo_transpose_groups(builder, given.right, &right_axes->batch,
                                           &right_axes->contracted, &right_axes->free);
  int batch_rank = left_axes->batch.count;
  kiln_shape batch = hlo_sizes_along(&given.left->type.shape, &left_axes->batch);
  kiln_shape depth = hlo_sizes_along(&given.left->type.shape, &left_axes->contracted);
  kiln_shape shared = kiln_shape_splice(&depth, 0, 0, &batch);
  kiln_shape agreed = kiln_shape_splice(&right->type.shape, 0, shared.rank, &shared);
  right = hlo_with_shape(builder, right, &agreed);
  kiln_shape columns = kiln_shape_splice(&agreed, 0, shared.rank, &(kiln_shape){0});
  int row_end = batch_rank + left_axes->free.count;
  kiln_shape shape = kiln_shape_splice(&left->type.shape, row_end, kiln_rank(left), &columns);

  left = kiln_merge_axes(builder, left, row_end, kiln_rank(left));
  if (left_axes->free.count == 0) left = kiln_insert_axis(builder, left, batch_rank);
  right = kiln_merge_axes(builder, right, shared.rank, kiln_rank(right));
  right = kiln_merge_axes(builder, right, batch_rank, shared.rank);
  kiln_integers repeated = kiln_axis_range(batch_rank, kiln_rank(left) - 2);
  right = kiln_unsqueeze(builder, right, &repeated);
  return kiln_reshape(builder, kiln_dot(builder, left, right, given.dtype), &shape);
}

/* Puts the longest of the free axes last, where it makes the rows of each product. Otherwise a few
   heads that share their keys would be the rows, and not the queries. */
static void choose_rows(const kiln_value *left, roles *axes) {
  if (axes->batch.count == 0) return;
  int64_t *free = axes->free.items;
  for (int i = 1; i < axes->free.count; i++) {
    if (kiln_dimension(left, free[i - 1])->bounds.high <=
        kiln_dimension(left, free[i])->bounds.high) {
      continue;
    }
    int64_t longer = free[i - 1];
    free[i - 1] = free[i];
    free[i] = longer;
  }
}

/* Appends where each of the free axes `used` stands in the result, which has them in ascending
   order from `first` on. */
static void append_places(kiln_integers *places, const kiln_integers *used, int first) {
  for (int i = 0; i < used->count; i++) {
    int place = first;
    for (int j = 0; j < used->count; j++) {
      place += used->items[j] < used->items[i];
    }
    kiln_integers_append(places, place);
  }
}

/* JAX writes attention's second product, and the gradient of weights, as the transpose of what it
   wants, and then transposes that. With the operands swapped, the two transposes cancel. */
static bool is_better_swapped(const hlo_node *node, const kiln_value *left, const roles *axes) {
  const hlo_value_list *results = &node->instruction->results;
  const hlo_instruction *user = results->count == 1 ? results->items[0]->last_user : NULL;
  if (user == NULL || strcmp(user->name, "transpose") != 0) return false;
  const hlo_attribute *attribute = hlo_find_attribute(user, "permutation", "permutation");
  if (attribute == NULL || !kiln_integers_contain(&axes->free, kiln_rank(left) - 1)) return false;
  kiln_tensor order = hlo_as_tensor(attribute);
  int64_t count = kiln_tensor_count(&order);
  return count > 0 &&
         kiln_tensor_element(&order, count - 1).integer == axes->batch.count + axes->free.count - 1;
}

static kiln_value *dot_general(kiln_builder *builder, hlo_node *node) {
  hlo_factors given = hlo_read_factors(builder, node);
  roles left =
      read_roles(node, given.left, "lhs_batching_dimensions", "lhs_contracting_dimensions");
  roles right =
      read_roles(node, given.right, "rhs_batching_dimensions", "rhs_contracting_dimensions");
  hlo_expect(
      left.batch.count == right.batch.count && left.contracted.count == right.contracted.count,
      "batching and contracting axes in pairs");
  left.first_place = left.batch.count;
  right.first_place = left.batch.count + left.free.count;
  if (is_better_swapped(node, given.left, &left)) {
    given = (hlo_factors){given.right, given.left, given.dtype};
    roles former_left = left;
    left = right;
    right = former_left;
  }
  choose_rows(given.left, &left);
  kiln_integers places = kiln_axis_range(0, left.batch.count);
  append_places(&places, &left.free, left.first_place);
  append_places(&places, &right.free, right.first_place);
  kiln_value *product = multiply(builder, given, &left, &right);
  return hlo_as_product(builder, node, hlo_place_axes(builder, product, &places));
}

static kiln_value *dot(kiln_builder *builder, hlo_node *node) {
  hlo_factors given = hlo_read_factors(builder, node);
  return hlo_as_product(builder, node, kiln_matmul(builder, given.left, given.right, given.dtype));
}

static kiln_value *einsum(kiln_builder *builder, hlo_node *node) {
  const char *equation = hlo_as_string(hlo_required(node, "einsum_config"));
  kiln_value_list operands = hlo_operand_range(node, 0, node->operands.count);
  /* The unary form writes its equation as if a scalar came first. */
  if (operands.count == 1 && equation[0] == ',') equation++;
  for (int i = 0; i < operands.count; i++) {
    operands.items[i] = kiln_cast(builder, operands.items[i], hlo_result_dtype(node, 0));
  }
  return kiln_einsum(builder, equation, operands.items, operands.count);
}

const hlo_op hlo_dots_ops[] = {
    {"dot_general",
     dot_general,
     {"lhs_batching_dimensions lhs_contracting_dimensions precision_config "
      "rhs_batching_dimensions rhs_contracting_dimensions",
      "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count "
      "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config "
      "rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions",
      "accumulation_type allow_imprecise_accumulation block_scaling_config lhs_batching_dimensions "
      "lhs_component_count lhs_contracting_dimensions lhs_precision_type num_primitive_operations "
      "precision_config rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions"}},
    {"dot", dot},
    {"einsum", einsum, {"einsum_config"}},
    {"unary_einsum", einsum, {"einsum_config"}},
    {NULL},
};
