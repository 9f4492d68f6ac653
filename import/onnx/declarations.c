#include "import/onnx/declarations.h"

#include "import/onnx/node.h"

static void index_types(kiln_map *types, Kiln__OnnxDeclaration *const *stored, size_t count) {
  for (size_t i = 0; i < count; i++) {
    *kiln_map_name_slot(types, stored[i]->name) = stored[i]->type;
  }
}

onnx_declarations onnx_read_declarations(kiln_module *module, const Kiln__OnnxGraph *graph) {
  kiln_arena *scratch = &module->scratch;
  onnx_declarations declarations = {module, {scratch}, {scratch}, {scratch}};
  index_types(&declarations.types, graph->others, graph->n_others);
  index_types(&declarations.types, graph->outputs, graph->n_outputs);
  index_types(&declarations.types, graph->inputs, graph->n_inputs);
  return declarations;
}

const Kiln__OnnxTensorType *onnx_declared_tensor(const onnx_declarations *declarations,
                                                 const char *name) {
  const Kiln__OnnxType *type = kiln_map_find_name(&declarations->types, name);
  return type == NULL ? NULL : type->tensor;
}

const Kiln__OnnxTensorType *onnx_declared_item(const onnx_declarations *declarations,
                                               const char *name) {
  const Kiln__OnnxType *type = kiln_map_find_name(&declarations->types, name);
  if (type == NULL || type->sequence == NULL || type->sequence->item == NULL) return NULL;
  return type->sequence->item->tensor;
}

const Kiln__OnnxTensorType *onnx_declared_map(const onnx_declarations *declarations,
                                              const char *name) {
  const Kiln__OnnxType *type = kiln_map_find_name(&declarations->types, name);
  if (type == NULL || type->map == NULL || type->map->value == NULL) return NULL;
  return type->map->value->tensor;
}

static bool has_extent(const Kiln__OnnxDimension *dimension) {
  return dimension->has_extent && dimension->extent >= 0;
}

kiln_integers onnx_extents_of(const Kiln__OnnxTensorType *declared) {
  kiln_integers extents = {0};
  if (declared == NULL || declared->shape == NULL) return extents;
  for (size_t i = 0; i < declared->shape->n_dimensions; i++) {
    const Kiln__OnnxDimension *dimension = declared->shape->dimensions[i];
    kiln_integers_append(&extents, has_extent(dimension) ? dimension->extent : -1);
  }
  return extents;
}

/* Exporters write these for sizes that are unknown, and not for sizes that are equal. */
static bool has_name(const Kiln__OnnxDimension *dimension) {
  static const char *const placeholders[] = {"",     "?",   "-1",      "None",
                                             "none", "unk", "unknown", "dynamic"};
  for (int i = 0; i < KILN_COUNT_OF(placeholders); i++) {
    if (strcmp(dimension->name, placeholders[i]) == 0) return false;
  }
  return true;
}

static const kiln_size *declared_size(onnx_declarations *declarations,
                                      const Kiln__OnnxDimension *dimension) {
  kiln_module *module = declarations->module;
  if (has_extent(dimension)) return kiln_size_constant(&module->sizes, dimension->extent);
  void **slot = has_name(dimension) ? kiln_map_name_slot(&declarations->dimensions, dimension->name)
                                    : kiln_map_slot(&declarations->unnamed_dimensions,
                                                    (const void *)&dimension, sizeof(void *));
  if (*slot == NULL) {
    const char *name =
        has_name(dimension) ? kiln_format(&module->arena, "%s", dimension->name) : NULL;
    *slot = (void *)kiln_size_symbol(&module->sizes, name, 0, KILN_MAX_DIMENSION);
  }
  return *slot;
}

kiln_type onnx_declared_type(onnx_declarations *declarations,
                             const Kiln__OnnxTensorType *declared) {
  kiln_type type = {onnx_dtype(declared->element_type)};
  for (size_t i = 0; declared->shape != NULL && i < declared->shape->n_dimensions; i++) {
    kiln_shape_append(&type.shape, declared_size(declarations, declared->shape->dimensions[i]));
  }
  return type;
}
