/* The types of VHLO, the versioned form in which StableHLO is stored. */
#ifndef KILN_IMPORT_STABLEHLO_TYPES_H
#define KILN_IMPORT_STABLEHLO_TYPES_H

#include "import/stablehlo/bytecode.h"
#include "ops/type.h"

typedef struct hlo_quantization {
  kiln_dtype real_dtype;
  int64_t axis;                   /* -1 if one scale serves the whole tensor. */
  const kiln_tensor *scales;      /* A vector of f64, */
  const kiln_tensor *zero_points; /* and one of i64. */
  int64_t lowest_code;
  int64_t highest_code;
} hlo_quantization;

typedef struct hlo_type hlo_type;
typedef KILN_LIST(const hlo_type *) hlo_type_list;

/* A value is a list of tensors: a tuple is flattened, and a token has none. */
struct hlo_type {
  hlo_type_list tensors;
  hlo_type_list members; /* Of a tuple. */
  const char *refusal;   /* Names the type, or a part of it, if Kiln has no such type. */

  /* The rest describes a tensor or an element. A type of another dialect has no `dtype`. */
  kiln_dtype dtype;
  bool has_rank;
  kiln_integers extents; /* Negative where they vary. */
  const hlo_quantization *quantization;
};

const hlo_type *hlo_type_at(const hlo_file *file, uint64_t position);

/* Takes a reference to a type. */
const hlo_type *hlo_take_type(const hlo_file *file, kiln_bytes *source);

/* Takes a number in the form that MLIR gives those of a known width. */
kiln_scalar hlo_take_scalar(kiln_bytes *source, kiln_dtype dtype);

#endif
