#include "import/onnx/ports.h"

#include "import/common/shapes.h"
#include "import/onnx/maps.h"
#include "import/onnx/node.h"

static const char *name_of_shapes(const onnx_declarations *declarations, const char *sequence) {
  return kiln_format(&declarations->module->scratch, "%s" KILN_SHAPES_SUFFIX, sequence);
}

/* Declarations */

typedef struct port_reading {
  onnx_declarations *declarations;
  const char *name;
  onnx_port_list *ports;
  const onnx_graph *graph; /* For an input. */
} port_reading;

static void add_sequence(const port_reading *reading, const Kiln__OnnxTensorType *item) {
  onnx_declarations *declarations = reading->declarations;
  kiln_module *module = declarations->module;
  kiln_size_pool *sizes = &module->sizes;
  const kiln_size *count = kiln_size_symbol(sizes, NULL, 0, KILN_MAX_DIMENSION);
  const kiln_size *length = kiln_size_symbol(sizes, NULL, 0, KILN_MAX_DIMENSION);
  /* Exporters write an empty shape for items that they know nothing of. */
  bool is_open = item->shape == NULL || item->shape->n_dimensions == 0;
  const kiln_size *rank = is_open ? kiln_size_symbol(sizes, NULL, 0, KILN_MAX_RANK)
                                  : kiln_size_constant(sizes, (int64_t)item->shape->n_dimensions);
  onnx_port elements = {reading->name, {onnx_dtype(item->element_type), {1, {count}}}, true};
  onnx_port shapes = {name_of_shapes(declarations, reading->name),
                      {KILN_I64, {2, {length, rank}}},
                      .has_rank = true,
                      .is_open = is_open};
  if (kiln_map_find_name(&declarations->types, shapes.name) != NULL) {
    kiln_raise(KILN_UNSUPPORTED, "the name \"%s\" is needed for the sequence's shapes",
               shapes.name);
  }
  KILN_APPEND(&module->scratch, reading->ports, elements);
  KILN_APPEND(&module->scratch, reading->ports, shapes);
}

static void add_map(const port_reading *reading) {
  const Kiln__OnnxTensorType *value = onnx_declared_map(reading->declarations, reading->name);
  if (value == NULL) {
    kiln_raise(KILN_UNSUPPORTED,
               "only tensors, and sequences and maps of them, are supported as inputs");
  }
  kiln_module *module = reading->declarations->module;
  int64_t extents[] = {1, onnx_keys_of_input(reading->graph, reading->name)->count};
  kiln_type row = {onnx_dtype(value->element_type),
                   kiln_shape_of_extents(&module->sizes, 2, extents)};
  KILN_APPEND(&module->scratch, reading->ports, (onnx_port){reading->name, row, true});
}

static void add_declared(void *context) {
  const port_reading *reading = context;
  onnx_declarations *declarations = reading->declarations;
  const Kiln__OnnxTensorType *item = onnx_declared_item(declarations, reading->name);
  if (item != NULL) {
    add_sequence(reading, item);
    return;
  }
  const Kiln__OnnxTensorType *tensor = onnx_declared_tensor(declarations, reading->name);
  if (tensor == NULL) {
    add_map(reading);
    return;
  }
  onnx_port port = {reading->name, onnx_declared_type(declarations, tensor),
                    .has_rank = tensor->shape != NULL, .is_open = tensor->shape == NULL};
  KILN_APPEND(&declarations->module->scratch, reading->ports, port);
}

onnx_port_list onnx_input_ports(onnx_declarations *declarations, const onnx_graph *graph) {
  onnx_port_list ports = {0};
  for (int i = 0; i < graph->inputs.count; i++) {
    port_reading reading = {declarations, graph->inputs.items[i], &ports, graph};
    kiln_status *status = kiln_attempt(add_declared, &reading);
    kiln_raise_if_error(kiln_error_in(status, "input \"%s\"", reading.name));
  }
  return ports;
}

onnx_port_list onnx_output_ports(onnx_declarations *declarations, const kiln_name_list *names) {
  onnx_port_list ports = {0};
  for (int i = 0; i < names->count; i++) {
    const char *name = names->items[i];
    const Kiln__OnnxTensorType *tensor = onnx_declared_tensor(declarations, name);
    if ((tensor != NULL && tensor->element_type != 0) ||
        onnx_declared_item(declarations, name) != NULL) {
      add_declared(&(port_reading){declarations, name, &ports});
    } else {
      KILN_APPEND(&declarations->module->scratch, &ports, (onnx_port){name, {KILN_F32}});
    }
  }
  return ports;
}

/* Values */

/* The items need not agree in a size that has a name, so only numbers count. */
static kiln_shape declared_item_sizes(kiln_builder *builder, const Kiln__OnnxTensorType *item,
                                      int64_t rank) {
  kiln_integers extents = onnx_extents_of(item);
  kiln_shape known = {0};
  for (int axis = 0; axis < rank; axis++) {
    bool is_known = axis < extents.count && extents.items[axis] >= 0;
    kiln_shape_append(&known, is_known ? kiln_fixed_size(builder, extents.items[axis]) : NULL);
  }
  return known;
}

onnx_value onnx_receive(kiln_builder *builder, const onnx_declarations *declarations,
                        const char *name, kiln_value *const **tensors) {
  kiln_value *first = *(*tensors)++;
  const Kiln__OnnxTensorType *item = onnx_declared_item(declarations, name);
  if (item == NULL) return onnx_tensor(first);
  kiln_value *shapes = *(*tensors)++;
  int64_t rank = kiln_dimension(shapes, 1)->bounds.low;
  kiln_ragged list = {first, shapes, declared_item_sizes(builder, item, rank)};
  kiln_ragged_check(builder, &list);
  /* An empty sequence without a declared rank can still get items of any. */
  if (kiln_size_is(kiln_ragged_length(&list), 0)) return (onnx_value){ONNX_LIST};
  return onnx_ragged(builder, list);
}

static void return_sequence(kiln_builder *builder, const onnx_declarations *declarations,
                            const char *name, onnx_value sequence) {
  bool is_untyped = sequence.kind == ONNX_LIST && sequence.items.count == 0;
  kiln_dtype declared = onnx_dtype(onnx_declared_item(declarations, name)->element_type);
  kiln_ragged list = is_untyped ? kiln_ragged_empty(builder, declared, &(kiln_shape){0})
                                : onnx_as_ragged(builder, sequence);
  kiln_output(builder, name, list.elements);
  kiln_output(builder, name_of_shapes(declarations, name), list.shapes);
}

static kiln_value *with_true_rank(kiln_builder *builder, onnx_value value) {
  const kiln_size *rank = kiln_value_as_size(builder, value.shape_data, 0);
  kiln_attributes attributes = {.elements = {&rank, 1}};
  return kiln_build(builder, KILN_OP_TRIM_RANK, &value.tensor, 1, &attributes);
}

void onnx_return(kiln_builder *builder, const onnx_declarations *declarations, const char *name,
                 onnx_value value) {
  if (value.kind == ONNX_ABSENT) {
    kiln_raise(KILN_UNSUPPORTED, "output \"%s\": an empty optional is not supported", name);
  }
  bool is_declared_sequence = onnx_declared_item(declarations, name) != NULL;
  if (onnx_is_sequence(value.kind) != is_declared_sequence) {
    kiln_raise(KILN_UNSUPPORTED,
               "output \"%s\" is a %s, which is supported only if the model declares it so", name,
               is_declared_sequence ? "tensor" : "sequence");
  }
  if (is_declared_sequence) {
    return_sequence(builder, declarations, name, value);
  } else {
    kiln_output(builder, name,
                value.shape_data == NULL ? value.tensor : with_true_rank(builder, value));
  }
}
