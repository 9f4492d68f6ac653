#include "ops/origin.h"

kiln_status *kiln_error_at_origin(kiln_status *status, kiln_origins origins) {
  if (origins.count == 0) return status;
  return kiln_error_in(status, "%s \"%s\"", origins.items[0]->op, origins.items[0]->name);
}

kiln_status *kiln_error_at_op(kiln_status *status, kiln_op op, kiln_origins origins) {
  /* A cluster has many origins, so its kernels and checks name their own. */
  if (op == KILN_OP_CLUSTER) return status;
  if (origins.count > 0) return kiln_error_at_origin(status, origins);
  return kiln_error_in(status, "%s", kiln_op_name(op));
}
