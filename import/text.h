/* Reads a model in Kiln's text form. */
#ifndef KILN_IMPORT_TEXT_H
#define KILN_IMPORT_TEXT_H

#include "import/common/request.h"

bool kiln_is_text(const kiln_buffer *file);

/* Raises. */
void kiln_import_text(kiln_module *module, kiln_buffer *file, const kiln_import_request *request);

#endif
