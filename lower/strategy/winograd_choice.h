/* Which of Winograd's forms, if any, is quickest for a convolution. */
#ifndef KILN_LOWER_STRATEGY_WINOGRAD_CHOICE_H
#define KILN_LOWER_STRATEGY_WINOGRAD_CHOICE_H

#include "lower/strategy/contraction_plan.h"

enum { KILN_LINE_ROW_TILES = 24 };

typedef struct kiln_winograd_plan {
  kiln_winograd_kind kind;
  kiln_shape tiles;     /* [N, spatial..] */
  kiln_integers pieces; /* Of the filter, along each spatial axis. */

  /* There is a product of [tiles, depth] by [depth, columns] for each point. */
  int64_t points;
  int64_t depth;
  int64_t columns;

  kiln_value *input;
  kiln_dtype transformed;
  bool is_by_rows;
} kiln_winograd_plan;

/* `kind.outputs` is 0 if the direct form is best. */
kiln_winograd_plan kiln_choose_winograd(const kiln_node *convolution,
                                        const kiln_contraction_plan *direct,
                                        const kiln_target *target);

/* Whether a filter of floats looks made for results that are exact, which only the direct form
   keeps: it counts, with weights that are small integers or simple fractions, or it masks a tap
   out. */
bool kiln_is_exact_filter(const kiln_tensor *filter);

#endif
