#include "lower/strategy/many_threads.h"

#include <math.h>

#include "base/integer.h"

enum {
  /* With this many tasks each, no thread waits long for another. */
  PLENTY_OF_TASKS = 8,
  MATRIX_RANK = 2,
  /* In rows. A product whose tasks were rows is shallow, so a band of this many stays in cache. */
  TALLEST_NEW_BAND = 512,
};

/* Finer tasks have costs that the estimates leave out, so they must promise this much. */
static const double WORTHWHILE_FRACTION = 0.97;

double kiln_busiest_share(int64_t tasks, const kiln_target *target) {
  if (tasks <= 1 || target->thread_count <= 1) return 1;
  return (double)kiln_ceil_divide(tasks, target->thread_count) / (double)tasks;
}

int64_t kiln_guess_for_one_example(const kiln_size *size, const kiln_shape *shape) {
  int64_t examples = 1;
  if (shape->rank > MATRIX_RANK && !kiln_size_is_hinted(shape->sizes[0])) {
    examples =
        kiln_smaller(kiln_size_guess(shape->sizes[0]), KILN_DEFAULT_HINT) / KILN_DEFAULT_BATCH;
  }
  return kiln_larger(kiln_size_guess(size) / kiln_larger(examples, 1), 1);
}

/* The cycles of the busiest thread, for one panel row and one column. One of its tasks may have a
   tile more than the average, and each reads its panel anew. */
static double busiest_cycles(const kiln_tiling *tiling, int64_t rows, int64_t panels, int64_t bands,
                             const kiln_target *target) {
  const kiln_element_costs *costs = &target->costs->element;
  double tasks = ceil((double)panels * (double)bands / target->thread_count);
  int64_t most_tiles = kiln_ceil_divide(kiln_ceil_divide(rows, tiling->height), bands);
  double tallest = (double)kiln_smaller(most_tiles * tiling->height, rows);
  double all_rows = tallest + (tasks - 1) * (double)rows / (double)bands;
  return all_rows * costs->product + tasks * costs->weight;
}

static int64_t best_band_count(const kiln_tiling *tiling, int64_t rows, int64_t panels,
                               int64_t fewest, const kiln_target *target) {
  int64_t most = kiln_smaller(kiln_ceil_divide(rows, tiling->height),
                              (int64_t)PLENTY_OF_TASKS * target->thread_count / panels);
  int64_t best = fewest;
  for (int64_t bands = fewest + 1; bands <= most; bands++) {
    if (busiest_cycles(tiling, rows, panels, bands, target) <
        WORTHWHILE_FRACTION * busiest_cycles(tiling, rows, panels, best, target)) {
      best = bands;
    }
  }
  return best;
}

static const kiln_size *count_bands(const kiln_tiling *tiling, const kiln_shape *shape,
                                    const kiln_target *target) {
  kiln_size_pool *pool = tiling->rows->pool;
  const kiln_size *bands = tiling->bands;
  if (bands == NULL) bands = kiln_size_ceil_over(tiling->rows, TALLEST_NEW_BAND);

  /* The first axis is in the batch if there is one, and otherwise in the rows. */
  const kiln_size *all_panels =
      kiln_size_multiply(tiling->batch, kiln_size_ceil_over(tiling->columns, tiling->width));
  const kiln_shape no_batch = {0};
  bool is_batched = tiling->batch_rank > 0;
  int64_t panels = kiln_guess_for_one_example(all_panels, is_batched ? shape : &no_batch);
  int64_t rows = kiln_guess_for_one_example(tiling->rows, is_batched ? &no_batch : shape);

  int64_t fewest;
  if (kiln_size_is_constant(bands, &fewest)) {
    bands = kiln_size_constant(
        pool, best_band_count(tiling, rows, panels, kiln_larger(fewest, 1), target));
  } else {
    /* A multiple of a count that divides evenly does so too. */
    int64_t multiple = best_band_count(tiling, rows, panels, 1, target);
    bands = kiln_size_times(kiln_size_ceil_over(bands, multiple), multiple);
  }
  const kiln_size *tiles = kiln_size_ceil_over(tiling->rows, tiling->height);
  return kiln_size_max(kiln_size_min(bands, tiles), kiln_size_constant(pool, 1));
}

void kiln_add_bands_for_threads(kiln_tiling *tiling, const kiln_shape *shape,
                                const kiln_target *target) {
  tiling->bands = count_bands(tiling, shape, target);
  int64_t rows;
  if (kiln_size_is_constant(tiling->rows, &rows))
    tiling->tail_height = (int)(rows % tiling->height);
}

int kiln_row_parts_for_threads(int64_t rows, int64_t vectors, const kiln_target *target) {
  if (!kiln_has_many_threads(target)) return 1;
  int64_t most = kiln_smaller(vectors, (int64_t)PLENTY_OF_TASKS * target->thread_count / rows);
  int best = 1;
  for (int parts = 2; parts <= most; parts++) {
    bool is_better = kiln_busiest_share(rows * parts, target) <
                     WORTHWHILE_FRACTION * kiln_busiest_share(rows * best, target);
    if (vectors % parts == 0 && is_better) best = parts;
  }
  return best;
}
