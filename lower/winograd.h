/* Which convolutions take Winograd's form (winograd_form.h), and as what nodes. */
#ifndef KILN_LOWER_WINOGRAD_H
#define KILN_LOWER_WINOGRAD_H

#include "base/target.h"
#include "graph/builder.h"
#include "lower/winograd_form.h"

/* Of a winograd_input, winograd_filter or winograd_output node. */
static inline int kiln_winograd_outputs(const kiln_node *node) {
  return (int)node->attributes->window.items[0];
}

/* Whether a node is one of the three steps of a convolution that goes by rows of tiles. */
bool kiln_goes_by_tile_rows(const kiln_node *node);

/* The convolution in the form that should be quickest, or NULL if that is the direct one. */
kiln_value *kiln_rewrite_as_winograd(kiln_builder *builder, const kiln_node *convolution,
                                     const kiln_target *target);

#endif
