#include "ops/vocabulary.h"

#include <limits.h>
#include <string.h>

#include "base/hashes.h"

enum { FEWEST_SLOTS = 64 };

static uint64_t fingerprint_of(const char *text, size_t length) {
  return kiln_farm_hash(text, length) ^ KILN_FARM_HASH_OF_NOTHING;
}

uint64_t kiln_fingerprint(const char *text) {
  return fingerprint_of(text, strlen(text));
}

/* The slot that has the fingerprint, or else where it belongs. NULL if there is neither. */
static kiln_word *slot_for(const kiln_vocabulary *vocabulary, uint64_t fingerprint) {
  int count = vocabulary->slots.count;
  for (int i = 0; i < count; i++) {
    kiln_word *slot = &vocabulary->slots.items[(fingerprint + i) & (count - 1)];
    if (slot->text == NULL || slot->fingerprint == fingerprint) return slot;
  }
  return NULL;
}

const char *kiln_find_text(const kiln_vocabulary *vocabulary, uint64_t fingerprint) {
  if (fingerprint == 0) return "";
  for (; vocabulary != NULL; vocabulary = vocabulary->extended) {
    const kiln_word *slot = slot_for(vocabulary, fingerprint);
    if (slot != NULL && slot->text != NULL) return slot->text;
  }
  return NULL;
}

/* The slots are a power of two, and at most half of them are taken. */
static void make_room(kiln_vocabulary *vocabulary) {
  const kiln_word *old = vocabulary->slots.items;
  int old_count = vocabulary->slots.count;
  if (vocabulary->word_count < old_count / 2) return;
  if (old_count > INT_MAX / 2) kiln_raise(KILN_UNSUPPORTED, "there are too many different strings");
  int count = old_count == 0 ? FEWEST_SLOTS : 2 * old_count;
  vocabulary->slots.items = KILN_NEW_ARRAY(vocabulary->arena, kiln_word, count);
  vocabulary->slots.count = count;
  for (int i = 0; i < old_count; i++) {
    if (old[i].text != NULL) *slot_for(vocabulary, old[i].fingerprint) = old[i];
  }
}

uint64_t kiln_add_word(kiln_vocabulary *vocabulary, const char *text, size_t length) {
  if (length == 0) return 0;
  if (memchr(text, '\0', length) != NULL) kiln_raise(KILN_UNSUPPORTED, "a string holds NUL");
  uint64_t fingerprint = fingerprint_of(text, length);
  const char *known = kiln_find_text(vocabulary, fingerprint);
  if (known != NULL && (strncmp(known, text, length) != 0 || known[length] != '\0')) {
    kiln_raise(KILN_UNSUPPORTED, "the strings \"%.*s\" and \"%s\" have the same 64-bit fingerprint",
               (int)length, text, known);
  }
  if (known != NULL || vocabulary->arena == NULL) return fingerprint;
  make_room(vocabulary);
  char *copy = memcpy(KILN_NEW_ARRAY(vocabulary->arena, char, length + 1), text, length);
  *slot_for(vocabulary, fingerprint) = (kiln_word){fingerprint, copy};
  vocabulary->word_count++;
  return fingerprint;
}

kiln_tensor *kiln_add_words(kiln_vocabulary *vocabulary, kiln_arena *arena,
                            const char *const *texts, int64_t count) {
  kiln_tensor *tensor = kiln_tensor_within(arena, KILN_STRING, 1, &count);
  uint64_t *fingerprints = tensor->data;
  for (int64_t i = 0; i < count; i++) {
    fingerprints[i] = kiln_add_word(vocabulary, texts[i], strlen(texts[i]));
  }
  return tensor;
}

void kiln_seal_vocabulary(kiln_vocabulary *vocabulary) {
  vocabulary->arena = NULL;
}
