/* Gives each dot and convolution its home: oneDNN, or generated code that fuses with its
   neighbours. Generated code measures faster, so by default oneDNN gets what clusters leave. */
#ifndef KILN_RUNTIME_COMPILE_ONEDNN_PLACEMENT_H
#define KILN_RUNTIME_COMPILE_ONEDNN_PLACEMENT_H

#include "base/flags/flags.h"
#include "graph/graph.h"

/* Before clustering. */
void kiln_place(kiln_module *module, const kiln_flags *flags);

/* After clustering. */
void kiln_place_leftovers(kiln_module *module, const kiln_flags *flags);

#endif
