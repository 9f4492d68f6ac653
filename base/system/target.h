/* The facts about a processor that schedules are chosen from.

   A description shapes loops and tiles only. Code is always generated for the host, and LLVM splits
   vectors that are too wide for it, so every description runs on every machine. */
#ifndef KILN_BASE_SYSTEM_TARGET_H
#define KILN_BASE_SYSTEM_TARGET_H

#include "base/system/costs.h"

/* The quickest way to sum products of unsigned and signed bytes. */
typedef enum kiln_byte_products {
  KILN_BYTES_WIDENED,    /* As 16-bit numbers. */
  KILN_BYTES_SATURATING, /* In pairs, which is wrong if a pair's sum passes 16 bits. */
  KILN_BYTES_FUSED,      /* In fours, with one exact instruction. */
} kiln_byte_products;

typedef struct kiln_target {
  const char *name;
  int vector_bytes;
  int vector_registers;
  int level1_bytes; /* Data cache of one core. */
  int level2_bytes;
  kiln_byte_products byte_products;
  const kiln_costs *costs;
} kiln_target;

/* A name that `--target_cpu` takes, such as "host" for the one that fits this machine. NULL for
   any other. */
const kiln_target *kiln_target_named(const char *name);

#endif
