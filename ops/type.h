/* The type of a value: an element type, and a shape of symbolic sizes. The rank is always known. */
#ifndef KILN_OPS_TYPE_H
#define KILN_OPS_TYPE_H

#include "base/tensor/tensor.h"
#include "ops/size/size.h"

typedef struct kiln_shape {
  int rank;
  const kiln_size *sizes[KILN_MAX_RANK];
} kiln_shape;

typedef struct kiln_type {
  kiln_dtype dtype;
  kiln_shape shape;
} kiln_type;

/* Axes, or one number for each axis. */
typedef struct kiln_integers {
  int count;
  int64_t items[KILN_MAX_RANK];
} kiln_integers;

/* The batch axis of a tensor that is the same for every row of a batch. */
enum { KILN_NO_BATCH_AXIS = -1 };

/* Both raise past KILN_MAX_RANK. */
void kiln_shape_append(kiln_shape *shape, const kiln_size *size);
void kiln_integers_append(kiln_integers *integers, int64_t item);

bool kiln_integers_contain(const kiln_integers *integers, int64_t item);
bool kiln_integers_equal(const kiln_integers *left, const kiln_integers *right);

kiln_shape kiln_shape_of_extents(kiln_size_pool *pool, int rank, const int64_t *extents);

/* The product of the sizes from `begin` up to `end`, and of all sizes. */
const kiln_size *kiln_shape_product(kiln_size_pool *pool, const kiln_shape *shape, int begin,
                                    int end);
const kiln_size *kiln_shape_count(kiln_size_pool *pool, const kiln_shape *shape);

bool kiln_shape_equal(const kiln_shape *left, const kiln_shape *right);
bool kiln_type_equal(const kiln_type *left, const kiln_type *right);
bool kiln_shape_is_static(const kiln_shape *shape);

/* A dense tensor of this type, with no data, given each symbol's value. A static shape needs no
   `symbols`. */
kiln_status *kiln_type_evaluate(const kiln_type *type, const int64_t *symbols,
                                kiln_tensor *out_tensor);

/* For messages: `[batch,3]` and `f32[batch,3]`. */
const char *kiln_shape_text(kiln_arena *arena, const kiln_shape *shape);
const char *kiln_type_text(kiln_arena *arena, const kiln_type *type);

#endif
