/* An op's type is read again for each node. A name in it takes the size of the first operand that
   has it alone, and every other size of an operand becomes a requirement. */
#include "import/onnx/custom.h"

#include "graph/text/parse_type.h"
#include "ops/host_function.h"

typedef struct type_list {
  kiln_type items[KILN_MAX_CUSTOM_ARRAYS];
  int count;
} type_list;

typedef struct op_type {
  type_list inputs;
  type_list outputs;
} op_type;

struct onnx_custom_ops {
  onnx_op row; /* First, so that a node's op leads back here. */
  kiln_custom_op op;
  const op_type *pattern; /* Its type as written, in symbols that belong to no model. */
  const onnx_custom_ops *earlier;
};

/* Types */

static kiln_type_parser start_parser(kiln_module *module, const char *text) {
  kiln_arena *scratch = &module->scratch;
  return (kiln_type_parser){kiln_scanner_start(scratch, text, strlen(text)), module, {scratch}};
}

static void parse_types(kiln_type_parser *parser, type_list *types) {
  while (kiln_scan_list(&parser->scanner, "()", types->count)) {
    if (types->count == KILN_MAX_CUSTOM_ARRAYS) {
      kiln_raise(KILN_UNSUPPORTED, "it has over %d inputs or outputs", KILN_MAX_CUSTOM_ARRAYS);
    }
    kiln_type type = kiln_parse_type(parser);
    if (!kiln_dtype_is(type.dtype, KILN_KIND_DATA)) {
      kiln_raise(KILN_INVALID_ARGUMENT, "a %s holds no data", kiln_dtype_name(type.dtype));
    }
    types->items[types->count++] = type;
  }
}

static const op_type *parse_op_type(kiln_type_parser *parser) {
  op_type *type = KILN_NEW(parser->scanner.arena, op_type);
  parse_types(parser, &type->inputs);
  kiln_scan_expect(&parser->scanner, "->");
  parse_types(parser, &type->outputs);
  if (!kiln_scan_at_end(&parser->scanner)) kiln_scan_fail(&parser->scanner, "the end");
  if (type->outputs.count == 0) kiln_raise(KILN_INVALID_ARGUMENT, "it has no output");
  return type;
}

/* An op's type, with the sizes that the arguments give to its names. */
static const op_type *instantiate(kiln_module *module, const onnx_custom_ops *custom,
                                  const type_list *arguments) {
  kiln_type_parser parser = start_parser(module, custom->op.type);
  parser.makes_no_symbols = true;
  for (int i = 0; i < arguments->count; i++) {
    const kiln_shape *shape = &custom->pattern->inputs.items[i].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      if (kiln_size_as_symbol(shape->sizes[axis]) < 0) continue;
      const char *name = kiln_size_as_atom(shape->sizes[axis])->name;
      void **size = kiln_map_name_slot(&parser.symbols, name);
      if (*size == NULL) *size = (void *)arguments->items[i].shape.sizes[axis];
    }
  }
  return parse_op_type(&parser);
}

static bool can_take(const op_type *pattern, const type_list *arguments) {
  if (pattern->inputs.count != arguments->count) return false;
  for (int i = 0; i < arguments->count; i++) {
    const kiln_type *wanted = &pattern->inputs.items[i];
    const kiln_type *given = &arguments->items[i];
    if (wanted->dtype != given->dtype || wanted->shape.rank != given->shape.rank) return false;
  }
  return true;
}

/* Nodes */

static kiln_graph_attribute keep_attribute(kiln_arena *arena, const onnx_attribute *given) {
  if (given->graph != NULL) kiln_raise(KILN_UNSUPPORTED, "a custom op cannot take a graph");
  kiln_graph_attribute kept = {kiln_format(arena, "%s", given->name), given->count};
  if (given->integers != NULL) {
    kept.integers = kiln_arena_copy(arena, given->integers, given->count, sizeof(int64_t));
  } else if (given->reals != NULL) {
    kept.reals = kiln_arena_copy(arena, given->reals, given->count, sizeof(float));
  } else if (given->texts != NULL) {
    const char **texts = KILN_NEW_ARRAY(arena, const char *, given->count);
    for (int i = 0; i < given->count; i++) {
      texts[i] = kiln_format(arena, "%s", given->texts[i]);
    }
    kept.texts = texts;
  } else if (given->tensor != NULL) {
    if (given->tensor->dtype == KILN_STRING) {
      kiln_raise(KILN_UNSUPPORTED, "a custom op cannot take \"%s\", a tensor of strings",
                 given->name);
    }
    kiln_tensor *dense = KILN_NEW(arena, kiln_tensor);
    const kiln_tensor *source = given->tensor;
    kiln_raise_if_error(kiln_tensor_describe(source->dtype, source->rank, source->extents, dense));
    dense->data = KILN_NEW_ARRAY(arena, char, kiln_tensor_bytes(dense));
    kiln_tensor_copy(source, dense);
    kiln_array array = {kept.name, dense->dtype, dense->rank, dense->extents, dense->data};
    kept.tensor = kiln_arena_copy(arena, &array, 1, sizeof array);
    kept.count = 1;
  }
  return kept;
}

static const kiln_host_function *bind(kiln_arena *arena, const kiln_custom_op *op,
                                      const onnx_attribute_list *given) {
  kiln_graph_attribute *attributes = KILN_NEW_ARRAY(arena, kiln_graph_attribute, given->count);
  for (int i = 0; i < given->count; i++) {
    attributes[i] = keep_attribute(arena, &given->items[i]);
  }
  kiln_host_function function = {op->run, op->context, attributes, given->count};
  return kiln_arena_copy(arena, &function, 1, sizeof function);
}

static void require_sizes(kiln_builder *builder, const kiln_value_list *operands,
                          const op_type *type) {
  for (int i = 0; i < operands->count; i++) {
    const kiln_shape *shape = &type->inputs.items[i].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      kiln_require(builder, kiln_dimension(operands->items[i], axis), KILN_EQUALS,
                   shape->sizes[axis], "sizes of an input and of the op's type");
    }
  }
  for (int i = 0; i < type->outputs.count; i++) {
    const kiln_shape *shape = &type->outputs.items[i].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      kiln_require(builder, kiln_fixed_size(builder, 0), KILN_AT_MOST, shape->sizes[axis],
                   "size of an output");
    }
  }
}

static void build_call(kiln_builder *builder, onnx_node *node, const kiln_custom_op *op,
                       const op_type *type) {
  if (node->output_count > type->outputs.count) {
    kiln_raise(KILN_INVALID_MODEL, "the custom op has %d outputs, but the node has %d",
               type->outputs.count, node->output_count);
  }
  kiln_value_list operands = onnx_inputs_from(builder, node, 0);
  require_sizes(builder, &operands, type);
  /* The host's function gets them all. */
  for (int i = 0; i < node->attributes.count; i++) {
    node->attributes.items[i].is_read = true;
  }
  kiln_arena *arena = &kiln_builder_module(builder)->arena;
  kiln_attributes attributes = {op->name, .host_function = bind(arena, op, &node->attributes)};
  kiln_node_spec spec = {KILN_OP_CUSTOM,
                         operands.items,
                         operands.count,
                         &attributes,
                         .result_types = type->outputs.items,
                         .result_count = type->outputs.count};
  kiln_node *call = kiln_build_node(builder, &spec);
  for (int i = 0; i < node->output_count; i++) {
    onnx_set_output(node, i, &call->results[i]);
  }
}

static const type_list *argument_types(kiln_arena *arena, const onnx_node *node) {
  if (node->input_count > KILN_MAX_CUSTOM_ARRAYS) {
    kiln_raise(KILN_UNSUPPORTED, "it has over %d inputs", KILN_MAX_CUSTOM_ARRAYS);
  }
  type_list *types = KILN_NEW(arena, type_list);
  for (int i = 0; i < node->input_count; i++) {
    types->items[types->count++] = onnx_input(node, i)->type;
  }
  return types;
}

static _Noreturn void refuse_arguments(kiln_text *expected, const type_list *arguments) {
  kiln_text given = {expected->arena};
  for (int i = 0; i < arguments->count; i++) {
    kiln_text_print(&given, "%s%s", i == 0 ? "" : ", ",
                    kiln_type_text(given.arena, &arguments->items[i]));
  }
  kiln_raise(KILN_INVALID_MODEL, "the custom op is %s, but got (%s)", kiln_text_string(expected),
             kiln_text_string(&given));
}

static const onnx_custom_ops *find(const onnx_custom_ops *ops, const char *domain,
                                   const char *name) {
  while (ops != NULL && (strcmp(ops->op.domain, domain) != 0 || strcmp(ops->op.name, name) != 0)) {
    ops = ops->earlier;
  }
  return ops;
}

static kiln_value *custom_op(kiln_builder *builder, onnx_node *node) {
  kiln_arena *scratch = kiln_scratch(builder);
  const type_list *arguments = argument_types(scratch, node);
  kiln_text expected = {scratch};
  const onnx_custom_ops *latest = (const onnx_custom_ops *)node->op;
  for (const onnx_custom_ops *namesake = latest; namesake != NULL;
       namesake = find(namesake->earlier, latest->op.domain, latest->op.name)) {
    const kiln_custom_op *op = &namesake->op;
    if (can_take(namesake->pattern, arguments)) {
      build_call(builder, node, op, instantiate(kiln_builder_module(builder), namesake, arguments));
      return NULL;
    }
    kiln_text_print(&expected, "%s%s", namesake == latest ? "" : " or ", op->type);
  }
  refuse_arguments(&expected, arguments);
}

/* The list */

static const char *plain_domain(const char *domain) {
  return domain == NULL || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

typedef struct pattern_reading {
  kiln_module *module; /* Owns the pattern and its symbols. */
  onnx_custom_ops *custom;
} pattern_reading;

static void read_pattern(void *context) {
  const pattern_reading *reading = context;
  onnx_custom_ops *custom = reading->custom;
  kiln_type_parser parser = start_parser(reading->module, custom->op.type);
  custom->pattern = parse_op_type(&parser);
  /* Applying it to its own inputs finds any name that no input gives a size. */
  instantiate(reading->module, custom, &custom->pattern->inputs);
}

static void destroy_module(void *module) {
  kiln_module_destroy(module);
}

static void add_pattern(kiln_arena *arena, onnx_custom_ops *custom) {
  pattern_reading reading = {.custom = custom};
  kiln_raise_if_error(kiln_module_create(NULL, &reading.module));
  kiln_arena_defer(arena, destroy_module, reading.module);
  kiln_status *status = kiln_attempt(read_pattern, &reading);
  kiln_raise_if_error(
      kiln_error_in(status, "the type \"%s\" of %s", custom->op.type, custom->op.name));
}

const onnx_custom_ops *onnx_add_custom_op(kiln_arena *arena, const onnx_custom_ops *earlier,
                                          const kiln_custom_op *op) {
  if (op->name == NULL || op->type == NULL || op->run == NULL) {
    kiln_raise(KILN_INVALID_ARGUMENT, "a custom op needs a name, a type and a function to run");
  }
  onnx_custom_ops *added = KILN_NEW(arena, onnx_custom_ops);
  *added = (onnx_custom_ops){.op = *op, .earlier = earlier};
  added->op.domain = kiln_format(arena, "%s", plain_domain(op->domain));
  added->op.name = kiln_format(arena, "%s", op->name);
  added->op.type = kiln_format(arena, "%s", op->type);
  added->row = (onnx_op){added->op.name, custom_op};
  add_pattern(arena, added);
  return added;
}

const onnx_op *onnx_find_custom_op(const onnx_custom_ops *ops, const char *domain,
                                   const char *name) {
  const onnx_custom_ops *found = find(ops, plain_domain(domain), name);
  return found == NULL ? NULL : &found->row;
}
