/* The copy template. Unlike a map, it reads a given buffer, wherever else its value is stored. */
#include "lower/templates/copy.h"

#include "lower/templates/templates.h"

void kiln_add_copy(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_value *value,
                   int source, int destination) {
  const int *data = kiln_arena_copy(fusion->scratch, &source, 1, sizeof source);
  kiln_add_stage(
      fusion, stages,
      (kiln_stage){&kiln_copy_template, value, .destination = destination, .data = data});
}

static void copy_vector(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                        const kiln_index *index) {
  const kiln_stage *stage = emitter->stage;
  const int *source = stage->data;
  kiln_dtype dtype = stage->root->type.dtype;
  const kiln_size *offset = kiln_flat_index(emitter, shape, index);
  kiln_instruction *element =
      kiln_load(emitter, kiln_buffer_argument(emitter, *source), dtype, offset);
  kiln_store(emitter, kiln_buffer_argument(emitter, stage->destination), dtype, offset, element);
}

static void emit_copy(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, copy_vector);
}

const kiln_template kiln_copy_template = {
    .name = "copy",
    .offer_nests = kiln_offer_any_nest,
    .emit = emit_copy,
};
