/* Batch normalization. Statistics are taken over all axes but that of the features. */
#include "import/decompose/normalization.h"

#include "import/stablehlo/ops.h"

typedef struct batch {
  kiln_value *x; /* In the type that it is computed in. */
  int feature_axis;
  kiln_integers other_axes;
  double epsilon;
} batch;

static batch read_batch(kiln_builder *builder, const hlo_node *node) {
  batch given = {kiln_widen(builder, hlo_operand(node, 0))};
  kiln_expect_floats(given.x);
  given.feature_axis = hlo_axis(node, "feature_index", kiln_rank(given.x));
  given.other_axes = hlo_other_axes(&(kiln_integers){1, {given.feature_axis}}, kiln_rank(given.x));
  given.epsilon = hlo_as_real(hlo_required(node, "epsilon"));
  return given;
}

static kiln_value *per_feature(kiln_builder *builder, const hlo_node *node, const batch *given,
                               int position) {
  return kiln_along_axis(builder, kiln_widen(builder, hlo_operand(node, position)),
                         given->feature_axis, kiln_rank(given->x));
}

/* The first result has the operand's shape, and the other two are vectors. */
static void add_results(kiln_builder *builder, hlo_node *node, kiln_value *const results[3]) {
  for (int i = 0; i < 3; i++) {
    kiln_value *result = i == 0 ? results[i] : kiln_flatten(builder, results[i]);
    hlo_add_result(node, kiln_narrow(builder, result, hlo_result_dtype(node, i)));
  }
}

static kiln_value *inference(kiln_builder *builder, hlo_node *node) {
  enum { SCALE = 1, OFFSET, MEAN, VARIANCE, OPERAND_COUNT };
  batch given = read_batch(builder, node);
  kiln_value *vectors[OPERAND_COUNT];
  for (int i = SCALE; i < OPERAND_COUNT; i++) {
    vectors[i] = per_feature(builder, node, &given, i);
  }
  kiln_value *result = kiln_batch_normalize(builder, given.x, vectors[MEAN], vectors[VARIANCE],
                                            vectors[SCALE], vectors[OFFSET], given.epsilon);
  return kiln_narrow(builder, result, hlo_result_dtype(node, 0));
}

static kiln_value *training(kiln_builder *builder, hlo_node *node) {
  enum { SCALE = 1, OFFSET };
  batch given = read_batch(builder, node);
  kiln_normalized normal = kiln_standardize(builder, given.x, &given.other_axes, given.epsilon);
  kiln_value *scaled = kiln_mul(builder, normal.result, per_feature(builder, node, &given, SCALE));
  kiln_value *result = kiln_add(builder, scaled, per_feature(builder, node, &given, OFFSET));
  add_results(builder, node, (kiln_value *[]){result, normal.mean, normal.variance});
  return NULL;
}

static kiln_value *gradient(kiln_builder *builder, hlo_node *node) {
  enum { SCALE = 1, MEAN, VARIANCE, GRADIENT };
  batch given = read_batch(builder, node);
  const kiln_integers *axes = &given.other_axes;
  kiln_value *incoming = kiln_widen(builder, hlo_operand(node, GRADIENT));
  kiln_value *inverse_deviation =
      kiln_inverse_deviation(builder, per_feature(builder, node, &given, VARIANCE), given.epsilon);
  kiln_value *centred = kiln_sub(builder, given.x, per_feature(builder, node, &given, MEAN));
  kiln_value *normal = kiln_mul(builder, centred, inverse_deviation);
  kiln_value *weighted = kiln_mul(builder, incoming, normal);
  kiln_value *through_mean = kiln_mean(builder, incoming, axes);
  kiln_value *through_variance = kiln_mul(builder, normal, kiln_mean(builder, weighted, axes));
  kiln_value *own = kiln_sub(builder, kiln_sub(builder, incoming, through_mean), through_variance);
  kiln_value *factor =
      kiln_mul(builder, per_feature(builder, node, &given, SCALE), inverse_deviation);
  kiln_value *results[3] = {kiln_mul(builder, own, factor)};
  results[1] = kiln_reduce(builder, KILN_OP_ADD, weighted, axes);
  results[2] = kiln_reduce(builder, KILN_OP_ADD, incoming, axes);
  add_results(builder, node, results);
  return NULL;
}

const hlo_op hlo_normalization_ops[] = {
    {"batch_norm_inference", inference, {"epsilon feature_index"}},
    {"batch_norm_training", training, {"epsilon feature_index"}},
    {"batch_norm_grad", gradient, {"epsilon feature_index"}},
    {NULL},
};
