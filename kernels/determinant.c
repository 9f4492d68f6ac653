/* Determinants, by Gaussian elimination in f64 with partial pivoting. Threads take whole matrices.
 */
#include <math.h>

#include "base/integer.h"
#include "kernels/families.h"

static int64_t worker_bytes(const kiln_call *call) {
  int64_t side = call->operands[0].extents[1];
  return kiln_round_up(side * side * (int64_t)sizeof(double), 2 * KILN_ALIGNMENT);
}

static int count_workers(const kiln_call *call) {
  return (int)kiln_larger(kiln_smaller(call->threads.count, call->results[0].extents[0]), 1);
}

size_t kiln_determinant_scratch(const kiln_call *call) {
  return count_workers(call) * worker_bytes(call);
}

/* The row from `column` on whose element there is largest. NaN wins, so that it is not lost. */
static int64_t find_pivot(const double *matrix, int64_t side, int64_t column) {
  int64_t best = column;
  for (int64_t row = column + 1; row < side; row++) {
    double size = fabs(matrix[row * side + column]);
    if (size > fabs(matrix[best * side + column]) || isnan(size)) best = row;
  }
  return best;
}

static void swap_rows(double *restrict first, double *restrict second, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    double held = first[i];
    first[i] = second[i];
    second[i] = held;
  }
}

static void subtract_multiple(double *restrict row, const double *restrict pivot_row,
                              double multiple, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    row[i] -= multiple * pivot_row[i];
  }
}

static double eliminate(double *matrix, int64_t side) {
  double product = 1;
  for (int64_t column = 0; column < side; column++) {
    double *pivot = &matrix[column * side + column];
    int64_t remaining = side - column;
    int64_t best = find_pivot(matrix, side, column);
    if (best != column) {
      swap_rows(pivot, &matrix[best * side + column], remaining);
      product = -product;
    }
    product *= *pivot;
    for (int64_t below = 1; below < remaining && *pivot != 0; below++) {
      double *row = pivot + below * side;
      subtract_multiple(row + 1, pivot + 1, *row / *pivot, remaining - 1);
    }
  }
  return product;
}

static void eliminate_range(void *context, int worker, int64_t begin, int64_t end) {
  const kiln_call *call = context;
  const kiln_tensor *matrices = &call->operands[0];
  int64_t side = matrices->extents[1];
  double *copy = (double *)((char *)call->scratch + worker * worker_bytes(call));
  for (int64_t number = begin; number < end; number++) {
    const void *matrix = kiln_address(matrices, number * side * side);
    for (int64_t i = 0; i < side * side; i++) {
      copy[i] =
          matrices->dtype == KILN_F32 ? ((const float *)matrix)[i] : ((const double *)matrix)[i];
    }
    kiln_scalar result = {.real = eliminate(copy, side)};
    kiln_scalar_store(matrices->dtype, result, kiln_address(&call->results[0], number));
  }
}

kiln_status *kiln_run_determinant(const kiln_call *call) {
  kiln_call narrowed = *call;
  narrowed.threads.count = count_workers(call);
  int64_t side = call->operands[0].extents[1];
  kiln_share_work(&narrowed, call->results[0].extents[0], side * side * side, eliminate_range,
                  (void *)call);
  return NULL;
}
