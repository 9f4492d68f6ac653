/* ONNX Runtime's optimizer joins a convolution or a Gemm to the activation after it. Both halves
   are built as the standard ops that they were. */
#include "import/decompose/elementwise.h"
#include "import/onnx/ops.h"

enum { MAX_PARAMETERS = 2 };

typedef struct activation {
  const char *op;
  const char *parameters[MAX_PARAMETERS]; /* Its attributes, as FusedConv lists them. */
} activation;

static const activation activations[] = {
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Relu"},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
};

static const activation *activation_named(const char *name) {
  for (int i = 0; i < KILN_COUNT_OF(activations); i++) {
    if (strcmp(activations[i].op, name) == 0) return &activations[i];
  }
  kiln_raise(KILN_UNSUPPORTED, "the activation \"%s\" is not supported", name);
}

static kiln_value *build_as(kiln_builder *builder, onnx_node node, const char *op) {
  onnx_value output = {0};
  node.op = onnx_find_op("", op);
  node.opset = ONNX_NEWEST_OPSET;
  node.outputs = &output;
  node.output_count = 1;
  onnx_decompose(builder, &node);
  return output.tensor;
}

/* FusedConv lists the parameters, and FusedGemm names each. NULL if it is not given. */
static const float *parameter(kiln_builder *builder, const onnx_node *node, const char *name,
                              int position) {
  const onnx_attribute *given = onnx_find_attribute(node, "activation_params");
  if (given == NULL) {
    given = onnx_find_attribute(node, kiln_format(kiln_scratch(builder), "activation_%s", name));
    position = 0;
  }
  if (given == NULL) return NULL;
  if (given->reals == NULL || position >= given->count) {
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"%s\" lacks a float for %s", given->name, name);
  }
  return &given->reals[position];
}

static kiln_value *activate(kiln_builder *builder, const onnx_node *node, kiln_value *x) {
  /* An activation reads only those that it has a use for. */
  onnx_ignore(node, "activation_params");
  onnx_ignore(node, "activation_alpha");
  onnx_ignore(node, "activation_beta");
  onnx_ignore(node, "activation_gamma");
  if (onnx_find_attribute(node, "activation") == NULL) return x;
  const activation *function = activation_named(onnx_text(node, "activation", ""));
  onnx_value input = onnx_tensor(x);
  onnx_node second = {.inputs = &input, .input_count = 1};
  for (int i = 0; i < MAX_PARAMETERS && function->parameters[i] != NULL; i++) {
    const char *name = function->parameters[i];
    onnx_attribute attribute = {name, 1, .reals = parameter(builder, node, name, i)};
    if (attribute.reals != NULL) KILN_APPEND(kiln_scratch(builder), &second.attributes, attribute);
  }
  return build_as(builder, second, function->op);
}

static kiln_value *fused_convolution(kiln_builder *builder, onnx_node *node) {
  enum { RESIDUAL = 3 };
  kiln_value *sums = build_as(builder, *node, "Conv");
  sums = kiln_add_optional(builder, sums, onnx_optional_input(node, RESIDUAL));
  return activate(builder, node, sums);
}

static kiln_value *fused_gemm(kiln_builder *builder, onnx_node *node) {
  return activate(builder, node, build_as(builder, *node, "Gemm"));
}

const onnx_op onnx_fused_activation_ops[] = {
    {"FusedConv", fused_convolution},
    {"FusedGemm", fused_gemm},
    {NULL},
};
