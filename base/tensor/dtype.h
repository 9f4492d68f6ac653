/* Element types, and single elements of any type. */
#ifndef KILN_BASE_TENSOR_DTYPE_H
#define KILN_BASE_TENSOR_DTYPE_H

#include <stdbool.h>

#include "kiln/kiln.h"

/* Types that never cross the public API. A handle names a variable, and is stored as the
   variable's 64-bit number. A token has no content: it only orders effects. */
#define KILN_NO_DTYPE ((kiln_dtype)0)
#define KILN_HANDLE ((kiln_dtype)16)
#define KILN_TOKEN ((kiln_dtype)15)
enum { KILN_DTYPE_LIMIT = 17 };

/* Bits, so that an op can list the kinds that it accepts. */
typedef enum kiln_dtype_kind {
  KILN_KIND_BOOL = 1,
  KILN_KIND_SIGNED = 2,
  KILN_KIND_UNSIGNED = 4,
  KILN_KIND_FLOAT = 8,
  KILN_KIND_OPAQUE = 16,
  KILN_KIND_STRING = 32, /* See ops/vocabulary.h. */
  KILN_KIND_INTEGER = KILN_KIND_SIGNED | KILN_KIND_UNSIGNED,
  KILN_KIND_BITS = KILN_KIND_BOOL | KILN_KIND_INTEGER,
  KILN_KIND_NUMBER = KILN_KIND_INTEGER | KILN_KIND_FLOAT,
  KILN_KIND_DATA = KILN_KIND_BOOL | KILN_KIND_NUMBER,
  KILN_KIND_TENSOR = KILN_KIND_DATA | KILN_KIND_STRING,
  KILN_KIND_BITCAST = KILN_KIND_NUMBER | KILN_KIND_STRING,
  KILN_KIND_TEXT = KILN_KIND_INTEGER | KILN_KIND_STRING,
  KILN_KIND_ANY = KILN_KIND_TENSOR | KILN_KIND_OPAQUE,
} kiln_dtype_kind;

bool kiln_dtype_is(kiln_dtype dtype, kiln_dtype_kind kinds);

/* Bits in storage. Byte counts come from this, which leaves room for 4-bit types. */
int kiln_dtype_bits(kiln_dtype dtype);

/* KILN_NO_DTYPE if no type has this name. */
kiln_dtype kiln_dtype_named(const char *name);

/* A bf16 is the high half of an f32. */
enum { KILN_BF16_DROPPED_BITS = 16, KILN_BF16_QUIET_BIT = 0x40 };

/* The type that arithmetic is done in: f32 for the 16-bit floats, else `dtype` itself. */
kiln_dtype kiln_dtype_computed(kiln_dtype dtype);

/* Whether it is f16 or bf16. */
static inline bool kiln_dtype_is_half(kiln_dtype dtype) {
  return dtype == KILN_F16 || dtype == KILN_BF16;
}

/* An element, widened without loss. Floats use `real`; all other types use `integer`, sign- or
   zero-extended, with a u64 kept as its bits. */
typedef union kiln_scalar {
  double real;
  int64_t integer;
} kiln_scalar;

kiln_scalar kiln_scalar_load(kiln_dtype dtype, const void *address);

/* Floats round to nearest even, integers wrap, and a bool is true unless zero. */
void kiln_scalar_store(kiln_dtype dtype, kiln_scalar scalar, void *address);

/* The least and greatest values: infinities for floats. */
kiln_scalar kiln_scalar_lowest(kiln_dtype dtype);
kiln_scalar kiln_scalar_highest(kiln_dtype dtype);

/* A small whole number, or for floats any number, in the form that `dtype` uses. */
kiln_scalar kiln_scalar_of(kiln_dtype dtype, double number);

#endif
