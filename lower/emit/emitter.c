/* Symbols, and size expressions as instructions. */
#include "lower/emit/emitter.h"

#include "base/integer.h"
#include "lower/strategy/graph_queries.h"
#include "ops/size/polynomial.h"

enum { MAX_EXPANDED_TERMS = 2, FAR_BEYOND_LANES = 1 << 30 };

kiln_emitter *kiln_emitter_create(kiln_arena *scratch, kiln_kernel_builder *kernel,
                                  const kiln_fusion *fusion, const kiln_stage *stage) {
  kiln_emitter *emitter = KILN_NEW(scratch, kiln_emitter);
  *emitter = (kiln_emitter){kernel,
                            &kernel->loops,
                            fusion,
                            stage,
                            scratch,
                            .arguments = {scratch},
                            .sizes = {scratch},
                            .elements = {scratch}};
  kiln_size_pool_init(&emitter->indices, scratch);
  emitter->vector = kiln_whole_vector(emitter, 1);
  return emitter;
}

const kiln_size *kiln_fixed_index(kiln_emitter *emitter, int64_t value) {
  return kiln_size_constant(&emitter->indices, value);
}

const kiln_size *kiln_bind(kiln_emitter *emitter, kiln_instruction *value, kiln_bounds bounds,
                           int64_t typical) {
  KILN_APPEND(emitter->scratch, &emitter->bindings, (kiln_binding){value, typical});
  return kiln_size_symbol(&emitter->indices, NULL, bounds.low,
                          kiln_larger(bounds.low, bounds.high));
}

static const kiln_size *add_argument(kiln_emitter *emitter, const kiln_size *size,
                                     kiln_bounds bounds) {
  kiln_size_list *sizes = &emitter->kernel->call.sizes;
  kiln_instruction *value = kiln_emit_argument(emitter->loops, KILN_LOOP_SIZE, sizes->count);
  KILN_APPEND(emitter->kernel->call_arena, sizes, size);
  return kiln_bind(emitter, value, bounds, kiln_nonzero_guess(size));
}

const kiln_size *kiln_index_argument(kiln_emitter *emitter, const kiln_size *size) {
  return add_argument(emitter, size, (kiln_bounds){0, KILN_MAX_TENSOR_BYTES});
}

static const kiln_size *local_argument(kiln_emitter *emitter, const kiln_size *size) {
  void **slot = kiln_map_slot(&emitter->arguments, &size->id, sizeof size->id);
  if (*slot == NULL) *slot = (void *)add_argument(emitter, size, size->bounds);
  return *slot;
}

const kiln_size *kiln_index_of_size(kiln_emitter *emitter, const kiln_size *size) {
  int64_t constant;
  if (kiln_size_is_constant(size, &constant)) return kiln_fixed_index(emitter, constant);
  /* Indices multiply sizes together, and long sums would grow past what a size can hold. */
  if (size->term_count > MAX_EXPANDED_TERMS) return local_argument(emitter, size);
  const kiln_size *sum = kiln_fixed_index(emitter, 0);
  for (int i = 0; i < size->term_count; i++) {
    const kiln_size *product = kiln_fixed_index(emitter, size->terms[i].coefficient);
    for (int j = 0; j < size->terms[i].degree; j++) {
      const kiln_size *atom =
          kiln_size_of_term(size->pool, &(kiln_term){1, 1, {size->terms[i].atoms[j]}});
      product = kiln_size_multiply(product, local_argument(emitter, atom));
    }
    sum = kiln_size_add(sum, product);
  }
  return sum;
}

kiln_shape kiln_index_shape(kiln_emitter *emitter, const kiln_shape *shape) {
  kiln_shape local = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    kiln_shape_append(&local, kiln_index_of_size(emitter, shape->sizes[axis]));
  }
  return local;
}

int64_t kiln_index_guess(const kiln_emitter *emitter, const kiln_size *size) {
  int64_t *typicals = KILN_NEW_ARRAY(emitter->scratch, int64_t, emitter->bindings.count);
  for (int i = 0; i < emitter->bindings.count; i++) {
    typicals[i] = emitter->bindings.items[i].typical;
  }
  int64_t value;
  return kiln_size_evaluate(size, typicals, &value) ? kiln_larger(value, 0) : KILN_MAX_TENSOR_BYTES;
}

const kiln_size *kiln_index_symbol(kiln_emitter *emitter, const kiln_size *size,
                                   const kiln_size *limit) {
  if (kiln_size_is_constant(size, NULL)) return size;
  kiln_bounds bounds = {0, kiln_smaller(limit->bounds.high - 1, KILN_MAX_TENSOR_BYTES)};
  return kiln_bind(emitter, kiln_emit_size(emitter, size), bounds, kiln_index_guess(emitter, size));
}

const kiln_size *kiln_pinned_index(kiln_emitter *emitter, const kiln_size *size) {
  if (kiln_size_is_constant(size, NULL)) return size;
  kiln_instruction *value = kiln_emit_pinned(emitter->loops, kiln_emit_size(emitter, size));
  return kiln_bind(emitter, value, size->bounds, kiln_index_guess(emitter, size));
}

const kiln_size *kiln_chunk_length(kiln_emitter *emitter, const kiln_size *extent,
                                   const kiln_size *start, int64_t length) {
  const kiln_size *whole = kiln_fixed_index(emitter, length);
  if (kiln_size_is_multiple(extent, length)) return whole;
  return kiln_size_min(whole, kiln_size_subtract(extent, start));
}

typedef struct uniformity {
  const kiln_emitter *emitter;
  bool holds;
} uniformity;

static void check_uniform(void *context, int symbol) {
  uniformity *check = context;
  if (check->emitter->bindings.items[symbol].value->lanes > 1) check->holds = false;
}

bool kiln_is_uniform(const kiln_emitter *emitter, const kiln_size *size) {
  uniformity check = {emitter, true};
  kiln_size_visit_symbols(size, check_uniform, &check);
  return check.holds;
}

/* The divisor is an extent or a stride, so it is never negative. Flipping the bits of a negative
   dividend, and then of its quotient, rounds down. */
static kiln_instruction *emit_floor_divide(kiln_emitter *emitter, const kiln_atom *atom) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *dividend = kiln_emit_size(emitter, atom->left);
  kiln_instruction *divisor =
      kiln_emit_size(emitter, kiln_size_max(atom->right, kiln_fixed_index(emitter, 1)));
  kiln_instruction *sign = NULL;
  if (atom->left->bounds.low < 0) {
    sign = kiln_emit_immediate(loops, KILN_OP_SHIFT_RIGHT, dividend, kiln_dtype_bits(KILN_I64) - 1);
    dividend = kiln_emit(loops, KILN_OP_XOR, dividend, sign);
  }
  dividend = kiln_emit_convert(loops, KILN_OP_BITCAST, dividend, KILN_U64);
  divisor = kiln_emit_convert(loops, KILN_OP_BITCAST, divisor, KILN_U64);
  kiln_instruction *quotient = kiln_emit(loops, KILN_OP_DIV, dividend, divisor);
  quotient = kiln_emit_convert(loops, KILN_OP_BITCAST, quotient, KILN_I64);
  return sign == NULL ? quotient : kiln_emit(loops, KILN_OP_XOR, quotient, sign);
}

static kiln_instruction *emit_atom(kiln_emitter *emitter, const kiln_atom *atom) {
  if (atom->kind == KILN_ATOM_SYMBOL) return emitter->bindings.items[atom->symbol].value;
  if (atom->kind == KILN_ATOM_FLOOR_DIVIDE) return emit_floor_divide(emitter, atom);
  kiln_instruction *left = kiln_emit_size(emitter, atom->left);
  kiln_instruction *right = kiln_emit_size(emitter, atom->right);
  kiln_op op = atom->kind == KILN_ATOM_MIN ? KILN_OP_MIN : KILN_OP_MAX;
  return kiln_emit_machine_min_max(emitter->loops, op, left, right);
}

static int nesting_of(const kiln_instruction *value) {
  return value->lanes > 1 ? KILN_MAX_LANES + value->body->depth : value->body->depth;
}

/* Takes the outermost values first, so that as much as possible stays outside loops. */
static kiln_instruction *emit_chain(kiln_emitter *emitter, kiln_op op, kiln_instruction **values,
                                    int count) {
  for (int i = 1; i < count; i++) {
    for (int j = i; j > 0 && nesting_of(values[j]) < nesting_of(values[j - 1]); j--) {
      kiln_instruction *earlier = values[j];
      values[j] = values[j - 1];
      values[j - 1] = earlier;
    }
  }
  kiln_instruction *result = values[0];
  for (int i = 1; i < count; i++) {
    result = kiln_emit(emitter->loops, op, result, values[i]);
  }
  return result;
}

static kiln_instruction *emit_term(kiln_emitter *emitter, const kiln_term *term) {
  if (term->coefficient == 1 && term->degree == 1) return emit_atom(emitter, term->atoms[0]);
  kiln_instruction *factors[KILN_MAX_DEGREE + 1];
  int count = 0;
  if (term->coefficient != 1 || term->degree == 0) {
    factors[count++] = kiln_emit_integer(emitter->loops, term->coefficient);
  }
  for (int i = 0; i < term->degree; i++) {
    const kiln_size *atom =
        kiln_size_of_term(&emitter->indices, &(kiln_term){1, 1, {term->atoms[i]}});
    factors[count++] = kiln_emit_size(emitter, atom);
  }
  return emit_chain(emitter, KILN_OP_MUL, factors, count);
}

/* A constant is added last, where it becomes the displacement of an address. */
static kiln_instruction *emit_sum(kiln_emitter *emitter, const kiln_size *size) {
  const kiln_term *last = &size->terms[size->term_count - 1];
  if (size->term_count == 1) return emit_term(emitter, last);
  if (last->degree == 0) {
    kiln_instruction *rest = kiln_emit_size(emitter, kiln_size_plus(size, -last->coefficient));
    return kiln_emit(emitter->loops, KILN_OP_ADD, rest, emit_term(emitter, last));
  }
  kiln_instruction *terms[KILN_MAX_TERMS];
  for (int i = 0; i < size->term_count; i++) {
    terms[i] = kiln_emit_size(emitter, kiln_size_of_term(size->pool, &size->terms[i]));
  }
  return emit_chain(emitter, KILN_OP_ADD, terms, size->term_count);
}

/* A pure instruction is hoisted to the body of its operands, so the cached one is in scope wherever
   the size's symbols are. */
kiln_instruction *kiln_emit_size(kiln_emitter *emitter, const kiln_size *size) {
  if (size->term_count == 0) return kiln_emit_integer(emitter->loops, 0);
  void **slot = kiln_map_slot(&emitter->sizes, &size->id, sizeof size->id);
  if (*slot == NULL) *slot = emit_sum(emitter, size);
  return *slot;
}

/* Whether a size is negative, for one that is a uniform part plus a small constant in each lane;
   else NULL. Comparing at the width of a float takes half the registers, and gives the mask in the
   form that a masked load takes. */
static kiln_instruction *is_negative_by_lane(kiln_emitter *emitter, const kiln_size *size) {
  kiln_loop_builder *loops = emitter->loops;
  int64_t slope;
  const kiln_size *factor = kiln_size_slope(size, emitter->vector.lane);
  if (factor == NULL || !kiln_size_is_constant(factor, &slope)) return NULL;
  const kiln_term *last = &size->terms[size->term_count - 1];
  int64_t constant = last->degree == 0 ? last->coefficient : 0;
  const kiln_size *own = kiln_size_plus(kiln_size_times(emitter->vector.lane, slope), constant);
  const kiln_size *limit = kiln_size_subtract(own, size);
  if (!kiln_is_uniform(emitter, limit) || own->bounds.low <= -FAR_BEYOND_LANES ||
      own->bounds.high >= FAR_BEYOND_LANES) {
    return NULL;
  }
  limit = kiln_size_min(kiln_size_max(limit, kiln_fixed_index(emitter, -FAR_BEYOND_LANES)),
                        kiln_fixed_index(emitter, FAR_BEYOND_LANES));
  return kiln_emit(
      loops, KILN_OP_LESS,
      kiln_emit_convert(loops, KILN_OP_CAST, kiln_emit_size(emitter, own), KILN_I32),
      kiln_emit_convert(loops, KILN_OP_CAST, kiln_emit_size(emitter, limit), KILN_I32));
}

kiln_instruction *kiln_emit_less(kiln_emitter *emitter, const kiln_size *left,
                                 const kiln_size *right) {
  const kiln_size *difference = kiln_size_subtract(left, right);
  if (difference->bounds.high < 0 || difference->bounds.low >= 0) {
    kiln_scalar holds = {.integer = difference->bounds.high < 0};
    return kiln_emit_constant(emitter->loops, KILN_BOOL, holds);
  }
  /* Division keeps the sign, and drops the lane if the boundary falls between vectors. */
  const kiln_size *in_vectors = kiln_size_floor_over(difference, emitter->vector.lanes);
  if (!kiln_is_uniform(emitter, difference) && kiln_is_uniform(emitter, in_vectors)) {
    difference = in_vectors;
  }
  if (emitter->vector.lanes > 1 && !kiln_is_uniform(emitter, difference)) {
    kiln_instruction *by_lane = is_negative_by_lane(emitter, difference);
    if (by_lane != NULL) return by_lane;
  }
  return kiln_emit_immediate(emitter->loops, KILN_OP_LESS, kiln_emit_size(emitter, difference), 0);
}
