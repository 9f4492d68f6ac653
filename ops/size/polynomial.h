/* The working form of a size, shared by the files that build sizes. */
#ifndef KILN_OPS_SIZE_POLYNOMIAL_H
#define KILN_OPS_SIZE_POLYNOMIAL_H

#include "ops/size/size.h"

enum { KILN_MAX_TERMS = 64 };

/* Terms in canonical order. Set `count` to 0 to start one. */
typedef struct kiln_polynomial {
  int count;
  kiln_term terms[KILN_MAX_TERMS];
} kiln_polynomial;

void kiln_polynomial_add(kiln_polynomial *sum, const kiln_term *term);
const kiln_size *kiln_polynomial_intern(kiln_size_pool *pool, const kiln_polynomial *sum);

kiln_bounds kiln_polynomial_bounds(const kiln_term *terms, int count);

const kiln_size *kiln_size_of_term(kiln_size_pool *pool, const kiln_term *term);

/* An atom as it stands, with no simplification. */
const kiln_size *kiln_size_of_atom(kiln_atom_kind kind, const kiln_size *left,
                                   const kiln_size *right, kiln_bounds bounds);

/* What builds an atom of this kind, or the simpler size that it equals. */
kiln_size_function *kiln_atom_function(kiln_atom_kind kind);

int64_t kiln_atom_apply(kiln_atom_kind kind, int64_t left, int64_t right);

#endif
