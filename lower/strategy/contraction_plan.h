/* All that is decided about a dot or convolution that the contraction template takes. The plan is
   made once, from the optimized graph. lower/prepare builds the nodes that it calls for and keeps
   it. Later phases only read it, except that spreading may add bands to a copy. */
#ifndef KILN_LOWER_STRATEGY_CONTRACTION_PLAN_H
#define KILN_LOWER_STRATEGY_CONTRACTION_PLAN_H

#include "base/flags/flags.h"
#include "lower/layout/winograd_matrices.h"
#include "lower/strategy/tiling.h"

typedef struct kiln_contraction_plan {
  kiln_choices choices; /* What the flags have fixed. */
  /* The constant that is packed at load, as the model stores it; NULL if the right operand is
     computed. For a product of blocks it is the codes, and in Winograd's form the filter. */
  const kiln_tensor *weights;
  /* The weights have so many zeros side by side that skipping them may pay. The tiling says whether
     it does. */
  bool is_pruned;
  /* Floats skip their zeros only in runs in which this scalar holds. Else it is NULL. */
  const kiln_value *finite_guard;

  /* For the dot between Winograd's transforms. In the direct form, `outputs` is 0. */
  kiln_winograd_kind winograd;
  bool is_by_tile_rows;

  kiln_tiling tiling;
} kiln_contraction_plan;

/* The plan for the direct form. It lacks its guard, which is yet to be built. */
kiln_contraction_plan kiln_plan_contraction(const kiln_node *node, const kiln_target *target,
                                            kiln_choices choices);

/* Completes the plan of the dot between Winograd's transforms, which has its choices, weights and
 * form. */
void kiln_plan_transformed_dot(const kiln_node *dot, kiln_contraction_plan *plan,
                               const kiln_target *target);

/* The content of a contraction's right operand, under a cast that only widens it; NULL if it is not
   a constant. */
const kiln_tensor *kiln_constant_weights(const kiln_node *node);

/* `plans` is a table by node id. Each contraction of a prepared function is in it, unless it is
   depthwise, planar or unused. */
void kiln_keep_plan(kiln_map *plans, const kiln_node *node, const kiln_contraction_plan *plan);
const kiln_contraction_plan *kiln_plan_of(kiln_map *plans, const kiln_node *node);

#endif
