/* The pack template, which writes a contraction's computed right operand as panels. A stage's data
   is that contraction's tiling. */
#include "lower/templates/pack.h"

#include <limits.h>

#include "lower/strategy/panel_buffers.h"
#include "lower/templates/templates.h"

enum { VECTOR_REGISTERS = 2 };

void kiln_add_packing(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *contraction,
                      const kiln_tiling *tiling, int panels) {
  kiln_add_sink(
      fusion, stages,
      (kiln_stage){&kiln_pack_template, kiln_operand(contraction, 1), .destination = panels,
                   .data = tiling, .origins = contraction->provenance.origins});
}

/* Every row of the contraction reads all of the panels, so the two cannot share a pipeline. */
static kiln_tasks pack_tasks(const kiln_stage *stage) {
  return (kiln_tasks){kiln_panel_shape(stage->root, stage->data), .finest_rank = 0};
}

static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  kiln_offer_nest(search, (kiln_nest){0, 1});
  kiln_offer_vectors(search, 0, VECTOR_REGISTERS);
  kiln_offer_sheets(search);
}

/* A lane of a panel row: the element at `source`, or several along the depth as one integer. */
static kiln_instruction *pack_lane(kiln_emitter *emitter, kiln_instruction *condition,
                                   kiln_index source) {
  const kiln_stage *stage = emitter->stage;
  const kiln_tiling *tiling = stage->data;
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *zero =
      kiln_emit_constant(loops, kiln_dtype_computed(stage->root->type.dtype), (kiln_scalar){0});
  if (tiling->lane_depth == 1) {
    return kiln_element_if(emitter, condition, stage->root, &source, zero);
  }
  const kiln_size **depth = &source.sizes[source.rank - 2];
  const kiln_size *first = kiln_size_times(*depth, tiling->lane_depth);
  kiln_dtype dtype = kiln_lane_dtype(tiling, stage->root->type.dtype);
  int bits = kiln_dtype_bits(stage->root->type.dtype);
  kiln_instruction *word = kiln_emit_constant(loops, dtype, (kiln_scalar){0});
  for (int position = 0; position < tiling->lane_depth; position++) {
    *depth = kiln_size_plus(first, position);
    kiln_instruction *part = kiln_element_if(emitter, condition, stage->root, &source, zero);
    part = kiln_emit_convert(loops, KILN_OP_BITCAST, part, bits == CHAR_BIT ? KILN_U8 : KILN_U16);
    part = kiln_emit_convert(loops, KILN_OP_CAST, part, dtype);
    part = kiln_emit_immediate(loops, KILN_OP_SHIFT_LEFT, part, position * bits);
    word = kiln_emit(loops, KILN_OP_OR, word, part);
  }
  return word;
}

/* The index is [batch.., panel, panel rows.., column in the panel]. */
static void pack_vector(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                        const kiln_index *index) {
  const kiln_stage *stage = emitter->stage;
  const kiln_tiling *tiling = stage->data;
  int last = kiln_rank(stage->root) - 1;
  const kiln_size *columns = kiln_index_of_size(emitter, kiln_dimension(stage->root, last));
  const kiln_size *first_column = kiln_size_times(index->sizes[tiling->panel_axis], tiling->width);
  kiln_index source = *index;
  source.rank = last + 1;
  for (int axis = tiling->panel_axis; axis < last; axis++) {
    source.sizes[axis] = index->sizes[axis + 1];
  }
  source.sizes[last] = kiln_size_add(first_column, index->sizes[last + 1]);

  kiln_instruction *element;
  if (kiln_size_is_multiple(columns, tiling->width)) {
    element = pack_lane(emitter, NULL, source);
  } else if (emitter->vector.sheet_side > 0) {
    /* A sheet loads whole columns. The last one stands in for those past it, which no result uses.
     */
    source.sizes[last] = kiln_size_min(source.sizes[last], kiln_size_plus(columns, -1));
    element = pack_lane(emitter, NULL, source);
  } else {
    /* Only the last panel pays for masks. */
    const kiln_size *last_column = kiln_size_plus(first_column, tiling->width - 1);
    kiln_instruction *is_whole = kiln_emit_less(emitter, last_column, columns);
    kiln_open_if(emitter->loops, kiln_emit_all(emitter->loops, is_whole), 1);
    kiln_open_else(emitter->loops, pack_lane(emitter, NULL, source));
    kiln_instruction *is_inside = kiln_emit_less(emitter, source.sizes[last], columns);
    element = kiln_close_if(emitter->loops, pack_lane(emitter, is_inside, source));
  }
  kiln_dtype dtype = emitter->fusion->schedule->buffers.items[stage->destination].type.dtype;
  kiln_store(emitter, kiln_buffer_argument(emitter, stage->destination), dtype,
             kiln_flat_index(emitter, shape, index), element);
}

static void emit_pack(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, pack_vector);
}

const kiln_template kiln_pack_template = {
    .name = "pack",
    .tasks = pack_tasks,
    .may_repeat_work = true,
    .offer_nests = offer_nests,
    .emit = emit_pack,
};
