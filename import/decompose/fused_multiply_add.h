#ifndef KILN_IMPORT_DECOMPOSE_FUSED_MULTIPLY_ADD_H
#define KILN_IMPORT_DECOMPOSE_FUSED_MULTIPLY_ADD_H

#include "graph/primitives.h"

/* `a * b + c` of floats of one type, with a product that is not rounded. The sum is rounded twice,
   so it may be one unit in the last place from the nearest number. An f64 product is rounded
   after all if it or a factor is above about 1e299. */
kiln_value *kiln_fused_multiply_add(kiln_builder *builder, kiln_value *a, kiln_value *b,
                                    kiln_value *c);

#endif
