/* The map template, for stages without an anchor. Each element is computed by itself. */
#include "lower/math/elementwise.h"
#include "lower/templates/templates.h"

/* `index` lacks the last axis. The vectors of all its positions make one contiguous store. */
static void compute_unrolled(kiln_emitter *emitter, kiln_index index) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_value *root = emitter->stage->root;
  int last = index.rank++;
  int extent = (int)kiln_dimension(root, last)->bounds.high;
  kiln_instruction *parts[KILN_MAX_UNROLLED_EXTENT];
  kiln_instruction *masks[KILN_MAX_UNROLLED_EXTENT];
  for (int i = 0; i < extent; i++) {
    index.sizes[last] = kiln_fixed_index(emitter, i);
    parts[i] = kiln_emit_to_memory(loops, kiln_element(emitter, root, &index), root->type.dtype);
    parts[i] = kiln_emit_splat(loops, parts[i], emitter->vector.lanes);
    masks[i] = emitter->vector.mask;
  }
  index.sizes[last] = kiln_fixed_index(emitter, 0);
  kiln_shape shape = kiln_index_shape(emitter, &root->type.shape);
  const kiln_size *first = kiln_size_subtract(kiln_flat_index(emitter, &shape, &index),
                                              kiln_size_times(emitter->vector.lane, extent));
  kiln_emit_store(loops, kiln_buffer_argument(emitter, emitter->stage->destination),
                  kiln_emit_size(emitter, first), kiln_emit_interleave(loops, parts, extent),
                  masks[0] == NULL ? NULL : kiln_emit_interleave(loops, masks, extent));
}

static void compute_vector(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                           const kiln_index *index) {
  if (nest->unrolls_last_axis) {
    compute_unrolled(emitter, *index);
  } else {
    kiln_finish_element(emitter, index, NULL);
  }
}

static void emit_map(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, compute_vector);
}

static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  kiln_offer_any_nest(fusion, stage, search);
  kiln_offer_sheets(search);
  if (stage->whole == NULL) kiln_offer_unrolled_last_axis(search);
}

const kiln_template kiln_map_template = {
    .name = "map",
    .may_repeat_work = true,
    .offer_nests = offer_nests,
    .emit = emit_map,
};
