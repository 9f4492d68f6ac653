/* The safetensors format: the length of a JSON header, the header, then the tensors' bytes. Both
   functions raise. */
#ifndef KILN_RUNTIME_STATE_SAFETENSORS_H
#define KILN_RUNTIME_STATE_SAFETENSORS_H

#include "base/arena.h"
#include "base/tensor/buffer.h"

typedef KILN_LIST(kiln_array) kiln_array_list;

/* The arrays point into `arena` and `file`, and their data may be unaligned. */
kiln_array_list kiln_safetensors_parse(kiln_arena *arena, const kiln_buffer *file);

void kiln_safetensors_write(kiln_arena *arena, const char *path, const kiln_array_list *arrays);

#endif
