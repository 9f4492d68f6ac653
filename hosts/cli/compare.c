#include "hosts/cli/compare.h"

#include <math.h>
#include <string.h>

#include "hosts/cli/array.h"
#include "hosts/cli/timing.h"

/* Between equals, a challenger wins every round once in 2^ROUNDS contests. */
enum { ROUNDS = 8 };

static const double TOLERANCE = 1e-3;

/* Two sessions with the same flags differ by a few percent, from where their memory lies. */
static const double LEAST_SPEEDUP = 1.04;

static bool floats_agree(const kiln_array *expected, const kiln_array *found, size_t count) {
  double magnitude = 0;
  for (size_t i = 0; i < count; i++) {
    double value = read_element(expected, i);
    if (isfinite(value)) magnitude = fmax(magnitude, fabs(value));
  }
  for (size_t i = 0; i < count; i++) {
    double error = distance_between(read_element(expected, i), read_element(found, i));
    if (error > TOLERANCE * magnitude) return false;
  }
  return true;
}

bool arrays_agree(const kiln_array *expected, const kiln_array *found) {
  if (!types_agree(expected, found)) return false;
  size_t count = count_elements(expected);
  if (count == 0) return true;
  if (is_float(expected->dtype)) return floats_agree(expected, found, count);
  return memcmp(expected->data, found->data, count * kiln_dtype_bytes(expected->dtype)) == 0;
}

contest hold_contest(const model_job *holder, const model_job *challenger, double seconds) {
  double holder_times[ROUNDS];
  double challenger_times[ROUNDS];
  double speedups[ROUNDS];
  size_t rounds = 0;
  bool is_undefeated = true;
  for (; rounds < ROUNDS && is_undefeated; rounds++) {
    holder_times[rounds] = time_job(holder, 1, seconds / (2 * ROUNDS)).median;
    challenger_times[rounds] = time_job(challenger, 1, seconds / (2 * ROUNDS)).median;
    speedups[rounds] = holder_times[rounds] / challenger_times[rounds];
    is_undefeated = speedups[rounds] > 1;
  }
  return (contest){
      .holder_seconds = quantile(holder_times, rounds, 0.5),
      .challenger_seconds = quantile(challenger_times, rounds, 0.5),
      .challenger_wins = is_undefeated && quantile(speedups, rounds, 0.5) >= LEAST_SPEEDUP,
  };
}
