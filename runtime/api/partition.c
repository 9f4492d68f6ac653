/* The public partition: a survey of a host's model, its groups, and a session for each. */
#include "kiln/partition.h"

#include <stdlib.h>

#include "base/system/cpu.h"
#include "import/onnx/part.h"
#include "kernels/kernels.h"
#include "runtime/api/create.h"
#include "runtime/api/partition_groups.h"

struct kiln_partition {
  kiln_module *module; /* The survey's. Its arena holds all of the below. */
  kiln_session_options options;
  kiln_flags flags;
  kiln_digest identity; /* Of the files, if the persistent cache is on. */
  kiln_map files;       /* Of buffers, by name. */
  onnx_survey survey;
  kiln_found_group_list groups;
};

/* Importers fold constants, whose values must not depend on the host's mode. */
static kiln_status *attempt_import(const kiln_partition *partition, void (*body)(void *context),
                                   void *context) {
  uint64_t host_float_mode = kiln_cpu_float_mode();
  kiln_cpu_set_float_mode(kiln_cpu_standard_float_mode(partition->flags.flush_denormals));
  kiln_status *status = kiln_attempt(body, context);
  kiln_cpu_set_float_mode(host_float_mode);
  return status;
}

/* A background compilation reads weights after the host has taken them back, so it gets copies. */
static kiln_buffer *open_file(kiln_partition *partition, const kiln_file *file) {
  if (file->bytes == NULL && file->byte_count > 0) {
    kiln_raise(KILN_INVALID_ARGUMENT, "a file's bytes are NULL");
  }
  kiln_buffer *buffer;
  if (partition->flags.async_compilation || file->byte_count == 0) {
    kiln_raise_if_error(kiln_buffer_create(file->byte_count, &buffer));
    if (file->byte_count > 0) memcpy(buffer->data, file->bytes, file->byte_count);
  } else {
    kiln_raise_if_error(kiln_buffer_borrow(file->bytes, file->byte_count, &buffer));
  }
  kiln_buffer_release_with(&partition->module->arena, buffer);
  return buffer;
}

typedef struct creation {
  kiln_partition *partition;
  const kiln_file *files;
  size_t file_count;
} creation;

static kiln_digest identify(const kiln_file *files, size_t count) {
  kiln_digest identity = {0};
  for (size_t i = 0; i < count; i++) {
    if (i > 0) kiln_digest_text(&identity, files[i].name);
    kiln_digest_bytes(&identity, files[i].bytes, files[i].byte_count);
  }
  return identity;
}

static bool has_cache(const kiln_partition *partition) {
  return *partition->flags.persistent_cache_directory != '\0';
}

static void divide_model(void *context) {
  const creation *call = context;
  kiln_partition *partition = call->partition;
  kiln_arena *arena = &partition->module->arena;
  partition->flags = kiln_flags_read(arena, partition->options.flags);
  partition->files.arena = arena;
  for (size_t i = 1; i < call->file_count; i++) {
    const kiln_file *file = &call->files[i];
    if (file->name == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "file %zu has no name", i);
    *kiln_map_name_slot(&partition->files, file->name) = open_file(partition, file);
  }
  kiln_buffer *model = open_file(partition, &call->files[0]);
  if (has_cache(partition)) partition->identity = identify(call->files, call->file_count);
  partition->survey = onnx_survey_model(partition->module, model, &partition->files);
  partition->groups = kiln_find_groups(arena, &partition->survey, &partition->flags);
}

static kiln_status *fill(creation *call, const kiln_session_options *given) {
  kiln_partition *partition = call->partition;
  kiln_session_options *options = &partition->options;
  KILN_RETURN_IF_ERROR(kiln_read_options(given, options, sizeof *options));
  options->struct_size = sizeof *options;
  if (options->output_count > 0 || options->state_count > 0 || options->mutable_weight_count > 0 ||
      options->custom_op_count > 0) {
    return kiln_error(
        KILN_INVALID_ARGUMENT,
        "a partition's options cannot name outputs, states, mutable weights or custom ops");
  }
  KILN_RETURN_IF_ERROR(kiln_module_create(kiln_evaluate, &partition->module));
  return attempt_import(partition, divide_model, call);
}

kiln_status *kiln_partition_create(const kiln_file *files, size_t file_count,
                                   const kiln_session_options *options,
                                   kiln_partition **out_partition) {
  if (out_partition == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "out_partition is NULL");
  *out_partition = NULL;
  if (files == NULL || file_count == 0) {
    return kiln_error(KILN_INVALID_ARGUMENT, "a partition needs at least the model's file");
  }
  kiln_partition *partition = calloc(1, sizeof *partition);
  if (partition == NULL) return kiln_out_of_memory();
  kiln_status *status = fill(&(creation){partition, files, file_count}, options);
  if (status != NULL) kiln_partition_destroy(partition);
  *out_partition = status == NULL ? partition : NULL;
  return status;
}

void kiln_partition_destroy(kiln_partition *partition) {
  if (partition == NULL) return;
  kiln_module_destroy(partition->module);
  free(partition);
}

const kiln_group *kiln_partition_group(const kiln_partition *partition, size_t index) {
  if (partition == NULL || index >= (size_t)partition->groups.count) return NULL;
  return &partition->groups.items[index].group;
}

const kiln_refusal *kiln_partition_refusal(const kiln_partition *partition, size_t node) {
  if (partition == NULL || node >= (size_t)partition->survey.node_count) return NULL;
  const kiln_refusal *refusal = &partition->survey.nodes[node].refusal;
  return refusal->reason != NULL ? refusal : NULL;
}

typedef struct group_import {
  const onnx_survey *survey;
  const kiln_found_group *found;
} group_import;

static void import_group(void *context, kiln_module **out_module) {
  const group_import *call = context;
  kiln_raise_if_error(kiln_module_create(kiln_evaluate, out_module));
  onnx_import_part(*out_module, call->survey, &call->found->group, call->found->outputs);
}

kiln_status *kiln_session_create_from_group(kiln_partition *partition, size_t index,
                                            kiln_session **out_session) {
  if (out_session == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "out_session is NULL");
  *out_session = NULL;
  if (kiln_partition_group(partition, index) == NULL) {
    return kiln_error(KILN_INVALID_ARGUMENT, "the partition has no group %zu", index);
  }
  group_import call = {&partition->survey, &partition->groups.items[index]};
  kiln_digest identity = partition->identity;
  kiln_digest_number(&identity, (int64_t)index);
  kiln_module_source source = {import_group, &call, has_cache(partition) ? &identity : NULL};
  return kiln_session_create_from_source(source, &partition->options, out_session);
}
