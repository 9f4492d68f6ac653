/* What a run must check about its sizes. */
#ifndef KILN_OPS_REQUIREMENT_H
#define KILN_OPS_REQUIREMENT_H

#include "ops/origin.h"
#include "ops/size/size.h"

typedef enum kiln_relation {
  KILN_EQUALS,
  KILN_AT_MOST,
  KILN_BROADCASTS_TO, /* The left is 1, or equals the right. */
} kiln_relation;

/* A fact about sizes that could not be proved. A run checks it as soon as its symbols are bound, so
   kernels rely on it. */
typedef struct kiln_requirement {
  kiln_relation relation;
  const kiln_size *left;
  const kiln_size *right;
  const char *subject; /* What the sizes are, such as "contracted sizes". */
  kiln_origins origins;
} kiln_requirement;

typedef KILN_LIST(kiln_requirement) kiln_requirement_list;

bool kiln_relation_holds(kiln_relation relation, int64_t left, int64_t right);

/* False too if a size overflows. */
bool kiln_requirement_holds(const kiln_requirement *requirement, const int64_t *symbols);

/* How a broken relation reads between its two sizes: "must equal". */
const char *kiln_relation_text(kiln_relation relation);

#endif
