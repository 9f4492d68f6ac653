/* Which input pixels each result pixel of a convolution or a windowed reduction reads. A pixel is a
   row-major position among the batch and spatial axes. */
#ifndef KILN_KERNELS_WINDOW_H
#define KILN_KERNELS_WINDOW_H

#include "kernels/kernels.h"

typedef struct kiln_window_walk {
  const kiln_call *call;
  int rank; /* Of the spatial axes. */
  const int64_t *extents;
  int64_t offsets[KILN_MAX_RANK];
} kiln_window_walk;

kiln_status *kiln_window_of(const kiln_call *call, kiln_window_walk *out_window);

/* `tap` is a row-major position in a convolution's filter. */
typedef void kiln_tap_visitor(void *context, int64_t tap, int64_t input_pixel);

/* Visits the taps that meet the input, in row-major order. */
void kiln_window_visit(const kiln_window_walk *window, int64_t result_pixel,
                       kiln_tap_visitor *visit, void *context);

#endif
