#include "runtime/state/transactions.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "base/integer.h"
#include "runtime/memory/buffer_pool.h"

typedef struct queue {
  kiln_item *oldest;
  int64_t ready;    /* Items that can be taken. */
  int64_t occupied; /* Those, and the room that transactions hold. */
} queue;

struct kiln_store {
  const kiln_state_table *state_table;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  kiln_transaction *earliest; /* Of those that have started or wait their turn. */
  kiln_content *contents;
  queue *queues;
};

static void free_items(kiln_item *item) {
  while (item != NULL) {
    kiln_item *next = item->next;
    for (int i = 0; i < item->count; i++) {
      kiln_buffer_pool_release(item->tensors[i].buffer);
    }
    free(item);
    item = next;
  }
}

kiln_status *kiln_store_create(const kiln_state_table *state_table, kiln_store **out_store) {
  size_t content_bytes = state_table->variable_count * sizeof(kiln_content);
  kiln_store *store =
      calloc(1, sizeof *store + content_bytes + state_table->queues.count * sizeof(queue));
  if (store == NULL) return kiln_out_of_memory();
  store->state_table = state_table;
  store->contents = (kiln_content *)(store + 1);
  store->queues = (queue *)(store->contents + state_table->variable_count);
  pthread_mutex_init(&store->lock, NULL);
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&store->changed, &attributes);
  pthread_condattr_destroy(&attributes);
  *out_store = store;
  return NULL;
}

void kiln_store_destroy(kiln_store *store) {
  if (store == NULL) return;
  for (int i = 0; i < store->state_table->variable_count; i++) {
    kiln_buffer_release(store->contents[i].tensor.buffer);
  }
  for (int i = 0; i < store->state_table->queues.count; i++) {
    free_items(store->queues[i].oldest);
  }
  pthread_cond_destroy(&store->changed);
  pthread_mutex_destroy(&store->lock);
  free(store);
}

/* The store is locked in all of the static functions below. */

static kiln_status *wait_until(bool (*is_ready)(const kiln_transaction *transaction),
                               const kiln_transaction *transaction, kiln_watch *watch) {
  enum { NANOSECONDS = 1000 * 1000 * 1000 };
  kiln_store *store = transaction->store;
  while (!is_ready(transaction)) {
    if (watch->options == NULL) {
      pthread_cond_wait(&store->changed, &store->lock);
      continue;
    }
    struct timespec next_poll = {watch->next_poll / NANOSECONDS, watch->next_poll % NANOSECONDS};
    pthread_cond_timedwait(&store->changed, &store->lock, &next_poll);
    pthread_mutex_unlock(&store->lock);
    kiln_status *status = kiln_watch_poll(watch);
    pthread_mutex_lock(&store->lock);
    KILN_RETURN_IF_ERROR(status);
  }
  return NULL;
}

/* Queues */

static kiln_item **end_of(kiln_item **list) {
  while (*list != NULL) {
    list = &(*list)->next;
  }
  return list;
}

/* An item that is taken keeps its room until the transaction ends, since it may come back. */
static int64_t extra_room(const kiln_queue_use *use) {
  return kiln_larger(use->enqueue_count - use->dequeue_count, 0);
}

static bool queues_are_ready(const kiln_transaction *transaction) {
  const kiln_store *store = transaction->store;
  for (int i = 0; i < transaction->access->queues.count; i++) {
    const kiln_queue_use *use = &transaction->access->queues.items[i];
    const queue *line = &store->queues[use->queue];
    int64_t capacity = store->state_table->queues.items[use->queue].capacity;
    if (line->ready < use->dequeue_count) return false;
    if (capacity > 0 && line->occupied + extra_room(use) > capacity) return false;
  }
  return true;
}

static void reserve_queues(kiln_transaction *transaction) {
  kiln_item **end = &transaction->taken;
  for (int i = 0; i < transaction->access->queues.count; i++) {
    const kiln_queue_use *use = &transaction->access->queues.items[i];
    queue *line = &transaction->store->queues[use->queue];
    line->occupied += extra_room(use);
    line->ready -= use->dequeue_count;
    for (int taken = 0; taken < use->dequeue_count; taken++) {
      *end = line->oldest;
      end = &line->oldest->next;
      line->oldest = line->oldest->next;
    }
  }
  *end = NULL;
}

/* Moves one queue's items from `list` to `place`, in their order. Returns how many there were. */
static int move_items(kiln_item **list, int queue_position, bool spent_too, kiln_item **place) {
  int count = 0;
  while (*list != NULL) {
    kiln_item *item = *list;
    if (item->queue != queue_position || (item->is_spent && !spent_too)) {
      list = &item->next;
      continue;
    }
    *list = item->next;
    item->is_spent = false;
    item->next = *place;
    *place = item;
    place = &item->next;
    count++;
  }
  return count;
}

/* A dead enqueue or dequeue leaves its reservation unused, even in a run that commits. */
static void settle_queues(kiln_transaction *transaction, bool commit) {
  for (int i = 0; i < transaction->access->queues.count; i++) {
    const kiln_queue_use *use = &transaction->access->queues.items[i];
    queue *line = &transaction->store->queues[use->queue];
    int added = move_items(&transaction->taken, use->queue, !commit, &line->oldest);
    if (commit)
      added += move_items(&transaction->enqueued, use->queue, true, end_of(&line->oldest));
    line->ready += added;
    line->occupied += added - use->dequeue_count - extra_room(use);
  }
}

/* Variables */

static bool must_wait_for(const kiln_access *access, const kiln_transaction *earlier) {
  for (int i = 0; i < access->variables.count; i++) {
    int variable = access->variables.items[i];
    kiln_use earlier_use = earlier->access->uses[variable];
    if (earlier_use == KILN_USE_WRITE) return true;
    bool has_yet_to_read = earlier_use == KILN_USE_READ && !earlier->has_started;
    if (has_yet_to_read && access->uses[variable] == KILN_USE_WRITE) return true;
  }
  return false;
}

static bool has_turn(const kiln_transaction *transaction) {
  const kiln_transaction *earlier = transaction->store->earliest;
  while (earlier != transaction && !must_wait_for(transaction->access, earlier)) {
    earlier = earlier->later;
  }
  return earlier == transaction;
}

/* The link that points to `transaction`, which is NULL for the end of the line. */
static kiln_transaction **link_to(kiln_store *store, const kiln_transaction *transaction) {
  kiln_transaction **link = &store->earliest;
  while (*link != transaction) {
    link = &(*link)->later;
  }
  return link;
}

static void leave(kiln_transaction *transaction, bool commit) {
  *link_to(transaction->store, transaction) = transaction->later;
  settle_queues(transaction, commit);
  pthread_cond_broadcast(&transaction->store->changed);
}

static kiln_status *begin(kiln_transaction *transaction, kiln_watch *watch) {
  kiln_store *store = transaction->store;
  KILN_RETURN_IF_ERROR(wait_until(queues_are_ready, transaction, watch));
  reserve_queues(transaction);
  *link_to(store, NULL) = transaction;
  kiln_status *status = wait_until(has_turn, transaction, watch);
  if (status != NULL) {
    leave(transaction, false);
    return status;
  }
  for (int i = 0; i < transaction->access->variables.count; i++) {
    int variable = transaction->access->variables.items[i];
    transaction->view[variable] = store->contents[variable];
    kiln_buffer_retain(store->contents[variable].tensor.buffer);
  }
  transaction->has_started = true;
  if (transaction->later != NULL) pthread_cond_broadcast(&store->changed);
  return NULL;
}

/* Swaps, which leaves the old contents in the view, to be released outside the lock. */
static void publish(kiln_transaction *transaction) {
  static _Atomic int64_t latest_version;
  for (int i = 0; i < transaction->access->variables.count; i++) {
    int variable = transaction->access->variables.items[i];
    if (transaction->access->uses[variable] != KILN_USE_WRITE) continue;
    kiln_content *written = &transaction->view[variable];
    if (written->version == KILN_NO_VERSION) written->version = ++latest_version;
    kiln_content old = transaction->store->contents[variable];
    transaction->store->contents[variable] = *written;
    *written = old;
  }
}

static bool uses_nothing(const kiln_access *access) {
  return access->variables.count == 0 && access->queues.count == 0;
}

kiln_status *kiln_transaction_begin(kiln_transaction *transaction, kiln_watch *watch) {
  if (uses_nothing(transaction->access)) return NULL;
  pthread_mutex_lock(&transaction->store->lock);
  kiln_status *status = begin(transaction, watch);
  pthread_mutex_unlock(&transaction->store->lock);
  return status;
}

void kiln_transaction_end(kiln_transaction *transaction, bool commit) {
  const kiln_access *access = transaction->access;
  if (uses_nothing(access)) return;
  pthread_mutex_lock(&transaction->store->lock);
  if (commit) publish(transaction);
  leave(transaction, commit);
  pthread_mutex_unlock(&transaction->store->lock);
  for (int i = 0; i < access->variables.count; i++) {
    kiln_buffer_pool_release(transaction->view[access->variables.items[i]].tensor.buffer);
  }
  free_items(transaction->taken);
  free_items(transaction->enqueued);
}

void kiln_transaction_write(kiln_transaction *transaction, int variable, kiln_content content) {
  kiln_buffer_pool_release(transaction->view[variable].tensor.buffer);
  transaction->view[variable] = content;
}
