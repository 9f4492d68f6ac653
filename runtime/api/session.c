#include "runtime/api/session.h"

#include <limits.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/system/cpu.h"
#include "graph/passes/states.h"
#include "import/import.h"
#include "import/onnx/custom.h"
#include "runtime/api/replicas.h"
#include "runtime/compile/describe_model.h"
#include "runtime/jit/disk_cache.h"
#include "runtime/memory/buffer_pool.h"
#include "runtime/state/port_names.h"

const char *kiln_version(void) {
  return KILN_VERSION;
}

kiln_status *kiln_read_options(const void *given, void *out_options, size_t bytes) {
  enum { MAX_STRUCT_BYTES = 4096 };
  memset(out_options, 0, bytes);
  if (given == NULL) return NULL;
  size_t given_bytes = *(const size_t *)given;
  if (given_bytes < sizeof(size_t) || given_bytes > MAX_STRUCT_BYTES) {
    return kiln_error(KILN_INVALID_ARGUMENT, "expected the struct_size %zu, got %zu", bytes,
                      given_bytes);
  }
  for (size_t i = bytes; i < given_bytes; i++) {
    if (((const char *)given)[i] == 0) continue;
    return kiln_error(KILN_UNSUPPORTED, "an option is set that Kiln %s lacks", KILN_VERSION);
  }
  memcpy(out_options, given, given_bytes < bytes ? given_bytes : bytes);
  return NULL;
}

const onnx_custom_ops *kiln_add_custom_op(kiln_arena *arena, const onnx_custom_ops *earlier,
                                          const kiln_custom_op *op) {
  kiln_custom_op known;
  kiln_raise_if_error(kiln_read_options(op, &known, sizeof known));
  return onnx_add_custom_op(arena, earlier, &known);
}

/* Loading */

typedef struct loader {
  kiln_model *model;
  kiln_session_options options;
  kiln_import_request source;
  kiln_module *module; /* Until something else owns it. */
} loader;

static const kiln_target *find_target(kiln_arena *arena, const char *name) {
  const kiln_target *target = kiln_target_named(name);
  if (target != NULL) return target;
  kiln_text names = {arena};
  for (int i = 0; kiln_target_at(i) != NULL; i++) {
    kiln_text_print(&names, "%s%s", kiln_target_at(i + 1) == NULL ? " or " : ", ",
                    kiln_target_at(i)->name);
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "--target_cpu: expected host%s, got \"%s\"", names.bytes, name);
}

static void read_settings(kiln_model *model, const kiln_session_options *options) {
  kiln_flags *flags = &model->settings.flags;
  *flags = kiln_flags_read(&model->arena, options->flags);
  kiln_object_cache_open(&model->arena, flags);

  size_t count = options->threads != 0 ? options->threads : (size_t)flags->threads;
  int core_count = kiln_cpu_count();
  if (count == 0 || count == INT64_MAX) count = core_count;
  model->settings.threads =
      (kiln_threads){count < KILN_MAX_THREADS ? (int)count : KILN_MAX_THREADS,
                     (int)kiln_smaller(flags->spin_microseconds, INT_MAX), core_count};
  kiln_target target = *find_target(&model->arena, flags->target_cpu);
  target.thread_count = model->settings.threads.count / kiln_most_replicas(&model->settings);
  model->settings.target = kiln_arena_copy(&model->arena, &target, 1, sizeof target);
}

static kiln_logger logger_of(const loader *load) {
  const char *path = load->source.path;
  return (kiln_logger){load->options.log, load->options.log_context,
                       path == NULL ? NULL : kiln_format(&load->model->arena, "%s", path)};
}

static void drop_foreign_choices(kiln_flags *flags, const kiln_logger *logger) {
  if (*flags->tuned_on == '\0' || flags->contraction_choices.count == 0) return;
  kiln_cpu_name own = kiln_cpu_identify();
  if (strcmp(flags->tuned_on, own.text) == 0) return;
  kiln_write_log(logger, KILN_LOG_WARNING,
                 "--contraction_choices are ignored: they were tuned on %s, and this is %s",
                 flags->tuned_on, own.text);
  flags->contraction_choices.count = 0;
}

/* Copies of names, each once. */
typedef struct name_set {
  kiln_name_list list;
  kiln_map seen;
} name_set;

static void add_name(name_set *set, const char *name) {
  if (name == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "a name in the options is NULL");
  void **slot = kiln_map_name_slot(&set->seen, name);
  if (*slot != NULL) return;
  *slot = set;
  KILN_APPEND(set->seen.arena, &set->list, kiln_format(set->seen.arena, "%s", name));
}

static name_set copy_names(kiln_arena *arena, const char *const *names, size_t count) {
  name_set set = {.seen = {arena}};
  for (size_t i = 0; i < count; i++) {
    add_name(&set, names == NULL ? NULL : names[i]);
  }
  return set;
}

static void complete_request(loader *load) {
  kiln_arena *arena = &load->model->arena;
  const kiln_session_options *options = &load->options;
  load->source.files = load->model->settings.files = kiln_file_set_create(arena);
  load->source.mutable_weights =
      copy_names(arena, options->mutable_weights, options->mutable_weight_count).list;
  name_set outputs = copy_names(arena, options->outputs, options->output_count);
  for (size_t i = 0; i < options->custom_op_count; i++) {
    const kiln_custom_op *op = options->custom_ops == NULL ? NULL : options->custom_ops[i];
    load->source.custom_ops = kiln_add_custom_op(arena, load->source.custom_ops, op);
  }
  for (size_t i = 0; i < options->state_count; i++) {
    const kiln_state *state = options->states == NULL ? &(kiln_state){0} : &options->states[i];
    if (state->input == NULL || state->output == NULL) {
      kiln_raise(KILN_INVALID_ARGUMENT, "state %zu lacks its input or its output", i);
    }
    if (options->output_count > 0) add_name(&outputs, state->output);
  }
  load->source.outputs = outputs.list;
}

static void mark_mutable(kiln_module *module, const char *name) {
  int variable = kiln_module_find_variable(module, name);
  if (variable < 0) {
    variable = kiln_module_find_variable(module, kiln_name_without_suffix(&module->scratch, name));
  }
  if (variable < 0) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the model has no weight \"%s\" to make mutable", name);
  }
  module->variables.items[variable].is_mutable = true;
}

static void mark_mutable_weights(const loader *load) {
  for (int i = 0; i < load->source.mutable_weights.count; i++) {
    mark_mutable(load->module, load->source.mutable_weights.items[i]);
  }
}

static void describe_with_states(loader *load) {
  kiln_model *model = load->model;
  const kiln_session_options *options = &load->options;
  mark_mutable_weights(load);
  kiln_name_list kept = copy_names(&model->arena, options->outputs, options->output_count).list;
  const kiln_type **fresh_types =
      kiln_add_states(load->module, options->states, (int)options->state_count, &kept);
  kiln_describe_module(&model->arena, load->module, fresh_types, &model->interface);
}

/* Later imports find all that they read among the copies, and use the path only in messages. */
static void keep_source(kiln_arena *arena, kiln_import_request *source) {
  if (source->path == NULL) {
    kiln_buffer_release_with(arena, kiln_buffer_retain(source->bytes));
    return;
  }
  source->path = kiln_format(arena, "%s", source->path);
  kiln_file_set_detach(source->files, KILN_COPIES_STAY);
}

static void create_cache(const loader *load) {
  kiln_model *model = load->model;
  kiln_cache_setup setup = {&model->settings, &model->counters, &model->interface, model->deferred};
  kiln_raise_if_error(kiln_compile_cache_create(&setup, &model->cache));
}

static kiln_module *take_module(loader *load) {
  kiln_module *module = load->module;
  load->module = NULL;
  return module;
}

static void load_deferred(loader *load, const kiln_signature *declared) {
  kiln_model *model = load->model;
  kiln_arena *arena = &model->arena;
  const kiln_session_options *options = &load->options;
  keep_source(arena, &load->source);
  model->deferred = KILN_NEW(arena, kiln_deferred_model);
  *model->deferred = (kiln_deferred_model){
      load->source, kiln_copy_signature(arena, declared),
      .kept_outputs = copy_names(arena, options->outputs, options->output_count).list};
  for (size_t i = 0; i < options->state_count; i++) {
    kiln_state state = {kiln_format(arena, "%s", options->states[i].input),
                        kiln_format(arena, "%s", options->states[i].output)};
    KILN_APPEND(arena, &model->deferred->states, state);
  }
  mark_mutable_weights(load);
  kiln_describe_deferred(arena, model->deferred, load->module, &model->interface);
  create_cache(load);
  kiln_write_log(
      &model->settings.logger, KILN_LOG_INFO,
      "the model depends on the rank, shape or value of an input, so runs will compile it");
}

static void load_model(void *context) {
  loader *load = context;
  kiln_model *model = load->model;
  model->settings.logger = logger_of(load);
  read_settings(model, &load->options);
  drop_foreign_choices(&model->settings.flags, &model->settings.logger);
  kiln_cpu_set_float_mode(kiln_cpu_standard_float_mode(model->settings.flags.flush_denormals));
  complete_request(load);
  if (load->module == NULL) {
    kiln_deferral deferral = {0};
    kiln_import_request request = load->source;
    request.deferral = &deferral;
    kiln_raise_if_error(kiln_module_create(kiln_evaluate, &load->module));
    kiln_import(load->module, &request);
    if (load->module->entries.count == 0 && deferral.declared.input_count > 0) {
      load_deferred(load, &deferral.declared);
      return;
    }
  }
  if (load->module->entries.count == 0) kiln_raise(KILN_INVALID_MODEL, "the model has no function");
  describe_with_states(load);
  create_cache(load);
  if (model->settings.flags.async_compilation) {
    kiln_file_set_detach(model->settings.files, KILN_COPIES_ARE_LOAD_ONLY);
  }
  kiln_raise_if_error(kiln_compile_cache_load(model->cache, take_module(load)));
}

static void release_model(kiln_model *model) {
  if (atomic_fetch_sub(&model->references, 1) > 1) return;
  kiln_compile_cache_destroy(model->cache);
  kiln_arena_release(&model->arena);
  free(model);
  kiln_buffer_pool_leave();
}

static kiln_status *open_session(kiln_model *model, kiln_session *original,
                                 kiln_session **out_session) {
  kiln_session *session = calloc(1, sizeof *session);
  if (session == NULL) return kiln_out_of_memory();
  atomic_fetch_add(&model->references, 1);
  session->model = model;
  if (original != NULL) session->next_run_number = kiln_session_run_number(original);
  kiln_status *status = kiln_store_create(&model->interface.state_table, &session->store);
  if (status == NULL) status = kiln_initialize_variables(session, original);
  if (status != NULL) kiln_session_destroy(session);
  *out_session = status == NULL ? session : NULL;
  return status;
}

static kiln_status *create(loader *load, const kiln_session_options *options,
                           kiln_session **out_session) {
  if (out_session == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "out_session is NULL");
  *out_session = NULL;
  KILN_RETURN_IF_ERROR(kiln_read_options(options, &load->options, sizeof load->options));
  kiln_model *model = load->model = calloc(1, sizeof *model);
  if (model == NULL) return kiln_out_of_memory();
  model->references = 1;
  kiln_buffer_pool_join();

  int64_t start = kiln_cpu_nanoseconds();
  uint64_t host_float_mode = kiln_cpu_float_mode();
  kiln_status *status = kiln_attempt(load_model, load);
  model->load_seconds = (double)(kiln_cpu_nanoseconds() - start) / 1e9;
  kiln_cpu_set_float_mode(host_float_mode);
  if (status == NULL) status = kiln_file_set_check(model->settings.files);
  if (status == NULL) status = open_session(model, NULL, out_session);
  if (status == NULL) kiln_file_set_leave(model->settings.files);
  release_model(model);
  return status;
}

static kiln_status *create_from(loader load, const kiln_session_options *options,
                                kiln_session **out_session) {
  kiln_status *status = create(&load, options, out_session);
  kiln_module_destroy(load.module);
  return status;
}

kiln_status *kiln_session_create(const char *path, const kiln_session_options *options,
                                 kiln_session **out_session) {
  if (path == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "the model's path is NULL");
  return create_from((loader){.source.path = path}, options, out_session);
}

kiln_status *kiln_session_create_from_bytes(const void *bytes, size_t byte_count,
                                            const kiln_session_options *options,
                                            kiln_session **out_session) {
  if (bytes == NULL && byte_count > 0) return kiln_error(KILN_INVALID_ARGUMENT, "bytes is NULL");
  kiln_buffer *copy;
  KILN_RETURN_IF_ERROR(kiln_buffer_create(byte_count, &copy));
  if (byte_count > 0) memcpy(copy->data, bytes, byte_count);
  kiln_status *status = create_from((loader){.source.bytes = copy}, options, out_session);
  kiln_buffer_release(copy);
  return status;
}

kiln_status *kiln_session_create_from_module(kiln_module *module,
                                             const kiln_session_options *options,
                                             kiln_session **out_session) {
  return create_from((loader){.module = module}, options, out_session);
}

kiln_status *kiln_session_clone(kiln_session *session, kiln_session **out_session) {
  return open_session(session->model, session, out_session);
}

uint64_t kiln_session_run_number(const kiln_session *session) {
  return atomic_load(&session->next_run_number);
}

void kiln_session_set_run_number(kiln_session *session, uint64_t number) {
  atomic_store(&session->next_run_number, number);
}

void kiln_session_destroy(kiln_session *session) {
  if (session == NULL) return;
  kiln_store_destroy(session->store);
  release_model(session->model);
  free(session);
}

const kiln_signature *kiln_session_signature(const kiln_session *session, size_t index) {
  const kiln_interface *interface = &session->model->interface;
  return index < (size_t)interface->signatures.count ? &interface->signatures.items[index] : NULL;
}
