/* Exact means of integers. Their sum may not fit in their own type, or in any, so the terms are cut
   into parts whose sums fit in i64. The caller adds up each part in whatever way its op does. */
#ifndef KILN_IMPORT_DECOMPOSE_INTEGER_MEAN_H
#define KILN_IMPORT_DECOMPOSE_INTEGER_MEAN_H

#include "import/decompose/elementwise.h"

typedef struct kiln_integer_parts {
  kiln_dtype dtype; /* Of the terms, and of their mean. */
  int count;
  kiln_value *items[2]; /* The i64 terms themselves, or their low and their high halves. */
} kiln_integer_parts;

kiln_integer_parts kiln_cut_integers(kiln_builder *builder, kiln_value *terms);

/* `count` is i64, and where it is 0 so is the mean. The first rounds down, the second to zero. */
kiln_value *kiln_floored_mean(kiln_builder *builder, const kiln_integer_parts *sums,
                              kiln_value *count);
kiln_value *kiln_truncated_mean(kiln_builder *builder, const kiln_integer_parts *sums,
                                kiln_value *count);

#endif
