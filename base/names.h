/* The names that callers give to inputs, outputs and variables. */
#ifndef KILN_BASE_NAMES_H
#define KILN_BASE_NAMES_H

#include "base/text.h"

/* As in TensorFlow, "x:0" also names "x". */
bool kiln_name_matches(const char *given, const char *name);
const char *kiln_name_without_suffix(kiln_arena *arena, const char *given);

/* For messages: adds the name at `position` to a list, which stops after a few. Raises. */
void kiln_list_name(kiln_text *text, int position, const char *name);

#endif
