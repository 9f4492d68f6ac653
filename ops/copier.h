/* Deep copies of what a program needs from a module, so that the module can be freed. What was
   shared stays shared, and two copies of sizes are one pointer if the originals were. A copied size
   belongs to no pool: it can be read and evaluated, but not computed with. All of these raise. */
#ifndef KILN_OPS_COPIER_H
#define KILN_OPS_COPIER_H

#include "ops/operation.h"
#include "ops/requirement.h"

typedef struct kiln_copier {
  kiln_arena *arena; /* Holds the copies. */
  kiln_map copies;   /* By what identifies the original. */
} kiln_copier;

/* `scratch` and all originals must last for as long as the copier is used. */
kiln_copier kiln_copier_start(kiln_arena *arena, kiln_arena *scratch);

/* These four accept NULL. A tensor shares its buffer with the original, if that has one. */
const char *kiln_copy_string(kiln_arena *arena, const char *string);
const kiln_tensor *kiln_copy_tensor(kiln_arena *arena, const kiln_tensor *tensor);
const kiln_size *kiln_copy_size(kiln_copier *copier, const kiln_size *size);
const kiln_type *kiln_copy_type(kiln_copier *copier, const kiln_type *type);

kiln_size_list kiln_copy_sizes(kiln_copier *copier, const kiln_size_list *sizes);
kiln_origins kiln_copy_origins(kiln_copier *copier, kiln_origins origins);
kiln_operation kiln_copy_operation(kiln_copier *copier, kiln_operation operation);
kiln_requirement kiln_copy_requirement(kiln_copier *copier, const kiln_requirement *requirement);

#endif
