/* XlaCallModule, in which jax2tf wraps a JAX function as StableHLO. */
#include "import/stablehlo/stablehlo.h"
#include "import/tensorflow/binary_attributes.pb-c.h"
#include "import/tensorflow/call.h"

static kiln_bytes stored_module(const tf_call *call) {
  tf_needed_attribute(call->node, "module");
  const Kiln__TfBinaryNode *node = kiln_protobuf_unpack(
      call->importer->arena, &kiln__tf_binary_node__descriptor, call->node->source);
  for (size_t i = 0; i < node->n_attributes; i++) {
    const Kiln__TfBinaryAttribute *attribute = node->attributes[i];
    if (strcmp(attribute->name, "module") != 0 || attribute->value == NULL) continue;
    return kiln_protobuf_span(attribute->value->content);
  }
  return (kiln_bytes){0};
}

static kiln_name_list strings_of(const tf_call *call, const char *name) {
  const Kiln__TfValue *value = tf_attribute(call->node, name);
  if (value == NULL || value->list == NULL) return (kiln_name_list){0};
  return (kiln_name_list){(const char **)value->list->strings, (int)value->list->n_strings};
}

static kiln_value *import_call_module(tf_call *call) {
  /* The module states its own shapes and tokens, and a call of a TensorFlow function in it is
     refused as a custom call. The rest concerns other devices. */
  static const char *const harmless[] = {"Sout", "has_token_input_output", "function_list",
                                         "disabled_checks", "use_shardy_partitioner"};
  for (int i = 0; i < KILN_COUNT_OF(harmless); i++) {
    tf_attribute(call->node, harmless[i]);
  }
  if (strings_of(call, "dim_args_spec").count > 0) {
    kiln_raise(KILN_UNSUPPORTED, "dim_args_spec is retired; convert the function with a newer JAX");
  }
  kiln_stablehlo_call module = {stored_module(call), call->importer->file,
                                tf_integer(call, "version", 0), strings_of(call, "platforms")};
  kiln_value_list arguments = {0};
  for (int i = 0; i < call->inputs.count; i++) {
    KILN_APPEND(call->importer->arena, &arguments, tf_input(call, i));
  }
  kiln_value_list results = kiln_call_stablehlo(call->site.place->region, &module, arguments);
  for (int i = 0; i < results.count; i++) {
    tf_give(call, results.items[i]);
  }
  return NULL;
}

const tf_op tf_xla_module_ops[] = {
    {"XlaCallModule", import_call_module},
    {0},
};
