/* kiln_session_load_compiled. */
#include "runtime/session/compiled_model.h"

typedef struct loading {
  const char *path;
  kiln_model *model;
  kiln_buffer *file;
  kiln_compiled_model compiled;
} loading;

static void decode(void *context) {
  loading *load = context;
  load->compiled = kiln_decode_model(&load->model->arena, load->file, kiln_cpu_features());
}

static void decode_or_advise(loading *load) {
  kiln_status *failure = kiln_attempt(decode, load);
  if (failure == NULL) return;
  if (kiln_status_code(failure) == KILN_OUT_OF_MEMORY) kiln_raise_status(failure);
  kiln_status_destroy_with(&load->model->arena, failure);
  kiln_raise(kiln_status_code(failure),
             "cannot load %s: %s; build it with `kiln compile MODEL --target_cpu=%s -o FILE`",
             load->path, kiln_status_message(failure), kiln_target_of_host()->name);
}

static void warn_if_differs(const kiln_settings *settings, int position, const char *compiled) {
  const char *given = settings->flags.texts.items[position];
  if (!settings->flags.is_given[position] || strcmp(given, compiled) == 0) return;
  kiln_write_log(&settings->logger, KILN_LOG_WARNING,
                 "--%s=%s has no effect on a compiled file; give it to `kiln compile`",
                 kiln_flag_at(position)->name, given);
}

static void adopt_flags(kiln_model *model, const kiln_compiled_model *compiled) {
  warn_if_differs(&model->settings, KILN_FLAG_POSITION_target_cpu, compiled->target_name);
  for (int i = 0; i < KILN_FLAG_COUNT; i++) {
    if (!kiln_flag_shapes_programs(i)) continue;
    warn_if_differs(&model->settings, i, compiled->flags.items[i]);
    kiln_flags_set(&model->arena, i, compiled->flags.items[i], &model->settings.flags);
  }
}

static void load_file(void *context, kiln_model *model, const kiln_session_options *options) {
  if (options->output_count > 0 || options->state_count > 0 || options->mutable_weight_count > 0 ||
      options->custom_op_count > 0) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "a compiled file takes no outputs, states, mutable weights or custom ops as it "
               "loads; give the first three to `kiln compile`");
  }
  loading *load = context;
  load->model = model;
  kiln_raise_if_error(kiln_buffer_map_file(load->path, &load->file));
  kiln_buffer_release_with(&model->arena, load->file);
  decode_or_advise(load);
  adopt_flags(model, &load->compiled);
  kiln_adopt_compiled_model(model, &load->compiled);
  kiln_write_log(&model->settings.logger, KILN_LOG_INFO, "loaded the code for %s",
                 load->compiled.target_name);
}

kiln_status *kiln_session_load_compiled(const char *path, const kiln_session_options *options,
                                        kiln_session **out_session) {
  if (path == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "the file's path is NULL");
  return kiln_session_open((kiln_model_loader){path, load_file, &(loading){path}}, options,
                           out_session);
}
