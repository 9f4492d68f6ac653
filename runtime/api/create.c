#include "runtime/api/create.h"

#include "graph/passes/states.h"
#include "import/import.h"
#include "import/onnx/custom.h"
#include "runtime/api/program_cache.h"
#include "runtime/compile/describe_model.h"
#include "runtime/compile/signature_cache.h"
#include "runtime/jit/disk_cache.h"
#include "runtime/jit/listing.h"
#include "runtime/session/replicas.h"
#include "runtime/state/port_names.h"

const onnx_custom_ops *kiln_add_custom_op(kiln_arena *arena, const onnx_custom_ops *earlier,
                                          const kiln_custom_op *op) {
  kiln_custom_op known;
  kiln_raise_if_error(kiln_read_options(op, &known, sizeof known));
  return onnx_add_custom_op(arena, earlier, &known);
}

typedef struct loader {
  kiln_model *model;
  kiln_session_options options;
  kiln_import_request source;
  const void *callers_bytes;
  kiln_module_source module_source; /* Zeroed if `source` has the model. */
  bool is_for_file;
  int target_position;
  kiln_module *module; /* Until something else owns it. */
} loader;

/* Settings */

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

static void choose_target(const loader *load) {
  kiln_arena *arena = &load->model->arena;
  kiln_settings *settings = &load->model->settings;
  const kiln_flag_list *names = &settings->flags.target_cpu;
  if (names->count == 0 || (names->count > 1 && !load->is_for_file)) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "--target_cpu: expected one description, or several for `kiln compile`");
  }
  kiln_target target = *find_target(arena, names->items[load->target_position]);
  target.thread_count = settings->threads.count / kiln_most_replicas(settings);
  settings->target = kiln_arena_copy(arena, &target, 1, sizeof target);
  /* A file names its target, so even the host's code must keep to that name's features. */
  if (load->is_for_file) settings->processor = kiln_target_named(target.name);
}

/* A file's choices are for its first target, which may well be another machine. */
static void drop_foreign_choices(const loader *load) {
  kiln_settings *settings = &load->model->settings;
  kiln_flags *flags = &settings->flags;
  if (load->target_position > 0) flags->contraction_choices.count = 0;
  if (*flags->tuned_on == '\0' || flags->contraction_choices.count == 0) return;
  if (load->is_for_file && strcmp(flags->target_cpu.items[0], "host") != 0) return;
  kiln_cpu_name own = kiln_cpu_identify();
  if (strcmp(flags->tuned_on, own.text) == 0) return;
  kiln_write_log(&settings->logger, KILN_LOG_WARNING,
                 "--contraction_choices are ignored: they were tuned on %s, and this is %s",
                 flags->tuned_on, own.text);
  flags->contraction_choices.count = 0;
}

static void complete_settings(const loader *load) {
  kiln_flags *flags = &load->model->settings.flags;
  kiln_cache_open(&load->model->arena, flags);
  choose_target(load);
  drop_foreign_choices(load);
  if (!load->is_for_file) return;
  flags->enable_lazy_compilation = false;
  flags->async_compilation = false;
  flags->always_defer_compilation = false;
}

/* Importing */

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
  load->source.files = load->model->settings.files;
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

static void create_cache(kiln_model *model, const kiln_deferred_model *deferred) {
  kiln_cache_setup setup = {&model->settings, &model->counters, &model->interface, deferred};
  model->supplier = kiln_compile_cache_create(&model->arena, &setup);
  model->is_specialized = deferred != NULL;
  if (deferred != NULL) model->second_supplier = model->supplier;
}

/* Only ONNX has inputs with defaults, and sizes whose names are mere hints. */
static bool may_import_again(const loader *load) {
  const kiln_model *model = load->model;
  return load->module_source.import == NULL && model->interface.metadata != NULL &&
         !model->is_specialized && !load->is_for_file && load->options.state_count == 0;
}

/* Few runs need a second import, so only a small model is worth a copy. A larger one is read from
   its files again, or from the caller's bytes. */
static void add_second_supplier(loader *load) {
  enum { MAX_KEPT_BYTES = 4 << 20 };
  kiln_model *model = load->model;
  kiln_import_request source = load->source;
  source.vocabulary = &model->interface.vocabulary;
  size_t bytes = source.path == NULL ? source.bytes->bytes : kiln_file_set_bytes(source.files);
  const void *lent = load->options.keeps_bytes ? load->callers_bytes : NULL;
  if (bytes <= MAX_KEPT_BYTES && lent == NULL) {
    keep_source(&model->arena, &source);
  } else {
    source.path = kiln_copy_string(&model->arena, source.path);
    source.bytes = NULL;
  }
  kiln_deferred_model *deferred = KILN_NEW(&model->arena, kiln_deferred_model);
  *deferred =
      (kiln_deferred_model){source, model->interface.signatures.items[0], .is_second_import = true,
                            .lent_bytes = lent, .lent_byte_count = bytes};
  kiln_cache_setup setup = {&model->settings, &model->counters, &model->interface, deferred};
  model->second_supplier = kiln_compile_cache_create(&model->arena, &setup);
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
  kiln_deferred_model *deferred = KILN_NEW(arena, kiln_deferred_model);
  *deferred = (kiln_deferred_model){
      load->source, kiln_copy_signature(arena, declared),
      .kept_outputs = copy_names(arena, options->outputs, options->output_count).list};
  for (size_t i = 0; i < options->state_count; i++) {
    kiln_state state = {kiln_format(arena, "%s", options->states[i].input),
                        kiln_format(arena, "%s", options->states[i].output)};
    KILN_APPEND(arena, &deferred->states, state);
  }
  mark_mutable_weights(load);
  kiln_describe_deferred(arena, deferred, load->module, &model->interface);
  create_cache(model, deferred);
  kiln_write_log(
      &model->settings.logger, KILN_LOG_INFO,
      "the model depends on the rank, shape or value of an input, so runs will compile it");
}

static void import_module(loader *load, kiln_deferral *deferral) {
  if (load->module_source.import != NULL) {
    load->module_source.import(load->module_source.context, &load->module);
    return;
  }
  kiln_vocabulary *vocabulary = load->source.vocabulary = &load->model->interface.vocabulary;
  vocabulary->arena = &load->model->arena;
  kiln_import_request request = load->source;
  request.deferral = deferral;
  request.metadata = (kiln_metadata_request){&load->model->arena, &load->model->interface.metadata};
  kiln_raise_if_error(kiln_module_create(kiln_evaluate, &load->module));
  kiln_import(load->module, &request);
  kiln_seal_vocabulary(vocabulary);
}

static void import_and_compile(loader *load) {
  kiln_model *model = load->model;
  kiln_deferral deferral = {0};
  import_module(load, &deferral);
  if (load->module->entries.count == 0 && deferral.declared.input_count > 0) {
    load_deferred(load, &deferral.declared);
    return;
  }
  if (load->module->entries.count == 0) kiln_raise(KILN_INVALID_MODEL, "the model has no function");
  describe_with_states(load);
  create_cache(model, NULL);
  if (may_import_again(load)) add_second_supplier(load);
  if (model->settings.flags.async_compilation) {
    kiln_file_set_detach(model->settings.files, KILN_COPIES_ARE_LOAD_ONLY);
  }
  kiln_raise_if_error(kiln_compile_cache_load(model->supplier, take_module(load)));
}

static bool uses_program_cache(const loader *load) {
  bool has_identity = load->module_source.import == NULL || load->module_source.identity != NULL;
  return has_identity && !load->is_for_file &&
         kiln_caches_programs(&load->model->settings.flags, &load->options);
}

static void load_model(void *context, kiln_model *model, const kiln_session_options *options) {
  loader *load = context;
  load->model = model;
  load->options = *options;
  model->list_kernel = kiln_list_kernel;
  complete_settings(load);
  complete_request(load);
  if (!uses_program_cache(load)) {
    import_and_compile(load);
    return;
  }
  kiln_program_entry entry =
      kiln_program_entry_of(model, options, &load->source, load->module_source.identity);
  if (kiln_load_cached_program(&entry)) {
    if (may_import_again(load)) add_second_supplier(load);
    return;
  }
  import_and_compile(load);
  if (!model->is_specialized) kiln_store_program(&entry);
}

static kiln_status *create_from(loader load, const kiln_session_options *options,
                                kiln_session **out_session) {
  kiln_model_loader hooks = {load.source.path, load_model, &load};
  kiln_status *status = kiln_session_open(hooks, options, out_session);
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
  kiln_status *status =
      create_from((loader){.source.bytes = copy, .callers_bytes = bytes}, options, out_session);
  kiln_buffer_release(copy);
  return status;
}

kiln_status *kiln_session_create_from_source(kiln_module_source source,
                                             const kiln_session_options *options,
                                             kiln_session **out_session) {
  return create_from((loader){.module_source = source}, options, out_session);
}

kiln_status *kiln_session_create_for_file(const char *path, const kiln_session_options *options,
                                          int position, kiln_session **out_session) {
  loader load = {.source.path = path, .is_for_file = true, .target_position = position};
  return create_from(load, options, out_session);
}
