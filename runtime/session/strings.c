#include "runtime/session/strings.h"

#include <string.h>

#include "runtime/memory/array.h"
#include "runtime/memory/buffer_pool.h"

/* Inputs */

typedef struct encoding {
  kiln_vocabulary *vocabulary;
  const kiln_array *inputs;
  size_t count;
} encoding;

static uint64_t encode_text(kiln_vocabulary *vocabulary, const char *text) {
  if (text == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "a string of an input is NULL");
  return kiln_add_word(vocabulary, text, strlen(text));
}

static void encode_inputs(void *context) {
  encoding *job = context;
  kiln_arena *arena = job->vocabulary->arena;
  kiln_array *inputs = kiln_arena_copy(arena, job->inputs, job->count, sizeof *inputs);
  for (size_t i = 0; i < job->count; i++) {
    if (inputs[i].dtype != KILN_STRING) continue;
    kiln_tensor given;
    kiln_raise_if_error(kiln_error_in(kiln_array_view(&inputs[i], &given), "input %zu", i));
    int64_t count = kiln_tensor_count(&given);
    uint64_t *fingerprints = KILN_NEW_ARRAY(arena, uint64_t, count);
    for (int64_t j = 0; j < count; j++) {
      fingerprints[j] = encode_text(job->vocabulary, ((const char *const *)given.data)[j]);
    }
    inputs[i].data = fingerprints;
  }
  job->inputs = inputs;
}

kiln_status *kiln_encode_strings(kiln_vocabulary *vocabulary, const kiln_array **inputs,
                                 size_t count) {
  bool has_strings = false;
  for (size_t i = 0; i < count; i++) {
    has_strings |= (*inputs)[i].dtype == KILN_STRING;
  }
  if (!has_strings) return NULL;
  encoding job = {vocabulary, *inputs, count};
  kiln_status *status = kiln_attempt(encode_inputs, &job);
  *inputs = job.inputs;
  return status;
}

/* Outputs */

/* One buffer holds the pointers, and then the texts. */
kiln_status *kiln_decode_strings(const kiln_vocabulary *vocabulary, kiln_array **output) {
  if ((*output)->dtype != KILN_STRING) return NULL;
  kiln_tensor tensor;
  KILN_RETURN_IF_ERROR(kiln_array_view(*output, &tensor));
  const uint64_t *fingerprints = tensor.data;
  int64_t count = kiln_tensor_count(&tensor);
  size_t bytes = kiln_tensor_bytes(&tensor);
  for (int64_t i = 0; i < count; i++) {
    const char *text = kiln_find_text(vocabulary, fingerprints[i]);
    if (text == NULL) return kiln_error(KILN_INTERNAL, "an output has a string with no text");
    bytes += strlen(text) + 1;
  }
  KILN_RETURN_IF_ERROR(kiln_buffer_pool_take(bytes, &tensor.buffer));
  tensor.data = tensor.buffer->data;
  char *end = tensor.buffer->data + kiln_tensor_bytes(&tensor);
  for (int64_t i = 0; i < count; i++) {
    ((char **)tensor.data)[i] = end;
    end = stpcpy(end, kiln_find_text(vocabulary, fingerprints[i])) + 1;
  }
  kiln_array *decoded = NULL;
  KILN_RETURN_IF_ERROR(kiln_array_adopt((*output)->name, &tensor, &decoded));
  kiln_array_destroy(*output);
  *output = decoded;
  return NULL;
}
