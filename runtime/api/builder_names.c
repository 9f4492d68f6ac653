/* The names by which a host of the public graph builder refers to values. */
#include "runtime/api/builder.h"

static bool is_defined(const kiln_graph_level *level, const char *name) {
  for (; level != NULL; level = level->outer) {
    if (kiln_map_find_name(level->values, name) != NULL) return true;
  }
  return false;
}

onnx_value kiln_graph_value(const kiln_graph_level *level, const char *name) {
  const onnx_value *value = name == NULL ? NULL : kiln_map_find_name(level->values, name);
  if (value != NULL) return *value;
  if (level->outer == NULL) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the graph has no value \"%s\"", name == NULL ? "" : name);
  }
  return onnx_tensor(kiln_region_capture(level->region, kiln_graph_tensor(level->outer, name)));
}

kiln_value *kiln_graph_tensor(const kiln_graph_level *level, const char *name) {
  onnx_value value = kiln_graph_value(level, name);
  if (value.kind == ONNX_TENSOR) return value.tensor;
  kiln_raise(KILN_INVALID_ARGUMENT, "\"%s\" is no tensor", name);
}

void kiln_graph_expect_new_name(const kiln_graph_level *level, const char *name) {
  if (kiln_is_omitted(name)) kiln_raise(KILN_INVALID_ARGUMENT, "a value needs a name");
  if (!is_defined(level, name)) return;
  kiln_raise(KILN_INVALID_ARGUMENT, "the graph has a value \"%s\" already", name);
}

void kiln_graph_define(const kiln_graph_level *level, const char *name, onnx_value value) {
  *kiln_map_name_slot(level->values, name) =
      kiln_arena_copy(level->values->arena, &value, 1, sizeof value);
}
