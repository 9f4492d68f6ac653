#include "ops/vocabulary.h"

#include <stdlib.h>

#include "base/digest.h"
#include "ops/copier.h"

uint64_t kiln_fingerprint(const char *text) {
  kiln_digest digest = {0};
  if (*text != '\0') kiln_digest_text(&digest, text);
  return digest.low;
}

kiln_tensor *kiln_add_words(kiln_vocabulary *vocabulary, kiln_arena *arena,
                            const char *const *texts, int64_t count) {
  kiln_tensor *tensor = kiln_tensor_within(arena, KILN_STRING, 1, &count);
  uint64_t *fingerprints = tensor->data;
  for (int64_t i = 0; i < count; i++) {
    fingerprints[i] = kiln_fingerprint(texts[i]);
    if (vocabulary->arena == NULL) continue;
    kiln_word word = {fingerprints[i], kiln_copy_string(vocabulary->arena, texts[i])};
    KILN_APPEND(vocabulary->arena, &vocabulary->words, word);
  }
  return tensor;
}

static int compare_words(const void *left, const void *right) {
  uint64_t first = ((const kiln_word *)left)->fingerprint;
  uint64_t second = ((const kiln_word *)right)->fingerprint;
  return (first > second) - (first < second);
}

void kiln_refuse_collision(const char *text, const char *other) {
  kiln_raise(KILN_UNSUPPORTED, "the strings \"%s\" and \"%s\" have the same 64-bit fingerprint",
             text, other);
}

void kiln_seal_vocabulary(kiln_vocabulary *vocabulary) {
  kiln_word *words = vocabulary->words.items;
  vocabulary->arena = NULL;
  if (vocabulary->words.count == 0) return;
  qsort(words, vocabulary->words.count, sizeof *words, compare_words);
  int kept = 1;
  for (int i = 1; i < vocabulary->words.count; i++) {
    const kiln_word *last = &words[kept - 1];
    if (words[i].fingerprint != last->fingerprint) {
      words[kept++] = words[i];
    } else if (strcmp(words[i].text, last->text) != 0) {
      kiln_refuse_collision(words[i].text, last->text);
    }
  }
  vocabulary->words.count = kept;
}

const char *kiln_find_text(const kiln_vocabulary *vocabulary, uint64_t fingerprint) {
  if (fingerprint == 0) return "";
  if (vocabulary->words.count == 0) return NULL;
  const kiln_word *word = bsearch(&(kiln_word){fingerprint}, vocabulary->words.items,
                                  vocabulary->words.count, sizeof *word, compare_words);
  return word == NULL ? NULL : word->text;
}
