/* Branches and loops over lists of tensors, as most of StableHLO's ops with regions take several.
 */
#ifndef KILN_IMPORT_STABLEHLO_REGIONS_H
#define KILN_IMPORT_STABLEHLO_REGIONS_H

#include "import/common/regions.h"

/* A value of `home` as `region` sees it, which is the same or lies within it. */
kiln_value *hlo_capture(kiln_region_builder *region, const kiln_region_builder *home,
                        kiln_value *value);

/* Values of the region just outside. */
kiln_value_list hlo_capture_all(kiln_region_builder *region, kiln_value_list values);

/* Makes an `if` of two regions and what they give, and returns its results. */
kiln_value_list hlo_join_branches(kiln_value *condition, kiln_region_builder *if_true,
                                  kiln_value_list true_results, kiln_region_builder *if_false,
                                  kiln_value_list false_results);

typedef struct hlo_carried {
  kiln_carried_list values;
  kiln_value_list current; /* As the body sees them. */
} hlo_carried;

hlo_carried hlo_carry_all(kiln_while_builder *loop, kiln_value_list initial);
void hlo_set_next(const hlo_carried *carried, kiln_value_list next);

/* Once the loop is finished. */
kiln_value_list hlo_final_values(const kiln_while_builder *loop, const hlo_carried *carried);

#endif
