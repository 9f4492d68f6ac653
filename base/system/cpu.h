/* What Kiln asks of the processor and of the system's scheduler. What differs between
   families of processors is in cpu_x86.c and cpu_arm.c, of which a build has one. */
#ifndef KILN_BASE_SYSTEM_CPU_H
#define KILN_BASE_SYSTEM_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* The number at `field` on the first line of a file such as those in /sys, or 0. */
int64_t kiln_read_system_number(const char *path, int field);

/* Extensions of an instruction set, one bit each. */
typedef uint32_t kiln_features;

enum {
  KILN_X86_SSE2 = 1 << 0,
  KILN_X86_SSSE3 = 1 << 1,
  KILN_X86_AVX2 = 1 << 2, /* With F16C, BMI and BMI2. */
  KILN_X86_FMA = 1 << 3,
  KILN_X86_AVX512 = 1 << 4, /* With its BW, DQ and VL extensions. */
  KILN_X86_AVX_VNNI = 1 << 5,
  KILN_X86_AVX512_VNNI = 1 << 6,
  KILN_ARM_NEON = 1 << 7,
  KILN_ARM_DOT = 1 << 8,
  KILN_ARM_I8MM = 1 << 9,
};

/* Those that this processor has, and that the system lets a program use. */
kiln_features kiln_cpu_features(void);

typedef struct kiln_cpu_name {
  char text[32];
} kiln_cpu_name;

/* Its vendor, family and model, as in "AuthenticAMD-25-1". */
kiln_cpu_name kiln_cpu_identify(void);

/* Whether it multiplies denormal numbers about as quickly as others. */
bool kiln_cpu_has_quick_denormals(void);

/* The smaller of the affinity mask and the cgroups' quotas. */
int kiln_cpu_count(void);

/* A monotonic clock. */
int64_t kiln_cpu_nanoseconds(void);

/* Tells the processor that the caller is in a spin loop. */
void kiln_cpu_pause(void);

/* The calling thread's rounding, trapping and denormal settings. */
uint64_t kiln_cpu_float_mode(void);
void kiln_cpu_set_float_mode(uint64_t mode);

/* The mode that models run in: round to nearest, with no traps. */
uint64_t kiln_cpu_standard_float_mode(bool flush_denormals);

/* Has a processor that is slow with denormal numbers treat them as zero, for a sum of products.
   Returns the mode to go back to. */
uint64_t kiln_cpu_flush_slow_denormals(void);

#endif
