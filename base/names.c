#include "base/names.h"

#include <string.h>

enum { MAX_LISTED_NAMES = 16 };

bool kiln_name_matches(const char *given, const char *name) {
  size_t length = strlen(name);
  if (given == NULL || strncmp(given, name, length) != 0) return false;
  return given[length] == '\0' || strcmp(given + length, ":0") == 0;
}

const char *kiln_name_without_suffix(kiln_arena *arena, const char *given) {
  const char *colon = strrchr(given, ':');
  if (colon == NULL || strcmp(colon, ":0") != 0) return given;
  return kiln_format(arena, "%.*s", (int)(colon - given), given);
}

void kiln_list_name(kiln_text *text, int position, const char *name) {
  if (position < MAX_LISTED_NAMES) kiln_text_print(text, position == 0 ? "%s" : ", %s", name);
  if (position == MAX_LISTED_NAMES) kiln_text_print(text, ", ...");
}
