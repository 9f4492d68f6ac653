/* The discrete Fourier transform. */
#ifndef KILN_IMPORT_DECOMPOSE_FOURIER_H
#define KILN_IMPORT_DECOMPOSE_FOURIER_H

#include "import/common/shapes.h"

/* From floats [.., elements, parts] to [.., count, 2], in the same type. The parts are a real one
   and perhaps an imaginary one, and their number is static. Gives the first `count` results of a
   transform of `length`, to which the elements are cut or filled with zeros. The inverse is divided
   by that length. */
kiln_value *kiln_fourier_transform(kiln_builder *builder, kiln_value *x, const kiln_size *length,
                                   const kiln_size *count, bool inverse);

#endif
