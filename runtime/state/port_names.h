/* Finding inputs, outputs and variables by the names that callers give. */
#ifndef KILN_RUNTIME_STATE_PORT_NAMES_H
#define KILN_RUNTIME_STATE_PORT_NAMES_H

#include "base/names.h"

/* The position of the port that `given` names, or -1. An exact match wins. */
int kiln_find_port(const kiln_port *ports, size_t count, const char *given);

/* Says that `given` names none of the ports, which are of the `kind` "input", for example. */
kiln_status *kiln_unknown_port(const char *kind, const kiln_port *ports, size_t count,
                               const char *given);

#endif
