/* The op table. What several ops have in common is a trait, so a rule about it names none of them.
 */
#ifndef KILN_OPS_OP_H
#define KILN_OPS_OP_H

#include "base/tensor/dtype.h"

typedef enum kiln_op {
  KILN_NO_OP,
#define KILN_OP(ID, ...) KILN_OP_##ID,
#include "ops/ops.def"
  KILN_OP_LIMIT,
} kiln_op;

typedef enum kiln_trait {
  KILN_ELEMENTWISE = 1 << 0,
  KILN_COMMUTATIVE = 1 << 1,
  KILN_COMPARES = 1 << 2,    /* The result is bool. */
  KILN_COSTLY = 1 << 3,      /* Cheaper to load than to compute again. */
  KILN_VIEW = 1 << 4,        /* Only rearranges its one operand. */
  KILN_CONTRACTION = 1 << 5, /* oneDNN can run it. */
  KILN_BINDS = 1 << 6,       /* May bind symbols: see kiln_node. */
  /* Whoever builds it gives the result types, which may hold new symbols. */
  KILN_DECLARED = 1 << 7 | KILN_BINDS,
  KILN_STATEFUL = 1 << 8,               /* Never merged with an equal node, nor folded. */
  KILN_EFFECT = 1 << 9 | KILN_STATEFUL, /* Runs even if nothing uses its results. */
  KILN_PRIVATE = 1 << 10,               /* Kiln makes it as it compiles. No model may hold it. */
  KILN_WINDOW = 1 << 11,                /* Slides a window over an image. */
} kiln_trait;

enum { KILN_VARIADIC = -1 };

typedef struct kiln_op_info {
  const char *name;
  int operand_count;
  kiln_dtype_kind kinds;
  unsigned traits;
} kiln_op_info;

const kiln_op_info *kiln_op_describe(kiln_op op);
const char *kiln_op_name(kiln_op op);
bool kiln_op_has(kiln_op op, kiln_trait trait);

/* KILN_NO_OP if no primitive has this name. */
kiln_op kiln_op_named(const char *name);

/* What a fold with `combiner` gives for no elements. */
kiln_scalar kiln_op_identity(kiln_op combiner, kiln_dtype dtype);

#endif
