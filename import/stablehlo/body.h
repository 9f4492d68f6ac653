/* The scalar functions that reductions, scatters and sorts take as regions.

   A body is first built on scalars, apart from the graph. That shows whether it is something that
   Kiln has a primitive for. Otherwise it is applied to whole tensors: op by op if all of its ops
   are elementwise, and else in a loop over the elements. */
#ifndef KILN_IMPORT_STABLEHLO_BODY_H
#define KILN_IMPORT_STABLEHLO_BODY_H

#include "import/stablehlo/scope.h"

typedef struct hlo_body {
  hlo_scope *scope;
  const hlo_block *block;
  kiln_region_builder on_scalars;
  kiln_value_list parameters; /* These two are values of `on_scalars`. */
  kiln_value_list results;
  bool is_elementwise;
} hlo_body;

/* Raises unless the block has this many parameters and results. */
const hlo_body *hlo_read_body(const hlo_node *node, const hlo_block *block, int parameter_count,
                              int result_count);

/* Casts tensors to the types of the first parameters, which may be wider than theirs. */
void hlo_promote(kiln_builder *builder, const hlo_body *body, kiln_value_list tensors);

/* The primitive that a body of two parameters applies to them, in either order, if reductions can
   use it; else KILN_NO_OP. */
kiln_op hlo_combiner(const hlo_body *body);

/* A scalar of the body as text, such as "select(less(a,b),a,b)". Parameters are letters in order,
   and any other source is "?". A long one is cut short. */
const char *hlo_spelling(const hlo_body *body, const kiln_value *value);

/* Applies the body to each element of `arguments`, which are tensors of one shape or scalars.
   `region` is that of the body's op, or lies within it. */
kiln_value_list hlo_apply(const hlo_body *body, kiln_region_builder *region,
                          kiln_value_list arguments);

/* Applies an elementwise body, and gives the tensor that each of its `scalars` becomes. They need
   not be its results. */
kiln_value_list hlo_evaluate(const hlo_body *body, kiln_region_builder *region,
                             kiln_value_list arguments, kiln_value_list scalars);

/* For a body that takes some values, and then as many again. */
kiln_value_list hlo_apply_to_pairs(const hlo_body *body, kiln_region_builder *region,
                                   kiln_value_list left, kiln_value_list right);

#endif
