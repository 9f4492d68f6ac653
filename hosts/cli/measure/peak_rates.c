#include "hosts/cli/measure/peak_rates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/measure/timing.h"

enum {
  ATTEMPTS = 4,
  CHAINS = 12, /* Enough independent sums to fill the pipelines, and few enough for registers. */
  STEPS = 1 << 24,
  READ_BYTES = 512 << 20,
  CACHE_LINE_BYTES = 64,
  STREAMS = 4, /* The prefetchers do more for several streams than for one. */
};

typedef struct probe {
  const char *data;
  size_t bytes;
  double work;   /* The operations or bytes that it got through. */
  double result; /* Keeps the compiler from dropping the work. */
} probe;

#define DEFINE_MULTIPLY_ADD(name, lanes, features)                            \
  __attribute__((target(features))) static void *name(void *item) {           \
    typedef float vector __attribute__((vector_size(lanes * sizeof(float)))); \
    probe *self = item;                                                       \
    vector sums[CHAINS];                                                      \
    for (int i = 0; i < CHAINS; i++) {                                        \
      sums[i] = (vector){(float)(self->result + i)};                          \
    }                                                                         \
    for (int step = 0; step < STEPS; step++) {                                \
      _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {             \
        sums[i] = sums[i] * 0.5F + 1.0F;                                      \
      }                                                                       \
    }                                                                         \
    for (int i = 1; i < CHAINS; i++) {                                        \
      sums[0] += sums[i];                                                     \
    }                                                                         \
    for (int lane = 0; lane < lanes; lane++) {                                \
      self->result += sums[0][lane];                                          \
    }                                                                         \
    self->work = 2.0 * lanes * CHAINS * STEPS;                                \
    return NULL;                                                              \
  }

DEFINE_MULTIPLY_ADD(multiply_add_128, 4, "sse2")
DEFINE_MULTIPLY_ADD(multiply_add_256, 8, "avx2,fma")
DEFINE_MULTIPLY_ADD(multiply_add_512, 16, "avx512f")

static void *multiply_add(void *item) {
  if (__builtin_cpu_supports("avx512f")) return multiply_add_512(item);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return multiply_add_256(item);
  }
  return multiply_add_128(item);
}

static void *read_each_line(void *item) {
  probe *self = item;
  size_t stream_bytes = self->bytes / STREAMS;
  int64_t sum = 0;
  for (size_t offset = 0; offset < stream_bytes; offset += CACHE_LINE_BYTES) {
    for (size_t stream = 0; stream < STREAMS; stream++) {
      sum += self->data[stream * stream_bytes + offset];
    }
  }
  self->result = (double)sum;
  self->work = (double)self->bytes;
  return NULL;
}

static double best_rate(void *(*work)(void *), size_t threads, const char *data, size_t bytes) {
  probe *probes = allocate(threads, sizeof *probes);
  for (size_t i = 0; data != NULL && i < threads; i++) {
    probes[i] = (probe){.data = data + bytes / threads * i, .bytes = bytes / threads};
  }
  double least_seconds = INFINITY;
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    least_seconds = fmin(least_seconds, time_on_threads(work, probes, threads, sizeof *probes));
  }
  double rate = probes[0].work * (double)threads / least_seconds;
  free(probes);
  return rate;
}

double measure_flops_per_second(size_t threads) {
  return best_rate(multiply_add, threads, NULL, 0);
}

double measure_bytes_per_second(size_t threads) {
  char *data = allocate(READ_BYTES, 1);
  memset(data, 1, READ_BYTES); /* Until they are written, all pages are one page of zeros. */
  double rate = best_rate(read_each_line, threads, data, READ_BYTES);
  free(data);
  return rate;
}
