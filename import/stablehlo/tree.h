/* Reductions by any associative function, which is applied to whole tensors about log2(n) times.
   The elements keep their order, so the function need not be commutative. */
#ifndef KILN_IMPORT_STABLEHLO_TREE_H
#define KILN_IMPORT_STABLEHLO_TREE_H

#include "import/stablehlo/body.h"

/* Combines two lists of tensors of one shape with a body's help, as hlo_apply_to_pairs does. */
typedef kiln_value_list hlo_pairing(const hlo_body *body, kiln_region_builder *region,
                                    kiln_value_list left, kiln_value_list right);

/* Reduces and drops the last axis of tensors of one shape. That axis must not be empty. */
kiln_value_list hlo_reduce_by_tree(const hlo_body *body, hlo_pairing *combine,
                                   kiln_region_builder *region, kiln_value_list tensors);

/* Likewise for any last axis, starting from the scalars `initial`. */
kiln_value_list hlo_reduce_from(const hlo_body *body, kiln_region_builder *region,
                                kiln_value_list initial, kiln_value_list tensors);

/* The inclusive running results along `axis`, from its end if `reverse`. */
kiln_value_list hlo_scan_by_doubling(const hlo_body *body, kiln_region_builder *region,
                                     kiln_value_list tensors, int axis, bool reverse);

#endif
