/* Reads an ONNX model. */
#ifndef KILN_IMPORT_ONNX_ONNX_H
#define KILN_IMPORT_ONNX_ONNX_H

#include "import/common/request.h"

/* `file` holds the model; constants retain it. External data is looked for beside the request's
   path. Raises. */
void kiln_import_onnx(kiln_module *module, kiln_buffer *file, const kiln_import_request *request);

/* Adds a file of external data to the request's files. Raises. */
kiln_buffer *onnx_map_external_file(const kiln_import_request *request, const char *location);

#endif
