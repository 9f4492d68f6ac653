#include "lower/strategy/planar_tiling.h"

#include "base/integer.h"
#include "lower/math/accumulator.h"

enum {
  /* Totals take three registers in four, which leaves some for inputs, weights and masks. */
  REGISTERS_FOR_EACH_CHANNEL = 4,
  TOTALS_FOR_EACH_CHANNEL = 3,
  /* This many independent totals hide the latency of an addition. */
  ENOUGH_TOTALS = 8,
  /* A row of unknown width may be short, and then two vectors waste less than they wait. */
  FEWEST_TOTALS = 2,
  LONGEST_STRETCH = 32,
  MOST_SAVED_BYTES = 32 * 1024,
};

/* The size of the fewest even parts that `count` divides into, if none may exceed `most`. */
static int even_part(int64_t count, int64_t most) {
  return (int)kiln_ceil_divide(count, kiln_ceil_divide(count, most));
}

static void choose_tile(const kiln_planar_rows *rows, const kiln_target *target,
                        kiln_planar_tiling *tiling) {
  int64_t total_bytes = (int64_t)kiln_dtype_bytes(rows->dtype);
  if (rows->terms > KILN_MAX_PLAIN_PRODUCTS) total_bytes *= 2;
  int64_t channels =
      kiln_smaller(target->vector_registers / REGISTERS_FOR_EACH_CHANNEL, KILN_MAX_PLANAR_CHANNELS);
  int64_t totals =
      channels * TOTALS_FOR_EACH_CHANNEL / kiln_ceil_divide(total_bytes, sizeof(float));
  tiling->channels = even_part(rows->channels, kiln_smaller(channels, totals));
  tiling->vectors = (int)kiln_smaller(totals / tiling->channels, KILN_MAX_PLANAR_VECTORS);

  int64_t width;
  bool is_fixed = kiln_size_is_constant(rows->width, &width) && width > 0;
  if (is_fixed)
    tiling->vectors = even_part(kiln_ceil_divide(width, tiling->lanes), tiling->vectors);
  tiling->edge_vectors = tiling->vectors;
  for (int vectors = tiling->vectors - 1; vectors > 0; vectors--) {
    bool has_enough = vectors * tiling->channels >= (is_fixed ? ENOUGH_TOTALS : FEWEST_TOTALS);
    if (has_enough && tiling->vectors % vectors == 0) tiling->edge_vectors = vectors;
  }
}

static double term_cycles(const kiln_planar_rows *rows, const kiln_planar_tiling *tiling,
                          const kiln_costs *costs) {
  double load = rows->stride <= KILN_MAX_THINNED_STRIDE
                    ? costs->window.unaligned_load * (double)rows->stride
                    : costs->instruction.gathered_lane * tiling->lanes;
  if (rows->channels == 1) return load;
  return costs->window.term +
         load / (double)(tiling->saves_inputs ? rows->channels : tiling->channels);
}

kiln_planar_tiling kiln_choose_planar_tiling(const kiln_planar_rows *rows,
                                             const kiln_target *target) {
  kiln_planar_tiling tiling = {kiln_float_lanes(target), .stretch_tiles = LONGEST_STRETCH};
  choose_tile(rows, target, &tiling);
  int64_t tap_bytes =
      (int64_t)tiling.vectors * tiling.lanes * (int64_t)kiln_dtype_bytes(rows->dtype);
  int64_t saved_tiles = MOST_SAVED_BYTES / tap_bytes / rows->terms;
  tiling.saves_inputs = rows->channels > tiling.channels && saved_tiles > 0;
  if (tiling.saves_inputs) tiling.stretch_tiles = (int)kiln_smaller(saved_tiles, LONGEST_STRETCH);
  tiling.term_cycles = term_cycles(rows, &tiling, target->costs);
  return tiling;
}
