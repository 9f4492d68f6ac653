#ifndef KILN_LOWER_PREPARE_H
#define KILN_LOWER_PREPARE_H

#include "base/flags.h"
#include "base/target.h"
#include "graph/builder.h"

typedef struct kiln_preparation {
  const kiln_target *target;
  const kiln_flags *flags;
} kiln_preparation;

/* A copy of `body` in which contractions, searches and reductions have the forms that the templates
 * do best. */
kiln_function *kiln_prepare(const kiln_function *body, const kiln_preparation *setting);

/* NULL if the contraction is best as it is. */
kiln_value *kiln_prepare_contraction(kiln_builder *builder, const kiln_node *node,
                                     const kiln_preparation *setting);

#endif
