/* The text form of the tensor IR, which docs/ir.md describes. Both directions raise. */
#ifndef KILN_GRAPH_TEXT_H
#define KILN_GRAPH_TEXT_H

#include "graph/graph.h"

void kiln_print_module(kiln_text *text, const kiln_module *module);
void kiln_parse_module(kiln_module *module, const char *text, size_t length);

#endif
