/* Winograd's F(m x m, 3 x 3): a 3 x 3 convolution as (m + 2)^2 matrix products between two cheap
   transforms. For m = 4 that is a quarter of the multiplications, and four times the weights. */
#ifndef KILN_LOWER_WINOGRAD_H
#define KILN_LOWER_WINOGRAD_H

#include "base/target.h"
#include "graph/builder.h"

enum { KILN_WINOGRAD_TAPS = 3, KILN_WINOGRAD_MAX_POINTS = 6 };

/* Each matrix is applied along both spatial axes. */
typedef struct kiln_winograd {
  int outputs;
  int points;
  double input[KILN_WINOGRAD_MAX_POINTS][KILN_WINOGRAD_MAX_POINTS];
  double filter[KILN_WINOGRAD_MAX_POINTS][KILN_WINOGRAD_MAX_POINTS];
  double output[KILN_WINOGRAD_MAX_POINTS][KILN_WINOGRAD_MAX_POINTS];
} kiln_winograd;

/* `outputs` is 2 or 4. */
kiln_winograd kiln_winograd_form(int outputs);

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
