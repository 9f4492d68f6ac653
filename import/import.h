/* Reads a model into an empty module. */
#ifndef KILN_IMPORT_IMPORT_H
#define KILN_IMPORT_IMPORT_H

#include "import/common/request.h"

/* Tells the format from the content. Raises. */
void kiln_import(kiln_module *module, const kiln_import_request *request);

#endif
