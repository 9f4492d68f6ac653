/* Merges what the parts of the keys have given a few queries. Each part's totals are brought to the
   scale of the greatest peak, as an online softmax does with its chunks. */
#include <float.h>

#include "lower/emit/element.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/attention_nodes.h"
#include "lower/templates/attention_common.h"

enum { MERGED_REGISTERS = 4 };

typedef struct merging {
  kiln_emitter *emitter;
  const kiln_value *parts;
  int64_t width;
  kiln_index query; /* In the result. */
} merging;

static kiln_counted_loop open_parts(const merging *state, kiln_instruction **carried) {
  kiln_emitter *emitter = state->emitter;
  return kiln_open_loop(emitter, kiln_fixed_index(emitter, 0),
                        kiln_index_of_size(emitter, kiln_part_count(state->parts)),
                        (kiln_loop_values){carried, 1});
}

static kiln_instruction *record_element(const merging *state, const kiln_size *part,
                                        const kiln_size *position) {
  const kiln_size *record = kiln_size_times(part, state->width + KILN_PART_EXTRAS);
  kiln_index index = state->query;
  index.sizes[index.rank - 1] = kiln_size_add(record, position);
  return kiln_element(state->emitter, state->parts, &index);
}

static kiln_instruction *peak_of(const merging *state, const kiln_size *part) {
  const kiln_size *position = kiln_fixed_index(state->emitter, state->width + KILN_PART_PEAK);
  return kiln_emit_cast(state->emitter->loops, record_element(state, part, position), KILN_F32);
}

static kiln_instruction *greatest_peak(const merging *state) {
  kiln_loop_builder *loops = state->emitter->loops;
  kiln_instruction *peak = kiln_emit_constant(loops, KILN_F32, kiln_scalar_of(KILN_F32, -FLT_MAX));
  kiln_counted_loop parts = open_parts(state, &peak);
  peak = kiln_emit_machine_min_max(loops, KILN_OP_MAX, peak, peak_of(state, parts.counter));
  kiln_close_loop(state->emitter, &parts);
  return peak;
}

static kiln_instruction *sum_parts(const merging *state, kiln_instruction *peak,
                                   const kiln_size *position) {
  kiln_emitter *emitter = state->emitter;
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *zero = kiln_emit_constant(loops, KILN_F64, kiln_scalar_of(KILN_F64, 0));
  kiln_instruction *sum = kiln_emit_splat(loops, zero, emitter->vector.lanes);
  kiln_counted_loop parts = open_parts(state, &sum);
  kiln_instruction *decay = kiln_emit_weights(emitter, peak_of(state, parts.counter), peak);
  sum = kiln_emit_fma(loops, record_element(state, parts.counter, position),
                      kiln_emit_cast(loops, decay, KILN_F64), sum);
  kiln_close_loop(emitter, &parts);
  return sum;
}

void kiln_emit_attention_merge(kiln_emitter *emitter, const kiln_index *first) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_node *node = emitter->stage->anchor;
  merging state = {emitter, kiln_attention_parts(node), kiln_feature_count(node, KILN_VALUES),
                   *first};
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  kiln_counted_loop queries = kiln_open_loop(
      emitter, zero, kiln_index_of_size(emitter, kiln_query_count(node)), (kiln_loop_values){0});
  state.query.sizes[first->rank - 2] = queries.counter;
  kiln_instruction *peak = greatest_peak(&state);
  const kiln_size *weights = kiln_fixed_index(emitter, state.width + KILN_PART_WEIGHT);
  kiln_instruction *factor = kiln_emit_normalizer(emitter, sum_parts(&state, peak, weights));
  kiln_sweep columns = {zero, kiln_fixed_index(emitter, state.width),
                        MERGED_REGISTERS * kiln_float_lanes(loops->target)};
  while (kiln_sweep_next(emitter, &columns)) {
    kiln_instruction *total = sum_parts(&state, peak, columns.position);
    kiln_index index = state.query;
    index.sizes[index.rank - 1] = columns.position;
    kiln_finish_element(
        emitter, &index,
        kiln_emit_cast(loops, kiln_emit_normalized(emitter, total, factor), KILN_F32));
  }
  kiln_close_loop(emitter, &queries);
}
