/* Boolean functions of conditions, as reduced ordered decision diagrams. They are interned, so
   equal pointers mean equal functions. The converse holds too, until a function grows too large: it
   is then replaced by a new condition, about which nothing is known. */
#ifndef KILN_CLUSTER_PREDICATE_H
#define KILN_CLUSTER_PREDICATE_H

#include "base/map.h"

/* `if_true` where the condition holds, else `if_false`. Both test only earlier conditions. */
typedef struct kiln_predicate {
  int id;
  int condition; /* Counted from 1. The two constants have 0. */
  const struct kiln_predicate *if_false;
  const struct kiln_predicate *if_true;
} kiln_predicate;

extern const kiln_predicate kiln_always; /* Its id is 0. */
extern const kiln_predicate kiln_never;

/* Start one as `kiln_predicate_pool pool = {{arena}, {arena}}`. */
typedef struct kiln_predicate_pool {
  kiln_map predicates;
  kiln_map choices;
  int condition_count;
  int steps_left;
} kiln_predicate_pool;

const kiln_predicate *kiln_predicate_new_condition(kiln_predicate_pool *pool);
const kiln_predicate *kiln_predicate_not(kiln_predicate_pool *pool, const kiln_predicate *operand);
const kiln_predicate *kiln_predicate_and(kiln_predicate_pool *pool, const kiln_predicate *left,
                                         const kiln_predicate *right);
const kiln_predicate *kiln_predicate_or(kiln_predicate_pool *pool, const kiln_predicate *left,
                                        const kiln_predicate *right);

#endif
