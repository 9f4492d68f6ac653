#include "graph/permutation.h"

kiln_integers kiln_permutation_identity(int rank) {
  kiln_integers axes = {0};
  while (axes.count < rank) {
    kiln_integers_append(&axes, axes.count);
  }
  return axes;
}

kiln_integers kiln_permutation_inverse(const kiln_integers *axes) {
  kiln_integers inverse = {axes->count};
  for (int i = 0; i < axes->count; i++) {
    inverse.items[axes->items[i]] = i;
  }
  return inverse;
}

bool kiln_permutation_is_identity(const kiln_integers *axes) {
  for (int i = 0; i < axes->count; i++) {
    if (axes->items[i] != i) return false;
  }
  return true;
}

bool kiln_permutation_moves_data(const kiln_integers *axes, const kiln_shape *shape) {
  int64_t previous = -1;
  for (int i = 0; i < axes->count; i++) {
    if (kiln_size_is(shape->sizes[axes->items[i]], 1)) continue;
    if (axes->items[i] < previous) return true;
    previous = axes->items[i];
  }
  return false;
}

kiln_integers kiln_permute_integers(const kiln_integers *integers, const kiln_integers *axes) {
  kiln_integers permuted = {integers->count};
  for (int i = 0; i < integers->count; i++) {
    permuted.items[i] = integers->items[axes->items[i]];
  }
  return permuted;
}

kiln_shape kiln_permute_shape(const kiln_shape *shape, const kiln_integers *axes) {
  kiln_shape permuted = {shape->rank};
  for (int i = 0; i < shape->rank; i++) {
    permuted.sizes[i] = shape->sizes[axes->items[i]];
  }
  return permuted;
}
