#include "ops/op.h"

#include <string.h>

static const kiln_op_info ops[KILN_OP_LIMIT] = {
    [KILN_NO_OP] = {"none"},
#define KILN_OP(ID, name, operand_count, kinds, traits, rule) \
  [KILN_OP_##ID] = {#name, operand_count, KILN_KIND_##kinds, traits},
#include "ops/ops.def"
};

const kiln_op_info *kiln_op_describe(kiln_op op) {
  return &ops[op];
}

const char *kiln_op_name(kiln_op op) {
  return ops[op].name;
}

bool kiln_op_has(kiln_op op, kiln_trait trait) {
  return (ops[op].traits & trait) == trait;
}

kiln_op kiln_op_named(const char *name) {
  for (int op = KILN_NO_OP + 1; op < KILN_OP_LIMIT; op++) {
    if (strcmp(ops[op].name, name) == 0) return (kiln_op)op;
  }
  return KILN_NO_OP;
}

kiln_scalar kiln_op_identity(kiln_op combiner, kiln_dtype dtype) {
  switch (combiner) {
    case KILN_OP_MUL:
      return kiln_scalar_of(dtype, 1);
    case KILN_OP_MIN:
      return kiln_scalar_highest(dtype);
    case KILN_OP_MAX:
      return kiln_scalar_lowest(dtype);
    case KILN_OP_AND:
      return kiln_scalar_of(dtype, dtype == KILN_BOOL ? 1 : -1);
    default:
      return kiln_scalar_of(dtype, 0);
  }
}
