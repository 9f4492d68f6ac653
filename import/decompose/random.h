/* What makes a seeded random op give other numbers each time that it runs. */
#ifndef KILN_IMPORT_DECOMPOSE_RANDOM_H
#define KILN_IMPORT_DECOMPOSE_RANDOM_H

#include "import/common/regions.h"

kiln_value *kiln_u64_constant(kiln_builder *builder, uint64_t bits);

/* A hash of u64 elements. No two have the same one, and that of 0 is 0. */
kiln_value *kiln_scramble(kiln_builder *builder, kiln_value *bits);

/* A u64 scalar that is another in each of a session's runs, and on each trip of the loops around
   the region. It does not depend on the order of nodes, on threads or on flags. Outside loops it is
   0 in a session's first run. */
kiln_value *kiln_occasion(kiln_region_builder *region);

#endif
