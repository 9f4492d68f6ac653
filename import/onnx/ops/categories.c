/* ai.onnx.ml's ops on categories, which may be strings. */
#include <math.h>

#include "import/decompose/indexing.h"
#include "import/decompose/look_up.h"
#include "import/onnx/ops/classical.h"
#include "import/onnx/scope.h"

/* NaN is no integer category, though a cast makes it 0. Converters put such a cast before an
   encoder whose categories are whole numbers. */
static kiln_value *position_among(kiln_builder *builder, kiln_value *x, kiln_value *keys) {
  kiln_value *positions = kiln_find_keys(builder, x, kiln_literal(keys));
  if (x->node->op != KILN_OP_CAST || !kiln_dtype_is(x->type.dtype, KILN_KIND_INTEGER))
    return positions;
  kiln_value *source = kiln_operand(x->node, 0);
  if (!kiln_dtype_is(source->type.dtype, KILN_KIND_FLOAT)) return positions;
  return kiln_select(builder, kiln_is_nan(builder, source),
                     kiln_size_value(builder, kiln_dimension(keys, 0), KILN_I64), positions);
}

/* ONNX Runtime takes the first of equal keys, and finds NaN only from opset 4 on. */
static void leave_odd_keys_to_host(kiln_builder *builder, const onnx_node *node,
                                   const kiln_tensor *keys) {
  if (!onnx_is_shared(node)) return;
  kiln_map seen = {kiln_scratch(builder)};
  for (int64_t i = 0; i < kiln_tensor_count(keys); i++) {
    kiln_scalar key = kiln_tensor_element(keys, i);
    bool is_nan = kiln_dtype_is(keys->dtype, KILN_KIND_FLOAT) && isnan(key.real);
    void **slot = kiln_map_slot(&seen, &key, sizeof key);
    if (is_nan || *slot != NULL) onnx_leave_to_host(node, "a key that is repeated or NaN");
    *slot = (void *)keys;
  }
}

/* Every default may be given, but only that of the values' type counts. */
static kiln_value *default_for(kiln_builder *builder, const onnx_node *node, kiln_dtype dtype) {
  const onnx_attribute *text = onnx_find_attribute(node, "default_string");
  const onnx_attribute *tensor = onnx_find_attribute(node, "default_tensor");
  kiln_scalar number = {.integer = onnx_integer(node, "default_int64", -1)};
  double real = onnx_real(node, "default_float", -0.0);
  if (tensor != NULL) return onnx_attribute_value(builder, tensor);
  if (dtype == KILN_STRING && text != NULL) return onnx_attribute_value(builder, text);
  if (dtype == KILN_STRING) number.integer = (int64_t)kiln_fingerprint(ONNX_DEFAULT_STRING);
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) number.real = real;
  return kiln_scalar_constant(builder, dtype, number);
}

static kiln_value *translate(kiln_builder *builder, const onnx_node *node, kiln_value *keys,
                             kiln_value *values) {
  kiln_require(builder, kiln_dimension(keys, 0), KILN_EQUALS, kiln_dimension(values, 0),
               "counts of keys and of values");
  leave_odd_keys_to_host(builder, node, kiln_literal(keys));
  kiln_value *fallback = kiln_as_scalar(builder, default_for(builder, node, values->type.dtype));
  kiln_value *parts[] = {values, kiln_flatten(builder, fallback)};
  kiln_value *positions = position_among(builder, onnx_input(node, 0), keys);
  return kiln_gather(builder, kiln_concat(builder, parts, 2, 0), &positions, 1, 0);
}

/* From strings to their numbers, or back, by the type of the input. */
static kiln_value *translate_either_way(kiln_builder *builder, const onnx_node *node,
                                        kiln_value *strings, kiln_value *numbers) {
  if (onnx_input(node, 0)->type.dtype == KILN_STRING) {
    return translate(builder, node, strings, numbers);
  }
  return translate(builder, node, numbers, strings);
}

static kiln_value *category_mapper(kiln_builder *builder, onnx_node *node) {
  return translate_either_way(builder, node, ONNX_REQUIRED_LIST(builder, node, "cats_strings"),
                              ONNX_REQUIRED_LIST(builder, node, "cats_int64s"));
}

static kiln_value *label_encoder(kiln_builder *builder, onnx_node *node) {
  if (node->opset < 2) {
    kiln_value *classes = ONNX_REQUIRED_LIST(builder, node, "classes_strings");
    kiln_tensor *numbers =
        kiln_tensor_within(kiln_scratch(builder), KILN_I64, 1, kiln_literal(classes)->extents);
    for (int64_t i = 0; i < numbers->extents[0]; i++) {
      ((int64_t *)numbers->data)[i] = i;
    }
    return translate_either_way(builder, node, classes, kiln_constant(builder, numbers));
  }
  return translate(builder, node,
                   ONNX_REQUIRED_LIST(builder, node, "keys_tensor", "keys_strings", "keys_int64s",
                                      "keys_floats"),
                   ONNX_REQUIRED_LIST(builder, node, "values_tensor", "values_strings",
                                      "values_int64s", "values_floats"));
}

static kiln_value *one_hot_encoder(kiln_builder *builder, onnx_node *node) {
  kiln_value *categories = ONNX_REQUIRED_LIST(builder, node, "cats_int64s", "cats_strings");
  kiln_value *x = onnx_input(node, 0);
  if (x->type.dtype != KILN_STRING) x = kiln_cast(builder, x, KILN_I64);
  kiln_value *positions = position_among(builder, x, categories);
  const kiln_size *count = kiln_dimension(categories, 0);
  if (onnx_integer(node, "zeros", 1) == 0) {
    kiln_assert(builder, kiln_less(builder, positions, kiln_size_value(builder, count, KILN_I64)),
                "a value is in no category");
  }
  return kiln_cast(builder, kiln_one_hot_mask(builder, positions, count, kiln_rank(x)), KILN_F32);
}

/* The map arrives as the very row that this op would make of it: see import/onnx/maps.h. */
static kiln_value *dict_vectorizer(kiln_builder *builder, onnx_node *node) {
  const onnx_attribute *strings = onnx_find_attribute(node, "string_vocabulary");
  const onnx_attribute *integers = onnx_find_attribute(node, "int64_vocabulary");
  int64_t count =
      (int64_t)(strings == NULL ? 0 : strings->count) + (integers == NULL ? 0 : integers->count);
  kiln_value *row = onnx_input(node, 0);
  if (kiln_rank(row) == 2 && kiln_size_is(kiln_dimension(row, 1), count)) return row;
  kiln_raise(KILN_INVALID_MODEL,
             "it needs one vocabulary, and a map that is an input of the model");
}

/* The scores stay a matrix, and the model's metadata has the keys of its columns. */
static kiln_value *zip_map(kiln_builder *builder, onnx_node *node) {
  const onnx_scope *scope = node->scope;
  if (onnx_is_shared(node) || scope->parent != NULL || scope->caller != NULL) {
    kiln_raise(KILN_UNSUPPORTED, "only a model's own output can be a list of maps");
  }
  kiln_value *scores = onnx_feature_rows(builder, node);
  kiln_value *keys = onnx_class_labels(builder, node, "classlabels_int64s");
  kiln_require(builder, kiln_dimension(keys, 0), KILN_EQUALS, kiln_dimension(scores, 1),
               "counts of labels and of scores");
  return scores;
}

const onnx_op onnx_categories_ops[] = {
    {"CategoryMapper", category_mapper},
    {"DictVectorizer", dict_vectorizer},
    {"LabelEncoder", label_encoder},
    {"OneHotEncoder", one_hot_encoder},
    {"ZipMap", zip_map},
    {NULL},
};
