/* Reads StableHLO: a portable artifact, or a serialized jax.export.Exported around one. */
#ifndef KILN_IMPORT_STABLEHLO_STABLEHLO_H
#define KILN_IMPORT_STABLEHLO_STABLEHLO_H

#include "import/common/protobuf.h"
#include "import/common/regions.h"
#include "import/common/request.h"

/* It may raise for a file that is not. */
bool kiln_is_stablehlo(const kiln_buffer *file);

/* Constants retain `file`. Raises. */
void kiln_import_stablehlo(kiln_module *module, kiln_buffer *file,
                           const kiln_import_request *request);

/* Inlines the main function of an artifact that another model holds, and gives its results. A
   module for several `platforms` runs as it would on "cpu". Constants are copied. Raises. */
kiln_value_list kiln_call_stablehlo(kiln_region_builder *region, kiln_bytes artifact,
                                    const kiln_name_list *platforms, kiln_value_list arguments);

#endif
