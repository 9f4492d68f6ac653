/* The facts about a processor that schedules are chosen from.

   A description shapes loops and tiles only. Code is always generated for the host, and LLVM splits
   vectors that are too wide for it, so every description runs on every machine. */
#ifndef KILN_BASE_TARGET_H
#define KILN_BASE_TARGET_H

typedef struct kiln_target {
  const char *name;
  int vector_bytes;
  int vector_registers;
  int level1_bytes; /* Data cache of one core. */
  int level2_bytes;
} kiln_target;

/* "avx2", "avx512", "generic", or "host" for the one that fits this machine. Otherwise NULL. */
const kiln_target *kiln_target_named(const char *name);

#endif
