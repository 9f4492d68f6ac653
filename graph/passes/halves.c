/* Gives the 16-bit floats their meaning: arithmetic on them is done in f32, and its result stays in
   f32 until it is cast to a 16-bit type or leaves its function. This pass runs first, so no later
   choice of what to fold, fuse or store can change where a value is rounded.

   Each result is wrapped in a `narrow`, which its readers look through. Those that remain in the
   end become casts. Values that really have 16 bits, such as weights, still move as they are. */
#include "graph/fold/halves.h"
#include "graph/passes/rewrite.h"

/* Whether a node adds to a 16-bit tensor and hands it on, as a model does with its cache of keys.
   Only the new part is then converted, and the tensor can grow in place. */
static bool updates_cache(const kiln_node *node, const bool *is_handed_on) {
  bool joins = node->op == KILN_OP_CONCAT || node->op == KILN_OP_SCATTER;
  if (!joins || kiln_computes_halves(node) || !is_handed_on[node->id]) return false;
  kiln_op source = kiln_operand(node, 0)->node->op;
  return source == KILN_OP_INPUT || source == KILN_OP_READ;
}

static kiln_value *widen_node(kiln_rewriter *rewriter, kiln_node *node) {
  if (!kiln_runs_in_f32(node) || updates_cache(node, rewriter->context)) return NULL;
  kiln_builder *builder = rewriter->builder;
  if (node->op == KILN_OP_CAST) {
    return kiln_cast(builder, kiln_unrounded(kiln_operand(node, 0)), node->attributes->dtype);
  }
  kiln_node *wide = kiln_build_in_f32(builder, node);
  for (int i = 0; i < node->result_count; i++) {
    kiln_value *result = &node->results[i];
    kiln_replace(rewriter, result, kiln_narrow(builder, &wide->results[i], result->type.dtype));
  }
  return NULL;
}

static kiln_value *round_remaining(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_NARROW) return NULL;
  return kiln_cast(rewriter->builder, kiln_operand(node, 0), node->attributes->dtype);
}

static void mark_values(const kiln_value_list *values, bool *marks) {
  for (int i = 0; i < values->count; i++) {
    marks[values->items[i]->node->id] = true;
  }
}

static void mark_handed_on(void *marks, kiln_node *node) {
  if (node->op == KILN_OP_ASSIGN) mark_values(&node->operands, marks);
  for (int i = 0; i < node->regions.count; i++) {
    mark_values(&node->regions.items[i]->outputs, marks);
  }
}

static void find_halves(void *has_halves, kiln_node *node) {
  for (int i = 0; i < node->result_count; i++) {
    *(bool *)has_halves |= kiln_dtype_is_half(node->results[i].type.dtype);
  }
}

bool kiln_widen_halves(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  bool has_halves = false;
  kiln_visit_nodes(module, find_halves, &has_halves);
  if (!has_halves) return false;

  bool *is_handed_on = KILN_NEW_ARRAY(&module->scratch, bool, module->node_count);
  kiln_visit_nodes(module, mark_handed_on, is_handed_on);
  for (int i = 0; i < module->entries.count; i++) {
    mark_values(&module->entries.items[i]->outputs, is_handed_on);
  }
  bool has_widened =
      kiln_rewrite(optimizer, (kiln_rewrite_plan){widen_node, .context = is_handed_on});
  bool has_rounded = kiln_rewrite(optimizer, (kiln_rewrite_plan){round_remaining});
  return has_widened || has_rounded;
}
