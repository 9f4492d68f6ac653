/* ai.onnx.ml's preprocessing and linear models. */
#include "import/onnx/ops/classical.h"

#include <math.h>

#include "base/integer.h"
#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"

static const kiln_integers SECOND_AXIS = {1, {1}};

/* NULL if it is missing or empty. */
static kiln_value *optional_list(kiln_builder *builder, const onnx_node *node, const char *name) {
  const onnx_attribute *attribute = onnx_find_attribute(node, name);
  if (attribute == NULL || attribute->count == 0) return NULL;
  kiln_value *list = onnx_attribute_value(builder, attribute);
  kiln_expect_rank(list, 1, name);
  return list;
}

kiln_value *onnx_one_list_of(kiln_builder *builder, const onnx_node *node,
                             const char *const *names) {
  for (int i = 0; names[i] != NULL; i++) {
    kiln_value *list = optional_list(builder, node, names[i]);
    if (list != NULL) return list;
  }
  kiln_raise(KILN_INVALID_MODEL, "the attribute \"%s\" must be given", names[0]);
}

/* Scores and labels */

onnx_transform onnx_post_transform(const onnx_node *node) {
  static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                      "SOFTMAX_ZERO", "PROBIT",  NULL};
  return (onnx_transform)onnx_choice(node, "post_transform", names);
}

/* Scores of about 0 stay 0, and take no part. */
static kiln_value *softmax_of_nonzero(kiln_builder *builder, kiln_value *scores) {
  const double negligible = 1e-7;
  kiln_value *is_zero =
      kiln_with_number(builder, KILN_OP_LESS_EQUAL, kiln_abs(builder, scores), negligible);
  kiln_value *kept =
      kiln_select(builder, is_zero, kiln_number_like(builder, scores, -INFINITY), scores);
  return kiln_softmax(builder, kept, &SECOND_AXIS);
}

/* The normal distribution's quantile, through Winitzki's approximation of the inverse of erf. It is
   good to three digits, and is what ONNX Runtime and onnx's reference evaluator both compute. */
static kiln_value *probit(kiln_builder *builder, kiln_value *probabilities) {
  const double steepness = 0.147;
  kiln_value *wide = kiln_cast(builder, probabilities, KILN_F64);
  kiln_value *x = kiln_with_number(builder, KILN_OP_SUB, kiln_scale(builder, wide, 2), 1);
  kiln_value *logarithm = kiln_log1p(builder, kiln_neg(builder, kiln_mul(builder, x, x)));
  kiln_value *middle = kiln_with_number(builder, KILN_OP_ADD, kiln_scale(builder, logarithm, 0.5),
                                        2 / (M_PI * steepness));
  kiln_value *root = kiln_sqrt(builder, kiln_sub(builder, kiln_mul(builder, middle, middle),
                                                 kiln_scale(builder, logarithm, 1 / steepness)));
  kiln_value *magnitude =
      kiln_sqrt(builder, kiln_scale(builder, kiln_sub(builder, root, middle), 2));
  return kiln_cast(builder, kiln_mul(builder, kiln_sign(builder, x), magnitude),
                   probabilities->type.dtype);
}

kiln_value *onnx_transform_scores(kiln_builder *builder, kiln_value *scores,
                                  onnx_transform transform) {
  if (transform == ONNX_NO_TRANSFORM) return scores;
  if (transform == ONNX_LOGISTIC) return kiln_logistic(builder, scores);
  if (transform == ONNX_SOFTMAX) return kiln_softmax(builder, scores, &SECOND_AXIS);
  if (transform == ONNX_PROBIT) return probit(builder, scores);
  return softmax_of_nonzero(builder, scores);
}

kiln_value *onnx_binary_scores(kiln_builder *builder, const onnx_node *node, kiln_value *score,
                               bool is_margin) {
  onnx_transform transform = onnx_post_transform(node);
  if (transform == ONNX_SOFTMAX || transform == ONNX_SOFTMAX_ZERO) {
    kiln_raise(KILN_UNSUPPORTED, "one score for two classes cannot go through a softmax");
  }
  if (transform == ONNX_PROBIT) onnx_leave_to_host(node, "PROBIT of one score for two classes");
  kiln_value *first = is_margin || transform == ONNX_LOGISTIC
                          ? kiln_neg(builder, score)
                          : kiln_sub(builder, kiln_number_like(builder, score, 1), score);
  kiln_value *both = kiln_concat(builder, (kiln_value *[]){first, score}, 2, 1);
  return onnx_transform_scores(builder, both, transform);
}

/* As in ONNX Runtime, a single score goes through no transform but PROBIT. */
kiln_value *onnx_regressor_scores(kiln_builder *builder, const onnx_node *node,
                                  kiln_value *scores) {
  onnx_transform transform = onnx_post_transform(node);
  if (kiln_size_is(kiln_dimension(scores, 1), 1) && transform != ONNX_PROBIT) return scores;
  return onnx_transform_scores(builder, scores, transform);
}

kiln_value *onnx_feature_rows(kiln_builder *builder, const onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  if (kiln_rank(x) == 1) return kiln_insert_axis(builder, x, 0);
  kiln_expect_rank(x, 2, "the features");
  return x;
}

kiln_value *onnx_class_labels(kiln_builder *builder, const onnx_node *node, const char *name) {
  return ONNX_REQUIRED_LIST(builder, node, name, "classlabels_strings");
}

kiln_value *onnx_best_label(kiln_builder *builder, kiln_value *labels, kiln_value *scores) {
  kiln_value *best = kiln_flatten(builder, kiln_arg_reduce(builder, KILN_OP_MAX, scores, 1, false));
  return kiln_gather(builder, labels, &best, 1, 0);
}

kiln_value *onnx_binary_label(kiln_builder *builder, kiln_value *labels, kiln_value *is_second) {
  return kiln_select(builder, kiln_flatten(builder, is_second),
                     kiln_entry(builder, labels, 0, 1, 2), kiln_entry(builder, labels, 0, 0, 2));
}

/* Linear models */

static kiln_value *linear_scores(kiln_builder *builder, const onnx_node *node,
                                 const kiln_size *target_count) {
  kiln_value *x = kiln_cast(builder, onnx_feature_rows(builder, node), KILN_F32);
  kiln_value *weights =
      kiln_split_axis(builder, ONNX_REQUIRED_LIST(builder, node, "coefficients"), 0, target_count);
  kiln_value *products = kiln_dot(builder, x, kiln_move_axis(builder, weights, 0, 1), KILN_F32);
  kiln_value *intercepts = optional_list(builder, node, "intercepts");
  if (intercepts == NULL) return products;
  kiln_require(builder, kiln_dimension(intercepts, 0), KILN_EQUALS, target_count,
               "counts of intercepts and of targets");
  return kiln_add(builder, products, intercepts);
}

static kiln_value *linear_regressor(kiln_builder *builder, onnx_node *node) {
  int count = onnx_find_attribute(node, "targets") == NULL ? 1 : onnx_count(node, "targets");
  return onnx_regressor_scores(builder, node,
                               linear_scores(builder, node, kiln_fixed_size(builder, count)));
}

static kiln_value *linear_classifier(kiln_builder *builder, onnx_node *node) {
  onnx_ignore(node, "multi_class");
  kiln_value *labels = onnx_class_labels(builder, node, "classlabels_ints");
  kiln_value *intercepts = optional_list(builder, node, "intercepts");
  const kiln_size *count = kiln_dimension(intercepts == NULL ? labels : intercepts, 0);
  kiln_value *scores = linear_scores(builder, node, count);
  if (kiln_size_is(count, 1)) {
    kiln_require(builder, kiln_dimension(labels, 0), KILN_EQUALS, kiln_fixed_size(builder, 2),
                 "count of labels for one row of coefficients");
    onnx_set_output(node, 1, onnx_binary_scores(builder, node, scores, false));
    return onnx_binary_label(builder, labels, kiln_is_positive(builder, scores));
  }
  onnx_set_output(node, 1, onnx_transform_scores(builder, scores, onnx_post_transform(node)));
  return onnx_best_label(builder, labels, scores);
}

/* Preprocessing */

/* A list with one number for all the features of `x`, or one for each. */
static kiln_value *by_feature(kiln_builder *builder, kiln_value *list, const kiln_value *x,
                              kiln_dtype dtype) {
  list = kiln_cast(builder, list, dtype);
  if (kiln_size_is(kiln_dimension(list, 0), 1)) return kiln_as_scalar(builder, list);
  kiln_require(builder, kiln_dimension(list, 0), KILN_EQUALS,
               kiln_dimension(x, kiln_axis(-1, kiln_rank(x))),
               "counts of listed numbers and of features");
  return list;
}

static kiln_value *scaler(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_dtype dtype = x->type.dtype == KILN_F64 ? KILN_F64 : KILN_F32;
  kiln_value *offset = by_feature(builder, ONNX_REQUIRED_LIST(builder, node, "offset"), x, dtype);
  kiln_value *scale = by_feature(builder, ONNX_REQUIRED_LIST(builder, node, "scale"), x, dtype);
  kiln_value *centred = kiln_sub(builder, kiln_cast(builder, x, dtype), offset);
  return kiln_cast(builder, kiln_mul(builder, centred, scale), KILN_F32);
}

/* A row whose norm is 0 stays as it is. */
static kiln_value *normalizer(kiln_builder *builder, onnx_node *node) {
  enum { MAX, L1, L2 };
  int kind = onnx_choice(node, "norm", (const char *const[]){"MAX", "L1", "L2", NULL});
  kiln_value *x = kiln_cast(builder, onnx_input(node, 0), KILN_F32);
  kiln_integers last = {1, {kiln_axis(-1, kiln_rank(x))}};
  kiln_value *terms = kind == L2 ? kiln_mul(builder, x, x) : x;
  if (kind == L1) terms = kiln_abs(builder, x);
  kiln_value *norm = kiln_reduce(builder, kind == MAX ? KILN_OP_MAX : KILN_OP_ADD, terms, &last);
  if (kind == L2) norm = kiln_sqrt(builder, norm);
  return kiln_select(builder, kiln_with_number(builder, KILN_OP_EQUAL, norm, 0), x,
                     kiln_div(builder, x, norm));
}

static kiln_value *binarizer(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_value *wide = kiln_cast(builder, x, KILN_F64);
  kiln_value *threshold = kiln_number_like(builder, wide, onnx_real(node, "threshold", 0));
  return kiln_cast(builder, kiln_less(builder, threshold, wide), x->type.dtype);
}

/* NaN counts as equal to NaN. */
static kiln_value *is_same(kiln_builder *builder, kiln_value *x, kiln_value *key) {
  kiln_value *is_equal = kiln_equal(builder, x, key);
  if (!kiln_dtype_is(x->type.dtype, KILN_KIND_FLOAT)) return is_equal;
  return kiln_or(builder, is_equal,
                 kiln_and(builder, kiln_is_nan(builder, x), kiln_is_nan(builder, key)));
}

static kiln_value *imputer(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_dtype dtype = x->type.dtype;
  double real = onnx_real(node, "replaced_value_float", 0);
  kiln_scalar replaced = {.integer = onnx_integer(node, "replaced_value_int64", 0)};
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) replaced.real = real;
  kiln_value *fillers =
      ONNX_REQUIRED_LIST(builder, node, "imputed_value_floats", "imputed_value_int64s");
  return kiln_select(builder, is_same(builder, x, kiln_scalar_constant(builder, dtype, replaced)),
                     by_feature(builder, fillers, x, dtype), x);
}

/* The result of a vector is a matrix of one row, as in ONNX Runtime. */
static kiln_value *array_feature_extractor(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  if (kiln_rank(x) == 1) x = kiln_insert_axis(builder, x, 0);
  kiln_value *indices = kiln_flatten(builder, onnx_input(node, 1));
  kiln_attributes attributes = {.axis = kiln_axis(-1, kiln_rank(x)), .from_start = true};
  return kiln_gather_with(builder, x, &indices, 1, &attributes);
}

/* Each input is cut, or filled with zeros, to its stated width. */
static kiln_value *feature_vectorizer(kiln_builder *builder, onnx_node *node) {
  const onnx_attribute *widths = onnx_find_attribute(node, "inputdimensions");
  if (widths == NULL || widths->integers == NULL || widths->count != node->input_count) {
    kiln_raise(KILN_INVALID_MODEL,
               "the attribute \"inputdimensions\" must give each input's width");
  }
  kiln_value_list parts = onnx_inputs_from(builder, node, 0);
  for (int i = 0; i < parts.count; i++) {
    kiln_value *part = kiln_raise_rank(builder, kiln_cast(builder, parts.items[i], KILN_F32),
                                       (int)kiln_larger(kiln_rank(parts.items[i]), 2));
    part = kiln_merge_axes(builder, part, 1, kiln_rank(part));
    kiln_shape before = kiln_zero_sizes(builder, 2);
    kiln_shape after = before;
    after.sizes[1] =
        kiln_size_subtract(kiln_fixed_size(builder, widths->integers[i]), kiln_dimension(part, 1));
    parts.items[i] = kiln_pad_by(builder, part, &before, &after, KILN_PAD_CONSTANT, NULL);
  }
  return kiln_join(builder, parts.items, parts.count, 1);
}

const onnx_op onnx_classical_ops[] = {
    {"ArrayFeatureExtractor", array_feature_extractor},
    {"Binarizer", binarizer},
    {"FeatureVectorizer", feature_vectorizer},
    {"Imputer", imputer},
    {"LinearClassifier", linear_classifier},
    {"LinearRegressor", linear_regressor},
    {"Normalizer", normalizer},
    {"Scaler", scaler},
    {NULL},
};
