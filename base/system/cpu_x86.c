/* The part of cpu.h that is particular to x86-64. */
#include <cpuid.h>
#include <immintrin.h>
#include <stdio.h>

#include "base/system/cpu.h"

kiln_features kiln_cpu_features(void) {
  kiln_features features = KILN_X86_SSE2;
  if (__builtin_cpu_supports("ssse3")) features |= KILN_X86_SSSE3;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    features |= KILN_X86_AVX2;
  }
  if (__builtin_cpu_supports("fma")) features |= KILN_X86_FMA;
  if (__builtin_cpu_supports("avxvnni")) features |= KILN_X86_AVX_VNNI;
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    features |= KILN_X86_AVX512;
    if (__builtin_cpu_supports("avx512vnni")) features |= KILN_X86_AVX512_VNNI;
  }
  return features;
}

kiln_cpu_name kiln_cpu_identify(void) {
  unsigned vendor[3];
  unsigned signature;
  unsigned unused;
  __cpuid(0, unused, vendor[0], vendor[2], vendor[1]);
  __cpuid(1, signature, unused, unused, unused);
  /* Each has four bits of its own, and more in an extended field. */
  unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  kiln_cpu_name name;
  snprintf(name.text, sizeof name.text, "%.12s-%u-%u", (const char *)vendor, family, model);
  return name;
}

/* AMD's do from Zen on, which is also the first to have the ADX extension. */
bool kiln_cpu_has_quick_denormals(void) {
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("adx");
}

void kiln_cpu_pause(void) {
  _mm_pause();
}

uint64_t kiln_cpu_float_mode(void) {
  return _mm_getcsr();
}

void kiln_cpu_set_float_mode(uint64_t mode) {
  _mm_setcsr((unsigned)mode);
}

uint64_t kiln_cpu_standard_float_mode(bool flush_denormals) {
  uint64_t mode = _MM_MASK_MASK | _MM_ROUND_NEAREST;
  return flush_denormals ? mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON : mode;
}

uint64_t kiln_cpu_flush_slow_denormals(void) {
  uint64_t mode = kiln_cpu_float_mode();
  if (!kiln_cpu_has_quick_denormals()) {
    kiln_cpu_set_float_mode(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  }
  return mode;
}
