#include "import/onnx/metadata.h"

#include "import/common/protobuf.h"
#include "import/common/specialize.h"
#include "import/onnx/maps.h"
#include "ops/copier.h"

/* Before this version of the format, every initializer had to be listed as an input. */
enum { FIRST_WITH_DEFAULTS = 4 };

typedef struct port_lister {
  kiln_arena *arena;
  onnx_declarations *declarations;
  KILN_LIST(kiln_port) ports;
  const char *name; /* These two are of the next port. */
  const Kiln__OnnxTensorType *declared;
} port_lister;

static void describe_port(void *context) {
  port_lister *lister = context;
  kiln_type type = onnx_declared_type(lister->declarations, lister->declared);
  KILN_APPEND(
      lister->arena, &lister->ports,
      kiln_declared_port(lister->arena, lister->name, &type, lister->declared->shape != NULL));
}

/* A value of a type that Kiln lacks cannot be given or taken, so it is left out. */
static void add_port(port_lister *lister, const char *name, const Kiln__OnnxTensorType *declared) {
  if (declared == NULL) return;
  lister->name = name;
  lister->declared = declared;
  kiln_status *status = kiln_attempt(describe_port, lister);
  if (status != NULL && kiln_status_code(status) != KILN_UNSUPPORTED) kiln_raise_status(status);
  kiln_status_destroy(status);
}

static void list_overridable(port_lister lister, const onnx_graph *graph, kiln_metadata *metadata) {
  int next_required = 0;
  for (size_t i = 0; i < graph->stored->n_inputs; i++) {
    const char *name = graph->stored->inputs[i]->name;
    if (next_required < graph->inputs.count && name == graph->inputs.items[next_required]) {
      next_required++;
    } else {
      add_port(&lister, name, onnx_declared_tensor(lister.declarations, name));
    }
  }
  metadata->overridable = lister.ports.items;
  metadata->overridable_count = lister.ports.count;
}

static void list_sequences(port_lister lister, const onnx_graph *graph, kiln_metadata *metadata) {
  const kiln_name_list *lists[] = {&graph->inputs, &graph->outputs};
  for (int i = 0; i < KILN_COUNT_OF(lists); i++) {
    for (int j = 0; j < lists[i]->count; j++) {
      const char *name = lists[i]->items[j];
      add_port(&lister, name, onnx_declared_item(lister.declarations, name));
    }
  }
  metadata->sequences = lister.ports.items;
  metadata->sequence_count = lister.ports.count;
}

static kiln_map_keys copy_keys(kiln_arena *arena, const char *name, const onnx_attribute *keys) {
  kiln_map_keys copy = {kiln_copy_string(arena, name), keys->count};
  if (keys->integers != NULL) {
    copy.integers = kiln_arena_copy(arena, keys->integers, keys->count, sizeof(int64_t));
    return copy;
  }
  const char **strings = KILN_NEW_ARRAY(arena, const char *, keys->count);
  for (int i = 0; i < keys->count; i++) {
    strings[i] = kiln_copy_string(arena, keys->texts[i]);
  }
  copy.strings = strings;
  return copy;
}

/* The labels of a ZipMap, whose every attribute is a list of them; or NULL. */
static onnx_attribute *keys_of(const onnx_step *step, const kiln_map *keys_by_value) {
  const Kiln__OnnxNode *stored = step->stored;
  if (step->op == NULL || stored->n_inputs == 0) return NULL;
  if (strcmp(stored->op, "Identity") == 0)
    return kiln_map_find_name(keys_by_value, stored->inputs[0]);
  for (int i = 0; strcmp(stored->op, "ZipMap") == 0 && i < step->attributes.count; i++) {
    onnx_attribute *keys = &step->attributes.items[i];
    if (keys->count > 0 && (keys->integers != NULL || keys->texts != NULL)) return keys;
  }
  return NULL;
}

static void list_maps(kiln_arena *arena, const onnx_graph *graph,
                      const onnx_declarations *declarations, kiln_metadata *metadata) {
  kiln_map keys_by_value = {arena};
  for (int i = 0; i < graph->steps.count; i++) {
    const onnx_step *step = &graph->steps.items[i];
    onnx_attribute *keys = keys_of(step, &keys_by_value);
    if (keys != NULL) *kiln_map_name_slot(&keys_by_value, step->stored->outputs[0]) = keys;
  }
  KILN_LIST(kiln_map_keys) maps = {0};
  for (int i = 0; i < graph->inputs.count; i++) {
    const char *name = graph->inputs.items[i];
    if (onnx_declared_map(declarations, name) == NULL) continue;
    KILN_APPEND(arena, &maps, copy_keys(arena, name, onnx_keys_of_input(graph, name)));
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    const onnx_attribute *keys = kiln_map_find_name(&keys_by_value, graph->outputs.items[i]);
    if (keys != NULL) KILN_APPEND(arena, &maps, copy_keys(arena, graph->outputs.items[i], keys));
  }
  metadata->maps = maps.items;
  metadata->map_count = maps.count;
}

/* It is read as bytes, since protobuf-c would copy a string of any length, and stops at 2 GB. */
static const char *copy_description(kiln_arena *arena, ProtobufCBinaryData field) {
  kiln_bytes span = kiln_protobuf_span(field);
  kiln_text text = {arena};
  if (span.bytes > 0)
    kiln_text_append(&text, span.data, strnlen((const char *)span.data, span.bytes));
  return kiln_text_string(&text);
}

const kiln_metadata *onnx_read_metadata(kiln_arena *arena, const Kiln__OnnxModel *stored,
                                        const onnx_graph *graph, onnx_declarations *declarations) {
  kiln_property *properties = KILN_NEW_ARRAY(arena, kiln_property, stored->n_properties);
  for (size_t i = 0; i < stored->n_properties; i++) {
    properties[i] = (kiln_property){kiln_copy_string(arena, stored->properties[i]->key),
                                    kiln_copy_string(arena, stored->properties[i]->value)};
  }
  kiln_metadata metadata = {kiln_copy_string(arena, stored->producer),
                            kiln_copy_string(arena, stored->graph->name),
                            kiln_copy_string(arena, stored->domain),
                            copy_description(arena, stored->description),
                            copy_description(arena, stored->graph->description),
                            stored->version,
                            properties,
                            stored->n_properties};
  port_lister lister = {arena, declarations};
  if (stored->format_version >= FIRST_WITH_DEFAULTS) list_overridable(lister, graph, &metadata);
  list_sequences(lister, graph, &metadata);
  list_maps(arena, graph, declarations, &metadata);
  return kiln_arena_copy(arena, &metadata, 1, sizeof metadata);
}
