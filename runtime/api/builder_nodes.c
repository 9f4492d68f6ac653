/* Builds one node of the public graph builder: a primitive, an ONNX op or a custom op. */
#include <inttypes.h>

#include "graph/text/parse_type.h"
#include "import/common/shapes.h"
#include "import/onnx/ops.h"
#include "runtime/api/builder.h"
#include "runtime/memory/array.h"
#include "runtime/session/session.h"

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
    if (strcmp(op, holders[i]) != 0) continue;
    kiln_raise(KILN_UNSUPPORTED, "the builder has no subgraphs of ONNX; use `if` or `while`");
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

static void build_onnx_op(const kiln_graph_level *level, const onnx_op *op,
                          const kiln_graph_node *given, onnx_value *results) {
  kiln_builder *builder = &level->region->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  onnx_value *inputs = KILN_NEW_ARRAY(scratch, onnx_value, given->input_count);
  for (size_t i = 0; i < given->input_count; i++) {
    if (!kiln_is_omitted(given->inputs[i])) inputs[i] = kiln_graph_value(level, given->inputs[i]);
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

static void build_primitive(const kiln_graph_level *level, const kiln_graph_node *given,
                            onnx_value *results) {
  kiln_builder *builder = &level->region->builder;
  kiln_op op = find_primitive(given->op);
  kiln_attributes attributes = {0};
  for (size_t i = 0; i < given->attribute_count; i++) {
    set_attribute(level->graph, &given->attributes[i], &attributes);
  }
  kiln_check_attributes(op, &attributes);
  kiln_value_list operands = {0};
  for (size_t i = 0; i < given->input_count; i++) {
    KILN_APPEND(kiln_scratch(builder), &operands, kiln_graph_tensor(level, given->inputs[i]));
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

static void build_op(const kiln_graph_level *level, const kiln_graph_node *node,
                     onnx_value *results) {
  const onnx_op *custom =
      onnx_find_custom_op(level->graph->custom_ops, node->onnx_domain, node->op);
  bool is_primitive = custom == NULL && node->onnx_opset == 0 && node->onnx_domain == NULL;
  kiln_op op = is_primitive ? kiln_op_named(node->op) : KILN_NO_OP;
  if (op == KILN_OP_IF) {
    kiln_graph_build_if(level, node, results);
  } else if (op == KILN_OP_WHILE) {
    kiln_graph_build_while(level, node, results);
  } else if (node->region_count > 0) {
    kiln_raise(KILN_INVALID_ARGUMENT, "only `if` and `while` have regions");
  } else if (is_primitive) {
    build_primitive(level, node, results);
  } else {
    build_onnx_op(level, custom != NULL ? custom : find_onnx_op(node), node, results);
  }
}

static void expect_new_outputs(const kiln_graph_level *level, const kiln_graph_node *node) {
  kiln_map names = {&level->graph->module->scratch};
  for (size_t i = 0; i < node->output_count; i++) {
    const char *name = node->outputs[i];
    if (kiln_is_omitted(name)) continue;
    kiln_graph_expect_new_name(level, name);
    void **slot = kiln_map_name_slot(&names, name);
    if (*slot != NULL) kiln_raise(KILN_INVALID_ARGUMENT, "two outputs are named \"%s\"", name);
    *slot = level->graph;
  }
}

typedef struct placed_node {
  const kiln_graph_level *level;
  kiln_graph_node node;
} placed_node;

static void build_placed_node(void *context) {
  const kiln_graph_level *level = ((placed_node *)context)->level;
  const kiln_graph_node *node = &((placed_node *)context)->node;
  kiln_builder *builder = &level->region->builder;
  kiln_module *module = level->graph->module;
  expect_new_outputs(level, node);
  for (size_t i = 0; i < node->attribute_count; i++) {
    check_attribute(&node->attributes[i]);
  }
  /* A node without a scope has that of the node whose region it is in. */
  kiln_provenance around = builder->provenance;
  builder->provenance.origins = kiln_origins_of(module, node->op, node->name);
  if (!kiln_is_omitted(node->scope)) {
    builder->provenance.scope = kiln_format(&module->arena, "%s", node->scope);
  }
  onnx_value *results = KILN_NEW_ARRAY(&module->scratch, onnx_value, node->output_count);
  build_op(level, node, results);
  for (size_t i = 0; i < node->output_count; i++) {
    if (results[i].kind != ONNX_TENSOR) continue;
    results[i].tensor = kiln_abbreviate_sizes(builder, results[i].tensor);
  }
  builder->provenance = around;
  for (size_t i = 0; i < node->output_count; i++) {
    if (!kiln_is_omitted(node->outputs[i])) kiln_graph_define(level, node->outputs[i], results[i]);
  }
}

void kiln_graph_build_node(const kiln_graph_level *level, const kiln_graph_node *given) {
  placed_node placed = {level};
  kiln_graph_node *node = &placed.node;
  kiln_raise_if_error(kiln_read_options(given, node, sizeof *node));
  if (node->op == NULL || !kiln_is_list((const void *)node->inputs, node->input_count) ||
      !kiln_is_list((const void *)node->outputs, node->output_count) ||
      !kiln_is_list(node->attributes, node->attribute_count) ||
      !kiln_is_list((const void *)node->regions, node->region_count)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "a node's op, or a list that it counts, is NULL");
  }
  if (node->name == NULL && node->output_count > 0) node->name = node->outputs[0];
  if (node->name == NULL) node->name = "";
  kiln_status *status = kiln_attempt(build_placed_node, &placed);
  kiln_raise_if_error(kiln_error_in(status, "%s \"%s\"", node->op, node->name));
}
