/* Gives the 16-bit floats their meaning: arithmetic on them is done in f32, and its result stays in
   f32 until it is cast to a 16-bit type or leaves its function. This pass runs first, so no later
   choice of what to fold, fuse or store can change where a value is rounded.

   A result that a comparison or another discontinuous op reads is rounded at once, for all of its
   readers. If only the comparison saw it rounded, `x >= 1` would not guard `sqrt(x - 1)`.

   Any other result is wrapped in a `narrow`, which its readers look through. Those that remain in
   the end become casts. Values that really have 16 bits, such as weights, still move as they are.
 */
#include "graph/fold/halves.h"
#include "graph/passes/rewrite.h"

/* Each has an entry for every node. */
typedef struct marks {
  bool *is_handed_on;
  bool *is_rounded;
} marks;

/* Whether a node adds to a 16-bit tensor and hands it on, as a model does with its cache of keys.
   Only the new part is then converted, and the tensor can grow in place. */
static bool updates_cache(const kiln_node *node, const bool *is_handed_on) {
  bool joins = node->op == KILN_OP_CONCAT || node->op == KILN_OP_SCATTER;
  if (!joins || kiln_computes_halves(node) || !is_handed_on[node->id]) return false;
  kiln_op source = kiln_operand(node, 0)->node->op;
  return source == KILN_OP_INPUT || source == KILN_OP_READ;
}

static kiln_value *round_narrow(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_NARROW) return NULL;
  return kiln_cast(rewriter->builder, kiln_operand(node, 0), node->attributes->dtype);
}

static kiln_value *widen_node(kiln_rewriter *rewriter, kiln_node *node) {
  const marks *marked = rewriter->context;
  bool is_rounded = marked->is_rounded[node->id];
  if (node->op == KILN_OP_NARROW && is_rounded) return round_narrow(rewriter, node);
  if (!kiln_runs_in_f32(node) || updates_cache(node, marked->is_handed_on)) return NULL;
  kiln_builder *builder = rewriter->builder;
  if (node->op == KILN_OP_CAST) {
    return kiln_cast(builder, kiln_unrounded(kiln_operand(node, 0)), node->attributes->dtype);
  }
  kiln_node *wide = kiln_build_in_f32(builder, node);
  for (int i = 0; i < node->result_count; i++) {
    kiln_dtype dtype = node->results[i].type.dtype;
    kiln_replace(rewriter, &node->results[i],
                 is_rounded ? kiln_cast(builder, &wide->results[i], dtype)
                            : kiln_narrow(builder, &wide->results[i], dtype));
  }
  return NULL;
}

static void mark_values(const kiln_value_list *values, bool *is_marked) {
  for (int i = 0; i < values->count; i++) {
    is_marked[values->items[i]->node->id] = true;
  }
}

static void mark_handed_on(void *is_handed_on, kiln_node *node) {
  if (node->op == KILN_OP_ASSIGN) mark_values(&node->operands, is_handed_on);
  for (int i = 0; i < node->regions.count; i++) {
    mark_values(&node->regions.items[i]->outputs, is_handed_on);
  }
}

/* Whether each element of the result is an element of an operand, but for its sign. */
static bool copies_elements(const kiln_node *node) {
  kiln_op combiner = node->attributes->combiner;
  switch (node->op) {
    case KILN_OP_CAST:
      return !kiln_dtype_is_half(node->attributes->dtype);
    case KILN_OP_SCATTER:
      return combiner != KILN_OP_ADD && combiner != KILN_OP_MUL;
    case KILN_OP_NEG:
    case KILN_OP_ABS:
    case KILN_OP_MIN:
    case KILN_OP_MAX:
    case KILN_OP_SELECT:
    case KILN_OP_PAD:
    case KILN_OP_CONCAT:
    case KILN_OP_GATHER:
      return true;
    default:
      return kiln_op_has(node->op, KILN_VIEW) || combiner == KILN_OP_MIN || combiner == KILN_OP_MAX;
  }
}

/* Users are visited first, so a mark travels back through copies to where the value is computed. */
static void mark_rounded(void *context, kiln_node *node) {
  bool *is_rounded = context;
  if (kiln_is_discontinuous(node) || (is_rounded[node->id] && copies_elements(node))) {
    mark_values(&node->operands, is_rounded);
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

  marks marked = {KILN_NEW_ARRAY(&module->scratch, bool, module->node_count),
                  KILN_NEW_ARRAY(&module->scratch, bool, module->node_count)};
  kiln_visit_nodes(module, mark_handed_on, marked.is_handed_on);
  for (int i = 0; i < module->entries.count; i++) {
    mark_values(&module->entries.items[i]->outputs, marked.is_handed_on);
  }
  kiln_visit_nodes_backwards(module, mark_rounded, marked.is_rounded);
  bool has_widened = kiln_rewrite(optimizer, (kiln_rewrite_plan){widen_node, .context = &marked});
  bool has_rounded = kiln_rewrite(optimizer, (kiln_rewrite_plan){round_narrow});
  return has_widened || has_rounded;
}
