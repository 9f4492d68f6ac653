/* Strings at the edges of a run: callers have texts, and programs have fingerprints. */
#ifndef KILN_RUNTIME_SESSION_STRINGS_H
#define KILN_RUNTIME_SESSION_STRINGS_H

#include "ops/vocabulary.h"

/* Start one as `kiln_run_strings strings = {vocabulary}`, and release its arena after the run. */
typedef struct kiln_run_strings {
  const kiln_vocabulary *constants; /* The model's. */
  kiln_vocabulary unknown;          /* The inputs' other texts, which it does not copy. */
  kiln_arena arena;
} kiln_run_strings;

/* If any input has strings, this replaces `*inputs` with a list in which they are fingerprints. */
kiln_status *kiln_encode_strings(kiln_run_strings *strings, const kiln_array **inputs,
                                 size_t count);

/* If the output has strings, this replaces it with an array that owns their texts. */
kiln_status *kiln_decode_strings(const kiln_run_strings *strings, kiln_array **output);

#endif
