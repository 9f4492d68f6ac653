#include "lower/math/search.h"

#include "lower/math/elementwise.h"

enum { BEST, POSITION };

kiln_search kiln_choose_search(kiln_loop_builder *loops, kiln_op combiner, kiln_dtype dtype,
                               bool takes_last, int64_t most_elements) {
  return (kiln_search){loops, combiner, takes_last,
                       .element_dtype = dtype == KILN_BOOL ? KILN_U8 : kiln_dtype_computed(dtype),
                       .position_dtype = most_elements <= INT32_MAX ? KILN_I32 : KILN_I64};
}

static kiln_instruction *identity(const kiln_search *search, kiln_op combiner, kiln_dtype dtype) {
  return kiln_emit_constant(search->loops, dtype, kiln_op_identity(combiner, dtype));
}

static kiln_instruction *fixed_position(const kiln_search *search, int64_t position) {
  return kiln_emit_constant(search->loops, search->position_dtype,
                            (kiln_scalar){.integer = position});
}

/* If all elements equal the identity, the first wins without ever being better. A search for the
   last takes each lane's first element, and a lane that gets none must lose. */
void kiln_start_search(const kiln_search *search, kiln_instruction **parts, int lanes) {
  kiln_instruction *worst = identity(search, search->combiner, search->element_dtype);
  kiln_instruction *start = fixed_position(search, search->takes_last ? -lanes : 0);
  parts[BEST] = kiln_emit_splat(search->loops, worst, lanes);
  parts[POSITION] = kiln_emit_splat(search->loops, start, lanes);
}

/* False if either is NaN. */
static kiln_instruction *is_as_good(const kiln_search *search, kiln_instruction *element,
                                    kiln_instruction *rival) {
  if (search->combiner == KILN_OP_MAX) {
    return kiln_emit(search->loops, KILN_OP_LESS_EQUAL, rival, element);
  }
  return kiln_emit(search->loops, KILN_OP_LESS_EQUAL, element, rival);
}

/* A NaN is as good as anything. */
static kiln_instruction *wins_or_ties(const kiln_search *search, kiln_instruction *element,
                                      kiln_instruction *rival) {
  kiln_loop_builder *loops = search->loops;
  kiln_instruction *holds = is_as_good(search, element, rival);
  if (!kiln_dtype_is(search->element_dtype, KILN_KIND_FLOAT)) return holds;
  kiln_instruction *is_number = kiln_emit(loops, KILN_OP_EQUAL, element, element);
  return kiln_emit(loops, KILN_OP_OR, holds, kiln_emit_unary(loops, KILN_OP_NOT, is_number));
}

void kiln_search_step(const kiln_search *search, kiln_instruction **parts,
                      kiln_instruction *candidate, kiln_instruction *position,
                      kiln_instruction *mask) {
  kiln_loop_builder *loops = search->loops;
  candidate = kiln_emit_cast(loops, candidate, search->element_dtype);
  kiln_instruction *replaces =
      search->takes_last
          ? wins_or_ties(search, candidate, parts[BEST])
          : kiln_emit_unary(loops, KILN_OP_NOT, wins_or_ties(search, parts[BEST], candidate));
  if (mask != NULL) replaces = kiln_emit(loops, KILN_OP_AND, replaces, mask);
  position = kiln_emit_cast(loops, position, search->position_dtype);
  parts[BEST] = kiln_emit_select(loops, replaces, candidate, parts[BEST]);
  parts[POSITION] = kiln_emit_select(loops, replaces, position, parts[POSITION]);
}

static kiln_instruction *winner_among_lanes(const kiln_search *search,
                                            kiln_instruction *const *parts) {
  kiln_loop_builder *loops = search->loops;
  int lanes = parts[POSITION]->lanes;
  kiln_instruction *offsets[KILN_MAX_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    offsets[lane] = fixed_position(search, lane);
  }
  kiln_instruction *positions =
      kiln_emit(loops, KILN_OP_ADD, parts[POSITION], kiln_emit_pack(loops, offsets, lanes));
  kiln_instruction *best = kiln_emit_fold_lanes(loops, search->combiner, parts[BEST], 1);
  kiln_op pick = search->takes_last ? KILN_OP_MAX : KILN_OP_MIN;
  kiln_instruction *winners =
      kiln_emit_select(loops, wins_or_ties(search, parts[BEST], best), positions,
                       identity(search, pick, search->position_dtype));
  return kiln_emit_fold_lanes(loops, pick, winners, 1);
}

kiln_instruction *kiln_finish_search(const kiln_search *search, kiln_instruction *const *parts,
                                     bool folds_lanes) {
  kiln_instruction *position = folds_lanes ? winner_among_lanes(search, parts) : parts[POSITION];
  return kiln_emit_cast(search->loops, position, KILN_I64);
}
