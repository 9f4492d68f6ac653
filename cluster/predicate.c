#include "cluster/predicate.h"

#include "base/integer.h"

/* Bounds the time of one operation, and so its depth of recursion. */
enum { MAX_STEPS = 512 };

enum { CONSTANT_COUNT = 2 };
const kiln_predicate kiln_always = {.id = 0};
const kiln_predicate kiln_never = {.id = 1};

static const kiln_predicate *decision(kiln_predicate_pool *pool, int condition,
                                      const kiln_predicate *if_false,
                                      const kiln_predicate *if_true) {
  if (if_false == if_true) return if_true;
  const int key[] = {condition, if_false->id, if_true->id};
  int id = CONSTANT_COUNT + (int)pool->predicates.count;
  void **slot = kiln_map_slot(&pool->predicates, key, sizeof key);
  if (*slot == NULL) {
    kiln_predicate created = {id, condition, if_false, if_true};
    *slot = kiln_arena_copy(pool->predicates.arena, &created, 1, sizeof created);
  }
  return *slot;
}

static const kiln_predicate *assume(const kiln_predicate *predicate, int condition, bool holds) {
  if (predicate->condition != condition) return predicate;
  return holds ? predicate->if_true : predicate->if_false;
}

/* `test ? yes : no`, or NULL if the steps run out. */
static const kiln_predicate *choose(kiln_predicate_pool *pool, const kiln_predicate *test,
                                    const kiln_predicate *yes, const kiln_predicate *no) {
  if (test == &kiln_always || yes == no) return yes;
  if (test == &kiln_never) return no;
  if (yes == &kiln_always && no == &kiln_never) return test;
  const int key[] = {test->id, yes->id, no->id};
  const kiln_predicate *known = kiln_map_find(&pool->choices, key, sizeof key);
  if (known != NULL || --pool->steps_left < 0) return known;

  int latest = (int)kiln_larger(test->condition, kiln_larger(yes->condition, no->condition));
  const kiln_predicate *sides[2];
  for (int holds = 0; holds <= 1; holds++) {
    sides[holds] = choose(pool, assume(test, latest, holds), assume(yes, latest, holds),
                          assume(no, latest, holds));
    if (sides[holds] == NULL) return NULL;
  }
  const kiln_predicate *result = decision(pool, latest, sides[0], sides[1]);
  *kiln_map_slot(&pool->choices, key, sizeof key) = (void *)result;
  return result;
}

static const kiln_predicate *bounded_choice(kiln_predicate_pool *pool, const kiln_predicate *test,
                                            const kiln_predicate *yes, const kiln_predicate *no) {
  pool->steps_left = MAX_STEPS;
  const kiln_predicate *result = choose(pool, test, yes, no);
  return result != NULL ? result : kiln_predicate_new_condition(pool);
}

const kiln_predicate *kiln_predicate_new_condition(kiln_predicate_pool *pool) {
  return decision(pool, ++pool->condition_count, &kiln_never, &kiln_always);
}

const kiln_predicate *kiln_predicate_not(kiln_predicate_pool *pool, const kiln_predicate *operand) {
  return bounded_choice(pool, operand, &kiln_never, &kiln_always);
}

const kiln_predicate *kiln_predicate_and(kiln_predicate_pool *pool, const kiln_predicate *left,
                                         const kiln_predicate *right) {
  return left == right ? left : bounded_choice(pool, left, right, &kiln_never);
}

const kiln_predicate *kiln_predicate_or(kiln_predicate_pool *pool, const kiln_predicate *left,
                                        const kiln_predicate *right) {
  return left == right ? left : bounded_choice(pool, left, &kiln_always, right);
}
