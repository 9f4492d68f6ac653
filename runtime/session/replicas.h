/* Runs a batch in parts, each on its own group of threads, and joins their outputs. */
#ifndef KILN_RUNTIME_SESSION_REPLICAS_H
#define KILN_RUNTIME_SESSION_REPLICAS_H

#include "runtime/execute/entry_point.h"

/* The most replicas that a run can have. */
int kiln_most_replicas(const kiln_settings *settings);

/* `whole` has its inputs and its transaction, and has run no step. This sets
   `whole->joined_outputs`, or leaves it NULL if the batch must run whole. It must if a part fails,
   so that errors are the same with any number of replicas; only a cancellation is returned. */
kiln_status *kiln_run_replicas(kiln_run *whole, kiln_entry_point *entry_point,
                               bool is_on_borrowed_threads);

/* Releases the joined outputs that nobody has taken. */
void kiln_release_joined_outputs(kiln_run *whole);

#endif
