/* Kiln's C API: load a model into a session, then run it.

   A function that can fail returns a status: NULL on success, else an error that the caller
   destroys. Option structs begin with their own size and grow only at the end; a zeroed field
   means its default. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_API __attribute__((visibility("default")))

/* Status */

typedef struct kiln_status kiln_status;

typedef enum kiln_code {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1, /* A bad input, flag or call. */
  KILN_INVALID_MODEL = 2,
  KILN_UNSUPPORTED = 3,
  KILN_IO_ERROR = 4,
  KILN_OUT_OF_MEMORY = 5,
  KILN_CANCELLED = 6,
  KILN_INTERNAL = 7,
} kiln_code;

KILN_API kiln_code kiln_status_code(const kiln_status *status);
KILN_API const char *kiln_status_message(const kiln_status *status);
KILN_API void kiln_status_destroy(kiln_status *status);

/* Arrays */

typedef enum kiln_dtype {
  KILN_BOOL = 1, /* One byte, 0 or 1. */
  KILN_I8 = 2,
  KILN_I16 = 3,
  KILN_I32 = 4,
  KILN_I64 = 5,
  KILN_U8 = 6,
  KILN_U16 = 7,
  KILN_U32 = 8,
  KILN_U64 = 9,
  KILN_F16 = 10,
  KILN_BF16 = 11,
  KILN_F32 = 12,
  KILN_F64 = 13,
} kiln_dtype;

/* "f32", "i64" and so on. */
KILN_API const char *kiln_dtype_name(kiln_dtype dtype);
KILN_API size_t kiln_dtype_bytes(kiln_dtype dtype);

/* A named, dense, row-major array in the machine's byte order. It owns nothing. */
typedef struct kiln_array {
  const char *name;
  kiln_dtype dtype;
  int32_t rank;
  const int64_t *shape;
  const void *data;
} kiln_array;

#ifdef __cplusplus
}
#endif

#endif
