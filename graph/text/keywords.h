/* Spellings that the printer and the parser share. */
#ifndef KILN_GRAPH_TEXT_KEYWORDS_H
#define KILN_GRAPH_TEXT_KEYWORDS_H

#include "graph/graph.h"

static const char *const kiln_relation_keywords[] = {
    [KILN_EQUALS] = "==",
    [KILN_AT_MOST] = "<=",
    [KILN_BROADCASTS_TO] = "broadcasts_to",
};

static const char *const kiln_mark_keywords[] = {
    [KILN_MARK_NONE] = "none",
    [KILN_MARK_COMPILE] = "compile",
    [KILN_MARK_DO_NOT_COMPILE] = "do_not_compile",
};

#endif
