/* What --contraction_choices fixes about a dot or convolution, in place of Kiln's estimates. */
#ifndef KILN_BASE_FLAGS_CHOICES_H
#define KILN_BASE_FLAGS_CHOICES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef enum kiln_form {
  KILN_FORM_ANY,
  KILN_FORM_DIRECT,
  KILN_FORM_SMALL_WINOGRAD,
  KILN_FORM_LARGE_WINOGRAD,
  KILN_FORM_ONEDNN,
} kiln_form;

enum { KILN_NO_BANDS = -1 };

/* A field of 0 leaves its choice to Kiln. */
typedef struct kiln_choices {
  kiln_form form;
  int tile_vectors;
  int tile_rows;
  int band_rows; /* Or KILN_NO_BANDS. */
  bool keeps_depth_whole;
} kiln_choices;

/* One choice, for the contractions that have this key. The key "*" stands for all. */
typedef struct kiln_choice_entry {
  const char *key;
  const char *choice;
} kiln_choice_entry;

typedef KILN_LIST(kiln_choice_entry) kiln_choice_list;

/* Reads KEY/CHOICE, or returns false. */
bool kiln_parse_choice(kiln_arena *arena, const char *text, kiln_choice_entry *out_entry);

bool kiln_choice_applies(const kiln_choice_entry *entry, const char *key);

/* A later entry overrides an earlier one that chooses the same thing. */
kiln_choices kiln_choices_for(const kiln_choice_list *entries, const char *key);

#endif
