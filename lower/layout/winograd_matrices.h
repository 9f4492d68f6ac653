/* The matrices of Winograd's F(m, r), which gives m results of a filter of r taps from m + r - 1
   multiplications, between two cheap transforms. A *square* applies it along both axes of a 3 x 3
   filter: for m = 4 that is a quarter of the multiplications, and four times the weights. A *line*
   applies it along one axis of any filter, which it cuts into pieces of r taps, and about halves
   them. Each point is then one matrix product. */
#ifndef KILN_LOWER_LAYOUT_WINOGRAD_MATRICES_H
#define KILN_LOWER_LAYOUT_WINOGRAD_MATRICES_H

#include "base/tensor/dtype.h"

enum { KILN_WINOGRAD_TAPS = 3, KILN_WINOGRAD_MAX_TAPS = 5, KILN_WINOGRAD_MAX_POINTS = 8 };
enum { KILN_WINOGRAD_SMALL_OUTPUTS = 2, KILN_WINOGRAD_LARGE_OUTPUTS = 4 };

typedef double kiln_winograd_matrix[KILN_WINOGRAD_MAX_POINTS][KILN_WINOGRAD_MAX_POINTS];

typedef struct kiln_winograd_kind {
  int outputs; /* 0 for none. */
  int taps;
  int line_axis; /* Of the image, where the spatial axes count from 1. For a square, 0. */
} kiln_winograd_kind;

static inline bool kiln_winograd_transforms(kiln_winograd_kind kind, int image_axis) {
  return kind.line_axis == 0 || kind.line_axis == image_axis;
}

/* For bytes, the matrices are whole numbers, and the transformed input and filter fit in i16. The
   output is then a multiple of the convolution, modulo 2^32. Multiplying it by `inverse` takes out
   the odd factor, and shifting it by `shift` the rest, so a result that fits in the other bits is
   exact. */
typedef struct kiln_winograd {
  int outputs;
  int taps;
  int points;
  kiln_winograd_matrix input;
  kiln_winograd_matrix filter;
  kiln_winograd_matrix output;
  int32_t inverse;
  int shift;
} kiln_winograd;

/* Of all axes together. */
int kiln_winograd_points(kiln_winograd_kind kind);

/* `dtype` is that of any operand or result, which are all floats or, in a square, all integers. */
kiln_winograd kiln_winograd_form(kiln_winograd_kind kind, kiln_dtype dtype);

#endif
