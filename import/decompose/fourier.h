/* The discrete Fourier transform, as dots with tables of rotations. */
#ifndef KILN_IMPORT_DECOMPOSE_FOURIER_H
#define KILN_IMPORT_DECOMPOSE_FOURIER_H

#include "import/common/shapes.h"

/* Two f64 tensors of one shape. An imaginary part of NULL is 0. */
typedef struct kiln_complex {
  kiln_value *real;
  kiln_value *imaginary;
} kiln_complex;

/* The first `count` results of a transform of `length` along the last axis, which is cut or filled
   with zeros to that length. The inverse is not divided by it. A constant length with small factors
   takes time n log n, and any other n^2. */
kiln_complex kiln_fourier_transform(kiln_builder *builder, kiln_complex x, const kiln_size *length,
                                    const kiln_size *count, bool inverse);

#endif
