/* The keys become words in a cuckoo hash table: each lies in one of two slots that its hash names.
   So an element looks in both, without branches, and the code is the same for any number of keys.
 */
#include "import/decompose/look_up.h"

#include <math.h>

kiln_value *kiln_comparable(kiln_builder *builder, kiln_value *x) {
  return x->type.dtype == KILN_STRING ? kiln_bitcast(builder, x, KILN_I64) : x;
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
  kiln_value *bits = kiln_bitcast(builder, kiln_cast(builder, x, KILN_F64), KILN_I64);
  kiln_value *is_zero = kiln_with_number(builder, KILN_OP_EQUAL, x, 0);
  bits = kiln_select(builder, is_zero, kiln_index_constant(builder, WORD_OF_ZERO), bits);
  return kiln_select(builder, kiln_is_nan(builder, x), kiln_index_constant(builder, WORD_OF_NAN),
                     bits);
}

/* The table */

enum { WORD_BITS = 64, HALF_WORD_BITS = 32, MAX_KEYS = 1 << 28 };
enum { MAX_EVICTIONS = 512, MAX_ATTEMPTS = 32 };

/* An odd number near 2^64 over the golden ratio. A product's high bits depend on all of a word. */
#define SPREAD UINT64_C(0x9e3779b97f4a7c15)

typedef struct table {
  kiln_tensor *words; /* Of each key, and then one spare. */
  kiln_tensor *slots; /* Positions among the words. A free slot has that of the spare. */
  int slot_bits;
  uint64_t multiplier; /* Each attempt to place the keys has another. */
} table;

/* `choice` is 0 or 1, and takes the high bits of that half of the hash. */
static int32_t *slot_of(const table *keys, int32_t position, int choice) {
  uint64_t spread = ((const uint64_t *)keys->words->data)[position] * SPREAD;
  uint64_t hash = (spread ^ spread >> HALF_WORD_BITS) * keys->multiplier;
  return (int32_t *)keys->slots->data +
         (hash << (choice * HALF_WORD_BITS) >> (WORD_BITS - keys->slot_bits));
}

kiln_value *kiln_with_word(kiln_builder *builder, kiln_op op, kiln_value *x, uint64_t word) {
  kiln_scalar bits = {.integer = (int64_t)word};
  return kiln_binary(builder, op, x, kiln_scalar_constant(builder, KILN_U64, bits));
}

/* What slot_of computes, as a graph. */
static kiln_value *slot_numbers(kiln_builder *builder, const table *keys, kiln_value *words,
                                int choice) {
  kiln_value *spread =
      kiln_with_word(builder, KILN_OP_MUL, kiln_cast(builder, words, KILN_U64), SPREAD);
  kiln_value *high = kiln_with_word(builder, KILN_OP_SHIFT_RIGHT, spread, HALF_WORD_BITS);
  kiln_value *hash =
      kiln_with_word(builder, KILN_OP_MUL, kiln_xor(builder, spread, high), keys->multiplier);
  if (choice == 1) hash = kiln_with_word(builder, KILN_OP_SHIFT_LEFT, hash, HALF_WORD_BITS);
  hash = kiln_with_word(builder, KILN_OP_SHIFT_RIGHT, hash, WORD_BITS - keys->slot_bits);
  return kiln_cast(builder, hash, KILN_I32);
}

/* A key takes the slot of an equal one, or a free one. Failing that it evicts another key, which
   moves to its own other slot, and so on. Returns false if that does not end. */
static bool insert(const table *keys, int32_t position, int32_t spare) {
  const int64_t *words = keys->words->data;
  int32_t *slot = slot_of(keys, position, 1);
  if (*slot == spare || words[*slot] != words[position]) slot = slot_of(keys, position, 0);
  for (int i = 0; i < MAX_EVICTIONS; i++) {
    int32_t evicted = *slot;
    *slot = position;
    if (evicted == spare || words[evicted] == words[position]) return true;
    position = evicted;
    slot = slot_of(keys, position, slot == slot_of(keys, position, 0));
  }
  return false;
}

static bool insert_all(const table *keys, int32_t count) {
  for (int64_t i = 0; i < keys->slots->extents[0]; i++) {
    ((int32_t *)keys->slots->data)[i] = count;
  }
  for (int32_t position = 0; position < count; position++) {
    if (!insert(keys, position, count)) return false;
  }
  return true;
}

/* An attempt nearly always succeeds if well under half of the slots are taken. */
static table build_table(kiln_arena *arena, const kiln_tensor *keys) {
  int64_t count = kiln_tensor_count(keys);
  if (count > MAX_KEYS) kiln_raise(KILN_UNSUPPORTED, "a table has more than %d keys", MAX_KEYS);
  table built = {kiln_tensor_within(arena, KILN_I64, 1, &(int64_t){count + 1}), .slot_bits = 3};
  int64_t *words = built.words->data;
  for (int64_t i = 0; i < count; i++) {
    words[i] = word_of(keys->dtype, kiln_tensor_element(keys, i));
  }
  words[count] = 0;
  while ((INT64_C(1) << built.slot_bits) < 2 * count + count / 2) {
    built.slot_bits++;
  }
  built.slots = kiln_tensor_within(arena, KILN_I32, 1, &(int64_t){INT64_C(1) << built.slot_bits});
  built.multiplier = SPREAD;
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    built.multiplier *= SPREAD;
    if (insert_all(&built, (int32_t)count)) return built;
  }
  kiln_raise(KILN_UNSUPPORTED, "the hashes of a table's keys collide too often");
}

/* The search */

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
  if (count == 0) return kiln_zeros(builder, KILN_I64, &x->type.shape);
  table built = build_table(kiln_scratch(builder), keys);
  kiln_value *known = kiln_constant(builder, built.words);
  kiln_value *slots = kiln_constant(builder, built.slots);
  kiln_value *words = words_of(builder, x);
  kiln_value *absent = kiln_scalar_constant(builder, KILN_I32, (kiln_scalar){.integer = count});
  kiln_value *found[2];
  for (int choice = 0; choice < 2; choice++) {
    kiln_value *slot = slot_numbers(builder, &built, words, choice);
    kiln_value *position = kiln_gather(builder, slots, &slot, 1, 0);
    kiln_value *is_it = kiln_equal(builder, kiln_gather(builder, known, &position, 1, 0), words);
    found[choice] = kiln_select(builder, is_it, position, absent);
  }
  return kiln_cast(builder, kiln_min(builder, found[0], found[1]), KILN_I64);
}
