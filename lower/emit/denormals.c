#include "lower/emit/denormals.h"

#include <float.h>
#include <math.h>

#include "lower/fuse/template.h"
#include "lower/strategy/graph_queries.h"

static bool sums_float_products(const kiln_stage *stage) {
  const kiln_template *template = stage->template;
  return template->sums_products != NULL && template->sums_products(stage->anchor) &&
         kiln_dtype_is(stage->anchor->results[0].type.dtype, KILN_KIND_FLOAT);
}

static bool is_computed(const kiln_fusion *fusion, const kiln_stage *stage,
                        const kiln_value *value) {
  return kiln_buffer_read(fusion, stage, value) == KILN_NO_BUFFER &&
         value->node->operands.count > 0;
}

/* Whether the stage gets a value's elements without any arithmetic. */
static bool is_only_loaded(const kiln_fusion *fusion, const kiln_stage *stage,
                           const kiln_value *value) {
  while (is_computed(fusion, stage, value) && kiln_op_has(value->node->op, KILN_VIEW)) {
    value = kiln_operand(value->node, 0);
  }
  return !is_computed(fusion, stage, value);
}

/* Whether a value is a constant whose elements are 0, or so large that their sums with a normal
   number cannot cancel to a denormal one. */
static bool is_coarse_constant(const kiln_value *value) {
  /* Each nest that is tried asks again, so a table that is far larger than a bias is not read. */
  enum { MOST_SCANNED_ELEMENTS = 16384 };
  const double least_coarse = ldexp(FLT_MIN, FLT_MANT_DIG);
  while (kiln_op_has(value->node->op, KILN_VIEW)) {
    value = kiln_operand(value->node, 0);
  }
  const kiln_tensor *constant = kiln_literal(value);
  if (constant == NULL || kiln_tensor_count(constant) > MOST_SCANNED_ELEMENTS) return false;
  for (int64_t i = 0; i < kiln_tensor_count(constant); i++) {
    double magnitude = fabs(kiln_tensor_element(constant, i).real);
    if (magnitude != 0 && magnitude < least_coarse) return false;
  }
  return true;
}

/* Whether nothing denormal can arise between the anchor's sum, once that is flushed, and `value`.
   That holds for a bias and a clamp. */
static bool stays_normal(const kiln_fusion *fusion, const kiln_stage *stage,
                         const kiln_value *value) {
  const kiln_node *node = value->node;
  if (node == stage->anchor) return true;
  if (!is_computed(fusion, stage, value)) return false;
  switch (node->op) {
    case KILN_OP_RESHAPE:
      return stays_normal(fusion, stage, kiln_operand(node, 0));
    case KILN_OP_ADD:
    case KILN_OP_SUB:
    case KILN_OP_MIN:
    case KILN_OP_MAX:
      return stays_normal(fusion, stage, kiln_operand(node, 0)) &&
             is_coarse_constant(kiln_operand(node, 1));
    default:
      return false;
  }
}

kiln_flush_scope kiln_choose_flush_scope(const kiln_fusion *fusion, const kiln_stage *stage) {
  if (fusion->target->has_quick_denormals || !sums_float_products(stage)) {
    return KILN_FLUSH_NOTHING;
  }
  for (int i = 0; i < stage->reads.operand_count; i++) {
    if (!is_only_loaded(fusion, stage, kiln_operand(stage->anchor, i))) return KILN_FLUSH_NOTHING;
  }
  /* The indices of a scatter are computed by the stage too. */
  bool scatters = stage->whole != NULL && stage->whole->op == KILN_OP_SCATTER;
  return !scatters && stays_normal(fusion, stage, stage->root) ? KILN_FLUSH_STAGE
                                                               : KILN_FLUSH_PRODUCTS;
}

void kiln_open_products(kiln_emitter *emitter) {
  if (emitter->flush_scope == KILN_FLUSH_PRODUCTS) kiln_emit_flush(emitter->loops, true);
}

void kiln_close_products(kiln_emitter *emitter) {
  if (emitter->flush_scope == KILN_FLUSH_PRODUCTS) kiln_emit_flush(emitter->loops, false);
}
