/* The writer's memory, files and failure. */
#include "hosts/onnxruntime/writer.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct allocation {
  struct allocation *next;
  alignas(max_align_t) char bytes[];
} allocation;

void release_writer(writer *state) {
  while (state->allocations != NULL) {
    allocation *next = state->allocations->next;
    free(state->allocations);
    state->allocations = next;
  }
  free(state->files);
  free(state->out.bytes);
}

bool succeeds(writer *state, OrtStatus *status) {
  if (state->failure == NULL) {
    state->failure = status;
  } else {
    state->api->ReleaseStatus(status);
  }
  return state->failure == NULL;
}

void *allocate(writer *state, size_t count, size_t item_bytes) {
  allocation *fresh = calloc(1, sizeof *fresh + count * item_bytes);
  if (fresh == NULL) {
    succeeds(state, host_out_of_memory(state->api));
    return NULL;
  }
  fresh->next = state->allocations;
  state->allocations = fresh;
  return fresh->bytes;
}

static bool make_room_for_file(writer *state) {
  if (state->file_count < state->file_capacity) return true;
  size_t capacity = 2 * (state->file_count + 1);
  kiln_file *grown = reallocarray(state->files, capacity, sizeof *grown);
  if (grown == NULL) return succeeds(state, host_out_of_memory(state->api));
  state->files = grown;
  state->file_capacity = capacity;
  return true;
}

/* Sibling subgraphs may use one name for different weights, so files go by number. */
const char *add_file(writer *state, const void *bytes, size_t byte_count) {
  enum { NAME_BYTES = sizeof "18446744073709551615" };
  char *name = allocate(state, NAME_BYTES, 1);
  if (name == NULL || !make_room_for_file(state)) return NULL;
  snprintf(name, NAME_BYTES, "%zu", state->file_count);
  state->files[state->file_count++] = (kiln_file){name, bytes, byte_count};
  return name;
}
