/* Tells a model's format from its content. */
#ifndef KILN_IMPORT_FORMAT_H
#define KILN_IMPORT_FORMAT_H

#include "base/tensor/buffer.h"

typedef enum kiln_model_format {
  KILN_FORMAT_ONNX,
  KILN_FORMAT_TENSORFLOW,
  KILN_FORMAT_TEXT,
} kiln_model_format;

/* A damaged file gets its likeliest format, whose reader can then say what is wrong. Raises if the
   file is of a format that Kiln does not read. */
kiln_model_format kiln_tell_format(const kiln_buffer *file);

#endif
