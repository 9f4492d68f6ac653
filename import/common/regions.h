/* Builds `if` and `while` nodes from source graphs whose bodies use outer values freely. */
#ifndef KILN_IMPORT_COMMON_REGIONS_H
#define KILN_IMPORT_COMMON_REGIONS_H

#include "graph/primitives.h"

/* A function being built inside another. An entry function is a region with no `outer`. */
typedef struct kiln_region_builder {
  kiln_builder builder;
  struct kiln_region_builder *outer;
  kiln_value_list captured;  /* Values of `outer`, */
  kiln_value_list arguments; /* and the inputs that stand for them. */
  kiln_map inside;
  kiln_value *trip; /* In a loop's body, the i64 number of the iteration; else NULL. */
  /* Tells apart the copies of a body that is being built here once for each trip; else 0. */
  uint64_t unrolled_trip;
} kiln_region_builder;

void kiln_region_begin(kiln_region_builder *region, kiln_region_builder *outer, const char *name);

/* A value of the outer region as this one sees it. Constants and sizes stay known. */
kiln_value *kiln_region_capture(kiln_region_builder *region, kiln_value *value);

/* Joins two regions whose outputs have equal types and ranks. Sizes that differ become symbols. */
kiln_node *kiln_build_if(kiln_value *condition, kiln_region_builder *if_true,
                         kiln_region_builder *if_false);

typedef struct kiln_while_value {
  kiln_value *initial; /* In the outer region. */
  kiln_value *current; /* In the body, as is `next`, which the caller sets. */
  kiln_value *next;
  kiln_value *final;     /* In the outer region, once the loop is finished. */
  unsigned varying_axes; /* A bit for each. */
} kiln_while_value;

typedef KILN_LIST(kiln_while_value *) kiln_carried_list;

/* A body is first built as if no carried shape changed, and again whenever one is seen to:

     kiln_while_builder loop = {.outer = region};
     do {
       kiln_loop_begin(&loop);
       kiln_while_value *sum = kiln_loop_carry(&loop, zero);
       sum->next = ...
     } while (!kiln_loop_finish(&loop, enters, repeats)); */
typedef struct kiln_while_builder {
  kiln_region_builder *outer;
  /* An i64 scalar of `outer` that ends the loop, or NULL. */
  kiln_value *limit;
  kiln_region_builder body;
  kiln_while_value *counter; /* The i64 number of the iteration, from 0. */
  kiln_carried_list carried;
  kiln_carried_list earlier; /* Those of the attempt before. */
  int first_inner_symbol;
} kiln_while_builder;

void kiln_loop_begin(kiln_while_builder *loop);

/* Call it in the same order for each attempt, and before collecting anything. */
kiln_while_value *kiln_loop_carry(kiln_while_builder *loop, kiln_value *initial);

/* `enters` is a bool scalar of the outer region and `repeats` one of the body; NULL means true.
   Returns false if the body must be built again. */
bool kiln_loop_finish(kiln_while_builder *loop, kiln_value *enters, kiln_value *repeats);

/* Whether all symbols in `size` were made before the one numbered `symbol`. */
bool kiln_size_is_older(const kiln_size *size, int symbol);

/* The values that `item` takes, one for each iteration. */
typedef struct kiln_collection {
  kiln_while_value *elements;
  kiln_while_value *item_sizes; /* If the body computes them, else NULL. */
  kiln_shape item_shape;
  kiln_shape unrun_shape; /* An item's, if the loop makes no trip. */
  bool is_flat;
  bool is_reversed;
} kiln_collection;

/* With a `count` of iterations, the items go into a buffer made before the loop, last item first
   if `reverse`. With NULL the buffer grows. */
kiln_collection kiln_loop_collect(kiln_while_builder *loop, kiln_value *item,
                                  const kiln_size *count, bool reverse);

/* If the loop makes no trip, an item has the sizes that the first trip would have given it, or 0
   where only running the body could tell. This states them instead, but for entries of -1. It
   changes only sizes that the body computes. */
void kiln_loop_declare_item(kiln_while_builder *loop, kiln_collection *collection,
                            const kiln_integers *extents);

/* The items of a finished loop, stacked along a new first axis. */
kiln_value *kiln_loop_collected(kiln_while_builder *loop, const kiln_collection *collection);

#endif
