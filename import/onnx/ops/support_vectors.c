/* ai.onnx.ml's support vector machines, in the layout of libsvm. */
#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/onnx/ops/classical.h"
#include "import/onnx/scope.h"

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

/* Probabilities, by the second method of Wu, Lin and Weng, "Probability Estimates for Multi-class
   Classification by Pairwise Coupling" (2004). They are the p that sums to 1 and minimizes p Q p.
 */

static const kiln_integers CLASS_AXIS = {1, {1}};

/* [rows, i, j]: the chance that class i beats class j, which is a sigmoid of their contest's score.
 */
static kiln_value *pairwise_chances(kiln_builder *builder, const onnx_node *node,
                                    kiln_value *scores, int64_t classes) {
  const double least = 1e-7;
  kiln_value *slopes = ONNX_REQUIRED_LIST(builder, node, "prob_a");
  kiln_value *offsets = ONNX_REQUIRED_LIST(builder, node, "prob_b");
  kiln_value *odds = kiln_add(builder, kiln_mul(builder, scores, slopes), offsets);
  kiln_value *wins =
      kiln_clamp(builder, kiln_logistic(builder, kiln_neg(builder, odds)), least, 1 - least);
  kiln_value *losses = kiln_sub(builder, kiln_number_like(builder, wins, 1), wins);
  kiln_shape column = {2, {kiln_dimension(scores, 0), kiln_fixed_size(builder, 1)}};
  kiln_value *parts[] = {wins, losses, kiln_zeros(builder, KILN_F32, &column)};

  kiln_tensor *table =
      kiln_tensor_within(kiln_scratch(builder), KILN_I64, 2, (int64_t[]){classes, classes});
  int64_t *places = table->data;
  int64_t pairs = classes * (classes - 1) / 2;
  for (int64_t first = 0, pair = 0; first < classes; first++) {
    places[first * classes + first] = 2 * pairs;
    for (int64_t second = first + 1; second < classes; second++, pair++) {
      places[first * classes + second] = pair;
      places[second * classes + first] = pairs + pair;
    }
  }
  kiln_value *indices = kiln_constant(builder, table);
  return kiln_gather(builder, kiln_concat(builder, parts, KILN_COUNT_OF(parts), 1), &indices, 1, 1);
}

static kiln_value *sum_over_classes(kiln_builder *builder, kiln_value *terms) {
  return kiln_reduce(builder, KILN_OP_ADD, terms, &CLASS_AXIS);
}

/* Q, which is symmetric, and its diagonal. */
typedef struct coupling {
  kiln_value *matrices;
  kiln_value *diagonals;
} coupling;

static coupling couple(kiln_builder *builder, kiln_value *chances) {
  kiln_value *diagonals = sum_over_classes(builder, kiln_mul(builder, chances, chances));
  kiln_value *products = kiln_mul(builder, chances, kiln_move_axis(builder, chances, 1, 2));
  kiln_value *is_diagonal = kiln_with_number(
      builder, KILN_OP_EQUAL, kiln_diagonal_numbers(builder, &chances->type.shape), 0);
  return (coupling){kiln_select(builder, is_diagonal, diagonals, kiln_neg(builder, products)),
                    kiln_squeeze(builder, diagonals, &CLASS_AXIS)};
}

/* One step of coordinate descent, on the class whose turn it is. A row may stop only as a sweep
   over the classes begins. Stopping exactly as libsvm does matters, since its tolerance is loose.
 */
static void descend(kiln_while_builder *loop, coupling outer, int64_t classes,
                    kiln_while_value *estimates, kiln_while_value *is_moving) {
  const double tolerance = 0.005 / (double)classes;
  kiln_builder *builder = &loop->body.builder;
  kiln_value *matrices = kiln_region_capture(&loop->body, outer.matrices);
  kiln_value *diagonals = kiln_region_capture(&loop->body, outer.diagonals);
  kiln_value *p = estimates->current;
  kiln_value *terms = kiln_mul(builder, matrices, kiln_insert_axis(builder, p, 2));
  kiln_value *gradient = kiln_squeeze(builder, sum_over_classes(builder, terms), &CLASS_AXIS);
  kiln_value *errors =
      kiln_sub(builder, sum_over_classes(builder, kiln_mul(builder, p, gradient)), gradient);

  kiln_value *turn =
      kiln_with_number(builder, KILN_OP_REM, loop->counter->current, (double)classes);
  kiln_value *worst = kiln_reduce(builder, KILN_OP_MAX, kiln_abs(builder, errors), &CLASS_AXIS);
  kiln_value *is_far = kiln_less_equal(builder, kiln_number_like(builder, worst, tolerance), worst);
  kiln_value *is_within_sweep = kiln_is_positive(builder, turn);
  is_moving->next =
      kiln_and(builder, is_moving->current, kiln_or(builder, is_within_sweep, is_far));

  kiln_value *has_turn =
      kiln_equal(builder, kiln_positions(builder, KILN_I64, kiln_dimension(p, 1), 1, 2), turn);
  kiln_value *steps =
      kiln_select(builder, kiln_and(builder, has_turn, is_moving->next),
                  kiln_div(builder, errors, diagonals), kiln_number_like(builder, p, 0));
  kiln_value *total = kiln_with_number(builder, KILN_OP_ADD, sum_over_classes(builder, steps), 1);
  estimates->next = kiln_div(builder, kiln_add(builder, p, steps), total);
}

static kiln_value *probabilities(kiln_builder *builder, const onnx_node *node, kiln_value *scores,
                                 int64_t classes) {
  enum { MAX_SWEEPS = 100 };
  coupling problem = couple(builder, pairwise_chances(builder, node, scores, classes));
  kiln_value *uniform =
      kiln_broadcast(builder, kiln_number_like(builder, scores, 1 / (double)classes),
                     &problem.diagonals->type.shape);
  kiln_shape column = {2, {kiln_dimension(scores, 0), kiln_fixed_size(builder, 1)}};
  kiln_value *all_rows = kiln_broadcast(builder, kiln_bool_constant(builder, true), &column);
  kiln_while_builder loop = {onnx_region(builder, node),
                             kiln_index_constant(builder, MAX_SWEEPS * classes)};
  kiln_while_value *estimates;
  kiln_value *repeats;
  do {
    kiln_loop_begin(&loop);
    estimates = kiln_loop_carry(&loop, uniform);
    kiln_while_value *is_moving = kiln_loop_carry(&loop, all_rows);
    descend(&loop, problem, classes, estimates, is_moving);
    kiln_builder *body = &loop.body.builder;
    repeats = kiln_as_scalar(
        body, kiln_reduce(body, KILN_OP_OR, is_moving->next, &(kiln_integers){1, {0}}));
  } while (!kiln_loop_finish(&loop, NULL, repeats));
  return estimates->final;
}

static kiln_value *class_scores(kiln_builder *builder, const onnx_node *node, kiln_value *scores,
                                int64_t classes) {
  const onnx_attribute *slopes = onnx_find_attribute(node, "prob_a");
  if (slopes != NULL && slopes->count > 0) return probabilities(builder, node, scores, classes);
  return classes == 2 ? onnx_binary_scores(builder, node, scores, true) : scores;
}

static kiln_value *svm_classifier(kiln_builder *builder, onnx_node *node) {
  expect_no_transform(node);
  contests all = read_contests(builder, node);
  kiln_value *weights = kiln_constant(builder, all.weights);
  kiln_value *sums =
      kiln_dot(builder, similarities(builder, node, kiln_dimension(weights, 0)), weights, KILN_F32);
  kiln_value *scores = kiln_add(builder, sums, ONNX_REQUIRED_LIST(builder, node, "rho"));
  onnx_set_output(node, 1, class_scores(builder, node, scores, all.swings->extents[1]));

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
