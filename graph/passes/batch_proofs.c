/* Under --replicas, proves of each entry function that it treats the rows of a batch one by one.
   A function with a fixed batch size is replaced by its copy that takes smaller ones too. */
#include "graph/passes/passes.h"

bool kiln_prove_batches(kiln_optimizer *optimizer) {
  if (optimizer->flags->replicas <= 1) return false;
  kiln_module *module = optimizer->module;
  kiln_function_list *entries = &module->entries;
  optimizer->batch_proofs = KILN_NEW_ARRAY(&module->arena, kiln_batch_proof, entries->count);
  bool has_changed = false;
  for (int i = 0; i < entries->count; i++) {
    kiln_batch_proof *proof = &optimizer->batch_proofs[i];
    if (optimizer->backends->thread_count == 1) {
      proof->refusal = "there is only one thread";
      continue;
    }
    *proof = kiln_prove_batch(entries->items[i]);
    if (proof->loosened == NULL) continue;
    entries->items[i] = proof->loosened;
    has_changed = true;
  }
  return has_changed;
}
