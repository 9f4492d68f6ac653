#include "import/onnx/metadata.h"

#include "ops/copier.h"

/* Before this version of the format, every initializer had to be listed as an input. */
enum { FIRST_WITH_DEFAULTS = 4 };

static void list_overridable(kiln_arena *arena, const onnx_graph *graph, kiln_metadata *metadata) {
  kiln_map weights = {kiln_arena_within(arena)};
  for (int i = 0; i < graph->initializers.count; i++) {
    const onnx_initializer *weight = &graph->initializers.items[i];
    *kiln_map_name_slot(&weights, weight->name) = (void *)weight->tensor;
  }
  KILN_LIST(kiln_port) ports = {0};
  for (size_t i = 0; i < graph->stored->n_inputs; i++) {
    const char *name = graph->stored->inputs[i]->name;
    const kiln_tensor *weight = kiln_map_find_name(&weights, name);
    if (weight == NULL) continue;
    kiln_port port = {kiln_copy_string(arena, name), weight->dtype, weight->rank,
                      kiln_arena_copy(arena, weight->extents, weight->rank, sizeof(int64_t)),
                      KILN_NEW_ARRAY(arena, const char *, weight->rank)};
    KILN_APPEND(arena, &ports, port);
  }
  kiln_arena_release(weights.arena);
  metadata->overridable = ports.items;
  metadata->overridable_count = ports.count;
}

static kiln_map_keys copy_keys(kiln_arena *arena, const char *output, const onnx_attribute *keys) {
  kiln_map_keys copy = {kiln_copy_string(arena, output), keys->count};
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

static void list_maps(kiln_arena *arena, const onnx_graph *graph, kiln_metadata *metadata) {
  kiln_map keys_by_value = {arena};
  for (int i = 0; i < graph->steps.count; i++) {
    const onnx_step *step = &graph->steps.items[i];
    onnx_attribute *keys = keys_of(step, &keys_by_value);
    if (keys != NULL) *kiln_map_name_slot(&keys_by_value, step->stored->outputs[0]) = keys;
  }
  KILN_LIST(kiln_map_keys) maps = {0};
  for (int i = 0; i < graph->outputs.count; i++) {
    const onnx_attribute *keys = kiln_map_find_name(&keys_by_value, graph->outputs.items[i]);
    if (keys != NULL) KILN_APPEND(arena, &maps, copy_keys(arena, graph->outputs.items[i], keys));
  }
  metadata->maps = maps.items;
  metadata->map_count = maps.count;
}

const kiln_metadata *onnx_read_metadata(kiln_arena *arena, const Kiln__OnnxModel *stored,
                                        const onnx_graph *graph) {
  kiln_property *properties = KILN_NEW_ARRAY(arena, kiln_property, stored->n_properties);
  for (size_t i = 0; i < stored->n_properties; i++) {
    properties[i] = (kiln_property){kiln_copy_string(arena, stored->properties[i]->key),
                                    kiln_copy_string(arena, stored->properties[i]->value)};
  }
  kiln_metadata metadata = {kiln_copy_string(arena, stored->producer),
                            kiln_copy_string(arena, stored->graph->name),
                            kiln_copy_string(arena, stored->domain),
                            kiln_copy_string(arena, stored->description),
                            kiln_copy_string(arena, stored->graph->description),
                            stored->version,
                            properties,
                            stored->n_properties};
  if (stored->format_version >= FIRST_WITH_DEFAULTS) list_overridable(arena, graph, &metadata);
  list_maps(arena, graph, &metadata);
  return kiln_arena_copy(arena, &metadata, 1, sizeof metadata);
}
