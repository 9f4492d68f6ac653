/* Permutations, as a transpose's `axes`: place i of the result takes item `axes[i]`. */
#ifndef KILN_GRAPH_PERMUTATION_H
#define KILN_GRAPH_PERMUTATION_H

#include "ops/type.h"

kiln_integers kiln_permutation_identity(int rank);
kiln_integers kiln_permutation_inverse(const kiln_integers *axes);
bool kiln_permutation_is_identity(const kiln_integers *axes);

/* Whether transposing a tensor of `shape` changes the order of its elements. */
bool kiln_permutation_moves_data(const kiln_integers *axes, const kiln_shape *shape);

/* If `integers` is a permutation too, the result does it and then `axes`. */
kiln_integers kiln_permute_integers(const kiln_integers *integers, const kiln_integers *axes);
kiln_shape kiln_permute_shape(const kiln_shape *shape, const kiln_integers *axes);

#endif
