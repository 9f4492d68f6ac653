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

typedef struct compile_cache compile_cache;
typedef struct cache_entry cache_entry;

struct cache_entry {
  kiln_executable executable; /* First, so that it leads back to its entry. */
  compile_cache *cache;
  kiln_compiler *compiler;    /* With the module. NULL once the entry needs no further tier. */
  kiln_name_list input_names; /* They last as long as the model. */
  kiln_guards guards;
  /* These change under the cache's lock. */
  _Atomic entry_state state;
  int64_t request_count;
  int user_count;
  pid_t job_process; /* 0 without a job. A forked child has no thread to join. */
  pthread_t job;
  cache_entry *older;
};

struct compile_cache {
  kiln_supplier supplier;
  kiln_cache_setup setup;
  cache_entry *loaded; /* The only entry, if it serves every run. */
  pthread_mutex_t lock;
  pthread_cond_t settled;
  cache_entry *newest;
  int64_t request_count;
  int64_t compilation_count;
  int job_count;
  bool is_importing; /* A second import compiles at once, so only one thread at a time makes any. */
  /* These are kept so that the host is warned of each only once. */
  bool was_megamorphic;
  bool lacked_thread;
};

static const kiln_flags *flags_of(const compile_cache *cache) {
  return &cache->setup.settings->flags;
}

static const kiln_logger *logger_of(const compile_cache *cache) {
  return &cache->setup.settings->logger;
}

/* Destroys an entry and those older than it. */
static void destroy_entries(cache_entry *entry) {
  while (entry != NULL) {
    cache_entry *older = entry->older;
    if (entry->job_process == getpid()) pthread_join(entry->job, NULL);
    kiln_compiler_destroy(entry->compiler);
    kiln_arena_release(&entry->executable.arena);
    free(entry);
    entry = older;
  }
}

static void destroy_cache(void *resource) {
  compile_cache *cache = resource;
  destroy_entries(cache->newest);
  pthread_cond_destroy(&cache->settled);
  pthread_mutex_destroy(&cache->lock);
}

static void drop_compiler(cache_entry *entry) {
  kiln_compiler_destroy(entry->compiler);
  entry->compiler = NULL;
}

/* Call it with the cache unlocked. The entry's state keeps other threads from its compiler. */
static kiln_status *compile(cache_entry *entry, kiln_threads threads) {
  KILN_RETURN_IF_ERROR(kiln_compiler_compile(entry->compiler, threads));
  drop_compiler(entry);
  return NULL;
}

/* Compiling. Except for the background job, all of this starts and ends with the cache locked. */

/* Outside strict mode a failure only pins the entry to its fallback. */
static kiln_status *settle(cache_entry *entry, kiln_status *status) {
  compile_cache *cache = entry->cache;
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

static kiln_status *compile_now(cache_entry *entry) {
  compile_cache *cache = entry->cache;
  entry->state = ENTRY_COMPILING;
  cache->compilation_count++;
  pthread_mutex_unlock(&cache->lock);
  kiln_status *status = compile(entry, cache->setup.settings->threads);
  pthread_mutex_lock(&cache->lock);
  return settle(entry, status);
}

/* It leaves the pool to the runs that go on meanwhile. */
static void *run_job(void *context) {
  cache_entry *entry = context;
  kiln_status *status = compile(entry, (kiln_threads){1});
  pthread_mutex_lock(&entry->cache->lock);
  kiln_status_destroy(settle(entry, status));
  entry->cache->job_count--;
  pthread_mutex_unlock(&entry->cache->lock);
  kiln_allow_forks();
  return NULL;
}

static void warn_once(const compile_cache *cache, bool *has_warned, const char *message) {
  if (!*has_warned) kiln_write_log(logger_of(cache), KILN_LOG_WARNING, "%s", message);
  *has_warned = true;
}

/* If no job can start, a later request tries again. Signals stay with the host's threads. */
static void compile_later(cache_entry *entry) {
  compile_cache *cache = entry->cache;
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

static bool is_megamorphic(const compile_cache *cache) {
  return cache->compilation_count > MEGAMORPHIC_COMPILATIONS &&
         cache->request_count < cache->compilation_count * MEGAMORPHIC_RUNS_EACH;
}

static kiln_status *apply_policy(cache_entry *entry) {
  compile_cache *cache = entry->cache;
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

static kiln_status *create_entry(compile_cache *cache, cache_entry **out_entry) {
  *out_entry = calloc(1, sizeof **out_entry);
  if (*out_entry == NULL) return kiln_out_of_memory();
  (*out_entry)->cache = cache;
  (*out_entry)->executable = (kiln_executable){cache->setup.settings, cache->setup.counters};
  return NULL;
}

static kiln_status *add_compiler(cache_entry *entry, kiln_module *module,
                                 const kiln_state_table *state_table) {
  return kiln_compiler_create(module, state_table, &entry->executable, &entry->compiler);
}

static kiln_status *add_fallback(cache_entry *entry) {
  KILN_RETURN_IF_ERROR(kiln_compiler_add_fallback(entry->compiler));
  if (flags_of(entry->cache)->always_defer_compilation) drop_compiler(entry);
  return NULL;
}

kiln_status *kiln_compile_cache_load(kiln_supplier *supplier, kiln_module *module) {
  compile_cache *cache = (compile_cache *)supplier;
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

/* A run's inputs, as the supplier gets them. */
typedef struct arguments {
  const kiln_array *items;
  size_t count;
} arguments;

typedef struct entry_import {
  cache_entry *entry;
  kiln_specialization job;
  kiln_arena arena; /* Holds the files that are opened again. */
} entry_import;

static void add_to_signature(cache_entry *entry, const kiln_array *input, kiln_reliance reliance) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_array_view(input, &tensor));
  size_t bytes = reliance == KILN_RELIES_ON_VALUE ? kiln_tensor_bytes(&tensor) : 0;
  kiln_arena *arena = &entry->executable.arena;
  tensor.data = bytes == 0 ? NULL : kiln_arena_copy(arena, tensor.data, bytes, 1);
  KILN_APPEND(arena, &entry->executable.relied_inputs, (kiln_relied_input){reliance, tensor});
  KILN_APPEND(arena, &entry->input_names, input->name);
}

static void import_for_inputs(void *context) {
  entry_import *import = context;
  cache_entry *entry = import->entry;
  kiln_specialization *job = &import->job;
  const kiln_deferred_model *model = entry->cache->setup.deferred;
  job->source = model->is_second_import ? kiln_reopen_source(&import->arena, model) : model->source;
  kiln_raise_if_error(kiln_module_create(kiln_evaluate, &job->module));
  kiln_import_deferred(model, job);
  for (size_t i = 0; i < job->input_count; i++) {
    add_to_signature(entry, &job->inputs[i], job->deferral.reliances[i]);
  }
  kiln_copier copier = kiln_copier_start(&entry->executable.arena, &job->module->scratch);
  entry->guards = kiln_copy_guards(&copier, &job->deferral.guards);
}

/* Gives the entry its last tier, which reads the model's files no more. */
static kiln_status *finish_at_once(cache_entry *entry, kiln_file_set *files) {
  KILN_RETURN_IF_ERROR(flags_of(entry->cache)->always_defer_compilation
                           ? add_fallback(entry)
                           : compile(entry, entry->cache->setup.settings->threads));
  entry->state = ENTRY_SETTLED;
  return kiln_file_set_check(files);
}

static kiln_status *fill_entry(entry_import *import) {
  cache_entry *entry = import->entry;
  kiln_status *status = kiln_attempt(import_for_inputs, import);
  if (status != NULL) {
    kiln_module_destroy(import->job.module);
    return status;
  }
  KILN_RETURN_IF_ERROR(add_compiler(entry, import->job.module, &import->job.state_table));
  if (entry->cache->setup.deferred->is_second_import)
    return finish_at_once(entry, import->job.source.files);
  return add_fallback(entry);
}

static kiln_status *specialize(cache_entry *entry, arguments inputs) {
  entry_import import = {
      entry,
      {inputs.items, inputs.count, .state_table = entry->cache->setup.interface->state_table}};
  kiln_status *status = fill_entry(&import);
  kiln_arena_release(&import.arena);
  if (kiln_status_code(status) != KILN_IO_ERROR) return status;
  return kiln_error_in(status, "the model cannot be imported again for these inputs");
}

/* Finding and evicting entries, with the cache locked */

static bool has_first_shapes(const cache_entry *entry, arguments inputs) {
  for (size_t i = 0; i < inputs.count; i++) {
    const kiln_tensor *first = &entry->executable.relied_inputs.items[i].tensor;
    for (int axis = 0; axis < first->rank; axis++) {
      if (inputs.items[i].shape[axis] != first->extents[axis]) return false;
    }
  }
  return true;
}

static bool serves(const cache_entry *entry, arguments inputs) {
  if ((size_t)entry->input_names.count != inputs.count) return false;
  for (size_t i = 0; i < inputs.count; i++) {
    if (entry->input_names.items[i] != inputs.items[i].name) return false;
  }
  if (kiln_first_misfit(&entry->executable.relied_inputs, inputs.items) >= 0) return false;
  return has_first_shapes(entry, inputs) || kiln_guards_hold(&entry->guards, inputs.items);
}

static cache_entry *unlink_match(compile_cache *cache, arguments inputs) {
  cache_entry **link = &cache->newest;
  while (*link != NULL && !serves(*link, inputs)) {
    link = &(*link)->older;
  }
  cache_entry *entry = *link;
  if (entry != NULL) *link = entry->older;
  return entry;
}

/* Moves to `unwanted` the least recently used entries that pass the budget and are not in use. */
static void evict(compile_cache *cache, cache_entry **unwanted) {
  size_t bytes = 0;
  int count = 0;
  for (cache_entry **link = &cache->newest; *link != NULL;) {
    cache_entry *entry = *link;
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

/* A forked child must not find an import begun that no thread of its own will end. */
static kiln_status *import_unlocked(cache_entry *entry, arguments inputs) {
  compile_cache *cache = entry->cache;
  kiln_hold_forks();
  cache->is_importing = cache->setup.deferred->is_second_import;
  pthread_mutex_unlock(&cache->lock);
  kiln_status *status = specialize(entry, inputs);
  pthread_mutex_lock(&cache->lock);
  cache->is_importing = false;
  pthread_cond_broadcast(&cache->settled);
  kiln_allow_forks();
  return status;
}

/* If another thread has meanwhile imported for the same inputs, its entry wins. */
static kiln_status *find_or_import(compile_cache *cache, arguments inputs, cache_entry **out_entry,
                                   cache_entry **unwanted) {
  cache_entry *entry = unlink_match(cache, inputs);
  while (entry == NULL && cache->is_importing) {
    pthread_cond_wait(&cache->settled, &cache->lock);
    entry = unlink_match(cache, inputs);
  }
  if (entry == NULL) {
    KILN_RETURN_IF_ERROR(create_entry(cache, unwanted));
    KILN_RETURN_IF_ERROR(import_unlocked(*unwanted, inputs));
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

static kiln_status *acquire_locked(compile_cache *cache, arguments inputs, cache_entry **out_entry,
                                   cache_entry **unwanted) {
  if (cache->loaded != NULL) return apply_policy(cache->loaded);
  KILN_RETURN_IF_ERROR(find_or_import(cache, inputs, out_entry, unwanted));
  cache_entry *entry = *out_entry;
  bool may_grow = entry->state != ENTRY_SETTLED || entry->request_count == 0;
  kiln_status *status = apply_policy(entry);
  if (status != NULL) entry->user_count--;
  if (may_grow) evict(cache, unwanted);
  return status;
}

/* The supplier */

static kiln_status *acquire(kiln_supplier *self, const kiln_array *inputs, size_t input_count,
                            const kiln_executable **out_executable) {
  compile_cache *cache = (compile_cache *)self;
  cache_entry *entry = cache->loaded;
  kiln_status *status = NULL;
  if (entry == NULL || entry->state == ENTRY_UNCOMPILED) {
    cache_entry *unwanted = NULL;
    pthread_mutex_lock(&cache->lock);
    status = acquire_locked(cache, (arguments){inputs, input_count}, &entry, &unwanted);
    pthread_mutex_unlock(&cache->lock);
    destroy_entries(unwanted);
  }
  *out_executable = (const kiln_executable *)entry;
  return status;
}

static const kiln_executable *latest(kiln_supplier *self) {
  compile_cache *cache = (compile_cache *)self;
  if (cache->loaded != NULL) return &cache->loaded->executable;
  pthread_mutex_lock(&cache->lock);
  cache_entry *entry = cache->newest;
  if (entry != NULL) entry->user_count++;
  pthread_mutex_unlock(&cache->lock);
  return (const kiln_executable *)entry;
}

static void release(kiln_supplier *self, const kiln_executable *executable) {
  compile_cache *cache = (compile_cache *)self;
  cache_entry *entry = (cache_entry *)executable;
  if (entry == NULL || entry == cache->loaded) return;
  pthread_mutex_lock(&cache->lock);
  entry->user_count--;
  pthread_mutex_unlock(&cache->lock);
}

static void visit(kiln_supplier *self, kiln_executable_visitor *visitor, void *context) {
  compile_cache *cache = (compile_cache *)self;
  pthread_mutex_lock(&cache->lock);
  for (const cache_entry *entry = cache->newest; entry != NULL; entry = entry->older) {
    visitor(context, &entry->executable);
  }
  pthread_mutex_unlock(&cache->lock);
}

kiln_supplier *kiln_compile_cache_create(kiln_arena *arena, const kiln_cache_setup *setup) {
  compile_cache *cache = KILN_NEW(arena, compile_cache);
  *cache = (compile_cache){{acquire, latest, release, visit},
                           *setup,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .settled = PTHREAD_COND_INITIALIZER};
  kiln_arena_defer(arena, destroy_cache, cache);
  return &cache->supplier;
}
