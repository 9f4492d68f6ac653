/* Stockham's form of the mixed-radix transform, whose passes go back and forth between two arrays
   and leave the results in order; and Bluestein's, for lengths that do not factor. */
#include "kernels/fft.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/integer.h"

enum {
  /* A pass costs a product for each pair of a butterfly's points, so past this a chirp is cheaper.
   */
  MAX_RADIX = 37,
  BUTTERFLIES_IN_A_RANGE = 4096,
};

/* Roots */

static kiln_point root(int64_t step, int64_t period) {
  double angle = -2 * M_PI * (double)step / (double)period;
  return (kiln_point){cos(angle), sin(angle)};
}

/* Each is the product of a coarse and a fine root, which saves nearly all calls of the C library.
 */
void kiln_fill_roots(kiln_point *roots, int64_t count, int64_t period) {
  int64_t fine_count = (int64_t)ceil(sqrt((double)count));
  for (int64_t i = 0; i < fine_count; i++) {
    roots[i] = root(i, period);
  }
  for (int64_t first = fine_count; first < count; first += fine_count) {
    kiln_point coarse = root(first, period);
    for (int64_t i = 0; i < kiln_smaller(fine_count, count - first); i++) {
      roots[first + i] = kiln_rotate(roots[i], coarse);
    }
  }
}

/* Butterflies. Each transforms `radix` points in place. */

static inline void butterfly_of_2(kiln_point *x) {
  kiln_point difference = x[0] - x[1];
  x[0] += x[1];
  x[1] = difference;
}

static inline void butterfly_of_4(kiln_point *x) {
  kiln_point even_sum = x[0] + x[2];
  kiln_point even_difference = x[0] - x[2];
  kiln_point odd_sum = x[1] + x[3];
  kiln_point odd_difference = kiln_quarter_turn(x[1] - x[3]);
  x[0] = even_sum + odd_sum;
  x[1] = even_difference + odd_difference;
  x[2] = even_sum - odd_sum;
  x[3] = even_difference - odd_difference;
}

/* Points j and radix - j meet conjugate roots, so their sum needs only the cosine, and their
   difference only the sine. */
__attribute__((always_inline)) static inline void butterfly_of_odd(kiln_point *x, int radix,
                                                                   const kiln_point *roots) {
  kiln_point sums[MAX_RADIX / 2 + 1];
  kiln_point differences[MAX_RADIX / 2 + 1];
  kiln_point first = x[0];
#pragma GCC unroll 2
  for (int j = 1; j <= radix / 2; j++) {
    sums[j] = x[j] + x[radix - j];
    differences[j] = x[j] - x[radix - j];
    x[0] += sums[j];
  }
#pragma GCC unroll 2
  for (int k = 1; k <= radix / 2; k++) {
    kiln_point cosines = first + sums[1] * roots[k][0];
    kiln_point sines = differences[1] * roots[k][1];
    for (int j = 2, step = k; j <= radix / 2; j++) {
      /* This is j * k modulo the radix, without a division. */
      step += step + k < radix ? k : k - radix;
      cosines += sums[j] * roots[step][0];
      sines += differences[j] * roots[step][1];
    }
    x[k] = cosines - kiln_quarter_turn(sines);
    x[radix - k] = cosines + kiln_quarter_turn(sines);
  }
}

/* Passes */

/* A pass reads [radix, rows, columns] and writes [rows, radix, columns]. The columns are the
   separate transforms that the passes before it have made. */
typedef struct pass {
  const kiln_point *roots;
  const kiln_point *from;
  kiln_point *to;
  int radix;
  int64_t rows;
  int64_t columns;
} pass;

/* It is inlined for each common radix, whose points then stay in registers. */
__attribute__((always_inline)) static inline void run_butterflies(pass step, int radix,
                                                                  int64_t begin, int64_t end) {
  int64_t spacing = step.rows * step.columns;
  kiln_point own_roots[MAX_RADIX];
  for (int j = 0; j < radix; j++) {
    own_roots[j] = step.roots[j * spacing];
  }
  for (int64_t row_start = begin - begin % step.columns; row_start < end;
       row_start += step.columns) {
    kiln_point twiddles[MAX_RADIX];
#pragma GCC unroll 5
    for (int k = 1; k < radix; k++) {
      twiddles[k] = step.roots[k * row_start];
    }
    int64_t row_end = kiln_smaller(row_start + step.columns, end);
    for (int64_t i = kiln_larger(row_start, begin); i < row_end; i++) {
      kiln_point x[MAX_RADIX];
      x[0] = step.from[i];
#pragma GCC unroll 5
      for (int j = 1; j < radix; j++) {
        x[j] = step.from[i + j * spacing];
      }
      if (radix == 2) butterfly_of_2(x);
      if (radix == 4) butterfly_of_4(x);
      if (radix % 2 != 0) butterfly_of_odd(x, radix, own_roots);
      kiln_point *to = step.to + i + (radix - 1) * row_start;
      to[0] = x[0];
#pragma GCC unroll 5
      for (int k = 1; k < radix; k++) {
        to[k * step.columns] = row_start == 0 ? x[k] : kiln_rotate(x[k], twiddles[k]);
      }
    }
  }
}

static void run_pass(void *context, int worker, int64_t begin, int64_t end) {
  const pass *step = context;
  switch (step->radix) {
    case 2:
      run_butterflies(*step, 2, begin, end);
      break;
    case 3:
      run_butterflies(*step, 3, begin, end);
      break;
    case 4:
      run_butterflies(*step, 4, begin, end);
      break;
    case 5:
      run_butterflies(*step, 5, begin, end);
      break;
    default:
      /* The `or` tells the compiler that this radix is odd. */
      run_butterflies(*step, step->radix | 1, begin, end);
  }
}

/* 0 if the length has no small factor. */
static int choose_radix(int64_t length) {
  if (length % 4 == 0) return 4;
  for (int radix = 2; radix <= MAX_RADIX; radix++) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

static kiln_point *run_passes(const kiln_fft *fft, kiln_threads threads, kiln_point *points,
                              kiln_point *spare) {
  for (int64_t left = fft->padded_length, columns = 1; left > 1;) {
    int radix = choose_radix(left);
    left /= radix;
    pass step = {fft->roots, points, spare, radix, left, columns};
    kiln_parallel_for(threads, left * columns, BUTTERFLIES_IN_A_RANGE, run_pass, &step);
    columns *= radix;
    spare = points;
    points = step.to;
  }
  return points;
}

/* Plans */

static bool has_only_small_factors(int64_t length) {
  while (length > 0 && choose_radix(length) != 0) {
    length /= choose_radix(length);
  }
  return length == 1;
}

/* The least length from `least` on whose only factors are 2, 3 and 5. */
static int64_t next_quick_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t fives = 1; fives < 2 * least; fives *= 5) {
    for (int64_t odd = fives; odd < 2 * least; odd *= 3) {
      int64_t length = odd;
      while (length < least) {
        length *= 2;
      }
      best = kiln_smaller(best, length);
    }
  }
  return best;
}

kiln_fft kiln_fft_plan(int64_t length) {
  return (kiln_fft){length,
                    has_only_small_factors(length) ? length : next_quick_length(2 * length - 1)};
}

static bool needs_chirp(const kiln_fft *fft) {
  return fft->padded_length != fft->length;
}

int64_t kiln_fft_table_points(const kiln_fft *fft) {
  return needs_chirp(fft) ? 2 * fft->padded_length + fft->length : fft->length;
}

/* The chirp is exp(-pi i k^2 / length). As 2jk = j^2 + k^2 - (k - j)^2, the transform is a
   convolution with its conjugate, between two multiplications by it. */
static void prepare_chirp(const kiln_fft *fft, kiln_threads threads, kiln_point *spare) {
  int64_t length = fft->length;
  kiln_point *half_turn = spare;
  kiln_fill_roots(half_turn, length, 2 * length);
  kiln_point *filter = fft->chirp_spectrum;
  memset(filter, 0, fft->padded_length * sizeof *filter);
  for (int64_t k = 0, square = 0; k < length; k++) {
    fft->chirp[k] = square < length ? half_turn[square] : -half_turn[square - length];
    filter[k] = kiln_conjugate(fft->chirp[k]) / (double)fft->padded_length;
    if (k > 0) filter[fft->padded_length - k] = filter[k];
    square += 2 * k + 1;
    if (square >= 2 * length) square -= 2 * length;
  }
  const kiln_point *spectrum = run_passes(fft, threads, filter, spare);
  if (spectrum != filter) memcpy(filter, spectrum, fft->padded_length * sizeof *filter);
}

void kiln_fft_prepare(kiln_fft *fft, kiln_threads threads, kiln_point *tables, kiln_point *spare) {
  fft->roots = tables;
  kiln_fill_roots(fft->roots, fft->padded_length, fft->padded_length);
  if (!needs_chirp(fft)) return;
  fft->chirp_spectrum = fft->roots + fft->padded_length;
  fft->chirp = fft->chirp_spectrum + fft->padded_length;
  prepare_chirp(fft, threads, spare);
}

kiln_point *kiln_fft_run(const kiln_fft *fft, kiln_threads threads, kiln_point *points,
                         kiln_point *spare) {
  if (!needs_chirp(fft)) return run_passes(fft, threads, points, spare);
  for (int64_t i = 0; i < fft->padded_length; i++) {
    points[i] = i < fft->length ? kiln_rotate(points[i], fft->chirp[i]) : (kiln_point){0};
  }
  kiln_point *product = run_passes(fft, threads, points, spare);
  /* The way back is a forward transform between two conjugations. */
  for (int64_t i = 0; i < fft->padded_length; i++) {
    product[i] = kiln_conjugate(kiln_rotate(product[i], fft->chirp_spectrum[i]));
  }
  kiln_point *spectrum = run_passes(fft, threads, product, product == points ? spare : points);
  for (int64_t i = 0; i < fft->length; i++) {
    spectrum[i] = kiln_rotate(kiln_conjugate(spectrum[i]), fft->chirp[i]);
  }
  return spectrum;
}
