/* Inside a graph, an element of KILN_STRING is its text's 64-bit fingerprint, so it moves and
   compares as a number does. A vocabulary leads back from fingerprints to texts. */
#ifndef KILN_OPS_VOCABULARY_H
#define KILN_OPS_VOCABULARY_H

#include "base/tensor/tensor.h"

typedef struct kiln_word {
  uint64_t fingerprint;
  const char *text; /* NULL in a free slot. */
} kiln_word;

/* A model has one for its constants, and each run extends that by one of its own. */
typedef struct kiln_vocabulary {
  kiln_arena *arena;                      /* NULL once it is sealed. */
  const struct kiln_vocabulary *extended; /* Or NULL. Its words are not repeated here. */
  KILN_LIST(kiln_word) slots;             /* A hash table, which probes linearly. */
  int word_count;
} kiln_vocabulary;

/* The text's FarmHash, xor that of the empty string. So zeros are empty strings, and a model that
   asks for a string's FarmHash needs no text. */
uint64_t kiln_fingerprint(const char *text);

/* The fingerprint of a text that need not end with NUL. An open vocabulary gets a copy of the text;
   a sealed one must have it already. Raises if it holds NUL, or if another has its fingerprint. */
uint64_t kiln_add_word(kiln_vocabulary *vocabulary, const char *text, size_t length);

/* Likewise for each of the texts. Gives a vector in `arena`. */
kiln_tensor *kiln_add_words(kiln_vocabulary *vocabulary, kiln_arena *arena,
                            const char *const *texts, int64_t count);

/* From now on it does not change, so any thread may use it. */
void kiln_seal_vocabulary(kiln_vocabulary *vocabulary);

/* NULL if the vocabulary lacks it. */
const char *kiln_find_text(const kiln_vocabulary *vocabulary, uint64_t fingerprint);

#endif
