#include "ops/attributes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Comparing the content of a larger literal would read every weight of a model. */
enum { MAX_COMPARED_LITERAL_BYTES = 1024 };

const kiln_attribute_info kiln_attribute_table[] = {
#define KILN_ATTRIBUTE(name, kind, type) \
  {#name, KILN_ATTRIBUTE_##kind, offsetof(kiln_attributes, name)},
#include "ops/attributes.def"
    {NULL},
};

const kiln_attribute_info *kiln_attribute_named(const char *name) {
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    if (strcmp(info->name, name) == 0) return info;
  }
  return NULL;
}

bool kiln_attribute_is_set(const kiln_attribute_info *info, const kiln_attributes *attributes) {
  const void *field = (const char *)attributes + info->offset;
  switch (info->kind) {
    case KILN_ATTRIBUTE_STRING:
      return *(const char *const *)field != NULL;
    case KILN_ATTRIBUTE_DTYPE:
      return *(const kiln_dtype *)field != KILN_NO_DTYPE;
    case KILN_ATTRIBUTE_OP:
      return *(const kiln_op *)field != KILN_NO_OP;
    case KILN_ATTRIBUTE_INTEGER:
      return *(const int64_t *)field != 0;
    case KILN_ATTRIBUTE_INTEGERS:
      return ((const kiln_integers *)field)->count > 0;
    case KILN_ATTRIBUTE_SHAPE:
      return ((const kiln_shape *)field)->rank > 0;
    case KILN_ATTRIBUTE_SIZE_LIST:
      return ((const kiln_size_list *)field)->count > 0;
    default:
      return *(const kiln_tensor *const *)field != NULL;
  }
}

static const char winograd_attributes[] =
    "strides, dilations, offsets, shape, tile_outputs, tile_taps, line_axis, task_rank, pieces, "
    "tile_counts";

static const char *const attributes_of_ops[KILN_OP_LIMIT] = {
    [KILN_OP_INPUT] = "name",
    [KILN_OP_CONSTANT] = "literal",
    [KILN_OP_SIZES] = "dtype, shape, elements",
    [KILN_OP_IOTA] = "dtype, shape, axis",
    [KILN_OP_BIND_SIZES] = "elements",
    [KILN_OP_CAST] = "dtype",
    [KILN_OP_NARROW] = "dtype",
    [KILN_OP_BITCAST] = "dtype",
    [KILN_OP_RESHAPE] = "shape",
    [KILN_OP_TRIM_RANK] = "elements",
    [KILN_OP_TRANSPOSE] = "axes",
    [KILN_OP_BROADCAST] = "shape",
    [KILN_OP_SLICE] = "offsets, strides, shape",
    [KILN_OP_PAD] = "offsets, shape",
    [KILN_OP_CONCAT] = "axis",
    [KILN_OP_REPLACE_TAIL] = "axis, offsets, shape",
    [KILN_OP_EXTEND] = "axis",
    [KILN_OP_GATHER] = "axis, from_start",
    [KILN_OP_SCATTER] = "axis, combiner, from_start",
    [KILN_OP_REDUCE] = "combiner, axes",
    [KILN_OP_ARG_REDUCE] = "combiner, axis, reverse",
    [KILN_OP_SCAN] = "combiner, axis, reverse",
    [KILN_OP_TOP_K] = "axis, reverse, shape",
    [KILN_OP_FOURIER_TRANSFORM] = "reverse, shape",
    [KILN_OP_DOT] = "dtype",
    [KILN_OP_CONVOLUTION] = "dtype, groups, strides, dilations, offsets, shape",
    [KILN_OP_TRANSPOSED_CONVOLUTION] = "dtype, groups, strides, dilations, offsets, shape",
    [KILN_OP_REDUCE_WINDOW] = "combiner, window, strides, dilations, offsets, shape",
    [KILN_OP_POOL_BOXES] = "combiner, window, axis",
    [KILN_OP_COUNTING_SORT] = "shape",
    [KILN_OP_POOL_ROWS] = "shape",
    [KILN_OP_HASH_TEXT] = "name",
    [KILN_OP_DECISION_FOREST] = "combiner, groups, shape, nodes",
    [KILN_OP_DEQUANTIZE_BLOCKS] = "bits, axis",
    [KILN_OP_WINOGRAD_INPUT] = winograd_attributes,
    [KILN_OP_WINOGRAD_FILTER] = winograd_attributes,
    [KILN_OP_WINOGRAD_OUTPUT] = winograd_attributes,
    [KILN_OP_REDUCE_CHUNKS] = "combiner, axes, window",
    [KILN_OP_PLANAR_WINDOW] = "dtype, combiner, groups, window, strides, dilations, offsets, shape",
    [KILN_OP_APPEND] = "axis, offsets, shape",
    [KILN_OP_ASSERT] = "name",
    [KILN_OP_CUSTOM] = "name",
    [KILN_OP_VARIABLE] = "name",
    [KILN_OP_ENQUEUE] = "name, capacity",
    [KILN_OP_DEQUEUE] = "name, capacity",
};

void kiln_check_attributes(kiln_op op, const kiln_attributes *attributes) {
  const char *used = attributes_of_ops[op] == NULL ? "none" : attributes_of_ops[op];
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    if (!kiln_attribute_is_set(info, attributes) || strstr(used, info->name) != NULL) continue;
    kiln_raise(KILN_INVALID_MODEL, "%s has no attribute %s; it takes %s", kiln_op_name(op),
               info->name, used);
  }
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

/* Small and borrowed literals become dense copies; the others share their buffer. */
static const kiln_tensor *keep_literal(kiln_arena *arena, const kiln_tensor *literal) {
  if (!is_compared_by_content(literal)) {
    kiln_buffer_release_with(arena, kiln_buffer_retain(literal->buffer));
    return kiln_arena_copy(arena, literal, 1, sizeof *literal);
  }
  kiln_tensor *copy = kiln_tensor_within(arena, literal->dtype, literal->rank, literal->extents);
  kiln_tensor_copy(literal, copy);
  return copy;
}

const kiln_attributes *kiln_attributes_intern(kiln_map *interned,
                                              const kiln_attributes *attributes) {
  kiln_arena *arena = interned->arena;
  kiln_attributes kept = *attributes;
  if (kept.literal != NULL) kept.literal = keep_literal(arena, kept.literal);
  if (kept.nodes != NULL) kept.nodes = keep_literal(arena, kept.nodes);

  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    hash_field(&state, info, (const char *)&kept + info->offset);
  }
  hash_run(&state, (const void *)&kept.host_function, sizeof(void *));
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
