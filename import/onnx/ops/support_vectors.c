/* ai.onnx.ml's support vector machines, in the layout of libsvm. */
#include "import/decompose/elementwise.h"
#include "import/onnx/ops/classical.h"

/* Through the differences, since expanding the square would lose digits far from the origin. */
static kiln_value *squared_distances(kiln_builder *builder, kiln_value *x, kiln_value *columns) {
  kiln_value *differences = kiln_sub(builder, kiln_insert_axis(builder, x, 2), columns);
  kiln_integers features = {1, {1}};
  kiln_value *squares = kiln_mul(builder, differences, differences);
  return kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_ADD, squares, &features), &features);
}

/* The kernel function of each row with each of `count` support vectors. */
static kiln_value *similarities(kiln_builder *builder, const onnx_node *node,
                                const kiln_size *count) {
  enum { LINEAR, POLY, RBF, SIGMOID };
  static const char *const names[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
  int kind = onnx_choice(node, "kernel_type", names);
  kiln_value *x = kiln_cast(builder, onnx_feature_rows(builder, node), KILN_F32);
  kiln_value *vectors = ONNX_REQUIRED_LIST(builder, node, "support_vectors");
  kiln_value *columns = kiln_move_axis(builder, kiln_split_axis(builder, vectors, 0, count), 0, 1);
  onnx_ignore(node, "kernel_params");
  if (kind == LINEAR) return kiln_dot(builder, x, columns, KILN_F32);

  enum { GAMMA, OFFSET, DEGREE, PARAMETER_COUNT };
  const onnx_attribute *given = onnx_find_attribute(node, "kernel_params");
  if (given == NULL || given->reals == NULL || given->count != PARAMETER_COUNT) {
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"kernel_params\" must be three floats");
  }
  const float *parameters = given->reals;
  if (kind == RBF) {
    kiln_value *distances = squared_distances(builder, x, columns);
    return kiln_exp(builder, kiln_scale(builder, distances, -parameters[GAMMA]));
  }
  kiln_value *scaled =
      kiln_scale(builder, kiln_dot(builder, x, columns, KILN_F32), parameters[GAMMA]);
  kiln_value *shifted = kiln_with_number(builder, KILN_OP_ADD, scaled, parameters[OFFSET]);
  if (kind == SIGMOID) return kiln_tanh(builder, shifted);
  return kiln_power(builder, shifted, kiln_number_like(builder, shifted, parameters[DEGREE]));
}

static void expect_no_transform(const onnx_node *node) {
  if (onnx_post_transform(node) == ONNX_NO_TRANSFORM) return;
  kiln_raise(KILN_UNSUPPORTED, "the attribute \"post_transform\" must be NONE");
}

static kiln_value *svm_regressor(kiln_builder *builder, onnx_node *node) {
  expect_no_transform(node);
  const kiln_size *count = kiln_fixed_size(builder, onnx_count(node, "n_supports"));
  kiln_value *weights =
      kiln_insert_axis(builder, ONNX_REQUIRED_LIST(builder, node, "coefficients"), 1);
  kiln_value *sums = kiln_dot(builder, similarities(builder, node, count), weights, KILN_F32);
  kiln_value *scores = kiln_add(builder, sums, ONNX_REQUIRED_LIST(builder, node, "rho"));
  if (!onnx_flag(node, "one_class")) return scores;
  return kiln_select(builder, kiln_is_positive(builder, scores),
                     kiln_number_like(builder, scores, 1), kiln_number_like(builder, scores, -1));
}

/* A classifier has a contest for each pair of classes, which the first wins by a positive score. */
typedef struct contests {
  kiln_tensor *weights; /* [vectors, contests] */
  kiln_tensor *swings;  /* [contests, classes]: what a win of the first does to each one's votes. */
} contests;

static kiln_tensor *zero_matrix(kiln_builder *builder, int64_t rows, int64_t columns) {
  enum { MAX_ELEMENTS = 1 << 28 };
  if (rows > MAX_ELEMENTS / columns) kiln_raise(KILN_UNSUPPORTED, "it has too many classes");
  kiln_tensor *matrix =
      kiln_tensor_within(kiln_scratch(builder), KILN_F32, 2, (int64_t[]){rows, columns});
  memset(matrix->data, 0, kiln_tensor_bytes(matrix));
  return matrix;
}

/* Where each class's vectors start, and then their count. */
static const int64_t *class_starts(kiln_builder *builder, const onnx_attribute *counts) {
  if (counts == NULL || counts->integers == NULL || counts->count < 2) {
    kiln_raise(KILN_UNSUPPORTED,
               "the attribute \"vectors_per_class\" must list two classes or more");
  }
  int64_t *starts = KILN_NEW_ARRAY(kiln_scratch(builder), int64_t, counts->count + 1);
  for (int i = 0; i < counts->count; i++) {
    if (counts->integers[i] < 0 || counts->integers[i] > INT32_MAX) {
      kiln_raise(KILN_INVALID_MODEL, "the attribute \"vectors_per_class\" must hold counts");
    }
    starts[i + 1] = starts[i] + counts->integers[i];
  }
  return starts;
}

/* A vector has a coefficient against each class but its own. */
static contests read_contests(kiln_builder *builder, const onnx_node *node) {
  const onnx_attribute *counts = onnx_find_attribute(node, "vectors_per_class");
  const int64_t *starts = class_starts(builder, counts);
  int64_t classes = counts->count;
  int64_t vectors = starts[classes];
  int64_t pairs = classes * (classes - 1) / 2;
  contests all = {zero_matrix(builder, vectors, pairs), zero_matrix(builder, pairs, classes)};
  const onnx_attribute *given = onnx_find_attribute(node, "coefficients");
  if (given == NULL || given->reals == NULL || given->count != (classes - 1) * vectors) {
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"coefficients\" does not fit the vectors");
  }
  float *weights = all.weights->data;
  float *swings = all.swings->data;
  for (int64_t first = 0, pair = 0; first < classes; first++) {
    for (int64_t second = first + 1; second < classes; second++, pair++) {
      for (int64_t i = starts[first]; i < starts[first + 1]; i++) {
        weights[i * pairs + pair] = given->reals[(second - 1) * vectors + i];
      }
      for (int64_t i = starts[second]; i < starts[second + 1]; i++) {
        weights[i * pairs + pair] = given->reals[first * vectors + i];
      }
      swings[pair * classes + first] = 1;
      swings[pair * classes + second] = -1;
    }
  }
  return all;
}

static kiln_value *svm_classifier(kiln_builder *builder, onnx_node *node) {
  expect_no_transform(node);
  contests all = read_contests(builder, node);
  kiln_value *weights = kiln_constant(builder, all.weights);
  kiln_value *sums =
      kiln_dot(builder, similarities(builder, node, kiln_dimension(weights, 0)), weights, KILN_F32);
  kiln_value *scores = kiln_add(builder, sums, ONNX_REQUIRED_LIST(builder, node, "rho"));
  kiln_value *both[] = {kiln_neg(builder, scores), scores};
  bool is_binary = all.swings->extents[0] == 1;
  onnx_set_output(node, 1, is_binary ? kiln_concat(builder, both, 2, 1) : scores);

  /* If the second won every contest, each class would have as many votes as its number. */
  kiln_value *swings = kiln_constant(builder, all.swings);
  kiln_value *wins = kiln_cast(builder, kiln_is_positive(builder, scores), KILN_F32);
  kiln_value *votes = kiln_add(builder, kiln_dot(builder, wins, swings, KILN_F32),
                               kiln_positions(builder, KILN_F32, kiln_dimension(swings, 1), 1, 2));
  return onnx_best_label(builder, onnx_class_labels(builder, node, "classlabels_ints"), votes);
}

const onnx_op onnx_support_vectors_ops[] = {
    {"SVMClassifier", svm_classifier},
    {"SVMRegressor", svm_regressor},
    {NULL},
};
