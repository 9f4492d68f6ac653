/* Builds blocks. Every call is inlined. */
#ifndef KILN_IMPORT_STABLEHLO_SCOPE_H
#define KILN_IMPORT_STABLEHLO_SCOPE_H

#include "import/stablehlo/node.h"

typedef struct hlo_import {
  hlo_program program;
  kiln_buffer *file; /* Constants retain it. */
  int64_t built_nodes;
  int64_t built_tensors;
  kiln_origins origins; /* Of the op in hand, for errors. */
} hlo_import;

/* The tensors of one block, on one occasion that it is built. */
struct hlo_scope {
  hlo_import *import;
  hlo_scope *parent;
  int depth;
  kiln_region_builder *region;
  const hlo_block *block;
  bool is_in_body; /* Of a reduction or the like, whose partial results are not rounded. */
  kiln_value **tensors;
};

/* Builds a function or a region of an op of `parent`, and gives its results. `region` is that of
   the parent, or lies within it. */
kiln_value_list hlo_build_block(hlo_scope *parent, kiln_region_builder *region,
                                const hlo_block *block, kiln_value_list arguments);

/* The types of the tensors in these values. */
hlo_type_list hlo_tensor_types(kiln_arena *arena, const hlo_value_list *values);

#endif
