/* Builds `if` and `while` for the public graph builder, from regions that a host describes. */
#include "import/common/shapes.h"
#include "runtime/api/builder.h"
#include "runtime/session/session.h"

static void expect_count(const char *subject, size_t expected, size_t count) {
  if (count == expected) return;
  kiln_raise(KILN_INVALID_ARGUMENT, "the number of %s must be %zu, but is %zu", subject, expected,
             count);
}

static kiln_graph_region read_region(const kiln_graph_region *given) {
  kiln_graph_region region;
  kiln_raise_if_error(kiln_read_options(given, &region, sizeof region));
  if (given == NULL || !kiln_is_list((const void *)region.inputs, region.input_count) ||
      !kiln_is_list((const void *)region.nodes, region.node_count) ||
      !kiln_is_list((const void *)region.outputs, region.output_count)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "a region, or a list that it counts, is NULL");
  }
  return region;
}

static kiln_graph_level enter(const kiln_graph_level *outer, kiln_region_builder *region) {
  if (outer->depth == KILN_MAX_NESTING) {
    kiln_raise(KILN_UNSUPPORTED, "regions nest more than %d deep", KILN_MAX_NESTING);
  }
  kiln_arena *scratch = kiln_scratch(&region->builder);
  kiln_map *values = KILN_NEW(scratch, kiln_map);
  values->arena = scratch;
  return (kiln_graph_level){outer->graph, region, values, outer, outer->depth + 1};
}

static void build_nodes(const kiln_graph_level *level, const kiln_graph_region *region) {
  for (size_t i = 0; i < region->node_count; i++) {
    kiln_graph_build_node(level, region->nodes[i]);
  }
}

static kiln_value *condition_named(const kiln_graph_level *level, const char *name) {
  kiln_value *value = kiln_graph_tensor(level, name);
  if (value->type.dtype == KILN_BOOL) return kiln_as_scalar(&level->region->builder, value);
  kiln_raise(KILN_INVALID_ARGUMENT, "the condition \"%s\" must be bool, but is %s", name,
             kiln_dtype_name(value->type.dtype));
}

static void build_branch(const kiln_graph_level *outer, kiln_region_builder *branch,
                         const kiln_graph_region *given, size_t output_count) {
  kiln_graph_region region = read_region(given);
  expect_count("a branch's inputs", 0, region.input_count);
  expect_count("a branch's outputs", output_count, region.output_count);
  kiln_graph_level level = enter(outer, branch);
  build_nodes(&level, &region);
  for (size_t i = 0; i < region.output_count; i++) {
    kiln_output(&branch->builder, NULL, kiln_graph_tensor(&level, region.outputs[i]));
  }
}

void kiln_graph_build_if(const kiln_graph_level *level, const kiln_graph_node *node,
                         onnx_value *results) {
  expect_count("inputs", 1, node->input_count);
  expect_count("attributes", 0, node->attribute_count);
  expect_count("regions", 2, node->region_count);
  kiln_value *condition = condition_named(level, node->inputs[0]);
  kiln_region_builder branches[2];
  for (int side = 0; side < 2; side++) {
    kiln_region_begin(&branches[side], level->region, side == 0 ? "then" : "else");
    build_branch(level, &branches[side], node->regions[side], node->output_count);
  }
  kiln_node *joined = kiln_build_if(condition, &branches[0], &branches[1]);
  for (size_t i = 0; i < node->output_count; i++) {
    results[i] = onnx_tensor(&joined->results[i]);
  }
}

/* Fills `carried`, and gives the condition for the next iteration. */
static kiln_value *build_body(const kiln_graph_level *outer, kiln_while_builder *loop,
                              const kiln_graph_region *body, const char *const *initial_names,
                              kiln_while_value **carried) {
  kiln_graph_level level = enter(outer, &loop->body);
  for (size_t i = 0; i < body->input_count; i++) {
    carried[i] = kiln_loop_carry(loop, kiln_graph_tensor(outer, initial_names[i]));
    kiln_graph_expect_new_name(&level, body->inputs[i]);
    kiln_graph_define(&level, body->inputs[i], onnx_tensor(carried[i]->current));
  }
  build_nodes(&level, body);
  for (size_t i = 0; i < body->input_count; i++) {
    carried[i]->next = kiln_graph_tensor(&level, body->outputs[1 + i]);
  }
  return condition_named(&level, body->outputs[0]);
}

void kiln_graph_build_while(const kiln_graph_level *level, const kiln_graph_node *node,
                            onnx_value *results) {
  size_t count = node->output_count;
  expect_count("inputs", 1 + count, node->input_count);
  expect_count("attributes", 0, node->attribute_count);
  expect_count("regions", 1, node->region_count);
  kiln_graph_region body = read_region(node->regions[0]);
  expect_count("the body's inputs", count, body.input_count);
  expect_count("the body's outputs", 1 + count, body.output_count);

  kiln_value *enters = condition_named(level, node->inputs[0]);
  kiln_while_value **carried =
      KILN_NEW_ARRAY(kiln_scratch(&level->region->builder), kiln_while_value *, count);
  kiln_while_builder loop = {.outer = level->region};
  kiln_value *repeats = NULL;
  do {
    kiln_loop_begin(&loop);
    repeats = build_body(level, &loop, &body, node->inputs + 1, carried);
  } while (!kiln_loop_finish(&loop, enters, repeats));
  for (size_t i = 0; i < count; i++) {
    results[i] = onnx_tensor(carried[i]->final);
  }
}
