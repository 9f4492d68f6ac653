/* Where in the source model something came from, for errors and reports. */
#ifndef KILN_OPS_ORIGIN_H
#define KILN_OPS_ORIGIN_H

#include "base/status.h"
#include "ops/op.h"

/* An op of the source model, such as the "Softmax" named "/encoder/softmax". */
typedef struct kiln_origin {
  const char *op;
  const char *name;
} kiln_origin;

/* Nodes share these lists, so none is changed in place. */
typedef struct kiln_origins {
  const kiln_origin *const *items;
  int count;
} kiln_origins;

/* Both put the source op's name before an error's message, as kiln_error_in does. The second names
   the primitive if there is no origin. */
kiln_status *kiln_error_at_origin(kiln_status *status, kiln_origins origins);
kiln_status *kiln_error_at_op(kiln_status *status, kiln_op op, kiln_origins origins);

#endif
