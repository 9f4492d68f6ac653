/* Strings at the edges of a run: callers have texts, and programs have fingerprints. */
#ifndef KILN_RUNTIME_SESSION_STRINGS_H
#define KILN_RUNTIME_SESSION_STRINGS_H

#include "ops/vocabulary.h"

/* If any input has strings, this replaces `*inputs` with a list in which they are fingerprints.
   The run's vocabulary gets their texts, and its arena holds the list. */
kiln_status *kiln_encode_strings(kiln_vocabulary *vocabulary, const kiln_array **inputs,
                                 size_t count);

/* If the output has strings, this replaces it with an array that owns their texts. */
kiln_status *kiln_decode_strings(const kiln_vocabulary *vocabulary, kiln_array **output);

#endif
