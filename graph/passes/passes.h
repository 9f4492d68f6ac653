/* The passes, in a file each. optimize.c gives their order. All raise, and return whether they
   changed anything. A pass that rewrites leaves dead nodes behind. */
#ifndef KILN_GRAPH_PASSES_PASSES_H
#define KILN_GRAPH_PASSES_PASSES_H

#include "graph/passes/optimize.h"

typedef struct kiln_optimizer {
  kiln_module *module;
  const kiln_flags *flags;
  int64_t folding_budget;         /* The bytes that folded constants may still take. */
  const kiln_backends *backends;  /* NULL in kiln_optimize. */
  kiln_batch_proof *batch_proofs; /* Set by kiln_prove_batches. */
  const char *abandoned_rewrite;  /* The op and reason of the first that was given up, or NULL. */
} kiln_optimizer;

kiln_optimizer kiln_optimizer_start(kiln_module *module, const kiln_flags *flags);

typedef bool kiln_pass(kiln_optimizer *optimizer);

kiln_pass kiln_hint_typical_sizes;
kiln_pass kiln_remove_dead_code;
kiln_pass kiln_merge_equal_nodes;
kiln_pass kiln_merge_equal_sizes;
kiln_pass kiln_fold_constant_nodes;
kiln_pass kiln_simplify;
kiln_pass kiln_widen_halves;
kiln_pass kiln_freeze_variables;
kiln_pass kiln_inline_known_branches;
kiln_pass kiln_move_captured_constants;
kiln_pass kiln_trim_loop_arguments;
kiln_pass kiln_hoist_loop_invariants;
kiln_pass kiln_keep_values_narrow;
kiln_pass kiln_expand_quantized_transposed_convolutions;
kiln_pass kiln_lift_integer_contractions;
kiln_pass kiln_convert_weights;
kiln_pass kiln_keep_weights_small;
kiln_pass kiln_free_reshaped_transposes;
kiln_pass kiln_choose_layouts;
kiln_pass kiln_pool_boxes_on_planes;
kiln_pass kiln_merge_requantization;
kiln_pass kiln_tabulate_byte_functions;
kiln_pass kiln_fold_scales;
kiln_pass kiln_expand_transposed_convolutions;
kiln_pass kiln_unstride_stems;
kiln_pass kiln_use_reciprocals;
kiln_pass kiln_compute_single_rows;
kiln_pass kiln_localize_masks;
kiln_pass kiln_append_in_place;
kiln_pass kiln_prove_batches;
kiln_pass kiln_extend_growing_values;
kiln_pass kiln_warn_of_unused_choices;
kiln_pass kiln_place_on_onednn;
kiln_pass kiln_place_leftovers_on_onednn;

#endif
