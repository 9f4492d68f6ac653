#include "base/flags/choices.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const char *const forms[] = {[KILN_FORM_DIRECT] = "form=direct",
                                    [KILN_FORM_SMALL_WINOGRAD] = "form=winograd2",
                                    [KILN_FORM_LARGE_WINOGRAD] = "form=winograd4",
                                    [KILN_FORM_ONEDNN] = "form=onednn"};

/* Whether the choice is `prefix` and then a number from 1 to 9999. */
static bool read_count(const char *choice, const char *prefix, int *out_count) {
  enum { MOST_DIGITS = 4 };
  if (strncmp(choice, prefix, strlen(prefix)) != 0) return false;
  const char *digits = choice + strlen(prefix);
  size_t length = strspn(digits, "0123456789");
  if (digits[length] != '\0' || length > MOST_DIGITS) return false;
  *out_count = (int)strtol(digits, NULL, 10);
  return *out_count > 0;
}

/* False if there is no such choice. */
static bool apply(const char *choice, kiln_choices *choices) {
  for (int form = KILN_FORM_DIRECT; form < KILN_COUNT_OF(forms); form++) {
    if (strcmp(choice, forms[form]) != 0) continue;
    choices->form = form;
    return true;
  }
  if (strcmp(choice, "band=none") == 0) {
    choices->band_rows = KILN_NO_BANDS;
    return true;
  }
  if (strcmp(choice, "depth=whole") == 0) {
    choices->keeps_depth_whole = true;
    return true;
  }
  return read_count(choice, "vectors=", &choices->tile_vectors) ||
         read_count(choice, "rows=", &choices->tile_rows) ||
         read_count(choice, "band=", &choices->band_rows);
}

bool kiln_parse_choice(kiln_arena *arena, const char *text, kiln_choice_entry *out_entry) {
  const char *slash = strchr(text, '/');
  if (slash == NULL || slash == text) return false;
  *out_entry =
      (kiln_choice_entry){kiln_format(arena, "%.*s", (int)(slash - text), text), slash + 1};
  return apply(out_entry->choice, &(kiln_choices){0});
}

bool kiln_choice_applies(const kiln_choice_entry *entry, const char *key) {
  return strcmp(entry->key, "*") == 0 || strcmp(entry->key, key) == 0;
}

kiln_choices kiln_choices_for(const kiln_choice_list *entries, const char *key) {
  kiln_choices choices = {0};
  for (int i = 0; i < entries->count; i++) {
    if (kiln_choice_applies(&entries->items[i], key)) apply(entries->items[i].choice, &choices);
  }
  return choices;
}
