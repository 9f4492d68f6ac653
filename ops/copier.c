#include "ops/copier.h"

#include "ops/host_function.h"

kiln_copier kiln_copier_start(kiln_arena *arena, kiln_arena *scratch) {
  return (kiln_copier){arena, {scratch}};
}

/* Where the copy of an interned object is kept. */
static void **copy_of(kiln_copier *copier, const void *original) {
  return kiln_map_slot(&copier->copies, (const void *)&original, sizeof original);
}

const char *kiln_copy_string(kiln_arena *arena, const char *string) {
  return string == NULL ? NULL : kiln_arena_copy(arena, string, strlen(string) + 1, 1);
}

const kiln_tensor *kiln_copy_tensor(kiln_arena *arena, const kiln_tensor *tensor) {
  if (tensor == NULL) return NULL;
  if (tensor->buffer != NULL) {
    kiln_buffer_release_with(arena, kiln_buffer_retain(tensor->buffer));
    return kiln_arena_copy(arena, tensor, 1, sizeof *tensor);
  }
  kiln_tensor *dense = kiln_tensor_within(arena, tensor->dtype, tensor->rank, tensor->extents);
  kiln_tensor_copy(tensor, dense);
  return dense;
}

/* Sizes and types */

static const kiln_atom *copy_atom(kiln_copier *copier, const kiln_atom *atom) {
  void **known = copy_of(copier, atom);
  if (*known != NULL) return *known;
  kiln_atom copy = *atom;
  copy.name = kiln_copy_string(copier->arena, atom->name);
  copy.left = kiln_copy_size(copier, atom->left);
  copy.right = kiln_copy_size(copier, atom->right);
  return *known = kiln_arena_copy(copier->arena, &copy, 1, sizeof copy);
}

const kiln_size *kiln_copy_size(kiln_copier *copier, const kiln_size *size) {
  if (size == NULL) return NULL;
  void **known = copy_of(copier, size);
  if (*known != NULL) return *known;
  kiln_term *terms = kiln_arena_copy(copier->arena, size->terms, size->term_count, sizeof *terms);
  for (int i = 0; i < size->term_count; i++) {
    for (int j = 0; j < terms[i].degree; j++) {
      terms[i].atoms[j] = copy_atom(copier, terms[i].atoms[j]);
    }
  }
  kiln_size copy = *size;
  copy.pool = NULL;
  copy.terms = terms;
  return *known = kiln_arena_copy(copier->arena, &copy, 1, sizeof copy);
}

kiln_size_list kiln_copy_sizes(kiln_copier *copier, const kiln_size_list *sizes) {
  const kiln_size **items = KILN_NEW_ARRAY(copier->arena, const kiln_size *, sizes->count);
  for (int i = 0; i < sizes->count; i++) {
    items[i] = kiln_copy_size(copier, sizes->items[i]);
  }
  return (kiln_size_list){items, sizes->count, sizes->count};
}

static kiln_shape copy_shape(kiln_copier *copier, const kiln_shape *shape) {
  kiln_shape copy = {shape->rank};
  for (int axis = 0; axis < shape->rank; axis++) {
    copy.sizes[axis] = kiln_copy_size(copier, shape->sizes[axis]);
  }
  return copy;
}

/* Types are not interned, so equal ones are found by their content. */
const kiln_type *kiln_copy_type(kiln_copier *copier, const kiln_type *type) {
  if (type == NULL) return NULL;
  uintptr_t key[1 + KILN_MAX_RANK] = {type->dtype};
  for (int axis = 0; axis < type->shape.rank; axis++) {
    key[1 + axis] = (uintptr_t)type->shape.sizes[axis];
  }
  void **known = kiln_map_slot(&copier->copies, key, (1 + type->shape.rank) * sizeof *key);
  if (*known != NULL) return *known;
  kiln_type copy = {type->dtype, copy_shape(copier, &type->shape)};
  return *known = kiln_arena_copy(copier->arena, &copy, 1, sizeof copy);
}

/* Origins and requirements */

static const kiln_origin *copy_origin(kiln_copier *copier, const kiln_origin *origin) {
  void **known = copy_of(copier, origin);
  if (*known != NULL) return *known;
  kiln_origin copy = {kiln_copy_string(copier->arena, origin->op),
                      kiln_copy_string(copier->arena, origin->name)};
  return *known = kiln_arena_copy(copier->arena, &copy, 1, sizeof copy);
}

kiln_origins kiln_copy_origins(kiln_copier *copier, kiln_origins origins) {
  const kiln_origin **items = KILN_NEW_ARRAY(copier->arena, const kiln_origin *, origins.count);
  for (int i = 0; i < origins.count; i++) {
    items[i] = copy_origin(copier, origins.items[i]);
  }
  return (kiln_origins){items, origins.count};
}

kiln_requirement kiln_copy_requirement(kiln_copier *copier, const kiln_requirement *requirement) {
  return (kiln_requirement){requirement->relation, kiln_copy_size(copier, requirement->left),
                            kiln_copy_size(copier, requirement->right),
                            kiln_copy_string(copier->arena, requirement->subject),
                            kiln_copy_origins(copier, requirement->origins)};
}

/* Attributes */

static const kiln_array *copy_array(kiln_arena *arena, const kiln_array *array) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_tensor_describe(array->dtype, array->rank, array->shape, &tensor));
  kiln_array copy = {kiln_copy_string(arena, array->name), array->dtype, array->rank,
                     kiln_arena_copy(arena, array->shape, array->rank, sizeof(int64_t)),
                     kiln_arena_copy(arena, array->data, kiln_tensor_bytes(&tensor), 1)};
  return kiln_arena_copy(arena, &copy, 1, sizeof copy);
}

static kiln_graph_attribute copy_host_attribute(kiln_arena *arena,
                                                const kiln_graph_attribute *attribute) {
  size_t count = attribute->count;
  kiln_graph_attribute copy = {kiln_copy_string(arena, attribute->name), count};
  if (attribute->integers != NULL) {
    copy.integers = kiln_arena_copy(arena, attribute->integers, count, sizeof(int64_t));
  } else if (attribute->reals != NULL) {
    copy.reals = kiln_arena_copy(arena, attribute->reals, count, sizeof(float));
  } else if (attribute->texts != NULL) {
    const char **texts = KILN_NEW_ARRAY(arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
      texts[i] = kiln_copy_string(arena, attribute->texts[i]);
    }
    copy.texts = texts;
  } else if (attribute->tensor != NULL) {
    copy.tensor = copy_array(arena, attribute->tensor);
  }
  return copy;
}

static const kiln_host_function *copy_host_function(kiln_arena *arena,
                                                    const kiln_host_function *function) {
  if (function == NULL) return NULL;
  size_t count = function->attribute_count;
  kiln_graph_attribute *attributes = KILN_NEW_ARRAY(arena, kiln_graph_attribute, count);
  for (size_t i = 0; i < count; i++) {
    attributes[i] = copy_host_attribute(arena, &function->attributes[i]);
  }
  kiln_host_function copy = {function->run, function->context, attributes, count};
  return kiln_arena_copy(arena, &copy, 1, sizeof copy);
}

static void copy_field(kiln_copier *copier, kiln_attribute_kind kind, void *field) {
  if (kind == KILN_ATTRIBUTE_STRING) {
    *(const char **)field = kiln_copy_string(copier->arena, *(const char **)field);
  } else if (kind == KILN_ATTRIBUTE_SHAPE) {
    *(kiln_shape *)field = copy_shape(copier, field);
  } else if (kind == KILN_ATTRIBUTE_SIZE_LIST) {
    *(kiln_size_list *)field = kiln_copy_sizes(copier, field);
  } else if (kind == KILN_ATTRIBUTE_TENSOR) {
    *(const kiln_tensor **)field = kiln_copy_tensor(copier->arena, *(const kiln_tensor **)field);
  }
}

static const kiln_attributes *copy_attributes(kiln_copier *copier,
                                              const kiln_attributes *attributes) {
  void **known = copy_of(copier, attributes);
  if (*known != NULL) return *known;
  kiln_attributes copy = *attributes;
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    copy_field(copier, info->kind, (char *)&copy + info->offset);
  }
  copy.host_function = copy_host_function(copier->arena, attributes->host_function);
  return *known = kiln_arena_copy(copier->arena, &copy, 1, sizeof copy);
}

kiln_operation kiln_copy_operation(kiln_copier *copier, kiln_operation operation) {
  operation.attributes = copy_attributes(copier, operation.attributes);
  return operation;
}
