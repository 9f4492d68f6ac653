/* Inside a graph, an element of KILN_STRING is its text's 64-bit fingerprint, so it moves and
   compares as a number does. A vocabulary leads back from fingerprints to texts. */
#ifndef KILN_OPS_VOCABULARY_H
#define KILN_OPS_VOCABULARY_H

#include "base/tensor/tensor.h"

typedef struct kiln_word {
  uint64_t fingerprint;
  const char *text;
} kiln_word;

typedef struct kiln_vocabulary {
  kiln_arena *arena; /* NULL once it is sealed. */
  KILN_LIST(kiln_word) words;
} kiln_vocabulary;

/* That of the empty string is 0, so zeros are empty strings. */
uint64_t kiln_fingerprint(const char *text);

/* A vector of the texts' fingerprints, in `arena`. An open vocabulary gets copies of the texts; a
   sealed one must have them already. Raises. */
kiln_tensor *kiln_add_words(kiln_vocabulary *vocabulary, kiln_arena *arena,
                            const char *const *texts, int64_t count);

/* Sorts it for the call below. Raises if two different texts have one fingerprint. */
void kiln_seal_vocabulary(kiln_vocabulary *vocabulary);

/* NULL if the sealed vocabulary lacks it. */
const char *kiln_find_text(const kiln_vocabulary *vocabulary, uint64_t fingerprint);

_Noreturn void kiln_refuse_collision(const char *text, const char *other);

#endif
