#ifndef KILN_LOWER_PREPARE_H
#define KILN_LOWER_PREPARE_H

#include "base/flags.h"
#include "graph/graph.h"

/* A copy of `body` in which contractions and searches have the forms that the templates do best. */
kiln_function *kiln_prepare(const kiln_function *body, const kiln_flags *flags);

#endif
