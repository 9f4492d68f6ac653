/* What the lowering can take. */
#include "lower/lower.h"
#include "lower/strategy/contraction_plan.h"
#include "lower/strategy/graph_queries.h"
#include "lower/template_table.h"

/* Compiled control flow is meant for one thread, and its stages form no pipelines. Past this much
   arithmetic in a region, dispatch costs little, so the executor runs the region's own clusters. */
static const double MAX_SERIAL_WORK = 1 << 19;
enum { MAX_REGION_NODES = 256, MULTIPLY_ADDS_PER_ELEMENT = 4 };

/* A size without a hint in a loop is usually a batch. The default hint would keep even small loops
   from compiling, and a batch of 1 would compile large ones whole, so it counts as modest. */
static double known_count(const kiln_shape *shape) {
  double count = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    const kiln_size *size = shape->sizes[axis];
    count *= (double)(kiln_size_is_hinted(size) ? kiln_size_guess(size) : KILN_DEFAULT_LOOP_BATCH);
  }
  return count;
}

static double known_work(const kiln_function *region) {
  double work = 0;
  for (int i = 0; i < region->nodes.count; i++) {
    const kiln_node *node = region->nodes.items[i];
    if (node->operands.count == 0 || node->op == KILN_OP_SCATTER || node->result_count == 0) {
      continue;
    }
    kiln_shape depth = {1, {kiln_depth_of(&region->module->sizes, node)}};
    work += known_count(&node->results[0].type.shape) *
            (known_count(&depth) + MULTIPLY_ADDS_PER_ELEMENT);
  }
  return work;
}

static const char *refuse_region(const kiln_node *owner, const kiln_function *region) {
  if (region->requirements.count > 0) return "sizes in its body are checked only at run time";
  if (region->nodes.count > MAX_REGION_NODES || known_work(region) > MAX_SERIAL_WORK) {
    return "its body is large enough to run on several threads";
  }
  int scatters = 0;
  for (int i = 0; i < region->nodes.count; i++) {
    const kiln_node *node = region->nodes.items[i];
    if (node->op == KILN_OP_WHILE) return "it holds a loop, which is compiled by itself";
    scatters += node->op == KILN_OP_SCATTER;
    if (node->op == KILN_OP_SCATTER || node->op == KILN_OP_INPUT) continue;
    if (kiln_lower_refusal(node) != NULL) return "its body holds an op that does not compile";
  }
  for (int i = 0; owner->op == KILN_OP_WHILE && i < owner->result_count; i++) {
    scatters -= kiln_is_collector(region, i);
  }
  return scatters == 0 ? NULL : "its body holds a scatter that does not compile";
}

static const char *refuse_control(const kiln_node *node) {
  for (int i = 0; i < node->regions.count; i++) {
    const kiln_function *region = node->regions.items[i];
    int first_result = node->op == KILN_OP_WHILE ? 1 : 0;
    for (int j = 0; j < region->inputs.count; j++) {
      const kiln_type *given = &kiln_operand(node, 1 + j)->type;
      if (!kiln_type_equal(&region->inputs.items[j]->type, given)) return "its shapes vary";
    }
    for (int j = 0; j < node->result_count; j++) {
      const kiln_type *given = &region->outputs.items[first_result + j]->type;
      if (!kiln_type_equal(&node->results[j].type, given)) return "its shapes vary";
    }
    const char *reason = refuse_region(node, region);
    if (reason != NULL) return reason;
  }
  return NULL;
}

const char *kiln_lower_refusal(const kiln_node *node) {
  for (int i = 0; i < node->result_count; i++) {
    if (!kiln_dtype_is(node->results[i].type.dtype, KILN_KIND_DATA)) return "it gives no tensor";
    if (kiln_rank(&node->results[i]) == KILN_MAX_RANK) return "it has too many axes";
  }
  if (kiln_op_has(node->op, KILN_ELEMENTWISE) || kiln_op_has(node->op, KILN_VIEW)) return NULL;
  switch (node->op) {
    case KILN_OP_CONSTANT:
    case KILN_OP_SIZES:
    case KILN_OP_IOTA:
    case KILN_OP_PAD:
    case KILN_OP_CONCAT:
    case KILN_OP_GATHER:
    case KILN_OP_DEQUANTIZE_BLOCKS:
    case KILN_OP_DEQUANTIZE_ROWS:
      return NULL;
    case KILN_OP_CONVOLUTION:
      if (node->attributes->groups == 1 || kiln_is_depthwise(node)) return NULL;
      if (kiln_constant_weights(node) != NULL) return NULL;
      return "it has groups, and its filter is not a constant";
    case KILN_OP_IF:
    case KILN_OP_WHILE:
      return refuse_control(node);
    default:
      if (kiln_anchor_template(node) != NULL) return NULL;
      return "the compiler has no loops for this primitive";
  }
}
