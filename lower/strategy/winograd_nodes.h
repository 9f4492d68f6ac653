/* The nodes of a convolution in Winograd's form (lower/layout/winograd_matrices.h).

   A winograd_input and a winograd_filter are the operands of a dot, whose result goes to a
   winograd_output. Their `strides`, `dilations` and `offsets` are the convolution's; with a
   dilation of d, each d neighbouring tiles interleave. `tile_outputs` and `tile_taps` give the
   form. `shape` is [N, tile rows, tile columns, channels]. A transformed tensor is [tasks, points,
   tiles, depth], whose tasks are the first `task_rank` axes of `shape`.

   A form that transforms one axis alone has that as `line_axis`. It cuts the filter into `pieces`
   along each axis, and the depth is the channels of one piece after another. It has `tile_counts`
   tiles, as [N, spatial..]. They are dealt into the rows of `shape` in that order, and may not fill
   the last. */
#ifndef KILN_LOWER_STRATEGY_WINOGRAD_NODES_H
#define KILN_LOWER_STRATEGY_WINOGRAD_NODES_H

#include "graph/builder.h"
#include "lower/strategy/winograd_choice.h"

static inline kiln_winograd_kind kiln_winograd_kind_of(const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  return (kiln_winograd_kind){(int)attributes->tile_outputs, (int)attributes->tile_taps,
                              (int)attributes->line_axis};
}

/* The operands of a winograd_output. Only one that is checked (winograd_check.h) has any but the
   first. The norms are [N, spatial.., 1]. */
typedef enum kiln_winograd_operand {
  KILN_WINOGRAD_PRODUCTS,
  KILN_WINOGRAD_IMAGE,
  KILN_WINOGRAD_FILTER,
  KILN_WINOGRAD_NORMS,
  KILN_WINOGRAD_CHECKED_OPERANDS,
} kiln_winograd_operand;

static inline bool kiln_is_checked_output(const kiln_node *node) {
  return node->op == KILN_OP_WINOGRAD_OUTPUT &&
         node->operands.count == KILN_WINOGRAD_CHECKED_OPERANDS;
}

/* The result of the winograd_output that takes the convolution's place. */
kiln_value *kiln_build_winograd(kiln_builder *builder, const kiln_node *convolution,
                                const kiln_winograd_plan *plan, bool is_checked);

#endif
