#include "hosts/cli/tuner/is_faster.h"

#include "hosts/cli/measure/timing.h"

/* Between equals, a challenger wins every round once in 2^ROUNDS contests. */
enum { ROUNDS = 8 };

/* Two sessions with the same flags differ by a few percent, from where their memory lies. */
static const double LEAST_SPEEDUP = 1.04;

contest hold_contest(const contestant *holder, const contestant *challenger, stopwatch *measure,
                     double seconds) {
  double holder_times[ROUNDS];
  double challenger_times[ROUNDS];
  double speedups[ROUNDS];
  size_t rounds = 0;
  bool is_undefeated = true;
  for (; rounds < ROUNDS && is_undefeated; rounds++) {
    holder_times[rounds] = measure(holder, seconds / (2 * ROUNDS));
    challenger_times[rounds] = measure(challenger, seconds / (2 * ROUNDS));
    speedups[rounds] = holder_times[rounds] / challenger_times[rounds];
    is_undefeated = speedups[rounds] > 1;
  }
  return (contest){
      .holder_seconds = quantile(holder_times, rounds, 0.5),
      .challenger_seconds = quantile(challenger_times, rounds, 0.5),
      .challenger_wins = is_undefeated && quantile(speedups, rounds, 0.5) >= LEAST_SPEEDUP,
  };
}
