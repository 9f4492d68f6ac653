/* A session's variables and queues, and the transactions that use them.

   A transaction first reserves its room and items in the queues. It then waits its turn: it starts
   once no transaction that came earlier writes a variable that it touches, or has yet to read one
   that it writes. It snapshots its variables by retaining their buffers, works on that private
   view, and publishes all of its writes or none. Runs are therefore serializable, and none starves.
 */
#ifndef KILN_RUNTIME_STATE_TRANSACTIONS_H
#define KILN_RUNTIME_STATE_TRANSACTIONS_H

#include "runtime/state/cancellation.h"
#include "runtime/state/state_table.h"

typedef struct kiln_store kiln_store;

/* Each write that is published gets a higher version than any before it in the process. */
enum { KILN_NO_VERSION = 0 };

/* What a variable holds. Its elements never change while another transaction can see them. */
typedef struct kiln_content {
  /* With KILN_NO_DTYPE if the variable is uninitialised. Under --f16_cache, it may be narrower than
     the variable. */
  kiln_tensor tensor;
  int64_t capacity;      /* If not 0, the room along the axis that is appended to. */
  int64_t shared_length; /* So far along that axis, it is as in its file: see shared_prefixes.h. */
  bool is_fresh; /* A state's first zeros, which take the sizes of the run that reads them. */
  int64_t version;
} kiln_content;

/* The tensors of one enqueue, from malloc. */
typedef struct kiln_item {
  struct kiln_item *next;
  int queue;
  bool is_spent; /* A dequeue has read it. */
  int count;
  kiln_tensor tensors[];
} kiln_item;

typedef struct kiln_transaction {
  kiln_store *store;
  const kiln_access *access;
  kiln_content *view;  /* By variable. The caller provides the room. */
  kiln_item *taken;    /* Reserved for its dequeues, oldest first. */
  kiln_item *enqueued; /* Oldest first. */
  bool has_started;
  struct kiln_transaction *later;
} kiln_transaction;

/* The variables start uninitialised. `state_table` outlives the store. */
kiln_status *kiln_store_create(const kiln_state_table *state_table, kiln_store **out_store);
void kiln_store_destroy(kiln_store *store);

/* The first three fields are set, and the rest zeroed. Only if it succeeds must it be ended. */
kiln_status *kiln_transaction_begin(kiln_transaction *transaction, kiln_watch *watch);
void kiln_transaction_end(kiln_transaction *transaction, bool commit);

/* Takes over the content's reference to its buffer. */
void kiln_transaction_write(kiln_transaction *transaction, int variable, kiln_content content);

#endif
