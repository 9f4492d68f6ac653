/* kiln_compile: a session for each target, and one file from them all. */
#include "runtime/api/create.h"
#include "runtime/session/compiled_model.h"

typedef struct compilation {
  const char *model_path;
  const kiln_session_options *options;
  const kiln_array *inputs;
  size_t input_count;
  const char *output_path;
  kiln_arena arena;
} compilation;

static void destroy_session(void *session) {
  kiln_session_destroy(session);
}

/* Flags can keep contractions out of clusters, where a session would give them to oneDNN. */
static void warn_of_slow_contractions(const kiln_model *model, const kiln_tier *tier) {
  int count = 0;
  for (int i = 0; i < tier->summary.outside_ops.count; i++) {
    count += kiln_op_has(tier->summary.outside_ops.items[i].op, KILN_CONTRACTION);
  }
  if (count == 0) return;
  kiln_write_log(&model->settings.logger, KILN_LOG_WARNING,
                 "%d contractions are in no cluster and will run in plain C, since a compiled file "
                 "cannot use oneDNN",
                 count);
}

static kiln_compiled_model compile_session(const compilation *job, kiln_session *session) {
  const kiln_model *model = session->model;
  if (kiln_file_set_has(model->settings.files, job->output_path)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "%s is one of the model's own files", job->output_path);
  }
  if (model->is_specialized && job->input_count == 0) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "the model depends on the rank, shape or value of an input, so it is compiled for "
               "one set of inputs; `kiln compile` takes them from --input, --shape or --dim");
  }
  const kiln_executable *executable;
  kiln_raise_if_error(kiln_session_acquire(session, job->inputs, job->input_count, &executable));
  kiln_compiled_model compiled = kiln_compiled_model_of(model, executable);
  warn_of_slow_contractions(model, compiled.tier);
  if (model->is_specialized) {
    kiln_write_log(&model->settings.logger, KILN_LOG_WARNING,
                   "the model depends on the rank, shape or value of an input, so its %s code "
                   "serves only inputs like those given",
                   compiled.target_name);
  }
  return compiled;
}

static void compile_all(void *context) {
  compilation *job = context;
  KILN_LIST(kiln_compiled_model) models = {0};
  for (;;) {
    kiln_session *session;
    kiln_raise_if_error(
        kiln_session_create_for_file(job->model_path, job->options, models.count, &session));
    kiln_arena_defer(&job->arena, destroy_session, session);
    KILN_APPEND(&job->arena, &models, compile_session(job, session));
    if (models.count == session->model->settings.flags.target_cpu.count) break;
  }
  kiln_piece_list pieces = kiln_encode_models(&job->arena, models.items, models.count);
  kiln_raise_if_error(kiln_save_file(job->output_path, pieces.items, pieces.count));
}

kiln_status *kiln_compile(const char *model_path, const kiln_session_options *options,
                          const kiln_array *inputs, size_t input_count, const char *output_path) {
  if (model_path == NULL || output_path == NULL) {
    return kiln_error(KILN_INVALID_ARGUMENT, "a path is NULL");
  }
  if (inputs == NULL && input_count > 0) return kiln_error(KILN_INVALID_ARGUMENT, "inputs is NULL");
  compilation job = {model_path, options, inputs, input_count, output_path};
  kiln_status *status = kiln_attempt(compile_all, &job);
  kiln_arena_release(&job.arena);
  return status;
}
