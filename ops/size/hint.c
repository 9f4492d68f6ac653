/* Hints, and the guesses that are made from them. */
#include "base/integer.h"
#include "base/tensor/tensor.h"
#include "ops/size/polynomial.h"

void kiln_size_set_hint(const kiln_size *symbol, int64_t hint) {
  /* Atoms are shared as constants, but the hint is no part of what identifies one. */
  ((kiln_atom *)kiln_size_as_atom(symbol))->hint = hint;
}

static bool is_hinted_atom(const kiln_atom *atom) {
  if (atom->kind == KILN_ATOM_SYMBOL) return atom->hint > 0;
  return kiln_size_is_hinted(atom->left) && kiln_size_is_hinted(atom->right);
}

bool kiln_size_is_hinted(const kiln_size *size) {
  for (int i = 0; i < size->term_count; i++) {
    for (int j = 0; j < size->terms[i].degree; j++) {
      if (!is_hinted_atom(size->terms[i].atoms[j])) return false;
    }
  }
  return true;
}

static int64_t guess_atom(const kiln_atom *atom) {
  if (atom->kind != KILN_ATOM_SYMBOL) {
    return kiln_atom_apply(atom->kind, kiln_size_guess(atom->left), kiln_size_guess(atom->right));
  }
  int64_t hint = atom->hint > 0 ? atom->hint : KILN_DEFAULT_HINT;
  return kiln_larger(atom->bounds.low, kiln_smaller(atom->bounds.high, hint));
}

int64_t kiln_size_guess(const kiln_size *size) {
  double sum = 0;
  for (int i = 0; i < size->term_count; i++) {
    double product = (double)size->terms[i].coefficient;
    for (int j = 0; j < size->terms[i].degree; j++) {
      product *= (double)guess_atom(size->terms[i].atoms[j]);
    }
    sum += product;
  }
  if (sum < 0) return 0;
  return sum < (double)KILN_MAX_TENSOR_BYTES ? (int64_t)sum : KILN_MAX_TENSOR_BYTES;
}

int64_t kiln_batch_guess(const kiln_size *batch) {
  return kiln_size_is_hinted(batch) ? kiln_size_guess(batch) : KILN_DEFAULT_BATCH;
}
