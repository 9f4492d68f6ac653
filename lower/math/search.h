/* The running state of a search for the least or greatest element. It has two coupled parts, which
   loops carry: the best element so far, and where that was. NaN beats every number. */
#ifndef KILN_LOWER_MATH_SEARCH_H
#define KILN_LOWER_MATH_SEARCH_H

#include "lower/ir/loop.h"

enum { KILN_SEARCH_PARTS = 2 };

typedef struct kiln_search {
  kiln_loop_builder *loops;
  kiln_op combiner; /* MIN or MAX. */
  bool takes_last;  /* Of equal elements; else it takes the first. */
  kiln_dtype element_dtype;
  kiln_dtype position_dtype;
} kiln_search;

kiln_search kiln_choose_search(kiln_loop_builder *loops, kiln_op combiner, kiln_dtype dtype,
                               bool takes_last, int64_t most_elements);

void kiln_start_search(const kiln_search *search, kiln_instruction **parts, int lanes);

/* Steps come in the order of their positions. If the lanes run along the searched axis, `position`
   is that of the first one. `mask` has the lanes that take part, or is NULL for all. */
void kiln_search_step(const kiln_search *search, kiln_instruction **parts,
                      kiln_instruction *candidate, kiln_instruction *position,
                      kiln_instruction *mask);

/* The winner's position as an i64. The lanes compete if `folds_lanes`. */
kiln_instruction *kiln_finish_search(const kiln_search *search, kiln_instruction *const *parts,
                                     bool folds_lanes);

#endif
