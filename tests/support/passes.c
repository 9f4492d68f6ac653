#include "tests/support/passes.h"

#include "graph/passes/optimize.h"
#include "graph/verify.h"

kiln_module *after_pass(kiln_pass *pass, const char *flags, const char *text) {
  kiln_module *module = parse_ir(text);
  kiln_verify(module);
  kiln_flags parsed = kiln_flags_read(&module->arena, flags);
  kiln_optimizer optimizer = kiln_optimizer_start(module, &parsed);
  pass(&optimizer);
  if (optimizer.abandoned_rewrite != NULL) fail_msg("gave up on %s", optimizer.abandoned_rewrite);
  kiln_remove_dead_code(&optimizer);
  kiln_verify(module);
  return module;
}

kiln_module *after_optimizing_with(const char *flags, const char *text) {
  kiln_module *module = parse_ir(text);
  kiln_flags parsed = kiln_flags_read(&module->arena, flags);
  kiln_optimize(module, &parsed);
  kiln_verify(module);
  return module;
}

kiln_module *after_optimizing(const char *text) {
  return after_optimizing_with("", text);
}

void widen_halves(kiln_module *module) {
  kiln_flags flags = kiln_flags_default(&module->arena);
  flags.disable_constant_folding = true;
  kiln_optimizer optimizer = kiln_optimizer_start(module, &flags);
  if (kiln_widen_halves(&optimizer)) kiln_remove_dead_code(&optimizer);
}

void expect_rewrites(kiln_pass *pass, const char *flags, const char *shared,
                     const rewrite_case *cases, int count) {
  kiln_arena *arena = &empty_module()->arena;
  for (int i = 0; i < count; i++) {
    const char *before = kiln_format(arena, "%s\n%s", shared, cases[i].before);
    const char *after =
        cases[i].after ? kiln_format(arena, "%s\n%s", shared, cases[i].after) : before;
    expect_ir(after_pass(pass, flags, before),
              print_ir(after_pass(kiln_remove_dead_code, "", after)));
  }
}

static void tally(void *counts, kiln_node *node) {
  ((int *)counts)[node->op]++;
}

int count_nodes(const kiln_module *module, kiln_op op) {
  int counts[KILN_OP_LIMIT] = {0};
  kiln_visit_nodes(module, tally, counts);
  return counts[op];
}
