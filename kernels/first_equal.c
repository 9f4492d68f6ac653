/* Finds equal rows with a hash table of positions, which probes linearly and is at most half full.
 */
#include <math.h>

#include "base/integer.h"
#include "kernels/families.h"

enum { EMPTY_SLOT = -1, WORD_BITS = 64 };

/* An odd number near 2^64 over the golden ratio. A product's high bits depend on all of a word. */
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static int table_bits(const kiln_call *call) {
  int bits = 1;
  while (((int64_t)1 << bits) < 2 * call->operands[0].extents[0]) {
    bits++;
  }
  return bits;
}

/* The table, and then the words of all rows. */
size_t kiln_first_equal_scratch(const kiln_call *call) {
  int64_t slots = (int64_t)1 << table_bits(call);
  return (slots + kiln_tensor_count(&call->operands[0])) * sizeof(kiln_scalar);
}

/* Widens the elements to words that are the same if the elements are equal, NaN apart. */
static void widen_to_words(const kiln_tensor *rows, kiln_scalar *words) {
  int64_t count = kiln_tensor_count(rows);
  for (int64_t first = 0; first < count; first += KILN_MAX_SPAN) {
    kiln_span span = kiln_span_at(rows, first, count - first);
    kiln_span_load(&span, words + first);
  }
  for (int64_t i = 0; kiln_dtype_is(rows->dtype, KILN_KIND_FLOAT) && i < count; i++) {
    if (words[i].real == 0) words[i].real = 0;
  }
}

static bool holds_nan(const kiln_scalar *row, int64_t width) {
  for (int64_t i = 0; i < width; i++) {
    if (isnan(row[i].real)) return true;
  }
  return false;
}

static uint64_t hash_row(const kiln_scalar *row, int64_t width) {
  uint64_t hash = 0;
  for (int64_t i = 0; i < width; i++) {
    uint64_t mixed = hash ^ (uint64_t)row[i].integer;
    hash = (mixed ^ mixed >> (WORD_BITS / 2)) * HASH_MULTIPLIER;
  }
  return hash;
}

static bool are_same(const kiln_scalar *first, const kiln_scalar *second, int64_t width) {
  for (int64_t i = 0; i < width; i++) {
    if (first[i].integer != second[i].integer) return false;
  }
  return true;
}

kiln_status *kiln_run_first_equal(const kiln_call *call) {
  const kiln_tensor *rows = &call->operands[0];
  int64_t width = rows->extents[1];
  bool has_floats = kiln_dtype_is(rows->dtype, KILN_KIND_FLOAT);
  int bits = table_bits(call);
  int64_t slot_count = (int64_t)1 << bits;
  int64_t *table = call->scratch;
  kiln_scalar *words = (kiln_scalar *)(table + slot_count);
  widen_to_words(rows, words);
  for (int64_t slot = 0; slot < slot_count; slot++) {
    table[slot] = EMPTY_SLOT;
  }
  int64_t *firsts = call->results[0].data;
  for (int64_t position = 0; position < rows->extents[0]; position++) {
    const kiln_scalar *row = words + position * width;
    firsts[position] = position;
    if (has_floats && holds_nan(row, width)) continue;
    int64_t slot = (int64_t)(hash_row(row, width) >> (WORD_BITS - bits));
    while (table[slot] != EMPTY_SLOT && !are_same(words + table[slot] * width, row, width)) {
      slot = (slot + 1) & (slot_count - 1);
    }
    if (table[slot] == EMPTY_SLOT) table[slot] = position;
    firsts[position] = table[slot];
  }
  return NULL;
}
