/* Between the public API's arrays and tensors. */
#ifndef KILN_RUNTIME_MEMORY_ARRAY_H
#define KILN_RUNTIME_MEMORY_ARRAY_H

#include "base/tensor/tensor.h"

/* Checks a caller's array, and borrows its data, which may be unaligned. */
kiln_status *kiln_array_view(const kiln_array *array, kiln_tensor *out_tensor);

/* Takes over a dense tensor's reference to a buffer that nothing shares, even if it fails. */
kiln_status *kiln_array_adopt(const char *name, const kiln_tensor *tensor, kiln_array **out_array);

/* A dense copy, in a buffer from the buffer pool. */
kiln_status *kiln_tensor_duplicate(const kiln_tensor *tensor, kiln_tensor *out_copy);

/* For messages: `f32[2,3]`, with `?` for a negative size. */
typedef struct kiln_spelling {
  char text[sizeof "unknown[]" + KILN_MAX_RANK * sizeof "9223372036854775807"];
} kiln_spelling;

kiln_spelling kiln_spell_tensor(const kiln_tensor *tensor);
kiln_spelling kiln_spell_port(const kiln_port *port);

/* Whether the tensor has the port's type, and its rank and sizes where those are fixed. */
bool kiln_port_accepts(const kiln_port *port, const kiln_tensor *tensor);

#endif
