/* How the C kernels serve every type and layout with one loop each: they walk tensors a span at a
   time, widen each span to kiln_scalars, compute on those, and narrow the results. */
#ifndef KILN_KERNELS_SPAN_H
#define KILN_KERNELS_SPAN_H

#include "base/tensor/tensor.h"

enum { KILN_MAX_SPAN = 256, KILN_MAX_WALKED = 4 };

/* Evenly spaced elements. */
typedef struct kiln_span {
  kiln_dtype dtype;
  char *data;
  int64_t stride; /* In elements. */
  int64_t count;
} kiln_span;

/* As kiln_scalar_load and kiln_scalar_store do, for aligned elements. */
void kiln_span_load(const kiln_span *span, kiln_scalar *out_scalars);
void kiln_span_store(const kiln_span *span, const kiln_scalar *scalars);

/* The address that is `offset` elements from a tensor's first. */
char *kiln_address(const kiln_tensor *tensor, int64_t offset);

/* The elements that lie side by side from `offset` on: `count`, or as many as a span holds. */
kiln_span kiln_span_at(const kiln_tensor *tensor, int64_t offset, int64_t count);

/* Several tensors in step, in row-major order, with the axes merged that can be. */
typedef struct kiln_walk {
  const kiln_tensor *tensors;
  int tensor_count;
  int rank;
  int64_t extents[KILN_MAX_RANK]; /* Innermost first. */
  int64_t strides[KILN_MAX_WALKED][KILN_MAX_RANK];
} kiln_walk;

/* The other tensors broadcast to the first as elementwise operands do. The walk borrows them. */
kiln_walk kiln_walk_over(const kiln_tensor *tensors, int tensor_count);

/* Goes through the positions of a walk from `begin` up to `end`:

     kiln_cursor cursor = kiln_cursor_at(walk, begin, end);
     while (kiln_cursor_next(&cursor)) { ... cursor.spans ... } */
typedef struct kiln_cursor {
  const kiln_walk *walk;
  int64_t left;
  int64_t coordinates[KILN_MAX_RANK];
  int64_t element_bytes[KILN_MAX_WALKED];
  kiln_span spans[KILN_MAX_WALKED]; /* One for each tensor, all of one length. */
} kiln_cursor;

kiln_cursor kiln_cursor_at(const kiln_walk *walk, int64_t begin, int64_t end);
bool kiln_cursor_next(kiln_cursor *cursor);

#endif
