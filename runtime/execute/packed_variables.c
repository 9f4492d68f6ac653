#include "runtime/execute/packed_variables.h"

#include <pthread.h>

#include "base/integer.h"
#include "runtime/memory/buffer_pool.h"

struct kiln_packed_copy {
  kiln_index_list reads; /* The slots of the variables. */
  pthread_mutex_t lock;
  int64_t version;
  kiln_buffer *result;
};

static void destroy_copy(void *resource) {
  kiln_packed_copy *copy = resource;
  kiln_buffer_release(copy->result);
  pthread_mutex_destroy(&copy->lock);
}

kiln_packed_copy *kiln_packed_copy_create(kiln_arena *arena, kiln_index_list reads) {
  kiln_packed_copy *copy = KILN_NEW(arena, kiln_packed_copy);
  *copy = (kiln_packed_copy){reads, .lock = PTHREAD_MUTEX_INITIALIZER};
  kiln_arena_defer(arena, destroy_copy, copy);
  return copy;
}

kiln_index_list kiln_packed_copy_reads(const kiln_packed_copy *copy) {
  return copy->reads;
}

/* Versions only rise, so the latest of them stands for all. */
static int64_t version_of(const kiln_run *run, const kiln_packed_copy *copy) {
  int64_t latest = KILN_NO_VERSION;
  for (int i = 0; i < copy->reads.count; i++) {
    int64_t version = kiln_cell_at(run, copy->reads.items[i])->version;
    if (version == KILN_NO_VERSION) return KILN_NO_VERSION;
    latest = kiln_larger(latest, version);
  }
  return latest;
}

bool kiln_reuse_packed_copy(kiln_run *run, const kiln_step *step) {
  kiln_packed_copy *copy = step->packed_copy;
  int64_t version = version_of(run, copy);
  if (version == KILN_NO_VERSION) return false;
  kiln_cell *cell = kiln_cell_at(run, step->results.items[0]);
  pthread_mutex_lock(&copy->lock);
  if (copy->version == version) cell->buffer = kiln_buffer_retain(copy->result);
  pthread_mutex_unlock(&copy->lock);
  if (cell->buffer != NULL) cell->data = cell->buffer->data;
  return cell->buffer != NULL;
}

void kiln_keep_packed_copy(kiln_run *run, const kiln_step *step) {
  kiln_packed_copy *copy = step->packed_copy;
  int64_t version = version_of(run, copy);
  if (version == KILN_NO_VERSION) return;
  kiln_buffer *result = kiln_buffer_retain(kiln_cell_at(run, step->results.items[0])->buffer);
  run->held_bytes -= (int64_t)result->bytes;
  pthread_mutex_lock(&copy->lock);
  kiln_buffer *stale = copy->result;
  copy->result = result;
  copy->version = version;
  pthread_mutex_unlock(&copy->lock);
  kiln_buffer_pool_release(stale);
}
