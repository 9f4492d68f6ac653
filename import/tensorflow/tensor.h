/* TensorFlow's element types and tensors. Everything here raises. */
#ifndef KILN_IMPORT_TENSORFLOW_TENSOR_H
#define KILN_IMPORT_TENSORFLOW_TENSOR_H

#include "graph/graph.h"
#include "import/common/protobuf.h"
#include "import/tensorflow/schema.pb-c.h"
#include "ops/vocabulary.h"

enum { TF_STRING_TYPE = 7 };

kiln_dtype tf_dtype(int32_t type);

/* A shape that a file declares, with -1 for each size that it leaves open. NULL is a scalar's. */
kiln_integers tf_extents(const Kiln__TfShape *shape);

/* A new symbol stands for each open size, and is called `name` with the number of its axis. */
kiln_shape tf_shape(kiln_module *module, const kiln_integers *extents, const char *name);

/* A view of `content`, which lies in `file`. */
kiln_tensor tf_tensor_view(kiln_arena *arena, int32_t type, const Kiln__TfShape *shape,
                           kiln_bytes content, kiln_buffer *file);

/* It refers to `file`, or to memory that lasts as long as `arena`. A tensor that is filled with
   one element has strides of zero. The vocabulary gets the texts of strings. */
kiln_tensor tf_tensor_read(kiln_arena *arena, kiln_vocabulary *vocabulary,
                           const Kiln__TfTensor *message, kiln_buffer *file);

/* Strings that are stored as all of their lengths, then `gap` other bytes, and then their texts. */
kiln_tensor tf_unpack_strings(kiln_arena *arena, kiln_vocabulary *vocabulary,
                              const Kiln__TfShape *shape, kiln_bytes content, size_t gap);

/* One of the strings that a tensor lists, up to any NUL in it. */
const char *tf_listed_text(kiln_arena *arena, const Kiln__TfTensor *message, size_t position);

bool tf_lists_nul(const Kiln__TfTensor *message);

#endif
