/* Lets a session and its clones append to the same long states, such as the KV cache of a prompt,
   without a copy for each.

   Cloning moves such states into a file in memory, once, with much spare room. Every session then
   holds overlays of it, and so has pages of its own only where it appends. */
#ifndef KILN_RUNTIME_STATE_SHARED_PREFIXES_H
#define KILN_RUNTIME_STATE_SHARED_PREFIXES_H

#include "runtime/state/transactions.h"

/* Gives a clone's content of every variable. `original` writes all variables; it keeps their
   values, but may get other storage. Where the system refuses an overlay, or a state is short, the
   two hold one buffer, which the first to write it copies. */
void kiln_share_prefixes(const kiln_state_table *state_table, kiln_transaction *original,
                         kiln_content *out_contents);

#endif
