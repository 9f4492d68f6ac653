/* Switch and Merge. Folding forgets which operands a value came from, so the importer tracks
   liveness itself, and gives each node behind a Switch control edges from its guard's pivots. */
#ifndef KILN_IMPORT_TENSORFLOW_BRANCHES_H
#define KILN_IMPORT_TENSORFLOW_BRANCHES_H

#include "import/tensorflow/call.h"

/* Holds where both do. */
const tf_guard *tf_join_guards(kiln_arena *arena, const tf_guard *first, const tf_guard *second);

static inline kiln_value_list tf_pivots(const tf_guard *guard) {
  return guard == NULL ? (kiln_value_list){0} : guard->pivots;
}

/* The same tensor, dead wherever the guard does not hold. */
kiln_value *tf_guarded(kiln_builder *builder, kiln_value *tensor, const tf_guard *guard);

/* A merge of tensors of one element type and rank. Sizes that differ become symbols. */
kiln_node *tf_build_merge(kiln_builder *builder, kiln_value *const *tensors, int count);

/* Prepares two values to be the alternatives for one result, each in its own builder. They must be
   of one kind, and lists get one form: see tf_conform_list. */
void tf_reconcile(tf_value *first, kiln_builder *first_builder, tf_value *second,
                  kiln_builder *second_builder, int first_inner_symbol);

#endif
