/* The matrices of Winograd's F(m x m, 3 x 3), which turns a 3 x 3 convolution into (m + 2)^2 matrix
   products between two cheap transforms. For m = 4 that is a quarter of the multiplications, and
   four times the weights. */
#ifndef KILN_LOWER_WINOGRAD_FORM_H
#define KILN_LOWER_WINOGRAD_FORM_H

#include "base/dtype.h"

enum { KILN_WINOGRAD_TAPS = 3, KILN_WINOGRAD_MAX_POINTS = 6 };
enum { KILN_WINOGRAD_SMALL_OUTPUTS = 2, KILN_WINOGRAD_LARGE_OUTPUTS = 4 };

typedef double kiln_winograd_matrix[KILN_WINOGRAD_MAX_POINTS][KILN_WINOGRAD_MAX_POINTS];

/* Each matrix is applied along both spatial axes.

   For bytes, the matrices are whole numbers, and the transformed input and filter fit in i16. The
   output is then a multiple of the convolution, modulo 2^32. Multiplying it by `inverse` takes out
   the odd factor, and shifting it by `shift` the rest, so a result that fits in the other bits is
   exact. */
typedef struct kiln_winograd {
  int outputs;
  int points;
  kiln_winograd_matrix input;
  kiln_winograd_matrix filter;
  kiln_winograd_matrix output;
  int32_t inverse;
  int shift;
} kiln_winograd;

/* `dtype` is that of any operand or result, which are all floats or all integers. */
kiln_winograd kiln_winograd_form(int outputs, kiln_dtype dtype);

#endif
