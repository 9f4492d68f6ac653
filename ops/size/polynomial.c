/* Interning and the ring operations of sizes. */
#include "ops/size/polynomial.h"

/* Sizes share parts, so a few nodes can describe one that takes for ever to evaluate. */
enum { MAX_WEIGHT = 1 << 14 };

static _Noreturn void raise_too_complex(void) {
  kiln_raise(KILN_UNSUPPORTED, "a symbolic size is too complex");
}

static _Noreturn void raise_overflow(void) {
  kiln_raise(KILN_INVALID_MODEL, "a size overflows 64 bits");
}

static void measure(kiln_size *size) {
  for (int i = 0; i < size->term_count; i++) {
    for (int j = 0; j < size->terms[i].degree; j++) {
      const kiln_atom *atom = size->terms[i].atoms[j];
      size->weight += 1 + (atom->left == NULL ? 0 : atom->left->weight + atom->right->weight);
    }
  }
  if (size->weight > MAX_WEIGHT) raise_too_complex();
  size->bounds = kiln_polynomial_bounds(size->terms, size->term_count);
}

static const kiln_size *intern(kiln_size_pool *pool, const kiln_term *terms, int count) {
  void **slot = kiln_map_slot(&pool->sizes, terms, count * sizeof *terms);
  if (*slot != NULL) return *slot;
  kiln_size *size = KILN_NEW(pool->arena, kiln_size);
  size->pool = pool;
  size->id = pool->next_id++;
  size->term_count = count;
  size->terms = kiln_arena_copy(pool->arena, terms, count, sizeof *terms);
  measure(size);
  *slot = size;
  return size;
}

const kiln_size *kiln_polynomial_intern(kiln_size_pool *pool, const kiln_polynomial *sum) {
  return intern(pool, sum->terms, sum->count);
}

const kiln_size *kiln_size_of_term(kiln_size_pool *pool, const kiln_term *term) {
  return intern(pool, term, term->coefficient == 0 ? 0 : 1);
}

/* Graded lexicographic order, which long division relies on. */
static int compare_atoms(const kiln_term *left, const kiln_term *right) {
  if (left->degree != right->degree) return (int)(right->degree - left->degree);
  for (int i = 0; i < left->degree; i++) {
    if (left->atoms[i] != right->atoms[i]) return left->atoms[i]->id - right->atoms[i]->id;
  }
  return 0;
}

void kiln_polynomial_add(kiln_polynomial *sum, const kiln_term *term) {
  if (term->coefficient == 0) return;
  int position = 0;
  while (position < sum->count && compare_atoms(&sum->terms[position], term) < 0) {
    position++;
  }
  kiln_term *place = &sum->terms[position];
  size_t following = sum->count - position;
  if (following == 0 || compare_atoms(place, term) != 0) {
    if (sum->count == KILN_MAX_TERMS) raise_too_complex();
    memmove(place + 1, place, following * sizeof *place);
    *place = *term;
    sum->count++;
    return;
  }
  if (__builtin_add_overflow(place->coefficient, term->coefficient, &place->coefficient)) {
    raise_overflow();
  }
  if (place->coefficient == 0) {
    memmove(place, place + 1, (following - 1) * sizeof *place);
    sum->count--;
  }
}

static kiln_term multiply_terms(const kiln_term *left, const kiln_term *right) {
  kiln_term product = {.degree = left->degree + right->degree};
  if (product.degree > KILN_MAX_DEGREE) raise_too_complex();
  if (__builtin_mul_overflow(left->coefficient, right->coefficient, &product.coefficient)) {
    raise_overflow();
  }
  int from_left = 0;
  int from_right = 0;
  for (int i = 0; i < product.degree; i++) {
    bool takes_left =
        from_right == right->degree ||
        (from_left < left->degree && left->atoms[from_left]->id < right->atoms[from_right]->id);
    product.atoms[i] = takes_left ? left->atoms[from_left++] : right->atoms[from_right++];
  }
  return product;
}

void kiln_size_pool_init(kiln_size_pool *pool, kiln_arena *arena) {
  *pool = (kiln_size_pool){.arena = arena, .sizes = {arena}, .atoms = {arena}};
}

const kiln_size *kiln_size_constant(kiln_size_pool *pool, int64_t value) {
  return kiln_size_of_term(pool, &(kiln_term){.coefficient = value});
}

const kiln_size *kiln_size_symbol(kiln_size_pool *pool, const char *name, int64_t low,
                                  int64_t high) {
  kiln_atom *atom = KILN_NEW(pool->arena, kiln_atom);
  atom->kind = KILN_ATOM_SYMBOL;
  atom->id = pool->next_id++;
  atom->symbol = pool->symbols.count;
  atom->name = name == NULL ? NULL : kiln_format(pool->arena, "%s", name);
  atom->bounds = (kiln_bounds){low, high};
  const kiln_size *size = kiln_size_of_term(pool, &(kiln_term){1, 1, {atom}});
  KILN_APPEND(pool->arena, &pool->symbols, size);
  return size;
}

const kiln_size *kiln_size_of_atom(kiln_atom_kind kind, const kiln_size *left,
                                   const kiln_size *right, kiln_bounds bounds) {
  kiln_size_pool *pool = left->pool;
  if (bounds.low == bounds.high) return kiln_size_constant(pool, bounds.low);
  const int key[] = {(int)kind, left->id, right->id};
  void **slot = kiln_map_slot(&pool->atoms, key, sizeof key);
  if (*slot == NULL) {
    kiln_atom atom = {kind, pool->next_id++, .left = left, .right = right, .bounds = bounds};
    *slot = kiln_arena_copy(pool->arena, &atom, 1, sizeof atom);
  }
  return kiln_size_of_term(pool, &(kiln_term){1, 1, {*slot}});
}

const kiln_size *kiln_size_add(const kiln_size *left, const kiln_size *right) {
  kiln_polynomial sum;
  sum.count = left->term_count;
  memcpy(sum.terms, left->terms, left->term_count * sizeof(kiln_term));
  for (int i = 0; i < right->term_count; i++) {
    kiln_polynomial_add(&sum, &right->terms[i]);
  }
  return kiln_polynomial_intern(left->pool, &sum);
}

const kiln_size *kiln_size_multiply(const kiln_size *left, const kiln_size *right) {
  kiln_polynomial sum;
  sum.count = 0;
  for (int i = 0; i < left->term_count; i++) {
    for (int j = 0; j < right->term_count; j++) {
      kiln_term product = multiply_terms(&left->terms[i], &right->terms[j]);
      kiln_polynomial_add(&sum, &product);
    }
  }
  return kiln_polynomial_intern(left->pool, &sum);
}

const kiln_size *kiln_size_subtract(const kiln_size *left, const kiln_size *right) {
  return kiln_size_add(left, kiln_size_times(right, -1));
}

const kiln_size *kiln_size_plus(const kiln_size *size, int64_t addend) {
  return kiln_size_add(size, kiln_size_constant(size->pool, addend));
}

const kiln_size *kiln_size_times(const kiln_size *size, int64_t factor) {
  return kiln_size_multiply(size, kiln_size_constant(size->pool, factor));
}
