/* Builds one node of the public graph builder: a primitive, an ONNX op or a custom op. */
#include <inttypes.h>

#include "graph/text/parse_type.h"
#include "import/onnx/ops.h"
#include "runtime/api/builder.h"
#include "runtime/memory/array.h"

static void check_attribute(const kiln_graph_attribute *attribute) {
  if (attribute->name == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "an attribute has no name");
  int kinds = (attribute->integers != NULL) + (attribute->reals != NULL) +
              (attribute->texts != NULL) + (attribute->tensor != NULL);
  bool is_valid =
      (kinds == 1 || (kinds == 0 && attribute->count == 0)) && attribute->count <= INT32_MAX;
  for (size_t i = 0; is_valid && attribute->texts != NULL && i < attribute->count; i++) {
    is_valid = attribute->texts[i] != NULL;
  }
  if (is_valid) return;
  kiln_raise(KILN_INVALID_ARGUMENT, "the attribute %s needs integers, reals, texts or a tensor",
             attribute->name);
}

static onnx_attribute as_onnx_attribute(kiln_builder *builder, const kiln_graph_attribute *given) {
  onnx_attribute attribute = {given->name, (int)given->count, given->integers, given->reals,
                              given->texts};
  if (given->tensor == NULL) return attribute;
  kiln_tensor borrowed;
  kiln_raise_if_error(kiln_array_view(given->tensor, &borrowed));
  return (onnx_attribute){given->name, .tensor = kiln_literal(kiln_constant(builder, &borrowed))};
}

static void refuse_subgraphs(const char *op) {
  static const char *const holders[] = {"If", "Loop", "Scan", "SequenceMap"};
  for (int i = 0; i < KILN_COUNT_OF(holders); i++) {
    if (strcmp(op, holders[i]) == 0) kiln_raise(KILN_UNSUPPORTED, "the builder has no subgraphs");
  }
}

static const onnx_op *find_onnx_op(const kiln_graph_node *given) {
  bool is_default = given->onnx_domain == NULL || strcmp(given->onnx_domain, "ai.onnx") == 0;
  const onnx_op *op = onnx_find_op(is_default ? "" : given->onnx_domain, given->op);
  if (op == NULL) kiln_raise(KILN_UNSUPPORTED, "Kiln has no such ONNX op");
  refuse_subgraphs(op->name);
  if (given->onnx_opset < 1 || given->onnx_opset > ONNX_NEWEST_OPSET) {
    kiln_raise(KILN_UNSUPPORTED, "expected an opset from 1 to %d, but got %" PRId64,
               ONNX_NEWEST_OPSET, given->onnx_opset);
  }
  return op;
}

static void build_onnx_op(kiln_graph *graph, kiln_builder *builder, const onnx_op *op,
                          const kiln_graph_node *given, onnx_value *results) {
  kiln_arena *scratch = &graph->module->scratch;
  onnx_value *inputs = KILN_NEW_ARRAY(scratch, onnx_value, given->input_count);
  for (size_t i = 0; i < given->input_count; i++) {
    if (!kiln_is_omitted(given->inputs[i])) inputs[i] = *kiln_graph_value(graph, given->inputs[i]);
  }
  onnx_node node = {op,
                    given->onnx_opset,
                    inputs,
                    (int)given->input_count,
                    .outputs = results,
                    .output_count = (int)given->output_count};
  for (size_t i = 0; i < given->attribute_count; i++) {
    KILN_APPEND(scratch, &node.attributes, as_onnx_attribute(builder, &given->attributes[i]));
  }
  onnx_build(builder, &node);
}

/* Spells the items as the text form does, whose parser then gives them their meaning. */
static const char *spell_items(kiln_arena *arena, const kiln_graph_attribute *given, bool is_list) {
  kiln_text text = {arena};
  for (size_t i = 0; i < given->count; i++) {
    if (i > 0) kiln_text_print(&text, ",");
    if (given->integers != NULL) kiln_text_print(&text, "%" PRId64, given->integers[i]);
    if (given->texts != NULL) kiln_text_print(&text, "%s", given->texts[i]);
  }
  return kiln_format(arena, is_list ? "[%s]" : "%s", kiln_text_string(&text));
}

static void set_attribute(kiln_graph *graph, const kiln_graph_attribute *given,
                          kiln_attributes *attributes) {
  const kiln_attribute_info *info = kiln_attribute_named(given->name);
  if (info == NULL || info->kind == KILN_ATTRIBUTE_TENSOR || given->reals || given->tensor) {
    kiln_raise(KILN_INVALID_ARGUMENT, "no primitive takes such an attribute %s", given->name);
  }
  if (info->kind == KILN_ATTRIBUTE_STRING && given->texts != NULL && given->count == 1) {
    *(const char **)((char *)attributes + info->offset) = given->texts[0];
    return;
  }
  bool is_list = info->kind == KILN_ATTRIBUTE_INTEGERS || info->kind == KILN_ATTRIBUTE_SHAPE ||
                 info->kind == KILN_ATTRIBUTE_SIZE_LIST;
  kiln_arena *scratch = &graph->module->scratch;
  const char *text = spell_items(scratch, given, is_list);
  kiln_type_parser parser = {kiln_scanner_start(scratch, text, strlen(text)), graph->module,
                             graph->dimensions, .makes_no_symbols = true};
  kiln_parse_attribute(&parser, given->name, attributes);
  if (!kiln_scan_at_end(&parser.scanner)) kiln_scan_fail(&parser.scanner, "one item");
}

static kiln_op find_primitive(const char *name) {
  kiln_op op = kiln_op_named(name);
  if (op == KILN_NO_OP) {
    kiln_raise(KILN_UNSUPPORTED, "Kiln has no such primitive; an ONNX op needs its onnx_opset");
  }
  if (!kiln_op_has(op, KILN_BINDS) && op != KILN_OP_CONSTANT) return op;
  kiln_raise(KILN_UNSUPPORTED, "this primitive needs the text form, or a call of its own");
}

static void build_primitive(kiln_graph *graph, kiln_builder *builder, const kiln_graph_node *given,
                            onnx_value *results) {
  kiln_op op = find_primitive(given->op);
  kiln_attributes attributes = {0};
  for (size_t i = 0; i < given->attribute_count; i++) {
    set_attribute(graph, &given->attributes[i], &attributes);
  }
  kiln_check_attributes(op, &attributes);
  kiln_value_list operands = {0};
  for (size_t i = 0; i < given->input_count; i++) {
    KILN_APPEND(&graph->module->scratch, &operands, kiln_graph_tensor(graph, given->inputs[i]));
  }
  if (kiln_op_has(op, KILN_ELEMENTWISE)) kiln_align(builder, operands.items, operands.count, 0);
  kiln_node *node =
      kiln_build_node(builder, &(kiln_node_spec){op, operands.items, operands.count, &attributes});
  if (given->output_count > (size_t)node->result_count) {
    kiln_raise(KILN_INVALID_ARGUMENT, "expected at most %d outputs, but got %zu",
               node->result_count, given->output_count);
  }
  kiln_value *folded = builder->fold(builder, node);
  for (size_t i = 0; i < given->output_count; i++) {
    results[i] = onnx_tensor(folded != NULL ? folded : &node->results[i]);
  }
}

onnx_value *kiln_graph_build_node(kiln_graph *graph, kiln_builder *builder,
                                  const kiln_graph_node *node) {
  for (size_t i = 0; i < node->attribute_count; i++) {
    check_attribute(&node->attributes[i]);
  }
  onnx_value *results = KILN_NEW_ARRAY(&graph->module->scratch, onnx_value, node->output_count);
  const onnx_op *custom = onnx_find_custom_op(graph->custom_ops, node->onnx_domain, node->op);
  if (custom != NULL) {
    build_onnx_op(graph, builder, custom, node, results);
  } else if (node->onnx_opset == 0 && node->onnx_domain == NULL) {
    build_primitive(graph, builder, node, results);
  } else {
    build_onnx_op(graph, builder, find_onnx_op(node), node, results);
  }
  return results;
}
