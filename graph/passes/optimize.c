#include "graph/passes/optimize.h"

#include "base/integer.h"
#include "graph/passes/passes.h"
#include "graph/verify.h"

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

/* The order of the passes */

/* What follows a pass that has changed something. */
typedef enum follow_up {
  NOTHING,
  DEAD_CODE,
  CLEAN_UP, /* Dead code goes, and then the clean-up passes run. */
} follow_up;

typedef struct named_pass {
  const char *name;
  kiln_pass *run;
  follow_up then;
  const char *dump; /* The name under which --dump_to writes the graph after it, or NULL. */
} named_pass;

static kiln_pass clean_up;
static kiln_pass cluster;

static const named_pass dead_code = {"dead_code", kiln_remove_dead_code};

/* These repeat until they change nothing, for MAX_ROUNDS at most. */
static const named_pass clean_up_passes[] = {
    {"simplify", kiln_simplify, DEAD_CODE},
    {"constant_nodes", kiln_fold_constant_nodes, DEAD_CODE},
    {"equal_nodes", kiln_merge_equal_nodes, DEAD_CODE},
    {"branches", kiln_inline_known_branches, DEAD_CODE},
    {"loop_arguments", kiln_trim_loop_arguments, DEAD_CODE},
    {"captured_constants", kiln_move_captured_constants, DEAD_CODE},
};

static const named_pass optimization_passes[] = {
    {"typical_sizes", kiln_hint_typical_sizes},
    {"halves", kiln_widen_halves, DEAD_CODE},
    {"frozen_variables", kiln_freeze_variables, DEAD_CODE},
    {"dead_code", kiln_remove_dead_code},
    {"equal_sizes", kiln_merge_equal_sizes, DEAD_CODE},
    {"clean_up", clean_up},
    {"narrow_values", kiln_keep_values_narrow, CLEAN_UP},
    {"quantized_transposed_convolutions", kiln_expand_quantized_transposed_convolutions, CLEAN_UP},
    {"integer_contractions", kiln_lift_integer_contractions, CLEAN_UP},
    {"small_weights", kiln_keep_weights_small, CLEAN_UP},
    {"reshaped_transposes", kiln_free_reshaped_transposes, CLEAN_UP},
    {"layout", kiln_choose_layouts, CLEAN_UP},
    {"planar_boxes", kiln_pool_boxes_on_planes, DEAD_CODE},
    {"requantization", kiln_merge_requantization, CLEAN_UP},
    {"byte_tables", kiln_tabulate_byte_functions, CLEAN_UP},
    /* Scales can reach a convolution only once the transposes around it have gone. */
    {"scales", kiln_fold_scales, CLEAN_UP},
    {"converted_weights", kiln_convert_weights, CLEAN_UP},
    {"transposed_convolutions", kiln_expand_transposed_convolutions, CLEAN_UP},
    {"strided_stems", kiln_unstride_stems, CLEAN_UP},
    {"reciprocals", kiln_use_reciprocals, CLEAN_UP},
    {"single_rows", kiln_compute_single_rows, CLEAN_UP},
    {"loop_invariants", kiln_hoist_loop_invariants, CLEAN_UP},
    /* No later pass may merge equal nodes, which would undo this one. */
    {"local_masks", kiln_localize_masks, DEAD_CODE},
    {"appends", kiln_append_in_place},
};

/* These come last, and need the backends. */
static const named_pass placement_passes[] = {
    {"batch_proofs", kiln_prove_batches, .dump = "2-optimized"},
    {"growing_values", kiln_extend_growing_values},
    {"unused_choices", kiln_warn_of_unused_choices},
    {"onednn_placement", kiln_place_on_onednn},
    {"cluster", cluster},
    {"onednn_leftovers", kiln_place_leftovers_on_onednn, .dump = "3-clustered"},
};

/* Running them */

static void dump(const kiln_optimizer *optimizer, const char *phase) {
  optimizer->backends->dump(optimizer->module, optimizer->flags, phase);
  kiln_arena_release(&optimizer->module->scratch);
}

static void verify(const kiln_optimizer *optimizer, const char *phase) {
  if (optimizer->flags->verify_ir) kiln_verify_after(optimizer->module, phase);
}

static void warn_of_abandoned_rewrites(const kiln_optimizer *optimizer) {
  if (optimizer->abandoned_rewrite == NULL) return;
  kiln_write_log(optimizer->backends->logger, KILN_LOG_WARNING,
                 "some rewrites were given up, so the model may run slower; the first was of %s",
                 optimizer->abandoned_rewrite);
}

static bool run_pass(kiln_optimizer *optimizer, const named_pass *pass) {
  bool has_changed = pass->run(optimizer);
  verify(optimizer, pass->name);
  kiln_arena_release(&optimizer->module->scratch);
  if (has_changed && pass->then != NOTHING) run_pass(optimizer, &dead_code);
  if (has_changed && pass->then == CLEAN_UP) clean_up(optimizer);
  if (pass->dump != NULL) dump(optimizer, pass->dump);
  return has_changed;
}

static bool run_each(kiln_optimizer *optimizer, const named_pass *passes, int count) {
  bool has_changed = false;
  for (int i = 0; i < count; i++) {
    has_changed |= run_pass(optimizer, &passes[i]);
  }
  return has_changed;
}

static bool clean_up(kiln_optimizer *optimizer) {
  int round = 0;
  while (round < MAX_ROUNDS &&
         run_each(optimizer, clean_up_passes, KILN_COUNT_OF(clean_up_passes))) {
    round++;
  }
  return round > 0;
}

static bool cluster(kiln_optimizer *optimizer) {
  optimizer->backends->cluster(optimizer->module, optimizer->flags);
  return true;
}

void kiln_optimize(kiln_module *module, const kiln_flags *flags) {
  kiln_optimizer optimizer = kiln_optimizer_start(module, flags);
  run_each(&optimizer, optimization_passes, KILN_COUNT_OF(optimization_passes));
}

kiln_batch_proof *kiln_run_passes(kiln_module *module, const kiln_flags *flags,
                                  const kiln_backends *backends) {
  kiln_optimizer optimizer = kiln_optimizer_start(module, flags);
  optimizer.backends = backends;
  dump(&optimizer, "1-imported");
  verify(&optimizer, "import");
  run_each(&optimizer, optimization_passes, KILN_COUNT_OF(optimization_passes));
  run_each(&optimizer, placement_passes, KILN_COUNT_OF(placement_passes));
  warn_of_abandoned_rewrites(&optimizer);
  return optimizer.batch_proofs;
}
