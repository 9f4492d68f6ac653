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

/* A module that another model holds, with what JAX says of how to call it. */
typedef struct kiln_stablehlo_call {
  kiln_bytes artifact;
  kiln_buffer *file; /* That it lies in. Constants retain it. */
  int64_t convention;
  kiln_name_list platforms; /* If there are several, it runs as it would on "cpu". */
} kiln_stablehlo_call;

/* Inlines its main function, and gives the results. Raises. */
kiln_value_list kiln_call_stablehlo(kiln_region_builder *region, const kiln_stablehlo_call *module,
                                    kiln_value_list arguments);

#endif
