#include "base/tensor/dtype.h"

#include <math.h>
#include <string.h>

typedef struct dtype_row {
  const char *name;
  int bits;
  kiln_dtype_kind kind;
} dtype_row;

static const dtype_row dtypes[KILN_DTYPE_LIMIT] = {
    [KILN_NO_DTYPE] = {"unknown"},
    [KILN_BOOL] = {"bool", 8, KILN_KIND_BOOL},
    [KILN_I8] = {"i8", 8, KILN_KIND_SIGNED},
    [KILN_I16] = {"i16", 16, KILN_KIND_SIGNED},
    [KILN_I32] = {"i32", 32, KILN_KIND_SIGNED},
    [KILN_I64] = {"i64", 64, KILN_KIND_SIGNED},
    [KILN_U8] = {"u8", 8, KILN_KIND_UNSIGNED},
    [KILN_U16] = {"u16", 16, KILN_KIND_UNSIGNED},
    [KILN_U32] = {"u32", 32, KILN_KIND_UNSIGNED},
    [KILN_U64] = {"u64", 64, KILN_KIND_UNSIGNED},
    [KILN_F16] = {"f16", 16, KILN_KIND_FLOAT},
    [KILN_BF16] = {"bf16", 16, KILN_KIND_FLOAT},
    [KILN_F32] = {"f32", 32, KILN_KIND_FLOAT},
    [KILN_F64] = {"f64", 64, KILN_KIND_FLOAT},
    [KILN_STRING] = {"string", 64, KILN_KIND_STRING},
    [KILN_HANDLE] = {"handle", 64, KILN_KIND_OPAQUE},
    [KILN_TOKEN] = {"token", 0, KILN_KIND_OPAQUE},
};

/* Hosts can pass any number as a type. */
static const dtype_row *row_of(kiln_dtype dtype) {
  return &dtypes[(unsigned)dtype < KILN_DTYPE_LIMIT ? dtype : KILN_NO_DTYPE];
}

const char *kiln_dtype_name(kiln_dtype dtype) {
  return row_of(dtype)->name;
}

int kiln_dtype_bits(kiln_dtype dtype) {
  return row_of(dtype)->bits;
}

size_t kiln_dtype_bytes(kiln_dtype dtype) {
  return row_of(dtype)->bits / 8;
}

bool kiln_dtype_is(kiln_dtype dtype, kiln_dtype_kind kinds) {
  return (row_of(dtype)->kind & kinds) != 0;
}

kiln_dtype kiln_dtype_named(const char *name) {
  for (int dtype = KILN_BOOL; dtype < KILN_DTYPE_LIMIT; dtype++) {
    if (strcmp(dtypes[dtype].name, name) == 0) return (kiln_dtype)dtype;
  }
  return KILN_NO_DTYPE;
}

kiln_dtype kiln_dtype_computed(kiln_dtype dtype) {
  return dtype == KILN_F16 || dtype == KILN_BF16 ? KILN_F32 : dtype;
}

/* One element as it is stored. Model files do not align their tensors, so it moves by memcpy. */
typedef union stored_element {
  uint64_t bits;
  __extension__ _Float16 f16;
  float f32;
  double f64;
} stored_element;

static uint64_t round_to_bf16(float value) {
  stored_element element = {0};
  element.f32 = value;
  uint64_t kept = element.bits >> KILN_BF16_DROPPED_BITS;
  if (isnan(value)) return kept | KILN_BF16_QUIET_BIT;
  uint64_t just_under_half = (1U << (KILN_BF16_DROPPED_BITS - 1)) - 1;
  return (element.bits + just_under_half + (kept & 1)) >> KILN_BF16_DROPPED_BITS;
}

kiln_scalar kiln_scalar_load(kiln_dtype dtype, const void *address) {
  stored_element element = {0};
  memcpy(&element, address, kiln_dtype_bytes(dtype));
  switch (dtype) {
    case KILN_BOOL:
      return (kiln_scalar){.integer = element.bits != 0};
    case KILN_I8:
      return (kiln_scalar){.integer = (int8_t)element.bits};
    case KILN_I16:
      return (kiln_scalar){.integer = (int16_t)element.bits};
    case KILN_I32:
      return (kiln_scalar){.integer = (int32_t)element.bits};
    case KILN_F16:
      return (kiln_scalar){.real = element.f16};
    case KILN_BF16:
      element.bits <<= KILN_BF16_DROPPED_BITS;
      return (kiln_scalar){.real = element.f32};
    case KILN_F32:
      return (kiln_scalar){.real = element.f32};
    case KILN_F64:
      return (kiln_scalar){.real = element.f64};
    default:
      return (kiln_scalar){.integer = (int64_t)element.bits};
  }
}

void kiln_scalar_store(kiln_dtype dtype, kiln_scalar scalar, void *address) {
  stored_element element = {0};
  switch (dtype) {
    case KILN_BOOL:
      element.bits = scalar.integer != 0;
      break;
    case KILN_F16:
      element.f16 = (float)scalar.real;
      break;
    case KILN_BF16:
      element.bits = round_to_bf16((float)scalar.real);
      break;
    case KILN_F32:
      element.f32 = (float)scalar.real;
      break;
    case KILN_F64:
      element.f64 = scalar.real;
      break;
    default:
      element.bits = (uint64_t)scalar.integer;
  }
  memcpy(address, &element, kiln_dtype_bytes(dtype));
}

kiln_scalar kiln_scalar_highest(kiln_dtype dtype) {
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return (kiln_scalar){.real = INFINITY};
  if (!kiln_dtype_is(dtype, KILN_KIND_INTEGER)) return (kiln_scalar){.integer = 1};
  int value_bits = kiln_dtype_bits(dtype) - kiln_dtype_is(dtype, KILN_KIND_SIGNED);
  return (kiln_scalar){.integer = (int64_t)(UINT64_MAX >> (64 - value_bits))};
}

kiln_scalar kiln_scalar_lowest(kiln_dtype dtype) {
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return (kiln_scalar){.real = -INFINITY};
  if (!kiln_dtype_is(dtype, KILN_KIND_SIGNED)) return (kiln_scalar){.integer = 0};
  return (kiln_scalar){.integer = -kiln_scalar_highest(dtype).integer - 1};
}

kiln_scalar kiln_scalar_of(kiln_dtype dtype, double number) {
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return (kiln_scalar){.real = number};
  /* An importer may ask for infinity before it has found that the type is no float. */
  return (kiln_scalar){.integer = fabs(number) < 0x1p63 ? (int64_t)number : 0};
}
