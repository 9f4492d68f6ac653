/* Reads and writes a batch of equal boxes in a tensor. Gathers, scatters and dynamic slices are all
   that, once their axes are put in order. */
#ifndef KILN_IMPORT_STABLEHLO_SLICES_H
#define KILN_IMPORT_STABLEHLO_SLICES_H

#include "import/stablehlo/node.h"

/* The content of the boxes has the shape [batch.., window..]. */
typedef struct hlo_slices {
  kiln_shape batch;
  kiln_shape window; /* A size for each axis of the tensor. */
  /* For each axis, integers that broadcast to `batch`; or NULL for 0. */
  kiln_value *starts[KILN_MAX_RANK];
} hlo_slices;

/* Moves each box the least that brings it inside `shape`. The other two calls need that done. If
   `out_was_inside` is not NULL, it gets which boxes did not move, or NULL if none did. */
void hlo_clamp_slices(kiln_builder *builder, hlo_slices *slices, const kiln_shape *shape,
                      kiln_value **out_was_inside);

kiln_value *hlo_read_slices(kiln_builder *builder, kiln_value *data, const hlo_slices *slices);

/* In order. `combiner` is KILN_NO_OP to overwrite. */
kiln_value *hlo_write_slices(kiln_builder *builder, kiln_value *data, const hlo_slices *slices,
                             kiln_value *content, kiln_op combiner);

/* Puts `gap` fillers between each two elements along an axis. */
kiln_value *hlo_dilate(kiln_builder *builder, kiln_value *value, int axis, const kiln_size *gap,
                       kiln_value *filler);

#endif
