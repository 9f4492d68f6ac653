/* Bounds the error of each result of a float convolution in Winograd's form by its own window.

   The transforms mix all pixels of a tile, so the rounding error of each result is in proportion to
   the tile's largest pixel, even one outside that result's window. A pixel's *norm* is the sum of
   its channels' magnitudes. Where a tile has a far greater norm than a window's pixels do, or the
   result is not finite, that result is computed again in the direct form. */
#ifndef KILN_LOWER_TEMPLATES_WINOGRAD_CHECK_H
#define KILN_LOWER_TEMPLATES_WINOGRAD_CHECK_H

#include "lower/emit/emitter.h"

typedef struct kiln_tile_check {
  kiln_instruction *greatest_norm;
  kiln_instruction *is_even; /* If set, the tile's windows need no check of their own. */
} kiln_tile_check;

/* Both are for a stage whose anchor is a checked winograd_output, and take indices of its result.
 */

/* `first` and `last` are the corners of the tile's results. */
kiln_tile_check kiln_check_tile(kiln_emitter *emitter, const kiln_index *first,
                                const kiln_index *last);

/* `transformed` if it can be trusted, and otherwise the direct form's result. */
kiln_instruction *kiln_checked_result(kiln_emitter *emitter, const kiln_tile_check *tile,
                                      const kiln_index *index, kiln_instruction *transformed);

#endif
