/* Turns a contraction of two quantized operands into one of u8 by i8, summed in i32.

   Zero points leave the sum, as (A - a)(B - b) = AB - a sums(B - b) - b sums(A), where the sums run
   over the depth. Scales leave it as one factor. Both then fuse as the contraction's epilogue. */
#include "graph/fold/constants.h"
#include "graph/passes/rewrite.h"
#include "graph/quantize/weight_matrix.h"
#include "graph/windows.h"

/* A sum of more products than this might wrap in i32, where the floats that it stands for do not.
 */
enum { MAX_LIFTED_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

/* Its zero points are i32, or NULL for 0. */
typedef struct integer_product {
  const kiln_node *node;
  kiln_attributes attributes;
  kiln_quantized left;
  kiln_quantized right;
} integer_product;

/* The axes of an operand along which its scale and zero point must not vary. On the right, those
   are the ones that are summed over. */
static kiln_integers summed_axes(const kiln_node *node, int position) {
  int last = kiln_rank(node->results) - 1;
  if (node->op == KILN_OP_DOT) return (kiln_integers){1, {last - position}};
  kiln_integers axes = {0};
  for (int axis = 0; axis <= last - position; axis++) {
    kiln_integers_append(&axes, axis);
  }
  return axes;
}

static const kiln_size *depth_of(const kiln_node *node) {
  const kiln_shape *shape = &kiln_operand(node, 1)->type.shape;
  int first = (int)summed_axes(node, 1).items[0];
  return kiln_shape_product(shape->sizes[0]->pool, shape, first, shape->rank - 1);
}

/* The codes are NULL unless the operand can take part. */
static kiln_quantized quantized_operand(const kiln_node *node, int position) {
  kiln_value *operand = kiln_operand(node, position);
  kiln_quantized quantized = kiln_as_quantized(operand);
  if (quantized.codes == NULL && kiln_is_byte(operand->type.dtype)) quantized.codes = operand;
  kiln_integers axes = summed_axes(node, position);
  for (int i = 0; i < axes.count; i++) {
    if (kiln_varies_along(quantized.scale, axes.items[i]) ||
        kiln_varies_along(quantized.zero_point, axes.items[i])) {
      return (kiln_quantized){0};
    }
  }
  return quantized;
}

/* The same numbers with codes of `dtype`, and a zero point of i32. */
static kiln_quantized with_codes_of(kiln_builder *builder, kiln_quantized quantized,
                                    kiln_dtype dtype) {
  kiln_value *zero_point = kiln_zero_point_as(builder, quantized, KILN_I32);
  if (quantized.codes->type.dtype != dtype) {
    kiln_scalar shift = {.integer = dtype == KILN_U8 ? KILN_SIGN_OFFSET : -KILN_SIGN_OFFSET};
    kiln_value *offset = kiln_scalar_constant(builder, KILN_I32, shift);
    zero_point = zero_point == NULL ? offset : kiln_add(builder, zero_point, offset);
    if (kiln_lies_within(zero_point, 0, 0)) zero_point = NULL;
    quantized.codes = kiln_flip_sign(builder, quantized.codes);
  }
  quantized.zero_point = zero_point;
  return quantized;
}

/* Constant weights lose their zero point altogether if they still fit in a byte, as those of a
   reduced or symmetric range do. */
static kiln_quantized signed_weights(kiln_rewriter *rewriter, const kiln_node *node,
                                     kiln_quantized weights) {
  kiln_builder *builder = rewriter->builder;
  if (!kiln_is_weight_matrix(node, weights.codes)) return with_codes_of(builder, weights, KILN_I8);
  kiln_value *centred = kiln_centre_weights(builder, rewriter->context, weights);
  if (centred != NULL) return (kiln_quantized){centred, weights.scale};
  kiln_quantized flipped = with_codes_of(builder, weights, KILN_I8);
  flipped.codes = kiln_signed_weights(builder, rewriter->context, weights.codes);
  return flipped;
}

static kiln_value *sum_along(kiln_builder *builder, kiln_value *codes, const kiln_integers *axes) {
  return kiln_reduce(builder, KILN_OP_ADD, kiln_cast(builder, codes, KILN_I32), axes);
}

/* sums(B - b) */
static kiln_value *right_sums(kiln_builder *builder, const integer_product *product) {
  kiln_value *codes = product->right.codes;
  kiln_integers axes = summed_axes(product->node, 1);
  kiln_value *sums = kiln_is_weight_matrix(product->node, codes) ? kiln_column_sums(builder, codes)
                                                                 : sum_along(builder, codes, &axes);
  if (product->right.zero_point == NULL) return sums;
  const kiln_size *depth = depth_of(product->node);
  kiln_value *count = kiln_sizes(builder, KILN_I32, &(kiln_shape){0}, &depth);
  return kiln_sub(builder, sums, kiln_mul(builder, product->right.zero_point, count));
}

/* sums(A), for a dot or a convolution of one group whose filter has a static shape. */
static kiln_value *left_sums(kiln_builder *builder, const integer_product *product) {
  kiln_value *codes = product->left.codes;
  kiln_value *sums = sum_along(builder, codes, &(kiln_integers){1, {kiln_rank(codes) - 1}});
  if (product->node->op == KILN_OP_DOT) return sums;
  kiln_attributes window = product->attributes;
  window.dtype = KILN_NO_DTYPE;
  window.groups = 0;
  window.combiner = KILN_OP_ADD;
  for (int i = 0; i < window.strides.count; i++) {
    kiln_integers_append(&window.window, kiln_tap_count(product->node, i)->bounds.low);
  }
  return kiln_build(builder, KILN_OP_REDUCE_WINDOW, &sums, 1, &window);
}

static bool has_left_sums(const kiln_node *node) {
  if (node->op == KILN_OP_DOT) return true;
  int64_t depth;
  return node->attributes->groups == 1 && kiln_size_is_constant(depth_of(node), &depth) &&
         depth > 0;
}

/* Padding stands for the number 0, whose code is the zero point. */
static void pad_with_zero_point(kiln_builder *builder, integer_product *product) {
  kiln_value *filler = kiln_cast(builder, product->left.zero_point, KILN_U8);
  filler = kiln_reshape(builder, filler, &(kiln_shape){0});
  product->left.codes = kiln_write_out_padding(builder, product->node, product->left.codes, filler,
                                               &product->attributes);
}

static kiln_value *sum_products(kiln_rewriter *rewriter, integer_product *product) {
  kiln_builder *builder = rewriter->builder;
  kiln_value *left_zero = product->left.zero_point;
  kiln_value *right_zero = product->right.zero_point;
  if (left_zero != NULL && product->node->op == KILN_OP_CONVOLUTION) {
    pad_with_zero_point(builder, product);
  }
  kiln_value *operands[] = {product->left.codes, product->right.codes};
  if (right_zero != NULL && !has_left_sums(product->node)) {
    kiln_value *wide = kiln_fold_now(builder, kiln_cast(builder, operands[1], KILN_I16));
    operands[1] =
        kiln_sub(builder, wide, kiln_fold_now(builder, kiln_cast(builder, right_zero, KILN_I16)));
    right_zero = NULL;
  }
  product->attributes.dtype = KILN_I32;
  kiln_value *sums = kiln_rebuild(rewriter, product->node, operands, &product->attributes);
  if (right_zero != NULL) {
    sums = kiln_sub(builder, sums, kiln_mul(builder, left_sums(builder, product), right_zero));
  }
  if (left_zero == NULL) return sums;
  kiln_value *factor = kiln_neg(builder, left_zero);
  kiln_value *correction = kiln_mul(builder, right_sums(builder, product), factor);
  return kiln_add(builder, sums, kiln_fold_now(builder, correction));
}

static bool is_canonical(const kiln_node *node) {
  return kiln_operand(node, 0)->type.dtype == KILN_U8 &&
         kiln_operand(node, 1)->type.dtype == KILN_I8;
}

static kiln_value *lift(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_builder *builder = rewriter->builder;
  kiln_dtype dtype = node->attributes->dtype;
  if (dtype != KILN_I32 && (dtype != KILN_F32 || depth_of(node)->bounds.high > MAX_LIFTED_DEPTH)) {
    return NULL;
  }
  kiln_quantized left = quantized_operand(node, 0);
  kiln_quantized right = quantized_operand(node, 1);
  if (left.codes == NULL || right.codes == NULL || is_canonical(node)) return NULL;
  integer_product product = {node, *node->attributes, with_codes_of(builder, left, KILN_U8),
                             signed_weights(rewriter, node, right)};
  kiln_quantized sums = {sum_products(rewriter, &product),
                         left.scale != NULL ? left.scale : right.scale};
  if (left.scale != NULL && right.scale != NULL) {
    sums.scale = kiln_fold_now(builder, kiln_mul(builder, left.scale, right.scale));
  }
  return kiln_dequantize(builder, sums, dtype);
}

/* An integer bias joins the correction before it. */
static kiln_value *merge_addends(kiln_rewriter *rewriter, kiln_node *node) {
  const kiln_node *inner = kiln_produced_by(kiln_operand(node, 0), KILN_OP_ADD);
  if (inner == NULL || node->results[0].type.dtype != KILN_I32) return NULL;
  kiln_value *addends[] = {kiln_operand(inner, 1), kiln_operand(node, 1)};
  if (kiln_literal(addends[0]) == NULL || kiln_literal(addends[1]) == NULL ||
      kiln_rank(addends[0]) == 0 ||
      !kiln_shape_equal(&addends[0]->type.shape, &addends[1]->type.shape)) {
    return NULL;
  }
  kiln_builder *builder = rewriter->builder;
  return kiln_add(builder, kiln_operand(inner, 0), kiln_add(builder, addends[0], addends[1]));
}

static kiln_value *rewrite(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op == KILN_OP_ADD) return merge_addends(rewriter, node);
  return node->op == KILN_OP_DOT || node->op == KILN_OP_CONVOLUTION ? lift(rewriter, node) : NULL;
}

bool kiln_lift_integer_contractions(kiln_optimizer *optimizer) {
  kiln_map centred = {&optimizer->module->scratch};
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){rewrite, .context = &centred});
}
