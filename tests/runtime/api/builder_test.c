#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kiln/builder.h"
#include "tests/support/test.h"

enum { OPSET = 17 };

#define NAMES(...)        \
  (const char *const[]) { \
    __VA_ARGS__           \
  }
#define INTEGERS(...) \
  (const int64_t[]) { \
    __VA_ARGS__       \
  }
#define FLOATS(...) \
  (const float[]) { \
    __VA_ARGS__     \
  }

/* Adds a node with one output, and one or two inputs. */
static kiln_status *add(kiln_graph *graph, const char *output, kiln_graph_node node,
                        const char *first, const char *second) {
  node.struct_size = sizeof node;
  node.inputs = NAMES(first, second);
  node.input_count = second == NULL ? 1 : 2;
  node.outputs = &output;
  node.output_count = 1;
  return kiln_graph_add_node(graph, &node);
}

static kiln_graph_node with(const char *op, const kiln_graph_attribute *attributes, size_t count) {
  return (kiln_graph_node){.op = op, .attributes = attributes, .attribute_count = count};
}

/* x is f32["batch size",2], and b is {10, 20}. */
static kiln_graph *start_graph(void) {
  kiln_graph *graph = NULL;
  expect_success(kiln_graph_create(&graph));
  expect_success(kiln_graph_add_input(
      graph, &(kiln_port){"x", KILN_F32, 2, INTEGERS(-1, 2), NAMES("batch size", NULL)}));
  expect_success(
      kiln_graph_add_constant(graph, &(kiln_array){"b", KILN_F32, 1, INTEGERS(2), FLOATS(10, 20)}));
  return graph;
}

static kiln_session *finish(kiln_graph *graph, const char *output, kiln_session_options options) {
  kiln_session *session = NULL;
  options.struct_size = sizeof options;
  expect_success(kiln_graph_add_output(graph, output));
  expect_success(kiln_session_create_from_graph(graph, &options, &session));
  kiln_graph_destroy(graph);
  return session;
}

/* Runs with x = {{1, 2}, {3, 5}}. */
static void expect_result(kiln_session *session, const float *expected, int count) {
  kiln_array x = {"x", KILN_F32, 2, INTEGERS(2, 2), FLOATS(1, 2, 3, 5)};
  kiln_array *result = NULL;
  expect_success(kiln_session_run(session, NULL, &x, 1, &result));
  int64_t elements = 1;
  for (int axis = 0; axis < result->rank; axis++) {
    elements *= result->shape[axis];
  }
  assert_int_equal(elements, count);
  for (int i = 0; i < count; i++) {
    assert_true(fabsf(((const float *)result->data)[i] - expected[i]) < 1e-6F);
  }
  kiln_array_destroy(result);
}

static void primitives_broadcast_and_take_sizes_as_text(void **state) {
  kiln_graph *graph = start_graph();
  const kiln_graph_attribute flat[] = {{"shape", 1, .texts = NAMES("2*\"batch size\"")}};
  const kiln_graph_attribute sums[] = {{"combiner", 1, .texts = NAMES("add")},
                                       {"reverse", 1, INTEGERS(1)}};
  expect_success(add(graph, "sum", with("add", NULL, 0), "x", "b"));
  expect_success(add(graph, "flat", with("reshape", flat, 1), "sum", NULL));
  expect_success(add(graph, "y", with("scan", sums, 2), "flat", NULL));
  kiln_port port;
  expect_success(kiln_graph_describe(graph, "y", &port));
  assert_int_equal(port.rank, 1);
  assert_string_equal(port.dimension_names[0], "2*batch size");
  kiln_session *session = finish(graph, "y", (kiln_session_options){0});
  expect_result(session, FLOATS(71, 60, 38, 25), 4);
  kiln_session_destroy(session);
}

static void onnx_ops_go_by_name(void **state) {
  kiln_graph *graph = start_graph();
  const kiln_graph_attribute scaled[] = {{"alpha", 1, .reals = FLOATS(0.5F)},
                                         {"transB", 1, INTEGERS(1)}};
  const kiln_graph_attribute one[] = {
      {"value", .tensor = &(kiln_array){NULL, KILN_F32, 0, NULL, FLOATS(1)}}};
  kiln_graph_node gemm = {.op = "Gemm", OPSET, .attributes = scaled, .attribute_count = 2};
  kiln_graph_node constant = {
      sizeof constant, "Constant", OPSET, .outputs = NAMES("one"), 1, one, 1};
  expect_success(add(graph, "product", gemm, "x", "x"));
  expect_success(kiln_graph_add_node(graph, &constant));
  expect_success(
      add(graph, "y", (kiln_graph_node){.op = "Sub", OPSET, "ai.onnx"}, "product", "one"));
  kiln_session *session = finish(graph, "y", (kiln_session_options){0});
  expect_result(session, FLOATS(1.5F, 5.5F, 5.5F, 16), 4);
  kiln_session_destroy(session);
}

static void a_size_may_depend_on_data(void **state) {
  kiln_graph *graph = start_graph();
  const kiln_graph_attribute to_f32[] = {{"dtype", 1, .texts = NAMES("f32")}};
  expect_success(add(graph, "places", (kiln_graph_node){.op = "NonZero", OPSET}, "x", NULL));
  expect_success(add(graph, "y", with("cast", to_f32, 1), "places", NULL));
  kiln_session *session = finish(graph, "y", (kiln_session_options){0});
  expect_result(session, FLOATS(0, 0, 1, 1, 0, 1, 0, 1), 8);
  kiln_session_destroy(session);
}

static void a_variable_can_be_assigned(void **state) {
  kiln_graph *graph = start_graph();
  expect_success(kiln_graph_add_variable(graph, &(kiln_array){"w", KILN_F32, 0, NULL, FLOATS(2)}));
  expect_success(add(graph, "y", with("mul", NULL, 0), "x", "w"));
  kiln_session *session = finish(graph, "y", (kiln_session_options){0});
  expect_result(session, FLOATS(2, 4, 6, 10), 4);
  expect_success(
      kiln_session_assign(session, &(kiln_array){"w", KILN_F32, 0, NULL, FLOATS(-1)}, 1));
  expect_result(session, FLOATS(-1, -2, -3, -5), 4);
  kiln_session_destroy(session);
}

static void options_choose_outputs_and_states(void **state) {
  kiln_graph *graph = start_graph();
  expect_success(kiln_graph_add_input(graph, &(kiln_port){"total", KILN_F32, 2, INTEGERS(2, 2)}));
  expect_success(add(graph, "next", with("add", NULL, 0), "total", "x"));
  expect_success(add(graph, "y", with("neg", NULL, 0), "next", NULL));
  kiln_session_options options = {.outputs = NAMES("y"), 1, &(kiln_state){"total", "next"}, 1};
  kiln_session *session = finish(graph, "b", options);
  assert_int_equal(kiln_session_signature(session, 0)->output_count, 1);
  expect_result(session, FLOATS(-1, -2, -3, -5), 4);
  expect_result(session, FLOATS(-2, -4, -6, -10), 4);
  kiln_session_destroy(session);
}

static void scopes_keep_clusters_apart(void **state) {
  kiln_graph *graph = start_graph();
  expect_success(add(graph, "a", (kiln_graph_node){.op = "exp", .scope = "first"}, "x", NULL));
  expect_success(add(graph, "y", (kiln_graph_node){.op = "neg", .scope = "second"}, "a", NULL));
  kiln_session *session = finish(graph, "y", (kiln_session_options){0});
  char *report = NULL;
  expect_success(kiln_session_report(session, KILN_REPORT_GRAPH, &report));
  assert_non_null(strstr(report, "cluster_1"));
  free(report);
  kiln_session_destroy(session);
}

static void a_failed_call_names_its_cause_and_changes_nothing(void **state) {
  kiln_graph *graph = start_graph();
  const kiln_graph_attribute axis[] = {{"axis", 1, INTEGERS(1)}};
  const kiln_graph_attribute two_axes[] = {{"axis", 2, INTEGERS(0, 1)}};
  const kiln_graph_attribute unknown_size[] = {{"shape", 1, .texts = NAMES("rows")}};
  const kiln_graph_attribute six[] = {{"shape", 1, INTEGERS(6)}};
  expect_error(add(graph, "y", with("add", NULL, 0), "x", "z"),
               "add \"y\": the graph has no value \"z\"");
  expect_error(add(graph, "b", with("neg", NULL, 0), "x", NULL), "has a value \"b\" already");
  expect_error(add(graph, "y", with("add", NULL, 0), "x", NULL), "add needs 2 operands");
  expect_error(add(graph, "y", with("Relu", NULL, 0), "x", NULL), "needs its onnx_opset");
  expect_error(add(graph, "y", with("nonzero", NULL, 0), "x", NULL), "needs the text form");
  expect_error(add(graph, "y", with("neg", axis, 1), "x", NULL), "neg has no attribute axis");
  expect_error(add(graph, "y", with("neg", NULL, 1), "x", NULL), "a list that it counts");
  expect_error(add(graph, "y", with("concat", two_axes, 1), "x", NULL), "expected one item");
  expect_error(add(graph, "y", with("reshape", unknown_size, 1), "x", NULL),
               "no size is named \"rows\"");
  expect_error(add(graph, "y", (kiln_graph_node){.op = "Frob", OPSET}, "x", NULL),
               "no such ONNX op");
  expect_error(add(graph, "y", (kiln_graph_node){.op = "Relu", 999}, "x", NULL), "but got 999");
  expect_error(add(graph, "y", (kiln_graph_node){.op = "If", OPSET}, "x", NULL),
               "has no subgraphs");
  expect_error(kiln_graph_add_input(graph, &(kiln_port){"p", KILN_F32, -1}),
               "a shape of rank 0 to 12");
  expect_error(kiln_graph_add_constant(graph, &(kiln_array){"c", KILN_F32}), "\"c\": ");
  expect_error(kiln_graph_add_output(graph, "y"), "no value \"y\"");
  expect_error(kiln_graph_add_input(NULL, NULL), "NULL");

  /* Had it stayed, it would require three rows. */
  kiln_graph_node reshape = {
      sizeof reshape, "reshape", .inputs = NAMES("x"), 1, NAMES("y", "z"), 2, six, 1};
  expect_error(kiln_graph_add_node(graph, &reshape), "expected at most 1 outputs");
  kiln_session *session = finish(graph, "x", (kiln_session_options){0});
  expect_result(session, FLOATS(1, 2, 3, 5), 4);
  kiln_session_destroy(session);
}

/* Regions */

#define COUNTED(...) NAMES(__VA_ARGS__), sizeof NAMES(__VA_ARGS__) / sizeof(const char *)
#define NODE(output, op_name, ...)                                                      \
  (&(kiln_graph_node){sizeof(kiln_graph_node), op_name, .inputs = COUNTED(__VA_ARGS__), \
                      COUNTED(output)})
#define NODES(...)              \
  (const kiln_graph_node *[]) { \
    __VA_ARGS__                 \
  }
#define REGIONS(...)              \
  (const kiln_graph_region *[]) { \
    __VA_ARGS__                   \
  }

/* Adds the scalars "zero", "one" and "limit", and "enters", which is zero < limit. */
static kiln_graph *start_counting(float limit) {
  kiln_graph *graph = start_graph();
  const kiln_array scalars[] = {{"zero", KILN_F32, .data = FLOATS(0)},
                                {"one", KILN_F32, .data = FLOATS(1)}};
  expect_success(kiln_graph_add_constant(graph, &scalars[0]));
  expect_success(kiln_graph_add_constant(graph, &scalars[1]));
  expect_success(kiln_graph_add_variable(graph, &(kiln_array){"limit", KILN_F32, .data = &limit}));
  expect_success(kiln_graph_add_node(graph, NODE("enters", "less", "zero", "limit")));
  return graph;
}

static kiln_graph_node branching(const char *const *condition, const char *const *output,
                                 const kiln_graph_region *const *branches) {
  return (kiln_graph_node){sizeof(kiln_graph_node), "if", .inputs = condition, 1, output, 1,
                           .regions = branches,     2};
}

static void a_condition_picks_a_branch_that_sees_outer_values(void **state) {
  for (int limit = 0; limit < 2; limit++) {
    kiln_graph *graph = start_counting((float)limit);
    kiln_graph_region sum = {sizeof sum, .nodes = NODES(NODE("z", "add", "x", "b")), 1,
                             COUNTED("z")};
    kiln_graph_region other = {sizeof other, .nodes = NODES(NODE("z", "neg", "x")), 1,
                               COUNTED("z")};
    kiln_graph_node node = branching(NAMES("enters"), NAMES("y"), REGIONS(&sum, &other));
    expect_success(kiln_graph_add_node(graph, &node));
    expect_error(kiln_graph_add_output(graph, "z"), "has no value \"z\"");
    kiln_session *session = finish(graph, "y", (kiln_session_options){0});
    expect_result(session, limit == 1 ? FLOATS(11, 22, 13, 25) : FLOATS(-1, -2, -3, -5), 4);
    kiln_session_destroy(session);
  }
}

/* Runs `limit` times the node `step`, which makes "next" of "value", from x on. */
static void expect_loop(float limit, const kiln_graph_node *step, const float *expected,
                        int count) {
  kiln_graph *graph = start_counting(limit);
  kiln_graph_region body = {
      sizeof body, COUNTED("i", "value"),
      NODES(NODE("j", "add", "i", "one"), NODE("repeats", "less", "j", "limit"), step), 3,
      COUNTED("repeats", "j", "next")};
  kiln_graph_node loop = {sizeof loop,
                          "while",
                          .inputs = COUNTED("enters", "zero", "x"),
                          COUNTED(NULL, "y"),
                          .regions = REGIONS(&body),
                          1};
  expect_success(kiln_graph_add_node(graph, &loop));
  kiln_session *session = finish(graph, "y", (kiln_session_options){0});
  expect_result(session, expected, count);
  kiln_session_destroy(session);
}

static void a_loop_carries_values(void **state) {
  expect_loop(3, NODE("next", "add", "value", "b"), FLOATS(31, 62, 33, 65), 4);
  expect_loop(0, NODE("next", "add", "value", "b"), FLOATS(1, 2, 3, 5), 4);
}

static void a_carried_value_may_change_its_sizes(void **state) {
  expect_loop(2, NODE("next", "concat", "value", "x"), FLOATS(1, 2, 3, 5, 1, 2, 3, 5, 1, 2, 3, 5),
              12);
}

static void regions_nest(void **state) {
  kiln_graph_region sum = {sizeof sum, .nodes = NODES(NODE("z", "add", "value", "x")), 1,
                           COUNTED("z")};
  kiln_graph_region other = {sizeof other, .nodes = NODES(NODE("z", "neg", "value")), 1,
                             COUNTED("z")};
  kiln_graph_node step = branching(NAMES("repeats"), NAMES("next"), REGIONS(&sum, &other));
  expect_loop(3, &step, FLOATS(-3, -6, -9, -15), 4);
}

static void a_bad_region_is_named_and_changes_nothing(void **state) {
  kiln_graph *graph = start_counting(1);
  kiln_graph_region good = {sizeof good, .outputs = COUNTED("x")};
  kiln_graph_region bad = {sizeof bad};
  kiln_graph_node node = branching(NAMES("enters"), NAMES("y"), REGIONS(&good, &bad));
  expect_error(kiln_graph_add_node(graph, &node), "a branch's outputs must be 1, but is 0");
  bad = (kiln_graph_region){sizeof bad, .outputs = COUNTED("one")};
  expect_error(kiln_graph_add_node(graph, &node), "must keep one element type and rank");
  bad = (kiln_graph_region){sizeof bad, .nodes = NODES(NODE("z", "neg", "w")), 1, COUNTED("z")};
  expect_error(kiln_graph_add_node(graph, &node),
               "if \"y\": neg \"z\": the graph has no value \"w\"");
  bad.nodes = NODES(NODE("b", "neg", "x"));
  expect_error(kiln_graph_add_node(graph, &node), "has a value \"b\" already");
  bad.nodes = NODES(&node);
  expect_error(kiln_graph_add_node(graph, &node), "regions nest more than 64 deep");
  bad.nodes = NULL;
  expect_error(kiln_graph_add_node(graph, &node), "a list that it counts, is NULL");
  bad = good;
  node.inputs = NAMES("one");
  expect_error(kiln_graph_add_node(graph, &node), "must be bool, but is f32");
  node.op = "neg";
  expect_error(kiln_graph_add_node(graph, &node), "only `if` and `while` have regions");
  expect_error(kiln_graph_add_node(graph, NODE("y", "while", "enters", "x")), "regions must be 1");

  expect_success(kiln_graph_add_node(graph, NODE("y", "neg", "x")));
  kiln_session *session = finish(graph, "y", (kiln_session_options){0});
  expect_result(session, FLOATS(-1, -2, -3, -5), 4);
  kiln_session_destroy(session);
}

static void a_node_from_before_regions_is_read_to_its_own_end(void **state) {
  kiln_graph *graph = start_graph();
  kiln_graph_node *node = NODE("y", "neg", "x");
  node->struct_size = offsetof(kiln_graph_node, regions);
  node->region_count = 1;
  expect_success(kiln_graph_add_node(graph, node));
  kiln_graph_destroy(graph);
}

static void creating_a_session_uses_the_graph_up(void **state) {
  kiln_graph *graph = start_graph();
  kiln_session *session = NULL;
  expect_error(kiln_session_create_from_graph(graph, NULL, &session), "the graph has no output");
  expect_error(kiln_graph_add_output(graph, "x"), "used up");
  expect_error(kiln_session_create_from_graph(graph, NULL, &session), "used up");
  assert_null(session);
  kiln_graph_destroy(graph);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(primitives_broadcast_and_take_sizes_as_text),
      cmocka_unit_test(onnx_ops_go_by_name),
      cmocka_unit_test(a_size_may_depend_on_data),
      cmocka_unit_test(a_variable_can_be_assigned),
      cmocka_unit_test(options_choose_outputs_and_states),
      cmocka_unit_test(scopes_keep_clusters_apart),
      cmocka_unit_test(a_failed_call_names_its_cause_and_changes_nothing),
      cmocka_unit_test(a_condition_picks_a_branch_that_sees_outer_values),
      cmocka_unit_test(a_loop_carries_values),
      cmocka_unit_test(a_carried_value_may_change_its_sizes),
      cmocka_unit_test(regions_nest),
      cmocka_unit_test(a_bad_region_is_named_and_changes_nothing),
      cmocka_unit_test(a_node_from_before_regions_is_read_to_its_own_end),
      cmocka_unit_test(creating_a_session_uses_the_graph_up),
  };
  return RUN_TESTS(tests);
}
