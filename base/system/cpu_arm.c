/* The part of cpu.h that is particular to AArch64. */
#include <stdio.h>
#include <sys/auxv.h>

#include "base/system/cpu.h"
#include "base/system/topology.h"

/* The bits of AT_HWCAP and AT_HWCAP2, as Linux defines them. */
enum { HAS_DOT = 1 << 20, HAS_I8MM = 1 << 13 };

/* A bit of FPCR. With all of them clear, it rounds to nearest and has no traps. */
enum { FLUSH_TO_ZERO = 1 << 24 };

kiln_features kiln_cpu_features(void) {
  kiln_features features = KILN_ARM_NEON;
  if (getauxval(AT_HWCAP) & HAS_DOT) features |= KILN_ARM_DOT;
  if (getauxval(AT_HWCAP2) & HAS_I8MM) features |= KILN_ARM_I8MM;
  return features;
}

kiln_cpu_name kiln_cpu_identify(void) {
  const char *path = KILN_PROCESSOR_FOLDER "/cpu0/regs/identification/midr_el1";
  unsigned identity = (unsigned)kiln_read_system_number(path, 0);
  unsigned implementer = identity >> 24;
  unsigned part = identity >> 4 & 0xfff;
  kiln_cpu_name name;
  snprintf(name.text, sizeof name.text, "AArch64-%u-%u", implementer, part);
  return name;
}

bool kiln_cpu_has_quick_denormals(void) {
  return true;
}

void kiln_cpu_pause(void) {
  __asm__ volatile("isb");
}

uint64_t kiln_cpu_float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

void kiln_cpu_set_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

uint64_t kiln_cpu_standard_float_mode(bool flush_denormals) {
  return flush_denormals ? FLUSH_TO_ZERO : 0;
}

uint64_t kiln_cpu_flush_slow_denormals(void) {
  return kiln_cpu_float_mode();
}
