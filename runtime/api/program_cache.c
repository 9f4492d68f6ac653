#include "runtime/api/program_cache.h"

#include "import/import.h"
#include "runtime/jit/disk_cache.h"
#include "runtime/session/compiled_model.h"

bool kiln_caches_programs(const kiln_flags *flags, const kiln_session_options *options) {
  bool watches_compiler = *flags->dump_to != '\0' || flags->perf_map || flags->verify_ir;
  return *flags->persistent_cache_directory != '\0' && !watches_compiler &&
         options->custom_op_count == 0;
}

/* Keys */

static void digest_names(kiln_digest *key, const kiln_name_list *names) {
  kiln_digest_number(key, names->count);
  for (int i = 0; i < names->count; i++) {
    kiln_digest_text(key, names->items[i]);
  }
}

static void digest_settings(kiln_digest *key, const kiln_settings *settings) {
  for (int i = 0; i < KILN_FLAG_COUNT; i++) {
    if (kiln_flag_shapes_programs(i)) kiln_digest_text(key, settings->flags.texts.items[i]);
  }
  kiln_digest_text(key, kiln_cpu_identify().text);
  kiln_digest_text(key, settings->flags.target_cpu.items[0]);
  kiln_digest_number(key, settings->target->level1_bytes);
  kiln_digest_number(key, settings->target->level2_bytes);
  kiln_digest_number(key, settings->threads.count);
}

static void digest_options(kiln_digest *key, const kiln_session_options *options,
                           const kiln_import_request *source) {
  digest_names(key, &source->outputs);
  digest_names(key, &source->mutable_weights);
  for (size_t i = 0; i < options->output_count; i++) {
    kiln_digest_text(key, options->outputs[i]);
  }
  for (size_t i = 0; i < options->state_count; i++) {
    kiln_digest_text(key, options->states[i].input);
    kiln_digest_text(key, options->states[i].output);
  }
  kiln_digest_number(key, (int64_t)options->state_count);
}

kiln_program_entry kiln_program_entry_of(kiln_model *model, const kiln_session_options *options,
                                         const kiln_import_request *source,
                                         const kiln_digest *identity) {
  kiln_digest key = kiln_cache_key_start();
  digest_settings(&key, &model->settings);
  digest_options(&key, options, source);
  if (identity != NULL) {
    kiln_digest_bytes(&key, identity, sizeof *identity);
  } else {
    kiln_digest_file(&key, kiln_open_model_file(&model->arena, source, KILN_MODEL_FILE_NAME));
  }
  return (kiln_program_entry){model, source, key};
}

typedef struct visit {
  const kiln_program_entry *entry;
  kiln_arena *arena;
  kiln_compiled_model compiled; /* Without a tier after a miss. */
  kiln_status *cache_failure;
} visit;

/* Each of the names ends with a NUL. Their order varies between loads, so the files' digests are
   summed. Raises if a file cannot be opened. */
static kiln_digest complete_key(const visit *state, kiln_piece names) {
  kiln_digest key = state->entry->key;
  const char *text = names.data;
  for (size_t start = 0; start < names.bytes; start += strlen(text + start) + 1) {
    if (strcmp(text + start, KILN_MODEL_FILE_NAME) == 0) continue;
    kiln_digest file = {0};
    kiln_digest_text(&file, text + start);
    kiln_digest_file(&file, kiln_open_model_file(state->arena, state->entry->source, text + start));
    key = (kiln_digest){key.low + file.low, key.high + file.high};
  }
  return key;
}

static void warn(const kiln_model *model, kiln_status *failure) {
  if (failure == NULL) return;
  kiln_write_log(&model->settings.logger, KILN_LOG_WARNING,
                 "the persistent cache failed for the program: %s", kiln_status_message(failure));
  kiln_status_destroy(failure);
}

/* Loading */

static kiln_buffer *read_entry(visit *state, kiln_digest key, kiln_entry_kind kind) {
  kiln_buffer *content;
  state->cache_failure =
      kiln_cache_load_entry(&state->entry->model->settings.flags, key, kind, &content);
  if (content != NULL) kiln_buffer_release_with(state->arena, content);
  return content;
}

static void find_program(void *context) {
  visit *state = context;
  const kiln_buffer *names = read_entry(state, state->entry->key, KILN_ENTRY_FILE_NAMES);
  if (names == NULL) return;
  kiln_digest key = complete_key(state, (kiln_piece){names->data, names->bytes});
  kiln_buffer *file = read_entry(state, key, KILN_ENTRY_PROGRAM);
  if (file != NULL) state->compiled = kiln_decode_model(state->arena, file, kiln_cpu_features());
}

bool kiln_load_cached_program(const kiln_program_entry *entry) {
  kiln_model *model = entry->model;
  visit state = {entry, kiln_arena_within(&model->arena)};
  /* If one of the model's files is gone, the import that follows will say so. */
  kiln_status_destroy(kiln_attempt(find_program, &state));
  warn(model, state.cache_failure);
  if (state.compiled.tier == NULL) {
    kiln_arena_release(state.arena);
    return false;
  }
  kiln_adopt_compiled_model(model, &state.compiled);
  model->counters.cache_loads = state.compiled.tier->kernel_count;
  kiln_write_log(&model->settings.logger, KILN_LOG_INFO,
                 "the program comes from the persistent cache");
  return true;
}

/* Storing */

static void write_entries(void *context) {
  visit *state = context;
  const kiln_settings *settings = &state->entry->model->settings;
  kiln_text text = kiln_file_set_names(state->arena, settings->files);
  kiln_piece names = {text.bytes, text.length};
  kiln_digest key = complete_key(state, names);
  kiln_piece_list pieces = kiln_encode_models(state->arena, &state->compiled, 1);
  kiln_raise_if_error(kiln_file_set_check(settings->files));
  kiln_raise_if_error(kiln_cache_store_entry(&settings->flags, key, KILN_ENTRY_PROGRAM,
                                             pieces.items, pieces.count));
  kiln_raise_if_error(kiln_cache_store_entry(&settings->flags, state->entry->key,
                                             KILN_ENTRY_FILE_NAMES, &names, 1));
}

void kiln_store_program(const kiln_program_entry *entry) {
  const kiln_model *model = entry->model;
  const kiln_flags *flags = &model->settings.flags;
  if (flags->persistent_cache_read_only || flags->async_compilation) return;
  const kiln_executable *executable = model->supplier->latest(model->supplier);
  kiln_arena arena = {0};
  visit state = {entry, &arena, kiln_compiled_model_of(model, executable)};
  const kiln_tier *tier = state.compiled.tier;
  if (!tier->falls_back && tier->summary.onednn_ops.count == 0) {
    warn(model, kiln_attempt(write_entries, &state));
    kiln_cache_trim(flags);
  }
  kiln_arena_release(&arena);
  model->supplier->release(model->supplier, executable);
}
