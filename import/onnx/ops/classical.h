/* What the ops of ai.onnx.ml share. */
#ifndef KILN_IMPORT_ONNX_OPS_CLASSICAL_H
#define KILN_IMPORT_ONNX_OPS_CLASSICAL_H

#include "import/onnx/ops.h"

/* A constant vector, from the first of these attributes that the node has. */
#define ONNX_REQUIRED_LIST(builder, node, ...) \
  onnx_one_list_of(builder, node, (const char *const[]){__VA_ARGS__, NULL})
kiln_value *onnx_one_list_of(kiln_builder *builder, const onnx_node *node,
                             const char *const *names);

/* In the order of their numbers in TreeEnsemble. */
typedef enum onnx_transform {
  ONNX_NO_TRANSFORM,
  ONNX_SOFTMAX,
  ONNX_LOGISTIC,
  ONNX_SOFTMAX_ZERO,
  ONNX_PROBIT,
} onnx_transform;

/* From the text of the attribute post_transform. */
onnx_transform onnx_post_transform(const onnx_node *node);
kiln_value *onnx_transform_scores(kiln_builder *builder, kiln_value *scores,
                                  onnx_transform transform);

/* A binary classifier's two scores, from that of the second class. The first class has the opposite
   of a margin, or else what is left of 1. */
kiln_value *onnx_binary_scores(kiln_builder *builder, const onnx_node *node, kiln_value *score,
                               bool is_margin);

/* A regressor's scores, after its post_transform. */
kiln_value *onnx_regressor_scores(kiln_builder *builder, const onnx_node *node, kiln_value *scores);

/* The first input as [rows, features]. A vector is one row. */
kiln_value *onnx_feature_rows(kiln_builder *builder, const onnx_node *node);

/* A classifier's labels, from the attribute `name`. */
kiln_value *onnx_class_labels(kiln_builder *builder, const onnx_node *node, const char *name);

/* For each row, the label of its highest score, or the second label where `is_second`. */
kiln_value *onnx_best_label(kiln_builder *builder, kiln_value *labels, kiln_value *scores);
kiln_value *onnx_binary_label(kiln_builder *builder, kiln_value *labels, kiln_value *is_second);

#endif
