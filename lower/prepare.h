#ifndef KILN_LOWER_PREPARE_H
#define KILN_LOWER_PREPARE_H

#include "base/flags.h"
#include "graph/builder.h"

/* A copy of `body` in which contractions and searches have the forms that the templates do best. */
kiln_function *kiln_prepare(const kiln_function *body, const kiln_flags *flags);

/* NULL if the contraction is best as it is. */
kiln_value *kiln_prepare_contraction(kiln_builder *builder, const kiln_node *node,
                                     const kiln_flags *flags);

#endif
