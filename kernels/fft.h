/* The fast Fourier transform of complex points, for any length, in time n log n. */
#ifndef KILN_KERNELS_FFT_H
#define KILN_KERNELS_FFT_H

#include "base/threads/pool.h"

/* A real and an imaginary part, which fill one vector of any 64-bit processor. */
typedef double kiln_point __attribute__((vector_size(2 * sizeof(double))));

static inline kiln_point kiln_conjugate(kiln_point point) {
  return point * (kiln_point){1, -1};
}

/* Multiplies by -i. */
static inline kiln_point kiln_quarter_turn(kiln_point point) {
  return kiln_conjugate((kiln_point){point[1], point[0]});
}

/* The complex product. */
static inline kiln_point kiln_rotate(kiln_point point, kiln_point rotation) {
  kiln_point sines = (kiln_point){rotation[1], rotation[1]} * (kiln_point){-1, 1};
  return point * rotation[0] + (kiln_point){point[1], point[0]} * sines;
}

/* exp(-2 pi i k / period), for each k below `count`. */
void kiln_fill_roots(kiln_point *roots, int64_t count, int64_t period);

typedef struct kiln_fft {
  int64_t length;
  /* A length with a large prime factor is transformed by a convolution of this length, with a
     chirp. Otherwise the two are equal. */
  int64_t padded_length;
  kiln_point *roots;
  kiln_point *chirp;
  kiln_point *chirp_spectrum;
} kiln_fft;

/* `length` is positive. The plan has no tables until it is prepared. */
kiln_fft kiln_fft_plan(int64_t length);
int64_t kiln_fft_table_points(const kiln_fft *fft);

/* Here and below, `points` and `spare` have room for the padded length. */
void kiln_fft_prepare(kiln_fft *fft, kiln_threads threads, kiln_point *tables, kiln_point *spare);

/* Overwrites both arrays, and returns the one that holds the spectrum. */
kiln_point *kiln_fft_run(const kiln_fft *fft, kiln_threads threads, kiln_point *points,
                         kiln_point *spare);

#endif
