/* Finding inputs, outputs and variables by the names that callers give. */
#ifndef KILN_RUNTIME_STATE_PORT_NAMES_H
#define KILN_RUNTIME_STATE_PORT_NAMES_H

#include "base/text.h"

/* As in TensorFlow, "x:0" also names "x". */
bool kiln_name_matches(const char *given, const char *name);
const char *kiln_name_without_suffix(kiln_arena *arena, const char *given);

/* The position of the port that `given` names, or -1. An exact match wins. */
int kiln_find_port(const kiln_port *ports, size_t count, const char *given);

/* For messages: adds the name at `position` to a list, which stops after a few. Raises. */
void kiln_list_name(kiln_text *text, int position, const char *name);

/* Says that `given` names none of the ports, which are of the `kind` "input", for example. */
kiln_status *kiln_unknown_port(const char *kind, const kiln_port *ports, size_t count,
                               const char *given);

#endif
