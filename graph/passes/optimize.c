#include "graph/passes/optimize.h"

#include "base/integer.h"
#include "graph/passes/passes.h"

/* One pass often opens the way for another, but real models settle in two or three rounds. */
enum { MAX_ROUNDS = 6 };

/* Each fold may double a constant, so a chain of them needs a limit of its own. */
enum { BASE_FOLDING_BUDGET = 256 << 20, BUDGET_FOR_EACH_CONSTANT_BYTE = 4 };

static int64_t budget_for(const kiln_tensor *tensor) {
  if (tensor == NULL || tensor->buffer == NULL) return 0;
  int64_t bytes = kiln_smaller((int64_t)kiln_tensor_bytes(tensor), (int64_t)tensor->buffer->bytes);
  return BUDGET_FOR_EACH_CONSTANT_BYTE * bytes;
}

static void add_to_budget(void *budget, kiln_node *node) {
  *(int64_t *)budget += budget_for(node->attributes->literal);
}

kiln_optimizer kiln_optimizer_start(kiln_module *module, const kiln_flags *flags) {
  kiln_optimizer optimizer = {module, flags, BASE_FOLDING_BUDGET};
  kiln_visit_nodes(module, add_to_budget, &optimizer.folding_budget);
  for (int i = 0; i < module->variables.count; i++) {
    optimizer.folding_budget += budget_for(module->variables.items[i].initial);
  }
  return optimizer;
}

static bool run(kiln_optimizer *optimizer, kiln_pass *pass) {
  bool has_changed = pass(optimizer);
  if (has_changed && pass != kiln_remove_dead_code) kiln_remove_dead_code(optimizer);
  kiln_arena_release(&optimizer->module->scratch);
  return has_changed;
}

static void clean_up(kiln_optimizer *optimizer) {
  static kiln_pass *const passes[] = {
      kiln_simplify,
      kiln_fold_constant_nodes,
      kiln_merge_equal_nodes,
      kiln_inline_known_branches,
      kiln_trim_loop_arguments,
      kiln_move_captured_constants,
  };
  bool has_changed = true;
  for (int round = 0; has_changed && round < MAX_ROUNDS; round++) {
    has_changed = false;
    for (int i = 0; i < KILN_COUNT_OF(passes); i++) {
      has_changed = run(optimizer, passes[i]) || has_changed;
    }
  }
}

void kiln_optimize(kiln_module *module, const kiln_flags *flags) {
  /* Scales can reach a convolution only once the transposes around it have gone. */
  static kiln_pass *const passes[] = {
      kiln_keep_values_narrow,
      kiln_expand_quantized_transposed_convolutions,
      kiln_lift_integer_contractions,
      kiln_keep_weights_small,
      kiln_free_reshaped_transposes,
      kiln_choose_layouts,
      kiln_merge_requantization,
      kiln_tabulate_byte_functions,
      kiln_fold_scales,
      kiln_convert_weights,
      kiln_expand_transposed_convolutions,
      kiln_block_strided_stems,
      kiln_use_reciprocals,
      kiln_compute_single_rows,
      kiln_hoist_loop_invariants,
  };
  kiln_optimizer optimizer = kiln_optimizer_start(module, flags);
  run(&optimizer, kiln_widen_halves);
  run(&optimizer, kiln_freeze_variables);
  run(&optimizer, kiln_remove_dead_code);
  run(&optimizer, kiln_merge_equal_sizes);
  clean_up(&optimizer);
  for (int i = 0; i < KILN_COUNT_OF(passes); i++) {
    if (run(&optimizer, passes[i])) clean_up(&optimizer);
  }
}
