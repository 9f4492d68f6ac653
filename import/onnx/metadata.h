/* What a model says of itself. */
#ifndef KILN_IMPORT_ONNX_METADATA_H
#define KILN_IMPORT_ONNX_METADATA_H

#include "import/onnx/declarations.h"
#include "import/onnx/model.h"

/* It lives in `arena`. `graph` is the model's own, as it was read. Raises. */
const kiln_metadata *onnx_read_metadata(kiln_arena *arena, const Kiln__OnnxModel *stored,
                                        const onnx_graph *graph, onnx_declarations *declarations);

#endif
