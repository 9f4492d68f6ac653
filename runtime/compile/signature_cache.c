#include "runtime/compile/signature_cache.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/system/fork_guard.h"
#include "runtime/memory/array.h"

enum {
  MAX_BACKGROUND_JOBS = 10,
  MAX_SIGNATURES = 256, /* They are searched one by one. */
  REQUESTS_BEFORE_COMPILING = 2,
  MEGAMORPHIC_COMPILATIONS = 10,
  MEGAMORPHIC_RUNS_EACH = 50,
};

typedef enum entry_state {
  ENTRY_UNCOMPILED,
  ENTRY_COMPILING,
  ENTRY_SETTLED, /* Compiled, or pinned to the fallback. */
} entry_state;

/* What an input must be for an entry to serve a run. */
typedef struct fixed_input {
  kiln_reliance reliance;
  kiln_tensor tensor;
} fixed_input;

struct kiln_cache_entry {
  kiln_compile_cache *cache;
  kiln_executable executable;
  kiln_compiler *compiler; /* With the module. NULL once the entry needs no further tier. */
  kiln_arena arena;
  KILN_LIST(fixed_input) signature;
  /* These change under the cache's lock. */
  _Atomic entry_state state;
  int64_t request_count;
  int user_count;
  pid_t job_process; /* 0 without a job. A forked child has no thread to join. */
  pthread_t job;
  kiln_cache_entry *older;
};

struct kiln_compile_cache {
  kiln_cache_setup setup;
  kiln_cache_entry *loaded; /* The only entry, if it serves every run. */
  pthread_mutex_t lock;
  pthread_cond_t settled;
  kiln_cache_entry *newest;
  int64_t request_count;
  int64_t compilation_count;
  int job_count;
  /* These are kept so that the host is warned of each only once. */
  bool was_megamorphic;
  bool lacked_thread;
};

static const kiln_flags *flags_of(const kiln_compile_cache *cache) {
  return &cache->setup.settings->flags;
}

static const kiln_logger *logger_of(const kiln_compile_cache *cache) {
  return &cache->setup.settings->logger;
}

kiln_status *kiln_compile_cache_create(const kiln_cache_setup *setup,
                                       kiln_compile_cache **out_cache) {
  *out_cache = malloc(sizeof **out_cache);
  if (*out_cache == NULL) return kiln_out_of_memory();
  **out_cache = (kiln_compile_cache){*setup, .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .settled = PTHREAD_COND_INITIALIZER};
  return NULL;
}

/* Destroys an entry and those older than it. */
static void destroy_entries(kiln_cache_entry *entry) {
  while (entry != NULL) {
    kiln_cache_entry *older = entry->older;
    if (entry->job_process == getpid()) pthread_join(entry->job, NULL);
    kiln_compiler_destroy(entry->compiler);
    kiln_arena_release(&entry->executable.arena);
    kiln_arena_release(&entry->arena);
    free(entry);
    entry = older;
  }
}

void kiln_compile_cache_destroy(kiln_compile_cache *cache) {
  if (cache == NULL) return;
  destroy_entries(cache->newest);
  pthread_cond_destroy(&cache->settled);
  pthread_mutex_destroy(&cache->lock);
  free(cache);
}

const kiln_executable *kiln_cache_entry_executable(const kiln_cache_entry *entry) {
  return &entry->executable;
}

static void drop_compiler(kiln_cache_entry *entry) {
  kiln_compiler_destroy(entry->compiler);
  entry->compiler = NULL;
}

/* Call it with the cache unlocked. The entry's state keeps other threads from its compiler. */
static kiln_status *compile(kiln_cache_entry *entry, kiln_threads threads) {
  KILN_RETURN_IF_ERROR(kiln_compiler_compile(entry->compiler, threads));
  drop_compiler(entry);
  return NULL;
}

/* Compiling. Except for the background job, all of this starts and ends with the cache locked. */

/* Outside strict mode a failure only pins the entry to its fallback. */
static kiln_status *settle(kiln_cache_entry *entry, kiln_status *status) {
  kiln_compile_cache *cache = entry->cache;
  bool can_fall_back = atomic_load(&entry->executable.tier) != NULL;
  if (status != NULL && can_fall_back && kiln_may_fall_back(flags_of(cache), status)) {
    cache->setup.counters->failed_compilations++;
    kiln_write_log(logger_of(cache), KILN_LOG_WARNING,
                   "cannot compile the model, which will run op by op: %s",
                   kiln_status_message(status));
    kiln_status_destroy(status);
    status = NULL;
    drop_compiler(entry);
  }
  entry->state = status == NULL ? ENTRY_SETTLED : ENTRY_UNCOMPILED;
  pthread_cond_broadcast(&cache->settled);
  return status;
}

static kiln_status *compile_now(kiln_cache_entry *entry) {
  kiln_compile_cache *cache = entry->cache;
  entry->state = ENTRY_COMPILING;
  cache->compilation_count++;
  pthread_mutex_unlock(&cache->lock);
  kiln_status *status = compile(entry, cache->setup.settings->threads);
  pthread_mutex_lock(&cache->lock);
  return settle(entry, status);
}

/* It leaves the pool to the runs that go on meanwhile. */
static void *run_job(void *context) {
  kiln_cache_entry *entry = context;
  kiln_status *status = compile(entry, (kiln_threads){1});
  pthread_mutex_lock(&entry->cache->lock);
  kiln_status_destroy(settle(entry, status));
  entry->cache->job_count--;
  pthread_mutex_unlock(&entry->cache->lock);
  kiln_allow_forks();
  return NULL;
}

static void warn_once(const kiln_compile_cache *cache, bool *has_warned, const char *message) {
  if (!*has_warned) kiln_write_log(logger_of(cache), KILN_LOG_WARNING, "%s", message);
  *has_warned = true;
}

/* If no job can start, a later request tries again. Signals stay with the host's threads. */
static void compile_later(kiln_cache_entry *entry) {
  kiln_compile_cache *cache = entry->cache;
  if (cache->job_count == MAX_BACKGROUND_JOBS) return;
  sigset_t all_signals;
  sigset_t host_signals;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &host_signals);
  kiln_hold_forks();
  int error = pthread_create(&entry->job, NULL, run_job, entry);
  pthread_sigmask(SIG_SETMASK, &host_signals, NULL);
  if (error != 0) {
    kiln_allow_forks();
    warn_once(cache, &cache->lacked_thread,
              "cannot start a thread to compile in the background, so runs go op by op for now");
    return;
  }
  entry->job_process = getpid();
  entry->state = ENTRY_COMPILING;
  cache->compilation_count++;
  cache->job_count++;
}

static bool is_megamorphic(const kiln_compile_cache *cache) {
  return cache->compilation_count > MEGAMORPHIC_COMPILATIONS &&
         cache->request_count < cache->compilation_count * MEGAMORPHIC_RUNS_EACH;
}

static kiln_status *apply_policy(kiln_cache_entry *entry) {
  kiln_compile_cache *cache = entry->cache;
  const kiln_flags *flags = flags_of(cache);
  cache->request_count++;
  entry->request_count++;
  if (flags->always_defer_compilation) entry->state = ENTRY_SETTLED;
  if (kiln_compiles_strictly(flags)) {
    while (entry->state == ENTRY_COMPILING) {
      pthread_cond_wait(&cache->settled, &cache->lock);
    }
    return entry->state == ENTRY_SETTLED ? NULL : compile_now(entry);
  }
  if (entry->state != ENTRY_UNCOMPILED) return NULL;
  if (is_megamorphic(cache)) {
    warn_once(cache, &cache->was_megamorphic,
              "the inputs have too many signatures, so new ones run op by op for now; "
              "--enable_lazy_compilation=false compiles them all");
    return NULL;
  }
  if (flags->async_compilation) {
    compile_later(entry);
    return NULL;
  }
  bool is_due = cache->request_count == 1 || entry->request_count >= REQUESTS_BEFORE_COMPILING;
  return is_due ? compile_now(entry) : NULL;
}

/* Making entries */

static kiln_status *create_entry(kiln_compile_cache *cache, kiln_cache_entry **out_entry) {
  *out_entry = calloc(1, sizeof **out_entry);
  if (*out_entry == NULL) return kiln_out_of_memory();
  (*out_entry)->cache = cache;
  (*out_entry)->executable = (kiln_executable){cache->setup.settings, cache->setup.counters};
  return NULL;
}

static kiln_status *add_compiler(kiln_cache_entry *entry, kiln_module *module,
                                 const kiln_state_table *state_table) {
  return kiln_compiler_create(module, state_table, &entry->executable, &entry->compiler);
}

static kiln_status *add_fallback(kiln_cache_entry *entry) {
  KILN_RETURN_IF_ERROR(kiln_compiler_add_fallback(entry->compiler));
  if (flags_of(entry->cache)->always_defer_compilation) drop_compiler(entry);
  return NULL;
}

kiln_status *kiln_compile_cache_load(kiln_compile_cache *cache, kiln_module *module) {
  kiln_status *status = create_entry(cache, &cache->loaded);
  if (status != NULL) {
    kiln_module_destroy(module);
    return status;
  }
  cache->newest = cache->loaded;
  KILN_RETURN_IF_ERROR(add_compiler(cache->loaded, module, &cache->setup.interface->state_table));
  if (flags_of(cache)->async_compilation || flags_of(cache)->always_defer_compilation) {
    KILN_RETURN_IF_ERROR(add_fallback(cache->loaded));
  }
  pthread_mutex_lock(&cache->lock);
  status = apply_policy(cache->loaded);
  pthread_mutex_unlock(&cache->lock);
  return status;
}

typedef struct specialization {
  kiln_cache_entry *entry;
  const kiln_array *inputs;
  kiln_state_table state_table;
  kiln_module *module;
} specialization;

static void add_to_signature(kiln_cache_entry *entry, const kiln_array *input,
                             kiln_reliance reliance) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_array_view(input, &tensor));
  size_t bytes = reliance == KILN_RELIES_ON_VALUE ? kiln_tensor_bytes(&tensor) : 0;
  tensor.data = bytes == 0 ? NULL : kiln_arena_copy(&entry->arena, tensor.data, bytes, 1);
  KILN_APPEND(&entry->arena, &entry->signature, (fixed_input){reliance, tensor});
}

static void import_for_inputs(void *context) {
  specialization *job = context;
  const kiln_cache_setup *setup = &job->entry->cache->setup;
  kiln_raise_if_error(kiln_module_create(kiln_evaluate, &job->module));
  const kiln_reliance *reliances =
      kiln_import_deferred(setup->deferred, job->inputs, job->module, &job->state_table);
  for (size_t i = 0; i < setup->interface->signatures.items[0].input_count; i++) {
    add_to_signature(job->entry, &job->inputs[i], reliances[i]);
  }
}

static kiln_status *specialize(kiln_cache_entry *entry, const kiln_array *inputs) {
  specialization job = {entry, inputs, entry->cache->setup.interface->state_table};
  kiln_status *status = kiln_attempt(import_for_inputs, &job);
  if (status != NULL) {
    kiln_module_destroy(job.module);
    return status;
  }
  KILN_RETURN_IF_ERROR(add_compiler(entry, job.module, &job.state_table));
  return add_fallback(entry);
}

/* Finding and evicting entries, with the cache locked */

static bool agrees(const fixed_input *fixed, const kiln_array *input) {
  const kiln_tensor *tensor = &fixed->tensor;
  if (input->rank != tensor->rank) return false;
  if (fixed->reliance == KILN_RELIES_ON_RANK) return true;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (input->shape[axis] != tensor->extents[axis]) return false;
  }
  return tensor->data == NULL || memcmp(tensor->data, input->data, kiln_tensor_bytes(tensor)) == 0;
}

static bool serves(const kiln_cache_entry *entry, const kiln_array *inputs) {
  for (int i = 0; i < entry->signature.count; i++) {
    if (!agrees(&entry->signature.items[i], &inputs[i])) return false;
  }
  return true;
}

static kiln_cache_entry *unlink_match(kiln_compile_cache *cache, const kiln_array *inputs) {
  kiln_cache_entry **link = &cache->newest;
  while (*link != NULL && !serves(*link, inputs)) {
    link = &(*link)->older;
  }
  kiln_cache_entry *entry = *link;
  if (entry != NULL) *link = entry->older;
  return entry;
}

/* Moves to `unwanted` the least recently used entries that pass the budget and are not in use. */
static void evict(kiln_compile_cache *cache, kiln_cache_entry **unwanted) {
  size_t bytes = 0;
  int count = 0;
  for (kiln_cache_entry **link = &cache->newest; *link != NULL;) {
    kiln_cache_entry *entry = *link;
    bytes += kiln_executable_bytes(&entry->executable);
    bool fits = ++count <= MAX_SIGNATURES && bytes <= (size_t)flags_of(cache)->cache_bytes;
    if (fits || entry->user_count > 0 || entry->state == ENTRY_COMPILING) {
      link = &entry->older;
      continue;
    }
    *link = entry->older;
    entry->older = *unwanted;
    *unwanted = entry;
    cache->setup.counters->evictions++;
    kiln_write_log(logger_of(cache), KILN_LOG_INFO,
                   "the compile cache is full, and drops a signature");
  }
}

/* Imports with the cache unlocked. If another thread has meanwhile done the same, its entry wins.
 */
static kiln_status *find_or_import(kiln_compile_cache *cache, const kiln_array *inputs,
                                   kiln_cache_entry **out_entry, kiln_cache_entry **unwanted) {
  kiln_cache_entry *entry = unlink_match(cache, inputs);
  if (entry == NULL) {
    KILN_RETURN_IF_ERROR(create_entry(cache, unwanted));
    pthread_mutex_unlock(&cache->lock);
    kiln_status *status = specialize(*unwanted, inputs);
    pthread_mutex_lock(&cache->lock);
    KILN_RETURN_IF_ERROR(status);
    entry = unlink_match(cache, inputs);
  }
  if (entry == NULL) {
    entry = *unwanted;
    *unwanted = NULL;
  }
  entry->older = cache->newest;
  entry->user_count++;
  cache->newest = *out_entry = entry;
  return NULL;
}

static kiln_status *acquire(kiln_compile_cache *cache, const kiln_array *inputs,
                            kiln_cache_entry **out_entry, kiln_cache_entry **unwanted) {
  if (cache->loaded != NULL) return apply_policy(cache->loaded);
  KILN_RETURN_IF_ERROR(find_or_import(cache, inputs, out_entry, unwanted));
  kiln_cache_entry *entry = *out_entry;
  bool may_grow = entry->state != ENTRY_SETTLED;
  kiln_status *status = apply_policy(entry);
  if (status != NULL) entry->user_count--;
  if (may_grow) evict(cache, unwanted);
  return status;
}

kiln_status *kiln_compile_cache_acquire(kiln_compile_cache *cache, const kiln_array *inputs,
                                        kiln_cache_entry **out_entry) {
  *out_entry = cache->loaded;
  if (cache->loaded != NULL && cache->loaded->state != ENTRY_UNCOMPILED) return NULL;
  kiln_cache_entry *unwanted = NULL;
  pthread_mutex_lock(&cache->lock);
  kiln_status *status = acquire(cache, inputs, out_entry, &unwanted);
  pthread_mutex_unlock(&cache->lock);
  destroy_entries(unwanted);
  return status;
}

kiln_cache_entry *kiln_compile_cache_latest(kiln_compile_cache *cache) {
  if (cache->loaded != NULL) return cache->loaded;
  pthread_mutex_lock(&cache->lock);
  kiln_cache_entry *entry = cache->newest;
  if (entry != NULL) entry->user_count++;
  pthread_mutex_unlock(&cache->lock);
  return entry;
}

void kiln_compile_cache_release(kiln_compile_cache *cache, kiln_cache_entry *entry) {
  if (entry == NULL || entry == cache->loaded) return;
  pthread_mutex_lock(&cache->lock);
  entry->user_count--;
  pthread_mutex_unlock(&cache->lock);
}

void kiln_compile_cache_trim(kiln_compile_cache *cache) {
  pthread_mutex_lock(&cache->lock);
  for (const kiln_cache_entry *entry = cache->newest; entry != NULL; entry = entry->older) {
    kiln_executable_trim(&entry->executable);
  }
  pthread_mutex_unlock(&cache->lock);
}

kiln_cache_usage kiln_compile_cache_usage(kiln_compile_cache *cache) {
  kiln_cache_usage usage = {0};
  pthread_mutex_lock(&cache->lock);
  for (const kiln_cache_entry *entry = cache->newest; entry != NULL; entry = entry->older) {
    usage.signatures++;
    usage.bytes += kiln_executable_bytes(&entry->executable);
  }
  pthread_mutex_unlock(&cache->lock);
  return usage;
}
