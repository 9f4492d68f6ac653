/* The tensors that an ONNX file stores, in itself or in files beside it. */
#ifndef KILN_IMPORT_ONNX_TENSORS_H
#define KILN_IMPORT_ONNX_TENSORS_H

#include "import/common/request.h"
#include "import/onnx/packed.h"
#include "import/onnx/schema.pb-c.h"

typedef struct onnx_storage {
  kiln_arena *arena; /* The tensors last as long as it does. */
  kiln_buffer *file;
  const kiln_import_request *request;
} onnx_storage;

/* Raw data is not copied: the tensor points into the file that holds it. */
const kiln_tensor *onnx_read_tensor(onnx_storage *storage, const Kiln__OnnxTensor *stored);
const kiln_tensor *onnx_read_sparse_tensor(onnx_storage *storage,
                                           const Kiln__OnnxSparseTensor *stored);

/* Copies that end with NUL. Raises if one holds NUL itself. */
const char *const *onnx_read_texts(kiln_arena *arena, const ProtobufCBinaryData *stored,
                                   size_t count);

/* A vector of strings. */
kiln_tensor *onnx_read_strings(const onnx_storage *storage, const char *const *texts, size_t count);

/* Whether its elements are integers of 2 or 4 bits, which only the second of these can read. */
bool onnx_is_packed(const Kiln__OnnxTensor *stored);
const onnx_packed *onnx_read_packed_tensor(onnx_storage *storage, const Kiln__OnnxTensor *stored);

#endif
