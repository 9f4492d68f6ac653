/* The elements of a tensor as text, such as `{1, -0, nan}`. Every bit survives the round trip. */
#ifndef KILN_GRAPH_TEXT_LITERAL_H
#define KILN_GRAPH_TEXT_LITERAL_H

#include "base/tensor/tensor.h"
#include "graph/text/scanner.h"

void kiln_print_elements(kiln_text *text, const kiln_tensor *tensor);

/* Gives a described tensor its elements, in a buffer that `owner` releases. */
void kiln_parse_elements(kiln_scanner *scanner, kiln_arena *owner, kiln_tensor *tensor);

#endif
