#include "graph/contraction_key.h"

#include <inttypes.h>

#include "base/text.h"

static void append_shape(kiln_text *key, const kiln_value *value) {
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    kiln_text_print(key, axis == 0 ? ":" : "x");
    int64_t extent;
    if (kiln_size_is_constant(kiln_dimension(value, axis), &extent)) {
      kiln_text_print(key, "%" PRId64, extent);
    } else {
      kiln_text_print(key, "n");
    }
  }
}

const char *kiln_contraction_key(kiln_arena *arena, const kiln_node *contraction) {
  kiln_text key = {arena};
  kiln_text_print(&key, "%s:%s", kiln_op_name(contraction->op),
                  kiln_dtype_name(kiln_operand(contraction, 0)->type.dtype));
  append_shape(&key, kiln_operand(contraction, 0));
  append_shape(&key, kiln_operand(contraction, 1));
  append_shape(&key, contraction->results);
  return kiln_text_string(&key);
}

kiln_choices kiln_choices_of(kiln_arena *scratch, const kiln_flags *flags,
                             const kiln_node *contraction) {
  if (flags->contraction_choices.count == 0) return (kiln_choices){0};
  return kiln_choices_for(&flags->contraction_choices, kiln_contraction_key(scratch, contraction));
}
