#include "lower/layout/panel_layout.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum {
  SAMPLES = 128,
  /* The narrowest panel row of bytes. Loops of this fixed length vectorize. */
  VECTOR_BYTES = 16,
  VECTOR_PAIRS = VECTOR_BYTES / 2,
  /* The greatest sum of weights whose product with 255 fits in an i16. */
  MAX_WEIGHT_SUM = 128,
};

/* Swaps the bits under `mask` with those that lie `distance` higher. */
static uint32_t swap_bits(uint32_t word, uint32_t mask, int distance) {
  uint32_t difference = (word ^ word >> distance) & mask;
  return word ^ difference ^ difference << distance;
}

/* Interleaves the two halves of each word: first their bytes, then their nibbles. */
static void interleave_nibbles(uint32_t *words, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    uint32_t bytes = swap_bits(words[i], UINT32_C(0x0000ff00), CHAR_BIT);
    words[i] = swap_bits(bytes, UINT32_C(0x00f000f0), CHAR_BIT / 2);
  }
}

/* A lane may hold several elements of the depth. Each of them gets a strided copy of its own. */
void kiln_pack_panel(const kiln_panel_layout *layout, const kiln_tensor *weights, int stripe,
                     void *out_panel) {
  int last = weights->rank - 1;
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(weights->dtype);
  kiln_tensor source = *weights;
  int64_t spacing = (int64_t)layout->lane_depth * kiln_stripe_count(layout->is_striped);
  source.extents[last - 1] /= spacing;
  source.strides[last - 1] *= spacing;
  kiln_tensor panel = source;
  panel.strides[last] = layout->lane_depth;
  int64_t count = (int64_t)layout->width * layout->lane_depth;
  for (int axis = last - 1; axis >= 0; axis--) {
    panel.strides[axis] = count;
    count *= panel.extents[axis];
  }
  if (panel.extents[last] < layout->width) memset(out_panel, 0, count * element_bytes);
  for (int position = 0; position < layout->lane_depth; position++) {
    int64_t depth = (int64_t)stripe * layout->lane_depth + position;
    source.data = (char *)weights->data + depth * weights->strides[last - 1] * element_bytes;
    panel.data = (char *)out_panel + position * element_bytes;
    kiln_tensor_copy(&source, &panel);
  }
  if (layout->interleaves_nibbles) interleave_nibbles(out_panel, count);
}

int kiln_listed_bundle_rows(const kiln_panel_layout *layout) {
  return layout->listing == KILN_LIST_LARGE ? layout->bundle_rows : 1;
}

/* Pruning by a mask leaves zeros of both signs. */
static bool has_nonzero(kiln_dtype dtype, const char *panel_row, size_t bytes) {
  uint32_t magnitudes = UINT32_MAX;
  if (dtype == KILN_F32) magnitudes = UINT32_C(0x7fffffff);
  if (dtype == KILN_F16 || dtype == KILN_BF16) magnitudes = UINT32_C(0x7fff7fff);
  for (size_t byte = 0; byte < bytes; byte += sizeof magnitudes) {
    uint32_t word;
    memcpy(&word, panel_row + byte, sizeof word);
    if (word & magnitudes) return true;
  }
  return false;
}

static void add_pairs(const int8_t *restrict weights, int16_t *restrict sums,
                      int16_t *restrict magnitudes) {
  for (size_t pair = 0; pair < VECTOR_PAIRS; pair++) {
    const int8_t *both = weights + 2 * pair;
    sums[pair] = (int16_t)(sums[pair] + both[0] + both[1]);
    magnitudes[pair] = (int16_t)(magnitudes[pair] + abs(both[0]) + abs(both[1]));
  }
}

/* A 16-bit sum takes two neighbouring weights from each panel row. At worst, 255 meets all those of
   one sign, and 0 the others. */
static bool may_overflow(const int8_t *bundle, unsigned rows, size_t row_bytes) {
  int16_t most = 0;
  for (size_t first = 0; first < row_bytes; first += VECTOR_BYTES) {
    int16_t sums[VECTOR_PAIRS] = {0};
    int16_t magnitudes[VECTOR_PAIRS] = {0};
    for (int row = 0; rows >> row != 0; row++) {
      if (rows & 1U << row) add_pairs(bundle + row * row_bytes + first, sums, magnitudes);
    }
    for (int pair = 0; pair < VECTOR_PAIRS; pair++) {
      int16_t twice_of_one_sign = (int16_t)(magnitudes[pair] + abs(sums[pair]));
      if (twice_of_one_sign > most) most = twice_of_one_sign;
    }
  }
  return most > 2 * MAX_WEIGHT_SUM;
}

/* A small subset of the mask `rows`, whose removal keeps the 16-bit sum from saturating. Usually
   one row is enough. */
static unsigned rows_to_leave_out(const int8_t *bundle, unsigned rows, size_t row_bytes) {
  if (!may_overflow(bundle, rows, row_bytes)) return 0;
  unsigned last = 0;
  for (unsigned row = 1; row <= rows; row *= 2) {
    if (!(rows & row)) continue;
    if (!may_overflow(bundle, rows - row, row_bytes)) return row;
    last = row;
  }
  return last | rows_to_leave_out(bundle, rows - last, row_bytes);
}

unsigned kiln_listed_panel_rows(const kiln_panel_layout *layout, kiln_dtype dtype,
                                const void *bundle) {
  size_t row_bytes = kiln_dtype_bytes(dtype) * layout->width * layout->lane_depth;
  if (layout->listing == KILN_LIST_NONZERO) return has_nonzero(dtype, bundle, row_bytes);
  return rows_to_leave_out(bundle, (1U << layout->bundle_rows) - 1, row_bytes);
}

/* Packs the bundle whose first weight is at `row` and `column` of the weights taken as a matrix. */
static void pack_bundle(const kiln_panel_layout *layout, const kiln_tensor *weights, int64_t row,
                        int64_t column, char *out_bundle) {
  int last = weights->rank - 1;
  kiln_tensor bundle = {weights->dtype,
                        2,
                        {(int64_t)kiln_listed_bundle_rows(layout) * layout->lane_depth,
                         kiln_smaller(layout->width, weights->extents[last] - column)},
                        {weights->strides[last - 1], weights->strides[last]},
                        kiln_tensor_address(weights, row * weights->extents[last] + column)};
  kiln_panel_layout whole = *layout;
  whole.is_striped = false;
  kiln_pack_panel(&whole, &bundle, 0, out_bundle);
}

/* The samples follow Roberts's R2 sequence, which covers a square evenly and cannot
   resonate with a regular pattern of pruning. */
double kiln_listed_share(const kiln_panel_layout *layout, const kiln_tensor *weights) {
  static const double row_turn = 0.7548776662466927;
  static const double column_turn = 0.5698402909980532;
  if (kiln_tensor_count(weights) == 0) return 1;
  int64_t columns = weights->extents[weights->rank - 1];
  int64_t bundle_depth = (int64_t)kiln_listed_bundle_rows(layout) * layout->lane_depth;
  int64_t bundles = kiln_tensor_count(weights) / columns / bundle_depth;
  int64_t panels = kiln_ceil_divide(columns, layout->width);
  int listed = 0;
  for (int sample = 0; sample < SAMPLES; sample++) {
    int64_t bundle = (int64_t)(sample * row_turn * (double)bundles) % bundles;
    int64_t panel = (int64_t)(sample * column_turn * (double)panels) % panels;
    char packed[KILN_MAX_BUNDLE_BYTES];
    pack_bundle(layout, weights, bundle * bundle_depth, panel * layout->width, packed);
    listed += __builtin_popcount(kiln_listed_panel_rows(layout, weights->dtype, packed));
  }
  return (double)listed / SAMPLES / kiln_listed_bundle_rows(layout);
}
