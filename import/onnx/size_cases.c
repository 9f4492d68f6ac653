#include "import/onnx/size_cases.h"

#include "base/integer.h"
#include "import/onnx/branches.h"
#include "import/onnx/ops.h"

/* Each branch asks whether the size is the least that it can be. */
typedef struct size_case {
  const onnx_node *node;
  const kiln_size *size;
  bool is_least;
  onnx_side *side;
} size_case;

static int64_t least_of(const kiln_size *size) {
  return kiln_larger(size->bounds.low, 0);
}

/* A size that equals the open one in this case, and whose bounds show the answer. */
static const kiln_size *narrowed_size(kiln_builder *builder, const size_case *choice) {
  int64_t least = least_of(choice->size) + (choice->is_least ? 0 : 1);
  const kiln_size *bound = kiln_fixed_size(builder, least);
  bool is_settled = choice->is_least || least >= choice->size->bounds.high;
  return is_settled ? bound : kiln_size_max(choice->size, bound);
}

static onnx_value narrowed_input(const size_case *choice, onnx_value outer) {
  kiln_builder *builder = &choice->side->region.builder;
  onnx_value input = onnx_capture(&choice->side->region, outer);
  if (input.kind != ONNX_TENSOR) return input;
  kiln_shape shape = input.tensor->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.sizes[axis] == choice->size) shape.sizes[axis] = narrowed_size(builder, choice);
  }
  input.tensor = kiln_reshape(builder, input.tensor, &shape);
  return input;
}

static void build_case(void *context) {
  const size_case *choice = context;
  onnx_node inner = *choice->node;
  kiln_arena *scratch = kiln_scratch(&choice->side->region.builder);
  kiln_limit_source_nodes(++inner.scope->import->built_nodes);
  onnx_value *inputs = KILN_NEW_ARRAY(scratch, onnx_value, inner.input_count);
  for (int i = 0; i < inner.input_count; i++) {
    inputs[i] = narrowed_input(choice, inner.inputs[i]);
  }
  inner.inputs = inputs;
  inner.outputs = KILN_NEW_ARRAY(scratch, onnx_value, inner.output_count);
  inner.scope = &choice->side->scope;
  onnx_build_in_size_cases(&inner);
  choice->side->results = inner.outputs;
}

static void build_cases(onnx_node *node, const kiln_size *size) {
  kiln_builder *builder = &node->scope->region->builder;
  kiln_value *is_least = kiln_equal(builder, kiln_size_value(builder, size, KILN_I64),
                                    kiln_index_constant(builder, least_of(size)));
  int first_inner_symbol = kiln_builder_sizes(builder)->symbols.count;
  size_case least = {node, size, true, onnx_begin_side(node->scope, "then")};
  size_case greater = {node, size, false, onnx_begin_side(node->scope, "else")};
  onnx_attempt_side(least.side, build_case, &least);
  onnx_attempt_side(greater.side, build_case, &greater);
  const onnx_value *results =
      onnx_join_sides(is_least, least.side, greater.side, node->output_count, first_inner_symbol);
  memcpy(node->outputs, results, node->output_count * sizeof *results);
}

static bool has_input_of_size(const onnx_node *node, const kiln_size *size) {
  for (int i = 0; i < node->input_count; i++) {
    const onnx_value *input = &node->inputs[i];
    for (int axis = 0; input->kind == ONNX_TENSOR && axis < kiln_rank(input->tensor); axis++) {
      if (kiln_dimension(input->tensor, axis) == size) return true;
    }
  }
  return false;
}

static void build_plainly(void *context) {
  onnx_node *node = context;
  onnx_build(&node->scope->region->builder, node);
}

void onnx_build_in_size_cases(onnx_node *node) {
  kiln_status *status = kiln_attempt(build_plainly, node);
  if (status == NULL) return;
  const kiln_size *open_size = node->scope->import->open_size;
  node->scope->import->open_size = NULL;
  if (!has_input_of_size(node, open_size)) kiln_raise_status(status);
  kiln_status_destroy(status);
  build_cases(node, open_size);
}
