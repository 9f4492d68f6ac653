/* Target descriptions: the facts about a processor that schedules and instructions are chosen from.

   The lowering reads the description that --target_cpu names. In a session, code generation reads
   the host's, and LLVM splits vectors that are too wide for it, so every description runs on every
   machine. For a compiled file, both read the named one.
   docs/adding-an-instruction-set.md has the recipe for a new one. */
#ifndef KILN_BASE_SYSTEM_TARGET_H
#define KILN_BASE_SYSTEM_TARGET_H

#include <stdbool.h>

#include "base/system/costs.h"
#include "base/system/cpu.h"

/* The ways to sum products of unsigned and signed bytes, slowest first. */
typedef enum kiln_byte_products {
  KILN_BYTES_WIDENED,    /* As 16-bit numbers. */
  KILN_BYTES_SATURATING, /* In pairs, which is wrong if a pair's sum passes 16 bits. */
  KILN_BYTES_CORRECTED,  /* In fours, as if both were signed, and with a term that makes up for it.
                          */
  KILN_BYTES_FUSED,      /* In fours, with one exact instruction. */
} kiln_byte_products;

/* Addresses that lie KILN_CACHE_WAY_BYTES apart share a set of the first-level cache, which holds
   at least KILN_CACHE_WAYS lines. */
enum { KILN_CACHE_WAY_BYTES = 4096, KILN_CACHE_WAYS = 8 };

typedef struct kiln_target {
  const char *name;
  kiln_features features; /* Only code generation asks for these. */
  int vector_bytes;
  int vector_registers;
  int level1_bytes; /* The data caches of one core. */
  int level2_bytes;
  kiln_byte_products byte_products;
  const kiln_costs *costs;
  /* Without this, a multiplication or division that reads or makes a denormal number takes over a
     hundred cycles. No named description of x86 has it. */
  bool has_quick_denormals;
  int thread_count; /* That work is cut up for. A session sets it in its own copy. */
} kiln_target;

static inline bool kiln_target_has(const kiln_target *target, kiln_features features) {
  return (target->features & features) == features;
}

/* The named descriptions, which are the same on every machine. NULL past the last. */
const kiln_target *kiln_target_at(int index);

/* The best named description that `features` can run, with those features, and with the cache sizes
   found in `folder`, which is laid out as /sys/devices/system/cpu. */
kiln_target kiln_target_describe(kiln_features features, const char *folder);

/* This machine's description, made once. */
const kiln_target *kiln_target_of_host(void);

/* Whether it is that very description, and no copy. Code for it may use all that the machine has,
   and runs in this process. */
static inline bool kiln_is_this_machine(const kiln_target *target) {
  return target == kiln_target_of_host();
}

/* "host" or a description's name. NULL for any other. */
const kiln_target *kiln_target_named(const char *name);

/* How many f32 fill one register. */
static inline int kiln_float_lanes(const kiln_target *target) {
  return target->vector_bytes / (int)sizeof(float);
}

#endif
