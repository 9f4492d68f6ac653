/* The map template, for stages without an anchor. Each element is computed by itself. */
#include "lower/templates/templates.h"

static void compute_vector(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                           const kiln_index *index) {
  kiln_finish_element(emitter, index, NULL);
}

static void emit_map(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, compute_vector);
}

const kiln_template kiln_map_template = {
    .name = "map",
    .offer_nests = kiln_offer_any_nest,
    .emit = emit_map,
};
