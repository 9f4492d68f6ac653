/* The text form of the tensor IR, which docs/ir.md describes. Both directions raise. */
#ifndef KILN_GRAPH_TEXT_TEXT_H
#define KILN_GRAPH_TEXT_TEXT_H

#include "graph/graph.h"

/* Every release reads the text of all earlier versions. */
enum { KILN_TEXT_VERSION = 1 };

void kiln_print_module(kiln_text *text, const kiln_module *module);

/* For people: long literals are left out, so the text may not parse. */
void kiln_print_module_abridged(kiln_text *text, const kiln_module *module);

void kiln_parse_module(kiln_module *module, const char *text, size_t length);

#endif
