#include "import/onnx/ops.h"

#include "import/onnx/scope.h"

#define ONNX_FAMILY(name, title, domain) extern const onnx_op onnx_##name##_ops[];
#include "import/onnx/families.def"

const onnx_family onnx_families[] = {
#define ONNX_FAMILY(name, title, domain) {title, domain, onnx_##name##_ops},
#include "import/onnx/families.def"
    {NULL},
};

const onnx_op *onnx_find_op(const char *domain, const char *name) {
  for (const onnx_family *family = onnx_families; family->title != NULL; family++) {
    if (strcmp(family->domain, domain) != 0) continue;
    for (const onnx_op *op = family->ops; op->name != NULL; op++) {
      if (strcmp(op->name, name) == 0) return op;
    }
  }
  return NULL;
}

bool onnx_is_shared(const onnx_node *node) {
  return node->scope == NULL || node->scope->import->specializer.request->vocabulary == NULL;
}

void onnx_leave_to_host(const onnx_node *node, const char *corner) {
  if (!onnx_is_shared(node)) return;
  kiln_raise(KILN_UNSUPPORTED, "ONNX Runtime has its own results for %s", corner);
}

static void decompose(kiln_builder *builder, onnx_node *node) {
  kiln_value *first = node->op->decompose(builder, node);
  if (first != NULL) onnx_set_output(node, 0, first);
}

static void decompose_widened(kiln_builder *builder, onnx_node *node) {
  kiln_dtype dtype = onnx_input(node, 0)->type.dtype;
  onnx_value *inputs = KILN_NEW_ARRAY(kiln_scratch(builder), onnx_value, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    kiln_value *input = onnx_optional_input(node, i);
    if (input != NULL) inputs[i] = onnx_tensor(kiln_widen(builder, input));
  }
  onnx_node widened = *node;
  widened.inputs = inputs;
  widened.unwidened_dtype = dtype;
  decompose(builder, &widened);
  for (int i = 0; i < node->output_count; i++) {
    kiln_value *output = node->outputs[i].tensor;
    if (output == NULL || output->type.dtype != kiln_dtype_computed(dtype)) continue;
    onnx_set_output(node, i, kiln_narrow(builder, output, dtype));
  }
}

void onnx_decompose(kiln_builder *builder, onnx_node *node) {
  if (node->op->precision == ONNX_WIDENED) {
    decompose_widened(builder, node);
  } else {
    decompose(builder, node);
  }
}

/* An empty list asks for the default. ONNX leaves names that start with two underscores to tools,
   and its first opset gave many ops a hint about their memory. */
static bool is_harmless(const onnx_attribute *attribute) {
  return attribute->count == 0 || strncmp(attribute->name, "__", 2) == 0 ||
         strcmp(attribute->name, "consumed_inputs") == 0;
}

void onnx_build(kiln_builder *builder, onnx_node *node) {
  onnx_decompose(builder, node);
  for (int i = 0; i < node->attributes.count; i++) {
    const onnx_attribute *attribute = &node->attributes.items[i];
    if (attribute->is_read || is_harmless(attribute)) continue;
    kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" is not supported", attribute->name);
  }
}
