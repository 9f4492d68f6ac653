#include "import/stablehlo/ops/factors.h"

static bool is_integer(kiln_dtype dtype) {
  return kiln_dtype_is(dtype, KILN_KIND_INTEGER);
}

hlo_factors hlo_read_factors(kiln_builder *builder, const hlo_node *node) {
  hlo_factors given = {hlo_operand(node, 0), hlo_operand(node, 1), hlo_result_dtype(node, 0)};
  kiln_dtype left = given.left->type.dtype;
  kiln_dtype right = given.right->type.dtype;
  if (is_integer(left) && is_integer(right) && is_integer(given.dtype)) return given;
  if (left == right && kiln_dtype_is_half(left) && kiln_dtype_computed(given.dtype) == KILN_F32) {
    return given;
  }
  kiln_dtype all[] = {left, right, given.dtype};
  kiln_dtype common = given.dtype == KILN_BOOL ? KILN_I32 : given.dtype;
  for (int i = 0; i < KILN_COUNT_OF(all); i++) {
    if (kiln_dtype_is(all[i], KILN_KIND_FLOAT) && common != KILN_F64) {
      common = kiln_dtype_computed(all[i]);
    }
  }
  return (hlo_factors){kiln_cast(builder, given.left, common),
                       kiln_cast(builder, given.right, common), common};
}

kiln_value *hlo_as_product(kiln_builder *builder, const hlo_node *node, kiln_value *product) {
  return kiln_narrow(builder, product, hlo_result_dtype(node, 0));
}

kiln_value *hlo_transpose_groups(kiln_builder *builder, kiln_value *x, const kiln_integers *first,
                                 const kiln_integers *second, const kiln_integers *third) {
  kiln_integers order = hlo_joined_axes(first, second);
  order = hlo_joined_axes(&order, third);
  return kiln_transpose(builder, x, &order);
}
