/* Symbolic sizes: integer polynomials over symbols, floor divisions, minima and maxima.

   Sizes are canonical and interned, so equal pointers mean equal values. Unequal pointers mean only
   that no proof was found. Building one may raise, and needs the pool to itself; any thread may
   evaluate one. The lowering uses the same algebra for indices, with loop variables as symbols. */
#ifndef KILN_OPS_SIZE_SIZE_H
#define KILN_OPS_SIZE_SIZE_H

#include "base/map.h"
#include "base/text.h"

/* The most that a named dimension can be. Sizes therefore survive a cast to i32. */
#define KILN_MAX_DIMENSION INT32_MAX

enum { KILN_MAX_DEGREE = 14 };

typedef struct kiln_size kiln_size;

/* Inclusive. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct kiln_bounds {
  int64_t low;
  int64_t high;
} kiln_bounds;

typedef enum kiln_atom_kind {
  KILN_ATOM_SYMBOL,
  KILN_ATOM_FLOOR_DIVIDE, /* Division by zero gives 0. */
  KILN_ATOM_MIN,
  KILN_ATOM_MAX,
  KILN_ATOM_BROADCAST, /* `right` if `left` is 1, else `left`. */
} kiln_atom_kind;

typedef struct kiln_atom {
  kiln_atom_kind kind;
  int id;
  int symbol; /* A symbol's place in the pool's list, and in a run's table of values. */
  const char *name;
  int64_t hint; /* A symbol's typical value, or 0 if none was stated. */
  const kiln_size *left;
  const kiln_size *right;
  kiln_bounds bounds;
} kiln_atom;

/* A coefficient times atoms, which are sorted by id. */
typedef struct kiln_term {
  int64_t coefficient;
  int64_t degree;
  const kiln_atom *atoms[KILN_MAX_DEGREE];
} kiln_term;

typedef KILN_LIST(const kiln_size *) kiln_size_list;

typedef struct kiln_size_pool {
  kiln_arena *arena;
  kiln_map sizes;
  kiln_map atoms;
  kiln_size_list symbols;
  int next_id;
} kiln_size_pool;

/* A sum of terms, highest degree first. Zero has none. */
struct kiln_size {
  kiln_size_pool *pool;
  int id;
  int weight; /* Atoms visited by one evaluation. */
  kiln_bounds bounds;
  int term_count;
  const kiln_term *terms;
};

void kiln_size_pool_init(kiln_size_pool *pool, kiln_arena *arena);

const kiln_size *kiln_size_constant(kiln_size_pool *pool, int64_t value);

/* A new symbol each time. Its name, which may be NULL, serves people and need not be unique. */
const kiln_size *kiln_size_symbol(kiln_size_pool *pool, const char *name, int64_t low,
                                  int64_t high);

const kiln_size *kiln_size_add(const kiln_size *left, const kiln_size *right);
const kiln_size *kiln_size_subtract(const kiln_size *left, const kiln_size *right);
const kiln_size *kiln_size_multiply(const kiln_size *left, const kiln_size *right);
const kiln_size *kiln_size_plus(const kiln_size *size, int64_t addend);
const kiln_size *kiln_size_times(const kiln_size *size, int64_t factor);

const kiln_size *kiln_size_floor_divide(const kiln_size *dividend, const kiln_size *divisor);
const kiln_size *kiln_size_modulo(const kiln_size *dividend, const kiln_size *divisor);
const kiln_size *kiln_size_floor_over(const kiln_size *dividend, int64_t divisor);
const kiln_size *kiln_size_ceil_over(const kiln_size *dividend, int64_t positive_divisor);

/* NULL unless the division is known to leave nothing. */
const kiln_size *kiln_size_exact_quotient(const kiln_size *dividend, const kiln_size *divisor);

const kiln_size *kiln_size_min(const kiln_size *left, const kiln_size *right);
const kiln_size *kiln_size_max(const kiln_size *left, const kiln_size *right);

/* The size that two broadcast to, given that they can. */
const kiln_size *kiln_size_broadcast(const kiln_size *left, const kiln_size *right);

/* The function that prints as `name`, such as "floor"; or NULL. */
typedef const kiln_size *kiln_size_function(const kiln_size *left, const kiln_size *right);
kiln_size_function *kiln_size_function_named(const char *name);

/* `out_value` may be NULL. */
bool kiln_size_is_constant(const kiln_size *size, int64_t *out_value);
bool kiln_size_is(const kiln_size *size, int64_t value);

/* The atom that is all of `size`, or NULL. */
const kiln_atom *kiln_size_as_atom(const kiln_size *size);

/* The number of the symbol that is all of `size`, or -1. */
int kiln_size_as_symbol(const kiln_size *size);

/* These answer true only with a proof. */
bool kiln_size_is_at_most(const kiln_size *left, const kiln_size *right);
bool kiln_size_is_multiple(const kiln_size *size, int64_t positive_factor);
bool kiln_size_broadcasts_only_to_itself(const kiln_size *size, const kiln_size *other);

typedef void kiln_symbol_visitor(void *context, int symbol);
void kiln_size_visit_symbols(const kiln_size *size, kiln_symbol_visitor *visit, void *context);
bool kiln_size_mentions(const kiln_size *size, const kiln_size *symbol);

/* The factor c such that size = c * symbol + rest, with no `symbol` in c or the rest; else NULL. */
const kiln_size *kiln_size_slope(const kiln_size *size, const kiln_size *symbol);

/* Rebuilds `size` in `pool`, with each symbol replaced by its entry in `replacements`. A NULL
   entry keeps the symbol, which needs the two pools to be one. */
const kiln_size *kiln_size_substitute(kiln_size_pool *pool, const kiln_size *size,
                                      const kiln_size *const *replacements);

/* `symbols` holds each symbol's value. Returns false on overflow. */
bool kiln_size_evaluate(const kiln_size *size, const int64_t *symbols, int64_t *out_value);

/* Hints steer the choices that must be made before a size is known. Compiled code has to be right
   for every value within a symbol's bounds, whatever its hint. */

/* What stands in for a missing hint. One number cannot serve every choice, since each errs on the
   side where a wrong guess costs least. A stated hint replaces them all. */
enum {
  KILN_DEFAULT_HINT = 200,
  KILN_DEFAULT_BATCH = 1,            /* For a choice that would be slow on a single example. */
  KILN_DEFAULT_LOOP_BATCH = 16,      /* For whether a loop's body is worth several threads. */
  KILN_SHORTEST_DEFAULT_EXTENT = 48, /* For an axis whose guess is a difference of symbols. */
};

void kiln_size_set_hint(const kiln_size *symbol, int64_t hint);

/* Whether each of its symbols has a stated hint. That holds for a constant. */
bool kiln_size_is_hinted(const kiln_size *size);

/* Its value with each symbol at its hint, or at the default. It is never negative. */
int64_t kiln_size_guess(const kiln_size *size);

/* For a choice that would be slow on a single example: a batch without a hint counts as 1. */
int64_t kiln_batch_guess(const kiln_size *batch);

/* Prints as `2*batch*floor(past+1, 2)-1`. `symbol_names` overrides the symbols' own, or is NULL. */
void kiln_size_print(kiln_text *text, const kiln_size *size, const char *const *symbol_names);
const char *kiln_size_text(kiln_arena *arena, const kiln_size *size);

#endif
