/* What ONNX Runtime's optimizers fuse, taken apart again. */
#include "import/decompose/normalization.h"
#include "import/decompose/products.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/sequence.h"

static kiln_value *biased_input(kiln_builder *builder, const onnx_node *node) {
  return kiln_add_optional(builder, onnx_input(node, 0), onnx_optional_input(node, 1));
}

static kiln_value *gelu(kiln_builder *builder, onnx_node *node) {
  return kiln_gelu(builder, biased_input(builder, node), false);
}

static kiln_value *fast_gelu(kiln_builder *builder, onnx_node *node) {
  return kiln_gelu(builder, biased_input(builder, node), true);
}

static kiln_value *quick_gelu(kiln_builder *builder, onnx_node *node) {
  return kiln_swish(builder, onnx_input(node, 0), onnx_real(node, "alpha", 1.702F));
}

/* Normalization */

typedef kiln_normalized normalizer(kiln_builder *builder, kiln_value *x, const kiln_integers *axes,
                                   double epsilon);

static kiln_normalized normalize_features(kiln_builder *builder, const onnx_node *node,
                                          normalizer *normalize, kiln_value *x) {
  kiln_integers features = {1, {kiln_axis(-1, kiln_rank(x))}};
  return normalize(builder, x, &features, onnx_real(node, "epsilon", 1e-12F));
}

/* Widens by itself, since the statistics are f32 for any input. */
static kiln_value *normalize_after_skip(kiln_builder *builder, onnx_node *node,
                                        normalizer *normalize, kiln_value *shift,
                                        kiln_value *bias) {
  enum { INPUT, SKIP, SCALE };
  kiln_dtype dtype = onnx_input(node, INPUT)->type.dtype;
  kiln_value *sum = kiln_widen(builder, onnx_input(node, INPUT));
  if (bias != NULL) sum = kiln_add(builder, sum, kiln_widen(builder, bias));
  sum = kiln_add(builder, sum, kiln_widen(builder, onnx_input(node, SKIP)));
  kiln_normalized normalized = normalize_features(builder, node, normalize, sum);
  kiln_value *inverse_deviation = kiln_cast(builder, normalized.inverse_deviation, KILN_F32);
  kiln_value *mean = normalized.mean != NULL
                         ? kiln_cast(builder, normalized.mean, KILN_F32)
                         : kiln_zeros(builder, KILN_F32, &inverse_deviation->type.shape);
  onnx_set_output(node, 1, mean);
  onnx_set_output(node, 2, inverse_deviation);
  onnx_set_output(node, 3, kiln_narrow(builder, sum, dtype));
  kiln_value *result =
      kiln_mul(builder, normalized.result, kiln_widen(builder, onnx_input(node, SCALE)));
  if (shift != NULL) result = kiln_add(builder, result, kiln_widen(builder, shift));
  return kiln_narrow(builder, result, dtype);
}

static kiln_value *skip_layer_normalization(kiln_builder *builder, onnx_node *node) {
  return normalize_after_skip(builder, node, kiln_standardize, onnx_optional_input(node, 3),
                              onnx_optional_input(node, 4));
}

static kiln_value *skip_rms_normalization(kiln_builder *builder, onnx_node *node) {
  return normalize_after_skip(builder, node, kiln_rms_normalize, NULL,
                              onnx_optional_input(node, 3));
}

static kiln_value *embed_layer_normalization(kiln_builder *builder, onnx_node *node) {
  enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, SCALE, BIAS, MASK, POSITIONS };
  kiln_value *words = onnx_input(node, WORDS);
  kiln_expect_rank(words, 2, "the input");
  kiln_value *positions = onnx_optional_input(node, POSITIONS);
  if (positions == NULL) {
    positions = kiln_positions(builder, KILN_I32, kiln_dimension(words, 1), 1, 2);
  }
  kiln_value *sum =
      kiln_widen(builder, onnx_table_row(builder, onnx_input(node, WORD_TABLE), words));
  sum = kiln_add(
      builder, sum,
      kiln_widen(builder, onnx_table_row(builder, onnx_input(node, POSITION_TABLE), positions)));
  if (onnx_optional_input(node, SEGMENTS) != NULL) {
    kiln_value *segments =
        onnx_table_row(builder, onnx_input(node, SEGMENT_TABLE), onnx_input(node, SEGMENTS));
    sum = kiln_add(builder, sum, kiln_widen(builder, segments));
  }
  kiln_value *mask = onnx_optional_input(node, MASK);
  if (mask == NULL) mask = kiln_zeros(builder, KILN_I32, &words->type.shape);
  mask = kiln_cast(builder, kiln_with_number(builder, KILN_OP_EQUAL, mask, 1), KILN_I32);
  onnx_ignore(node, "mask_index_type"); /* It only guides ONNX Runtime's shape inference. */
  onnx_set_output(
      node, 1,
      kiln_flatten(builder, kiln_reduce(builder, KILN_OP_ADD, mask, &(kiln_integers){1, {1}})));
  kiln_dtype dtype = onnx_input(node, WORD_TABLE)->type.dtype;
  onnx_set_output(node, 2, kiln_narrow(builder, sum, dtype));
  kiln_value *result = normalize_features(builder, node, kiln_standardize, sum).result;
  result = kiln_mul(builder, result, kiln_widen(builder, onnx_input(node, SCALE)));
  return kiln_narrow(builder,
                     kiln_add(builder, result, kiln_widen(builder, onnx_input(node, BIAS))), dtype);
}

/* Products */

static kiln_value *arranged(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                            const char *batch_flag, const char *flag) {
  bool moves_batch = onnx_flag(node, batch_flag);
  bool transposes = onnx_flag(node, flag);
  if (kiln_rank(x) < 2) return x;
  if (moves_batch) x = kiln_move_axis(builder, x, 0, kiln_rank(x) - 2);
  return transposes ? kiln_transpose_matrices(builder, x) : x;
}

static kiln_value *fused_matmul(kiln_builder *builder, onnx_node *node) {
  kiln_value *left = arranged(builder, node, onnx_input(node, 0), "transBatchA", "transA");
  kiln_value *right = arranged(builder, node, onnx_input(node, 1), "transBatchB", "transB");
  return kiln_scale(builder, kiln_matmul(builder, left, right, left->type.dtype),
                    onnx_real(node, "alpha", 1));
}

const onnx_op onnx_fused_ops[] = {
    {"BiasGelu", gelu, ONNX_WIDENED},
    {"EmbedLayerNormalization", embed_layer_normalization},
    {"FastGelu", fast_gelu, ONNX_WIDENED},
    {"FusedMatMul", fused_matmul},
    {"Gelu", gelu, ONNX_WIDENED},
    {"QuickGelu", quick_gelu, ONNX_WIDENED},
    {"SkipLayerNormalization", skip_layer_normalization},
    {"SkipSimplifiedLayerNormalization", skip_rms_normalization},
    {"TransposeMatMul", fused_matmul},
    {NULL},
};
