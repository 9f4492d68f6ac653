/* Warns of the entries of --contraction_choices that fit no contraction, as after a model has
   changed. */
#include "graph/contraction_key.h"
#include "graph/passes/passes.h"

typedef struct survey {
  const kiln_choice_list *entries;
  kiln_arena *scratch;
  bool *are_used;
} survey;

static void mark_used(void *context, kiln_node *node) {
  const survey *found = context;
  if (!kiln_op_has(node->op, KILN_CONTRACTION)) return;
  const char *key = kiln_contraction_key(found->scratch, node);
  for (int i = 0; i < found->entries->count; i++) {
    found->are_used[i] |= kiln_choice_applies(&found->entries->items[i], key);
  }
}

bool kiln_warn_of_unused_choices(kiln_optimizer *optimizer) {
  const kiln_choice_list *entries = &optimizer->flags->contraction_choices;
  if (entries->count == 0) return false;
  kiln_arena *scratch = &optimizer->module->scratch;
  survey found = {entries, scratch, KILN_NEW_ARRAY(scratch, bool, entries->count)};
  kiln_visit_nodes(optimizer->module, mark_used, &found);
  for (int i = 0; i < entries->count; i++) {
    if (found.are_used[i]) continue;
    kiln_write_log(optimizer->backends->logger, KILN_LOG_WARNING,
                   "--contraction_choices: the model has no contraction %s, so %s is ignored",
                   entries->items[i].key, entries->items[i].choice);
  }
  return false;
}
