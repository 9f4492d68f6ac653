/* Windows over planes: images that have their channels first, as [N, C, spatial..]. Vectors can
   then run along the rows, which suits few channels, and saves transposing a model's input or
   output. */
#ifndef KILN_LOWER_PREPARE_PLANAR_H
#define KILN_LOWER_PREPARE_PLANAR_H

#include "base/flags/flags.h"
#include "base/system/target.h"
#include "graph/builder.h"

/* Which of a function's values some reader needs with their channels last. */
typedef struct kiln_layout_needs {
  const kiln_target *target;
  const kiln_flags *flags;
  kiln_map channels_last; /* By value id. */
} kiln_layout_needs;

kiln_layout_needs kiln_find_layout_needs(const kiln_function *body, const kiln_target *target,
                                         const kiln_flags *flags);

/* `copy` stands for `original`, a node of that function. Gives its result as a view of planes, or
   NULL if it is best as it is. */
kiln_value *kiln_compute_on_planes(kiln_builder *builder, const kiln_layout_needs *needs,
                                   const kiln_node *original, const kiln_node *copy);

#endif
