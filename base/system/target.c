#include "base/system/target.h"

#include <pthread.h>
#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "base/system/topology.h"

enum { KIB = 1024 };

/* A larger second level is usually shared by several cores, or made up by a hypervisor. */
enum { MAX_LEVEL2_BYTES = 2048 * KIB };

enum {
  UP_TO_AVX2 = KILN_X86_SSE2 | KILN_X86_SSSE3 | KILN_X86_AVX2 | KILN_X86_FMA,
  UP_TO_AVX512 = UP_TO_AVX2 | KILN_X86_AVX512,
  UP_TO_DOT = KILN_ARM_NEON | KILN_ARM_DOT,
};

/* NEON has 32, but takes no operand from memory, so a tile that fills them all is spilled. */
enum { NEON_REGISTERS = 28 };

/* A machine gets the last row whose features it has. */
static const kiln_target targets[] = {
    {"generic", KILN_X86_SSE2, 16, 16, 32 * KIB, 256 * KIB, KILN_BYTES_WIDENED, &kiln_avx2_costs},
    {"avx2", UP_TO_AVX2, 32, 16, 32 * KIB, 512 * KIB, KILN_BYTES_SATURATING, &kiln_avx2_costs},
    {"avxvnni", UP_TO_AVX2 | KILN_X86_AVX_VNNI, 32, 16, 32 * KIB, 1024 * KIB, KILN_BYTES_FUSED,
     &kiln_avx2_costs},
    {"avx512", UP_TO_AVX512, 64, 32, 32 * KIB, 1024 * KIB, KILN_BYTES_SATURATING, &kiln_avx2_costs},
    {"avx512vnni", UP_TO_AVX512 | KILN_X86_AVX512_VNNI, 64, 32, 32 * KIB, 1024 * KIB,
     KILN_BYTES_FUSED, &kiln_avx2_costs},
    {"neon", KILN_ARM_NEON, 16, NEON_REGISTERS, 32 * KIB, 512 * KIB, KILN_BYTES_WIDENED,
     &kiln_avx2_costs, .has_quick_denormals = true},
    {"neondot", UP_TO_DOT, 16, NEON_REGISTERS, 64 * KIB, 512 * KIB, KILN_BYTES_CORRECTED,
     &kiln_avx2_costs, .has_quick_denormals = true},
    {"neoni8mm", UP_TO_DOT | KILN_ARM_I8MM, 16, NEON_REGISTERS, 64 * KIB, 1024 * KIB,
     KILN_BYTES_FUSED, &kiln_avx2_costs, .has_quick_denormals = true},
};

const kiln_target *kiln_target_at(int index) {
  return index < KILN_COUNT_OF(targets) ? &targets[index] : NULL;
}

kiln_target kiln_target_describe(kiln_features features, const char *folder) {
  kiln_target target = targets[0];
  for (int i = 1; i < KILN_COUNT_OF(targets); i++) {
    if ((targets[i].features & ~features) == 0) target = targets[i];
  }
  target.features = features;
  int64_t level1 = kiln_data_cache_bytes(folder, 1);
  int64_t level2 = kiln_data_cache_bytes(folder, 2);
  if (level2 > 0) target.level2_bytes = (int)kiln_smaller(level2, MAX_LEVEL2_BYTES);
  if (level1 > 0) target.level1_bytes = (int)kiln_smaller(level1, target.level2_bytes);
  return target;
}

static kiln_target host;

static void describe_host(void) {
  host = kiln_target_describe(kiln_cpu_features(), KILN_PROCESSOR_FOLDER);
  host.has_quick_denormals = kiln_cpu_has_quick_denormals();
}

const kiln_target *kiln_target_of_host(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_host);
  return &host;
}

const kiln_target *kiln_target_named(const char *name) {
  if (strcmp(name, "host") == 0) return kiln_target_of_host();
  for (int i = 0; i < KILN_COUNT_OF(targets); i++) {
    if (strcmp(targets[i].name, name) == 0) return &targets[i];
  }
  return NULL;
}
