#ifndef KILN_IMPORT_STABLEHLO_OPS_BITS_H
#define KILN_IMPORT_STABLEHLO_OPS_BITS_H

#include "import/stablehlo/node.h"

/* An integer of the type of `like`, which keeps as many of the low bits as it has. */
kiln_value *hlo_bits_like(kiln_builder *builder, const kiln_value *like, uint64_t bits);

kiln_dtype hlo_unsigned_like(kiln_dtype dtype);

/* Integers that are ordered as IEEE's total order has the floats: -NaN, -inf, -0, 0, inf, NaN. */
kiln_value *hlo_total_order(kiln_builder *builder, kiln_value *x);

#endif
