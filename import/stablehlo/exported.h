/* A serialized jax.export.Exported: a FlatBuffer with a portable artifact, and with what its caller
   must know. */
#ifndef KILN_IMPORT_STABLEHLO_EXPORTED_H
#define KILN_IMPORT_STABLEHLO_EXPORTED_H

#include "graph/graph.h"
#include "import/common/protobuf.h"

typedef struct hlo_exported_argument {
  bool is_used;         /* JAX leaves the others out of the module. */
  kiln_dtype dtype;     /* KILN_NO_DTYPE if Kiln has no such type. */
  kiln_name_list sizes; /* As JAX prints them: "8", "batch" or "2*batch". */
} hlo_exported_argument;

typedef struct hlo_exported {
  kiln_bytes artifact;
  kiln_name_list platforms;
  KILN_LIST(hlo_exported_argument) arguments; /* The leaves of the function's pytrees. */
} hlo_exported;

/* The format has no magic number, so this looks for the artifact's. It may raise for a no. */
bool hlo_is_exported(kiln_bytes file);

/* Raises if this version of the way that JAX calls a module is too new. */
void hlo_check_convention(int64_t version);

/* Raises. */
hlo_exported hlo_read_exported(kiln_arena *arena, kiln_bytes file);

#endif
