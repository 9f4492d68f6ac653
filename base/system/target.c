#include "base/system/target.h"

#include <string.h>

#include "base/status.h"

enum { KIB = 1024 };

static const kiln_target targets[] = {
    {"avx512vnni", 64, 32, 32 * KIB, 1024 * KIB, KILN_BYTES_FUSED, &kiln_avx2_costs},
    {"avx512", 64, 32, 32 * KIB, 1024 * KIB, KILN_BYTES_SATURATING, &kiln_avx2_costs},
    {"avxvnni", 32, 16, 32 * KIB, 1024 * KIB, KILN_BYTES_FUSED, &kiln_avx2_costs},
    {"avx2", 32, 16, 32 * KIB, 512 * KIB, KILN_BYTES_SATURATING, &kiln_avx2_costs},
    {"generic", 16, 16, 32 * KIB, 256 * KIB, KILN_BYTES_WIDENED, &kiln_avx2_costs},
};

static const char *host_name(void) {
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return __builtin_cpu_supports("avx512vnni") ? "avx512vnni" : "avx512";
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return __builtin_cpu_supports("avxvnni") ? "avxvnni" : "avx2";
  }
  return "generic";
}

const kiln_target *kiln_target_named(const char *name) {
  if (strcmp(name, "host") == 0) name = host_name();
  for (int i = 0; i < KILN_COUNT_OF(targets); i++) {
    if (strcmp(targets[i].name, name) == 0) return &targets[i];
  }
  return NULL;
}
