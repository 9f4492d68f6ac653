/* The keys become sorted words, and each element makes a binary search of them without branches. */
#include "import/decompose/look_up.h"

#include <math.h>
#include <stdlib.h>

static kiln_value *bits_of(kiln_builder *builder, kiln_value *x) {
  return kiln_build(builder, KILN_OP_BITCAST, &x, 1, &(kiln_attributes){.dtype = KILN_I64});
}

kiln_value *kiln_comparable(kiln_builder *builder, kiln_value *x) {
  return x->type.dtype == KILN_STRING ? bits_of(builder, x) : x;
}

/* A float's word is its bits as an f64, but both zeros have one word, and so has every NaN. */
enum { WORD_OF_ZERO = 0, WORD_OF_NAN = -1 };

static int64_t word_of(kiln_dtype dtype, kiln_scalar key) {
  if (!kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return key.integer;
  if (isnan(key.real)) return WORD_OF_NAN;
  return key.real == 0 ? WORD_OF_ZERO : key.integer;
}

static kiln_value *words_of(kiln_builder *builder, kiln_value *x) {
  if (!kiln_dtype_is(x->type.dtype, KILN_KIND_FLOAT)) {
    return kiln_cast(builder, kiln_comparable(builder, x), KILN_I64);
  }
  kiln_value *bits = bits_of(builder, kiln_cast(builder, x, KILN_F64));
  kiln_value *is_zero = kiln_with_number(builder, KILN_OP_EQUAL, x, 0);
  bits = kiln_select(builder, is_zero, kiln_index_constant(builder, WORD_OF_ZERO), bits);
  return kiln_select(builder, kiln_is_nan(builder, x), kiln_index_constant(builder, WORD_OF_NAN),
                     bits);
}

typedef struct entry {
  int64_t word;
  int64_t position;
} entry;

static int compare_entries(const void *left, const void *right) {
  const entry *first = left;
  const entry *second = right;
  if (first->word != second->word) return first->word < second->word ? -1 : 1;
  return first->position < second->position ? -1 : 1;
}

/* As i64[count, 2], of words and positions. */
static kiln_value *sorted_entries(kiln_builder *builder, const kiln_tensor *keys) {
  int64_t count = kiln_tensor_count(keys);
  kiln_tensor *table =
      kiln_tensor_within(kiln_scratch(builder), KILN_I64, 2, (int64_t[]){count, 2});
  entry *entries = table->data;
  for (int64_t i = 0; i < count; i++) {
    entries[i] = (entry){word_of(keys->dtype, kiln_tensor_element(keys, i)), i};
  }
  qsort(entries, count, sizeof *entries, compare_entries);
  return kiln_constant(builder, table);
}

static void expect_same_kind(kiln_dtype given, kiln_dtype keys) {
  if (kiln_dtype_is(given, KILN_KIND_FLOAT) == kiln_dtype_is(keys, KILN_KIND_FLOAT) &&
      (given == KILN_STRING) == (keys == KILN_STRING)) {
    return;
  }
  kiln_raise(KILN_INVALID_MODEL, "cannot look %s up among keys of %s", kiln_dtype_name(given),
             kiln_dtype_name(keys));
}

kiln_value *kiln_find_keys(kiln_builder *builder, kiln_value *x, const kiln_tensor *keys) {
  expect_same_kind(x->type.dtype, keys->dtype);
  int64_t count = kiln_tensor_count(keys);
  kiln_value *place = kiln_zeros(builder, KILN_I64, &x->type.shape);
  if (count == 0) return place;
  kiln_value *entries = sorted_entries(builder, keys);
  kiln_value *known = kiln_entry(builder, entries, 1, 0, 2);
  kiln_value *words = words_of(builder, x);
  /* The last key that is at most the word lies among the `left` keys from `place` on. */
  for (int64_t left = count; left > 1; left -= left / 2) {
    kiln_value *middle = kiln_add(builder, place, kiln_index_constant(builder, left / 2));
    kiln_value *is_reached =
        kiln_less_equal(builder, kiln_gather(builder, known, &middle, 1, 0), words);
    place = kiln_select(builder, is_reached, middle, place);
  }
  kiln_value *is_found = kiln_equal(builder, kiln_gather(builder, known, &place, 1, 0), words);
  kiln_value *positions = kiln_entry(builder, entries, 1, 1, 2);
  return kiln_select(builder, is_found, kiln_gather(builder, positions, &place, 1, 0),
                     kiln_index_constant(builder, count));
}
