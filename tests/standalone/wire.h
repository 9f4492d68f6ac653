/* A run's request is one byte and then its inputs, and the answer is its outputs. An array is its
   type, rank and sizes as 64-bit numbers, and then its data. A broken stream ends the program. */
#ifndef KILN_TESTS_STANDALONE_WIRE_H
#define KILN_TESTS_STANDALONE_WIRE_H

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUN_REQUEST = 'r' };

static inline size_t data_bytes(const kiln_array *array) {
  size_t bytes = kiln_dtype_bytes(array->dtype);
  for (int axis = 0; axis < array->rank; axis++) {
    bytes *= array->shape[axis];
  }
  return bytes;
}

static inline void send_bytes(FILE *stream, const void *data, size_t bytes) {
  if (bytes > 0 && fwrite(data, 1, bytes, stream) != bytes) exit(EXIT_FAILURE);
}

static inline void send_array(FILE *stream, const kiln_array *array) {
  int64_t type[] = {array->dtype, array->rank};
  send_bytes(stream, type, sizeof type);
  send_bytes(stream, array->shape, array->rank * sizeof *array->shape);
  send_bytes(stream, array->data, data_bytes(array));
}

static inline void *receive_bytes(FILE *stream, size_t bytes) {
  void *data = malloc(bytes + 1);
  if (data == NULL || fread(data, 1, bytes, stream) != bytes) exit(EXIT_FAILURE);
  return data;
}

static inline kiln_array receive_array(FILE *stream) {
  int64_t *type = receive_bytes(stream, 2 * sizeof *type);
  kiln_array array = {NULL, (kiln_dtype)type[0], (int32_t)type[1]};
  free(type);
  array.shape = receive_bytes(stream, array.rank * sizeof *array.shape);
  array.data = receive_bytes(stream, data_bytes(&array));
  return array;
}

static inline void free_received(const kiln_array *array) {
  free((void *)array->shape);
  free((void *)array->data);
}

#endif
