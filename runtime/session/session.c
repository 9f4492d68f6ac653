#include "runtime/session/session.h"

#include <limits.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/system/cpu.h"
#include "runtime/memory/buffer_pool.h"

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

/* Loading */

typedef struct loading {
  kiln_model_loader loader;
  kiln_session_options options;
  kiln_model *model;
} loading;

static kiln_threads choose_threads(const kiln_flags *flags, const kiln_session_options *options) {
  size_t count = options->threads != 0 ? options->threads : (size_t)flags->threads;
  int core_count = kiln_cpu_count();
  if (count == 0 || count == INT64_MAX) count = core_count;
  return (kiln_threads){count < KILN_MAX_THREADS ? (int)count : KILN_MAX_THREADS,
                        (int)kiln_smaller(flags->spin_microseconds, INT_MAX), core_count};
}

static void load_model(void *context) {
  loading *load = context;
  kiln_arena *arena = &load->model->arena;
  kiln_settings *settings = &load->model->settings;
  const char *path = load->loader.path;
  settings->logger = (kiln_logger){load->options.log, load->options.log_context,
                                   path == NULL ? NULL : kiln_format(arena, "%s", path)};
  settings->flags = kiln_flags_read(arena, load->options.flags);
  settings->threads = choose_threads(&settings->flags, &load->options);
  settings->target = settings->processor = kiln_target_of_host();
  settings->files = kiln_file_set_create(arena);
  kiln_cpu_set_float_mode(kiln_cpu_standard_float_mode(settings->flags.flush_denormals));
  load->loader.load(load->loader.context, load->model, &load->options);
}

static void release_model(kiln_model *model) {
  if (atomic_fetch_sub(&model->references, 1) > 1) return;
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

kiln_status *kiln_session_open(kiln_model_loader loader, const kiln_session_options *options,
                               kiln_session **out_session) {
  if (out_session == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "out_session is NULL");
  *out_session = NULL;
  loading load = {loader};
  KILN_RETURN_IF_ERROR(kiln_read_options(options, &load.options, sizeof load.options));
  kiln_model *model = load.model = calloc(1, sizeof *model);
  if (model == NULL) return kiln_out_of_memory();
  model->references = 1;
  kiln_buffer_pool_join();

  int64_t start = kiln_cpu_nanoseconds();
  uint64_t host_float_mode = kiln_cpu_float_mode();
  kiln_status *status = kiln_attempt(load_model, &load);
  model->load_seconds = (double)(kiln_cpu_nanoseconds() - start) / 1e9;
  kiln_cpu_set_float_mode(host_float_mode);
  if (status == NULL) status = kiln_file_set_check(model->settings.files);
  if (status == NULL) status = open_session(model, NULL, out_session);
  if (status == NULL) kiln_file_set_leave(model->settings.files);
  release_model(model);
  return status;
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

const kiln_metadata *kiln_session_metadata(const kiln_session *session) {
  static const kiln_metadata empty = {"", "", "", "", ""};
  const kiln_metadata *metadata = session->model->interface.metadata;
  return metadata != NULL ? metadata : &empty;
}
