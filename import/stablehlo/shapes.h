/* Shapes and lists of axes. */
#ifndef KILN_IMPORT_STABLEHLO_SHAPES_H
#define KILN_IMPORT_STABLEHLO_SHAPES_H

#include "import/decompose/elementwise.h"
#include "import/stablehlo/types.h"

/* The same value with the sizes of `shape`, which must equal its own. */
kiln_value *hlo_with_shape(kiln_builder *builder, kiln_value *value, const kiln_shape *shape);

/* Gives values one shape, which is static wherever one of theirs is. Scalars stay as they are. */
void hlo_unify_shapes(kiln_builder *builder, kiln_value_list values);

/* Checks a value against its declared type, and gives it the static sizes of that. */
kiln_value *hlo_as_declared(kiln_builder *builder, kiln_value *value, const hlo_type *type);

/* The axes below `rank` that `axes` lacks, and two lists of axes as one. */
kiln_integers hlo_other_axes(const kiln_integers *axes, int rank);
kiln_integers hlo_joined_axes(const kiln_integers *first, const kiln_integers *second);

kiln_shape hlo_sizes_along(const kiln_shape *shape, const kiln_integers *axes);

/* Axis i of the value becomes `places[i]`: the inverse of kiln_transpose. */
kiln_value *hlo_place_axes(kiln_builder *builder, kiln_value *value, const kiln_integers *places);

#endif
