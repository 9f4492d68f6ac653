#include "graph/passes/optimize.h"

#include "graph/passes/rewrite.h"

/* One pass often opens the way for another, but real models settle in two or three rounds. */
enum { MAX_ROUNDS = 6 };

/* Each fold may double a constant, so a chain of them needs a limit of its own. */
enum { BASE_FOLDING_BUDGET = 256 << 20, BUDGET_FOR_EACH_CONSTANT_BYTE = 4 };

static void add_to_budget(void *context, kiln_node *node) {
  const kiln_tensor *literal = node->attributes->literal;
  if (literal == NULL) return;
  size_t bytes = kiln_tensor_bytes(literal);
  if (bytes > literal->buffer->bytes) return;
  *(int64_t *)context += BUDGET_FOR_EACH_CONSTANT_BYTE * (int64_t)bytes;
}

kiln_optimizer kiln_optimizer_start(kiln_module *module, const kiln_flags *flags) {
  kiln_optimizer optimizer = {module, flags, BASE_FOLDING_BUDGET};
  kiln_visit_nodes(module, add_to_budget, &optimizer.folding_budget);
  return optimizer;
}

static bool run(kiln_optimizer *optimizer, kiln_pass *pass) {
  bool has_changed = pass(optimizer);
  if (has_changed && pass != kiln_remove_dead_code) kiln_remove_dead_code(optimizer);
  kiln_arena_release(&optimizer->module->scratch);
  return has_changed;
}

static void clean_up(kiln_optimizer *optimizer) {
  static kiln_pass *const passes[] = {kiln_simplify, kiln_fold_constant_nodes,
                                      kiln_merge_equal_nodes};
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
  static kiln_pass *const stages[] = {kiln_choose_layouts, kiln_fold_scales, kiln_use_reciprocals};
  kiln_optimizer optimizer = kiln_optimizer_start(module, flags);
  run(&optimizer, kiln_remove_dead_code);
  clean_up(&optimizer);
  for (int i = 0; i < KILN_COUNT_OF(stages); i++) {
    if (run(&optimizer, stages[i])) clean_up(&optimizer);
  }
}
