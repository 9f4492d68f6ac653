#include "hosts/cli/arrays/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/support/support.h"

enum { SHOWN_ELEMENTS = 8 };

/* The types that C has too. */
#define FOR_EACH_C_TYPE(X) \
  X(KILN_BOOL, bool)       \
  X(KILN_I8, int8_t)       \
  X(KILN_I16, int16_t)     \
  X(KILN_I32, int32_t)     \
  X(KILN_I64, int64_t)     \
  X(KILN_U8, uint8_t)      \
  X(KILN_U16, uint16_t)    \
  X(KILN_U32, uint32_t)    \
  X(KILN_U64, uint64_t)    \
  X(KILN_F32, float)       \
  X(KILN_F64, double)

/* f16 and bf16 differ only in how they share 15 bits between exponent and fraction. */
enum { SIGN_BIT = 0x8000 };

typedef struct short_float {
  int fraction_bits;
  int bias;
} short_float;

static short_float layout_of(kiln_dtype dtype) {
  return dtype == KILN_F16 ? (short_float){10, 15} : (short_float){7, 127};
}

static double decode_short_float(short_float layout, uint16_t bits) {
  int implicit_one = 1 << layout.fraction_bits;
  int fraction = bits % implicit_one;
  int exponent = (bits & ~SIGN_BIT) / implicit_one;
  double sign = bits & SIGN_BIT ? -1 : 1;
  if (exponent > 2 * layout.bias) return fraction == 0 ? sign * INFINITY : NAN;
  if (exponent == 0) return sign * ldexp(fraction, 1 - layout.bias - layout.fraction_bits);
  return sign * ldexp(implicit_one + fraction, exponent - layout.bias - layout.fraction_bits);
}

static uint16_t encode_short_float(short_float layout, double value) {
  if (value == 0) return 0;
  int exponent = ilogb(value);
  int fraction = (int)ldexp(ldexp(fabs(value), -exponent) - 1, layout.fraction_bits);
  return (value < 0 ? SIGN_BIT : 0) | (exponent + layout.bias) << layout.fraction_bits | fraction;
}

kiln_array make_array(const char *name, kiln_dtype dtype, int rank, const int64_t *shape) {
  size_t bytes = kiln_dtype_bytes(dtype);
  int64_t *own_shape = allocate(rank, sizeof *own_shape);
  for (int axis = 0; axis < rank; axis++) {
    own_shape[axis] = shape[axis];
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) fail("\"%s\" is too large", name);
  }
  void *data = calloc(bytes == 0 ? 1 : bytes, 1);
  if (data == NULL) fail("cannot allocate %zu bytes for \"%s\"", bytes, name);
  for (size_t i = 0; dtype == KILN_STRING && i < bytes / sizeof(char *); i++) {
    ((const char **)data)[i] = "";
  }
  return (kiln_array){format_text("%s", name), dtype, rank, own_shape, data};
}

void free_array(const kiln_array *array) {
  free((void *)array->name);
  free((void *)array->shape);
  free((void *)array->data);
}

void push_array(array_list *list, kiln_array array) {
  list->arrays = reallocate(list->arrays, list->count + 1, sizeof *list->arrays);
  list->arrays[list->count++] = array;
}

void free_arrays(const array_list *list) {
  for (size_t i = 0; i < list->count; i++) {
    free_array(&list->arrays[i]);
  }
  free(list->arrays);
}

size_t count_elements(const kiln_array *array) {
  size_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    count *= array->shape[axis];
  }
  return count;
}

bool types_agree(const kiln_array *left, const kiln_array *right) {
  if (left->dtype != right->dtype || left->rank != right->rank) return false;
  for (int axis = 0; axis < left->rank; axis++) {
    if (left->shape[axis] != right->shape[axis]) return false;
  }
  return true;
}

double distance_between(double left, double right) {
  if (left == right || (isnan(left) && isnan(right))) return 0;
  return isnan(left) || isnan(right) ? INFINITY : fabs(left - right);
}

bool is_float(kiln_dtype dtype) {
  return dtype == KILN_F16 || dtype == KILN_BF16 || dtype == KILN_F32 || dtype == KILN_F64;
}

static const char *string_at(const kiln_array *array, size_t index) {
  return ((const char *const *)array->data)[index];
}

size_t count_differing(const kiln_array *left, const kiln_array *right) {
  size_t bytes = kiln_dtype_bytes(left->dtype);
  size_t count = count_elements(left);
  size_t differing = 0;
  for (size_t i = 0; i < count; i++) {
    if (left->dtype == KILN_STRING) {
      differing += strcmp(string_at(left, i), string_at(right, i)) != 0;
    } else {
      const char *first = left->data;
      const char *second = right->data;
      differing += memcmp(first + i * bytes, second + i * bytes, bytes) != 0;
    }
  }
  return differing;
}

double read_element(const kiln_array *array, size_t index) {
#define READ(dtype, type) \
  case dtype:             \
    return (double)((const type *)array->data)[index];
  switch (array->dtype) {
    FOR_EACH_C_TYPE(READ)
    default:
      return decode_short_float(layout_of(array->dtype), ((const uint16_t *)array->data)[index]);
  }
#undef READ
}

void write_element(const kiln_array *array, size_t index, double value) {
#define WRITE(dtype, type)                      \
  case dtype:                                   \
    ((type *)array->data)[index] = (type)value; \
    break;
  switch (array->dtype) {
    FOR_EACH_C_TYPE(WRITE)
    default:
      ((uint16_t *)array->data)[index] = encode_short_float(layout_of(array->dtype), value);
  }
#undef WRITE
}

static void print_element(const kiln_array *array, size_t index) {
  if (array->dtype == KILN_STRING) {
    fputs(" \"", stdout);
    print_name(stdout, string_at(array, index));
    putchar('"');
  } else if (array->dtype == KILN_I64) {
    printf(" %" PRId64, ((const int64_t *)array->data)[index]);
  } else if (array->dtype == KILN_U64) {
    printf(" %" PRIu64, ((const uint64_t *)array->data)[index]);
  } else {
    printf(is_float(array->dtype) ? " %g" : " %.0f", read_element(array, index));
  }
}

char *format_type(const kiln_array *array) {
  char *text = format_text("%s[", kiln_dtype_name(array->dtype));
  for (int axis = 0; axis < array->rank; axis++) {
    append_text(&text, "%s%" PRId64, axis == 0 ? "" : ",", array->shape[axis]);
  }
  append_text(&text, "]");
  return text;
}

void print_type(FILE *stream, const kiln_array *array) {
  char *type = format_type(array);
  print_name(stream, array->name);
  fprintf(stream, ": %s", type);
  free(type);
}

void print_elements(const kiln_array *array) {
  size_t count = count_elements(array);
  for (size_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
    print_element(array, i);
  }
  if (count > SHOWN_ELEMENTS) fputs(" ...", stdout);
}
