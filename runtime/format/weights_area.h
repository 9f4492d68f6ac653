/* The end of a compiled file, where constants lie as kernels read them. Equal ones are stored once,
   so the targets of one file share what they pack alike. */
#ifndef KILN_RUNTIME_FORMAT_WEIGHTS_AREA_H
#define KILN_RUNTIME_FORMAT_WEIGHTS_AREA_H

#include "base/files/atomic_write.h"
#include "base/map.h"
#include "base/tensor/buffer.h"

typedef KILN_LIST(kiln_piece) kiln_piece_list;

typedef struct kiln_weights_area {
  size_t bytes;
  /* A reader's. */
  kiln_buffer *file;
  char *data;
  /* A writer's. The pieces point to the constants, and live in the map's arena. */
  kiln_map offsets;
  kiln_piece_list pieces;
} kiln_weights_area;

/* Returns the constant's offset in the area, which is aligned. Raises. */
size_t kiln_add_weights(kiln_weights_area *area, const void *data, size_t bytes);

/* The zeros that bring `bytes` to a multiple of KILN_ALIGNMENT. */
kiln_piece kiln_padding_after(size_t bytes);

#endif
