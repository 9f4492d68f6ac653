#include "runtime/jit/kernel_table.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "base/system/fork_guard.h"
#include "base/system/headroom.h"
#include "ops/code/machine_code.h"
#include "runtime/jit/disk_cache.h"
#include "runtime/jit/perf_map.h"

struct kiln_shared_kernel {
  kiln_digest key;
  int user_count;           /* Under the table's lock. */
  pthread_mutex_t building; /* Held while the two below are made. */
  kiln_buffer *code;
  kiln_loaded_code loaded;
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static void *table; /* A tsearch tree. */

static int compare_keys(const void *left, const void *right) {
  return memcmp(left, right, sizeof(kiln_digest));
}

/* NULL if there is no memory. */
static kiln_shared_kernel *find_or_add(kiln_digest key) {
  kiln_shared_kernel *fresh = malloc(sizeof *fresh);
  if (fresh == NULL) return NULL;
  *fresh = (kiln_shared_kernel){key, .building = PTHREAD_MUTEX_INITIALIZER};
  pthread_mutex_lock(&table_lock);
  kiln_shared_kernel **place = (kiln_shared_kernel **)tsearch(fresh, &table, compare_keys);
  kiln_shared_kernel *shared = place == NULL ? NULL : *place;
  if (shared != NULL) shared->user_count++;
  pthread_mutex_unlock(&table_lock);
  if (shared != fresh) free(fresh);
  return shared;
}

static kiln_status *compile(kiln_acquirer *acquirer, const kiln_loop_kernel *kernel,
                            kiln_buffer **out_code) {
  if (acquirer->generator == NULL) {
    KILN_RETURN_IF_ERROR(kiln_code_generator_create(acquirer->processor, &acquirer->generator));
  }
  return kiln_generate_code(acquirer->generator, kernel, out_code);
}

void kiln_acquirer_finish(kiln_acquirer *acquirer) {
  kiln_hold_forks();
  kiln_code_generator_destroy(acquirer->generator);
  kiln_allow_forks();
  acquirer->generator = NULL;
}

/* `stored` is the persistent cache's code, or NULL. */
static kiln_status *build(kiln_acquirer *acquirer, kiln_shared_kernel *shared,
                          const kiln_loop_kernel *kernel, kiln_buffer *stored,
                          kiln_code_source *out_source) {
  *out_source = stored != NULL ? KILN_CODE_LOADED : KILN_CODE_COMPILED;
  kiln_buffer *code = kiln_buffer_retain(stored);
  if (code == NULL) KILN_RETURN_IF_ERROR(compile(acquirer, kernel, &code));
  kiln_status *status = kiln_is_this_machine(acquirer->processor)
                            ? kiln_load_code(code->data, code->bytes, &shared->loaded)
                            : NULL;
  if (status != NULL) kiln_buffer_release(code);
  shared->code = status == NULL ? code : NULL;
  return status;
}

/* A damaged file is replaced, but one that cannot be written will be missed again. */
static void store(const kiln_shared_kernel *shared, const kiln_flags *flags,
                  kiln_acquisition *result) {
  kiln_status *failure =
      kiln_cache_store_entry(flags, shared->key, KILN_ENTRY_KERNEL,
                             &(kiln_piece){shared->code->data, shared->code->bytes}, 1);
  if (failure == NULL) return;
  kiln_status_destroy(result->cache_failure);
  result->cache_failure = failure;
}

static kiln_status *acquire(kiln_acquirer *acquirer, const kiln_loop_kernel *kernel,
                            kiln_acquisition *result) {
  KILN_RETURN_IF_ERROR(kiln_check_headroom());
  const kiln_flags *flags = acquirer->flags;
  kiln_digest key = kiln_cache_key_start();
  kiln_digest_text(&key,
                   kiln_is_this_machine(acquirer->processor) ? "host" : acquirer->processor->name);
  kiln_digest_text(&key, kiln_loop_kernel_text(kernel));
  kiln_shared_kernel *shared = find_or_add(key);
  if (shared == NULL) return kiln_out_of_memory();

  /* A kernel that is already in the process still belongs in this session's folder. */
  kiln_buffer *stored;
  result->cache_failure = kiln_cache_load_entry(flags, key, KILN_ENTRY_KERNEL, &stored);
  pthread_mutex_lock(&shared->building);
  kiln_status *status =
      shared->code != NULL ? NULL : build(acquirer, shared, kernel, stored, &result->source);
  pthread_mutex_unlock(&shared->building);
  if (status == NULL && stored == NULL) store(shared, flags, result);
  kiln_buffer_release(stored);
  if (status == NULL && flags->perf_map && kiln_is_this_machine(acquirer->processor)) {
    kiln_perf_map_add(kernel, shared->loaded.entry, shared->code->bytes);
  }

  if (status != NULL) kiln_kernel_release(shared);
  result->shared = status == NULL ? shared : NULL;
  return status;
}

kiln_status *kiln_kernel_acquire(kiln_acquirer *acquirer, const kiln_loop_kernel *kernel,
                                 kiln_acquisition *out_result) {
  *out_result = (kiln_acquisition){.source = KILN_CODE_SHARED};
  kiln_hold_forks();
  kiln_status *status = acquire(acquirer, kernel, out_result);
  kiln_allow_forks();
  return status;
}

static void release(kiln_shared_kernel *shared) {
  pthread_mutex_lock(&table_lock);
  bool was_last = --shared->user_count == 0;
  if (was_last) tdelete(shared, &table, compare_keys);
  pthread_mutex_unlock(&table_lock);
  if (!was_last) return;
  kiln_unload_code(&shared->loaded);
  kiln_buffer_release(shared->code);
  pthread_mutex_destroy(&shared->building);
  free(shared);
}

void kiln_kernel_release(kiln_shared_kernel *shared) {
  if (shared == NULL) return;
  kiln_hold_forks();
  release(shared);
  kiln_allow_forks();
}

kiln_kernel_entry *kiln_kernel_entry_of(const kiln_shared_kernel *shared) {
  return shared->loaded.entry;
}

const kiln_buffer *kiln_kernel_code(const kiln_shared_kernel *shared) {
  return shared->code;
}
