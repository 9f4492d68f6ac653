#include "graph/attributes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Comparing the content of a larger literal would read every weight of a model. */
enum { MAX_COMPARED_LITERAL_BYTES = 1024 };

const kiln_attribute_info kiln_attribute_table[] = {
#define KILN_ATTRIBUTE(name, kind, type) \
  {#name, KILN_ATTRIBUTE_##kind, offsetof(kiln_attributes, name)},
#include "graph/attributes.def"
    {NULL},
};

const kiln_attribute_info *kiln_attribute_named(const char *name) {
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    if (strcmp(info->name, name) == 0) return info;
  }
  return NULL;
}

static void hash_run(XXH3_state_t *state, const void *bytes, size_t length) {
  XXH3_128bits_update(state, &length, sizeof length);
  if (length > 0) XXH3_128bits_update(state, bytes, length);
}

static bool is_compared_by_content(const kiln_tensor *tensor) {
  return tensor->buffer == NULL || kiln_tensor_bytes(tensor) <= MAX_COMPARED_LITERAL_BYTES;
}

static void hash_tensor(XXH3_state_t *state, const kiln_tensor *tensor) {
  hash_run(state, &tensor->dtype, sizeof tensor->dtype);
  hash_run(state, tensor->extents, tensor->rank * sizeof(int64_t));
  if (is_compared_by_content(tensor)) {
    hash_run(state, tensor->data, kiln_tensor_bytes(tensor));
  } else {
    hash_run(state, tensor->strides, tensor->rank * sizeof(int64_t));
    hash_run(state, (const void *)&tensor->data, sizeof tensor->data);
  }
}

/* The sizes in a field, if it holds any. */
static int sizes_in(const kiln_attribute_info *info, const void *field,
                    const kiln_size *const **out_sizes) {
  if (info->kind == KILN_ATTRIBUTE_SHAPE) {
    const kiln_shape *shape = field;
    *out_sizes = shape->sizes;
    return shape->rank;
  }
  if (info->kind != KILN_ATTRIBUTE_SIZE_LIST) return 0;
  const kiln_size_list *list = field;
  *out_sizes = list->items;
  return list->count;
}

static void hash_field(XXH3_state_t *state, const kiln_attribute_info *info, const void *field) {
  switch (info->kind) {
    case KILN_ATTRIBUTE_STRING: {
      const char *string = *(const char *const *)field;
      hash_run(state, string, string == NULL ? 0 : strlen(string) + 1);
      break;
    }
    case KILN_ATTRIBUTE_DTYPE:
    case KILN_ATTRIBUTE_OP:
      hash_run(state, field, sizeof(int));
      break;
    case KILN_ATTRIBUTE_INTEGER:
      hash_run(state, field, sizeof(int64_t));
      break;
    case KILN_ATTRIBUTE_INTEGERS: {
      const kiln_integers *integers = field;
      hash_run(state, integers->items, integers->count * sizeof(int64_t));
      break;
    }
    case KILN_ATTRIBUTE_SHAPE:
    case KILN_ATTRIBUTE_SIZE_LIST: {
      const kiln_size *const *sizes = NULL;
      int count = sizes_in(info, field, &sizes);
      hash_run(state, (const void *)sizes, count * sizeof(const kiln_size *));
      break;
    }
    case KILN_ATTRIBUTE_TENSOR: {
      const kiln_tensor *tensor = *(const kiln_tensor *const *)field;
      if (tensor != NULL) hash_tensor(state, tensor);
      break;
    }
  }
}

static void release_buffer(void *buffer) {
  kiln_buffer_release(buffer);
}

/* Small and borrowed literals become dense copies; the others share their buffer. */
static const kiln_tensor *keep_literal(kiln_arena *arena, const kiln_tensor *literal) {
  kiln_tensor *kept = kiln_arena_copy(arena, literal, 1, sizeof *literal);
  if (is_compared_by_content(literal)) {
    kiln_raise_if_error(
        kiln_tensor_describe(literal->dtype, literal->rank, literal->extents, kept));
    kiln_raise_if_error(kiln_tensor_allocate(kept));
    kiln_tensor_copy(literal, kept);
  } else {
    kiln_buffer_retain(kept->buffer);
  }
  kiln_arena_defer(arena, release_buffer, kept->buffer);
  return kept;
}

const kiln_attributes *kiln_attributes_intern(kiln_map *interned,
                                              const kiln_attributes *attributes) {
  kiln_arena *arena = interned->arena;
  kiln_attributes kept = *attributes;
  if (kept.literal != NULL) kept.literal = keep_literal(arena, kept.literal);

  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    hash_field(&state, info, (const char *)&kept + info->offset);
  }
  XXH128_hash_t hash = XXH3_128bits_digest(&state);
  void **slot = kiln_map_slot(interned, &hash, sizeof hash);
  if (*slot != NULL) return *slot;

  if (kept.name != NULL) kept.name = kiln_format(arena, "%s", kept.name);
  kept.elements.items = kiln_arena_copy(arena, (const void *)kept.elements.items,
                                        kept.elements.count, sizeof(const kiln_size *));
  kept.elements.capacity = kept.elements.count;
  *slot = kiln_arena_copy(arena, &kept, 1, sizeof kept);
  return *slot;
}

void kiln_attributes_visit_symbols(const kiln_attributes *attributes, kiln_symbol_visitor *visit,
                                   void *context) {
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    const kiln_size *const *sizes = NULL;
    int count = sizes_in(info, (const char *)attributes + info->offset, &sizes);
    for (int i = 0; i < count; i++) {
      kiln_size_visit_symbols(sizes[i], visit, context);
    }
  }
}

static void note_symbol(void *has_symbol, int symbol) {
  *(bool *)has_symbol = true;
}

bool kiln_attributes_mention_symbols(const kiln_attributes *attributes) {
  bool has_symbol = false;
  kiln_attributes_visit_symbols(attributes, note_symbol, &has_symbol);
  return has_symbol;
}
