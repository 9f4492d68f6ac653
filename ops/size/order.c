/* What can be proved about the order of two sizes, and the sizes that pick one of two. */
#include "base/integer.h"
#include "ops/size/polynomial.h"

/* Proofs branch at each minimum or maximum, so they look only this deep. */
enum { PROOF_DEPTH = 4 };

static const kiln_atom *as_kind(const kiln_size *size, kiln_atom_kind kind) {
  const kiln_atom *atom = kiln_size_as_atom(size);
  return atom != NULL && atom->kind == kind ? atom : NULL;
}

static bool prove_at_most(const kiln_size *left, const kiln_size *right, int depth) {
  if (left == right || left->bounds.high <= right->bounds.low) return true;
  if (kiln_size_is_constant(left, NULL) || kiln_size_is_constant(right, NULL)) return false;
  if (kiln_size_subtract(right, left)->bounds.low >= 0) return true;
  if (depth-- == 0) return false;

  const kiln_atom *atom = as_kind(left, KILN_ATOM_MAX);
  if (atom != NULL) {
    return prove_at_most(atom->left, right, depth) && prove_at_most(atom->right, right, depth);
  }
  atom = as_kind(right, KILN_ATOM_MIN);
  if (atom != NULL) {
    return prove_at_most(left, atom->left, depth) && prove_at_most(left, atom->right, depth);
  }
  atom = as_kind(left, KILN_ATOM_MIN);
  if (atom != NULL) {
    return prove_at_most(atom->left, right, depth) || prove_at_most(atom->right, right, depth);
  }
  atom = as_kind(right, KILN_ATOM_MAX);
  return atom != NULL &&
         (prove_at_most(left, atom->left, depth) || prove_at_most(left, atom->right, depth));
}

bool kiln_size_is_at_most(const kiln_size *left, const kiln_size *right) {
  return prove_at_most(left, right, PROOF_DEPTH);
}

static const kiln_size *commutative_atom(kiln_atom_kind kind, const kiln_size *left,
                                         const kiln_size *right, kiln_bounds bounds) {
  if (left->id > right->id) return kiln_size_of_atom(kind, right, left, bounds);
  return kiln_size_of_atom(kind, left, right, bounds);
}

const kiln_size *kiln_size_min(const kiln_size *left, const kiln_size *right) {
  if (kiln_size_is_at_most(left, right)) return left;
  if (kiln_size_is_at_most(right, left)) return right;
  kiln_bounds bounds = {kiln_smaller(left->bounds.low, right->bounds.low),
                        kiln_smaller(left->bounds.high, right->bounds.high)};
  return commutative_atom(KILN_ATOM_MIN, left, right, bounds);
}

const kiln_size *kiln_size_max(const kiln_size *left, const kiln_size *right) {
  if (kiln_size_is_at_most(left, right)) return right;
  if (kiln_size_is_at_most(right, left)) return left;
  kiln_bounds bounds = {kiln_larger(left->bounds.low, right->bounds.low),
                        kiln_larger(left->bounds.high, right->bounds.high)};
  return commutative_atom(KILN_ATOM_MAX, left, right, bounds);
}

/* True if `size` is 1 only when `other` is. A position table cut to min(length, 512) is the usual
   case beyond the constants. */
bool kiln_size_broadcasts_only_to_itself(const kiln_size *size, const kiln_size *other) {
  if (size == other || size->bounds.low > 1 || size->bounds.high < 1) return true;
  const kiln_atom *atom = as_kind(size, KILN_ATOM_MIN);
  return atom != NULL && kiln_size_broadcasts_only_to_itself(atom->left, other) &&
         kiln_size_broadcasts_only_to_itself(atom->right, other);
}

static bool absorbs(const kiln_size *size, const kiln_size *part) {
  if (size == part || kiln_size_is(part, 1)) return true;
  const kiln_atom *atom = as_kind(size, KILN_ATOM_BROADCAST);
  return atom != NULL && (absorbs(atom->left, part) || absorbs(atom->right, part));
}

static bool is_capped(const kiln_size *size, const kiln_size *uncapped) {
  return as_kind(size, KILN_ATOM_MIN) != NULL && size->bounds.low <= 1 &&
         kiln_size_broadcasts_only_to_itself(size, uncapped) &&
         kiln_size_is_at_most(size, uncapped);
}

const kiln_size *kiln_size_broadcast(const kiln_size *left, const kiln_size *right) {
  if (absorbs(left, right) || is_capped(right, left)) return left;
  if (absorbs(right, left) || is_capped(left, right)) return right;
  if (kiln_size_is_constant(right, NULL)) return right;
  if (kiln_size_broadcasts_only_to_itself(left, right)) return left;
  if (kiln_size_broadcasts_only_to_itself(right, left)) return right;
  kiln_bounds bounds = {kiln_smaller(left->bounds.low, right->bounds.low),
                        kiln_larger(left->bounds.high, right->bounds.high)};
  return commutative_atom(KILN_ATOM_BROADCAST, left, right, bounds);
}
