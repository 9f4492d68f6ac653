/* What dots and convolutions share. Kiln computes in full precision, whatever less an op would
   accept. */
#ifndef KILN_IMPORT_STABLEHLO_OPS_FACTORS_H
#define KILN_IMPORT_STABLEHLO_OPS_FACTORS_H

#include "import/stablehlo/node.h"

typedef struct hlo_factors {
  kiln_value *left;
  kiln_value *right;
  kiln_dtype dtype; /* That they are summed in. */
} hlo_factors;

/* Brings the operands to types that the primitives multiply, without rounding them. */
hlo_factors hlo_read_factors(kiln_builder *builder, const hlo_node *node);

/* The product in the type that the op declares. */
kiln_value *hlo_as_product(kiln_builder *builder, const hlo_node *node, kiln_value *product);

/* Transposes to the axes of three lists, one after another. */
kiln_value *hlo_transpose_groups(kiln_builder *builder, kiln_value *x, const kiln_integers *first,
                                 const kiln_integers *second, const kiln_integers *third);

#endif
