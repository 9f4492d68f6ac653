#ifndef KILN_LOWER_PREPARE_PREPARE_H
#define KILN_LOWER_PREPARE_PREPARE_H

#include "base/flags/flags.h"
#include "base/system/target.h"
#include "graph/builder.h"

typedef struct kiln_preparation {
  const kiln_target *target;
  const kiln_flags *flags;
} kiln_preparation;

/* A copy of `body` in which contractions, searches and reductions have the forms that the templates
 * do best. */
kiln_function *kiln_prepare(const kiln_function *body, const kiln_preparation *setting);

/* One thread folds this many sooner than several could. */
enum { KILN_MOST_UNCHUNKED_ELEMENTS = 1 << 17 };

/* Each gives NULL if the node is best as it is. */
kiln_value *kiln_prepare_reduction(kiln_builder *builder, const kiln_node *reduce);
kiln_value *kiln_prepare_contraction(kiln_builder *builder, const kiln_node *node,
                                     const kiln_preparation *setting);
kiln_value *kiln_prepare_dot(kiln_builder *builder, const kiln_node *dot);
kiln_value *kiln_prepare_convolution(kiln_builder *builder, const kiln_node *convolution,
                                     const kiln_preparation *setting);

/* A dense tensor of the same type, to be filled in and made a constant. */
kiln_tensor kiln_blank_constant(kiln_builder *builder, const kiln_tensor *model);

#endif
