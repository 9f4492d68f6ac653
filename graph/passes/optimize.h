/* Takes an imported module through the passes. optimize.c has their order. */
#ifndef KILN_GRAPH_PASSES_OPTIMIZE_H
#define KILN_GRAPH_PASSES_OPTIMIZE_H

#include "base/flags/flags.h"
#include "base/log.h"
#include "graph/batch/batch.h"

/* What the last passes need from the layers above graph/. */
typedef struct kiln_backends {
  int thread_count;
  bool (*onednn_supports)(kiln_contraction_spec spec);
  void (*cluster)(kiln_module *module, const kiln_flags *flags);
  void (*dump)(kiln_module *module, const kiln_flags *flags, const char *phase);
  const kiln_logger *logger;
} kiln_backends;

/* Runs every pass, up to clustering and placement. Under --replicas, returns a proof for each entry
   function, in the module's arena; else NULL. Raises. */
kiln_batch_proof *kiln_run_passes(kiln_module *module, const kiln_flags *flags,
                                  const kiln_backends *backends);

/* Runs only the passes that need no backend. Raises. */
void kiln_optimize(kiln_module *module, const kiln_flags *flags);

#endif
