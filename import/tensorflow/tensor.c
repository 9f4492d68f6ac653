#include "import/tensorflow/tensor.h"

#include "base/integer.h"
#include "base/tensor/bools.h"

/* The type of a reference to a variable is the variable's, plus this. */
enum { REFERENCE_OFFSET = 100 };

static const struct {
  kiln_dtype dtype;
  const char *unsupported;
} types[] = {
    [1] = {KILN_F32},
    [2] = {KILN_F64},
    [3] = {KILN_I32},
    [4] = {KILN_U8},
    [5] = {KILN_I16},
    [6] = {KILN_I8},
    [TF_STRING_TYPE] = {KILN_STRING},
    [8] = {.unsupported = "complex64"},
    [9] = {KILN_I64},
    [10] = {KILN_BOOL},
    [11] = {.unsupported = "qint8"},
    [12] = {.unsupported = "quint8"},
    [13] = {.unsupported = "qint32"},
    [14] = {KILN_BF16},
    [17] = {KILN_U16},
    [18] = {.unsupported = "complex128"},
    [19] = {KILN_F16},
    [20] = {.unsupported = "resource"},
    [21] = {.unsupported = "variant"},
    [22] = {KILN_U32},
    [23] = {KILN_U64},
};

kiln_dtype tf_dtype(int32_t type) {
  if (type > REFERENCE_OFFSET) type -= REFERENCE_OFFSET;
  bool is_listed = type >= 0 && type < KILN_COUNT_OF(types);
  if (is_listed && types[type].dtype != KILN_NO_DTYPE) return types[type].dtype;
  if (is_listed && types[type].unsupported != NULL) {
    kiln_raise(KILN_UNSUPPORTED, "tensors of type %s are not supported", types[type].unsupported);
  }
  kiln_raise(KILN_UNSUPPORTED, "TensorFlow's element type %d is not supported", type);
}

kiln_integers tf_extents(const Kiln__TfShape *shape) {
  kiln_integers extents = {0};
  for (size_t axis = 0; shape != NULL && axis < shape->n_dimensions; axis++) {
    kiln_integers_append(&extents, kiln_larger(shape->dimensions[axis]->size, -1));
  }
  return extents;
}

kiln_shape tf_shape(kiln_module *module, const kiln_integers *extents, const char *name) {
  kiln_shape shape = kiln_shape_of_extents(&module->sizes, extents->count, extents->items);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (extents->items[axis] >= 0) continue;
    const char *symbol = name == NULL ? NULL : kiln_format(&module->arena, "%s_%d", name, axis);
    shape.sizes[axis] = kiln_size_symbol(&module->sizes, symbol, 0, KILN_MAX_DIMENSION);
  }
  return shape;
}

static kiln_tensor describe(int32_t type, const Kiln__TfShape *shape) {
  kiln_integers extents = tf_extents(shape);
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_tensor_describe(tf_dtype(type), extents.count, extents.items, &tensor));
  return tensor;
}

kiln_tensor tf_tensor_view(kiln_arena *arena, int32_t type, const Kiln__TfShape *shape,
                           kiln_bytes content, kiln_buffer *file) {
  kiln_tensor tensor = describe(type, shape);
  if (content.bytes != kiln_tensor_bytes(&tensor)) {
    kiln_raise(KILN_INVALID_MODEL, "a tensor's type and shape need %zu bytes, but it has %zu",
               kiln_tensor_bytes(&tensor), content.bytes);
  }
  tensor.data = (void *)content.data;
  tensor.buffer = file;
  kiln_normalize_bools(arena, &tensor);
  return tensor;
}

/* Strings */

static uint64_t add_text(kiln_vocabulary *vocabulary, kiln_bytes text) {
  return kiln_add_word(vocabulary, (const char *)text.data, text.bytes);
}

kiln_tensor tf_unpack_strings(kiln_arena *arena, kiln_vocabulary *vocabulary,
                              const Kiln__TfShape *shape, kiln_bytes content, size_t gap) {
  kiln_tensor tensor = describe(TF_STRING_TYPE, shape);
  int64_t count = kiln_tensor_count(&tensor);
  kiln_bytes texts = content;
  for (int64_t i = 0; i < count; i++) {
    kiln_span_take_varint(&texts);
  }
  if (count > 0) kiln_span_take(&texts, gap);
  kiln_tensor_allocate_within(arena, &tensor);
  for (int64_t i = 0; i < count; i++) {
    kiln_bytes text = kiln_span_take(&texts, kiln_span_take_varint(&content));
    ((uint64_t *)tensor.data)[i] = add_text(vocabulary, text);
  }
  return tensor;
}

const char *tf_listed_text(kiln_arena *arena, const Kiln__TfTensor *message, size_t position) {
  kiln_bytes listed = kiln_protobuf_span(message->strings[position]);
  kiln_text text = {arena};
  kiln_text_append(&text, listed.data, listed.bytes);
  return kiln_text_string(&text);
}

bool tf_lists_nul(const Kiln__TfTensor *message) {
  for (size_t i = 0; i < message->n_strings; i++) {
    kiln_bytes text = kiln_protobuf_span(message->strings[i]);
    if (text.bytes > 0 && memchr(text.data, '\0', text.bytes) != NULL) return true;
  }
  return false;
}

/* Listed elements */

/* The typed field that lists a tensor's elements. */
typedef struct listing {
  const void *items;
  size_t count;
  kiln_dtype stored; /* What the field holds. */
  kiln_dtype meant;  /* The 16-bit floats are listed as their bits. */
} listing;

static listing listing_of(const Kiln__TfTensor *message, kiln_dtype dtype) {
  switch (dtype) {
    case KILN_F32:
      return (listing){message->floats, message->n_floats, dtype, dtype};
    case KILN_F64:
      return (listing){message->doubles, message->n_doubles, dtype, dtype};
    case KILN_I64:
      return (listing){message->integers, message->n_integers, dtype, dtype};
    case KILN_U32:
      return (listing){message->narrow_unsigned, message->n_narrow_unsigned, dtype, dtype};
    case KILN_U64:
      return (listing){message->wide_unsigned, message->n_wide_unsigned, dtype, dtype};
    case KILN_BOOL:
      return (listing){message->booleans, message->n_booleans, KILN_I32, dtype};
    case KILN_F16:
    case KILN_BF16:
      return (listing){message->halves, message->n_halves, KILN_I32, KILN_U16};
    default:
      return (listing){message->narrow_integers, message->n_narrow_integers, KILN_I32, dtype};
  }
}

static listing list_strings(kiln_arena *arena, kiln_vocabulary *vocabulary,
                            const Kiln__TfTensor *message) {
  uint64_t *fingerprints = KILN_NEW_ARRAY(arena, uint64_t, message->n_strings);
  for (size_t i = 0; i < message->n_strings; i++) {
    fingerprints[i] = add_text(vocabulary, kiln_protobuf_span(message->strings[i]));
  }
  return (listing){fingerprints, message->n_strings, KILN_U64, KILN_U64};
}

/* The last listed element repeats to the end, and no elements at all mean zeros. */
static void copy_listed(const listing *listed, int64_t count, char *elements) {
  size_t stored_bytes = kiln_dtype_bits(listed->stored) / 8;
  size_t element_bytes = kiln_dtype_bits(listed->meant) / 8;
  kiln_scalar element = {0};
  for (int64_t i = 0; i < count; i++) {
    if (i < (int64_t)listed->count) {
      element = kiln_scalar_load(listed->stored, (const char *)listed->items + i * stored_bytes);
    }
    kiln_scalar_store(listed->meant, element, elements + i * element_bytes);
  }
}

kiln_tensor tf_tensor_read(kiln_arena *arena, kiln_vocabulary *vocabulary,
                           const Kiln__TfTensor *message, kiln_buffer *file) {
  if (message == NULL) kiln_raise(KILN_INVALID_MODEL, "its value is not a tensor");
  kiln_bytes content = kiln_protobuf_span(message->content);
  bool has_strings = tf_dtype(message->type) == KILN_STRING;
  if (content.bytes > 0 && has_strings) {
    return tf_unpack_strings(arena, vocabulary, message->shape, content, 0);
  }
  if (content.bytes > 0) {
    return tf_tensor_view(arena, message->type, message->shape, content, file);
  }

  kiln_tensor tensor = describe(message->type, message->shape);
  listing listed =
      has_strings ? list_strings(arena, vocabulary, message) : listing_of(message, tensor.dtype);
  bool is_filled = listed.count <= 1 && kiln_tensor_count(&tensor) > 1;
  kiln_tensor stored = is_filled ? describe(message->type, NULL) : tensor;
  if (kiln_tensor_count(&stored) > KILN_MAX_DIMENSION) {
    kiln_raise(KILN_INVALID_MODEL, "a tensor is too large to list its elements");
  }
  kiln_tensor_allocate_within(arena, &stored);
  copy_listed(&listed, kiln_tensor_count(&stored), stored.data);
  if (!is_filled) return stored;
  memset(tensor.strides, 0, sizeof tensor.strides);
  tensor.data = stored.data;
  tensor.buffer = stored.buffer;
  return tensor;
}
