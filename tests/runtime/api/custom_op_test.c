#include "kiln/custom_op.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tests/support/session.h"

static kiln_arena arena;
static int call_count;

static int64_t count_of(const kiln_array *array) {
  int64_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    count *= array->shape[axis];
  }
  return count;
}

/* Fills each output with its first input's elements, over and over, times the context. */
static const char *repeat(void *context, const kiln_custom_call *call) {
  call_count++;
  const float *input = call->inputs[0].data;
  for (size_t position = 0; position < call->output_count; position++) {
    float *output = (float *)call->outputs[position].data;
    for (int64_t i = 0; i < count_of(&call->outputs[position]); i++) {
      output[i] = input[i % count_of(&call->inputs[0])] * *(const float *)context;
      if (output[i] > 1000) return "an element is too large";
    }
  }
  return NULL;
}

static float one = 1;
static float ten = 10;

static kiln_custom_op repeating(const char *type, float *factor) {
  return (kiln_custom_op){sizeof(kiln_custom_op), "test", "Repeat", type, repeat, factor};
}

/* x is f32[n] and y is f32[m]. */
static kiln_graph *graph_with(kiln_custom_op op) {
  kiln_graph *graph = NULL;
  const int64_t varies = -1;
  expect_success(kiln_graph_create(&graph));
  expect_success(kiln_graph_add_input(graph, &(kiln_port){"x", KILN_F32, 1, &varies}));
  expect_success(kiln_graph_add_input(graph, &(kiln_port){"y", KILN_F32, 1, &varies}));
  expect_success(kiln_graph_add_custom_op(graph, &op));
  return graph;
}

/* Each letter names a value. */
static const char **names_of(const char *letters) {
  const char **names = KILN_NEW_ARRAY(&arena, const char *, strlen(letters));
  for (size_t i = 0; letters[i] != '\0'; i++) {
    names[i] = kiln_format(&arena, "%c", letters[i]);
  }
  return names;
}

static kiln_graph_node node_of(const char *outputs, const char *op, const char *inputs) {
  return (kiln_graph_node){sizeof(kiln_graph_node),
                           op,
                           .onnx_domain = strcmp(op, "Repeat") == 0 ? "test" : NULL,
                           .inputs = names_of(inputs),
                           .input_count = strlen(inputs),
                           .outputs = names_of(outputs),
                           .output_count = strlen(outputs)};
}

static kiln_status *add(kiln_graph *graph, const char *outputs, const char *op,
                        const char *inputs) {
  kiln_graph_node node = node_of(outputs, op, inputs);
  return kiln_graph_add_node(graph, &node);
}

static kiln_session *finish(kiln_graph *graph, const char *outputs, const char *flags) {
  kiln_session_options options = {sizeof options, .flags = flags, .outputs = names_of(outputs),
                                  .output_count = strlen(outputs)};
  kiln_session *session = NULL;
  expect_success(kiln_session_create_from_graph(graph, &options, &session));
  kiln_graph_destroy(graph);
  return session;
}

static void a_custom_op_runs_between_clusters(void **state) {
  static const char *const ways[] = {"--verify_clusters", "--auto_jit=-1"};
  for (int i = 0; i < KILN_COUNT_OF(ways); i++) {
    kiln_graph *graph = graph_with(repeating("(f32[n]) -> (f32[2*n], f32[2, n])", &ten));
    expect_success(add(graph, "a", "neg", "x"));
    expect_success(add(graph, "bc", "Repeat", "a"));
    expect_success(add(graph, "d", "abs", "b"));
    kiln_session *session = finish(graph, "cd", ways[i]);
    expect_run(session, "x=f32[1]{1} y=f32[1]{0}", "c=f32[2,1]{-10,-10} d=f32[2]{10,10}");
    expect_run(session, "x=f32[2]{1,2} y=f32[1]{0}",
               "c=f32[2,2]{-10,-20,-10,-20} d=f32[4]{10,20,10,20}");
    expect_run(session, "x=f32[0]{} y=f32[1]{0}", "c=f32[2,0]{} d=f32[0]{}");
    assert_int_equal(stat_of(session, "clusters"), i == 0 ? 2 : 0);
    char *report;
    expect_success(kiln_session_report(session, KILN_REPORT_GRAPH, &report));
    assert_true(i > 0 || strstr(report, "it is a custom op") != NULL);
    free(report);
    kiln_session_destroy(session);
  }
}

static void calls_are_neither_folded_nor_merged_but_unused_ones_go(void **state) {
  kiln_graph *graph = graph_with(repeating("(f32[]) -> (f32[])", &ten));
  expect_success(kiln_graph_add_constant(graph, &(kiln_array){"k", KILN_F32, .data = &one}));
  expect_success(add(graph, "a", "Repeat", "k"));
  expect_success(add(graph, "b", "Repeat", "k"));
  expect_success(add(graph, "u", "Repeat", "k"));
  expect_success(add(graph, "c", "add", "ab"));
  call_count = 0;
  kiln_session *session = finish(graph, "c", "");
  assert_int_equal(call_count, 0);
  expect_run(session, "x=f32[1]{0} y=f32[1]{0}", "c=f32[]{20}");
  assert_int_equal(call_count, 2);
  kiln_session_destroy(session);
}

static void sizes_are_checked_before_the_call_and_a_failure_ends_the_run(void **state) {
  kiln_graph *graph = graph_with(repeating("(f32[n], f32[n+1]) -> (f32[n-1])", &one));
  expect_success(add(graph, "a", "Repeat", "xy"));
  kiln_session *session = finish(graph, "a", "");
  call_count = 0;
  expect_run_error(session, "x=f32[2]{1} y=f32[2]{1}", "sizes of an input and of the op's type");
  expect_run_error(session, "x=f32[0]{} y=f32[1]{1}", "size of an output");
  assert_int_equal(call_count, 0);
  expect_run_error(session, "x=f32[2]{2000} y=f32[3]{1}", "Repeat \"a\": an element is too large");
  expect_run(session, "x=f32[2]{7} y=f32[3]{1}", "a=f32[1]{7}");
  kiln_session_destroy(session);
}

static void namesakes_go_by_element_type_and_rank(void **state) {
  kiln_graph *graph = graph_with(repeating("(f32[n]) -> (f32[1, n])", &one));
  kiln_custom_op for_matrices = repeating("(f32[m, n]) -> (f32[])", &ten);
  expect_success(kiln_graph_add_custom_op(graph, &for_matrices));
  expect_success(add(graph, "a", "Repeat", "x"));
  expect_success(add(graph, "b", "Repeat", "a"));
  expect_error(add(graph, "c", "Repeat", "b"),
               "is (f32[m, n]) -> (f32[]) or (f32[n]) -> (f32[1, n]), but got (f32[])");
  expect_error(add(graph, "cd", "Repeat", "x"), "has 1 outputs, but the node has 2");
  kiln_graph_node elsewhere = node_of("c", "Repeat", "x");
  elsewhere.onnx_domain = "other";
  expect_error(kiln_graph_add_node(graph, &elsewhere), "no such ONNX op");
  kiln_session *session = finish(graph, "b", "");
  expect_run(session, "x=f32[2]{3,4} y=f32[1]{0}", "b=f32[]{30}");
  kiln_session_destroy(session);
}

static void a_malformed_op_is_refused_when_it_is_added(void **state) {
  static const char *const cases[][2] = {
      {"(f32[n]) -> (f32[m])", "no size is named \"m\""},
      {"(f32[2*n]) -> (f32[n])", "no size is named \"n\""},
      {"(f32[n]) -> ()", "it has no output"},
      {"(float[n]) -> (f32[n])", "`float` is no element type"},
      {"(token[]) -> (f32[])", "holds no data"},
      {"f32[n] -> f32[n]", "the type \"f32[n] -> f32[n]\" of Repeat: expected"},
      {"(f32[n]) -> (f32[n]) more", "expected the end"},
      {NULL, "needs a name, a type and a function"},
  };
  kiln_graph *graph = graph_with(repeating("() -> (f32[])", &one));
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    kiln_custom_op op = repeating(cases[i][0], &one);
    expect_error(kiln_graph_add_custom_op(graph, &op), cases[i][1]);
  }
  kiln_graph_destroy(graph);
  kiln_session *session;
  expect_error(try_open("%a = custom name=\"Repeat\" : f32[]; return %a", (kiln_session_options){0},
                        &session),
               "a model cannot hold `custom`");
}

static const char *add_attributes(void *context, const kiln_custom_call *call) {
  const kiln_graph_attribute *given = call->attributes;
  if (call->attribute_count != 4 || strcmp(given[2].name, "text") != 0) return "others came";
  *(float *)call->outputs[0].data = (float)given[0].integers[1] + given[1].reals[0] +
                                    (float)strlen(given[2].texts[0]) +
                                    *(const float *)given[3].tensor->data;
  return NULL;
}

static void a_call_gets_a_copy_of_its_nodes_attributes(void **state) {
  kiln_custom_op op = {sizeof op, NULL, "Sum", "() -> (f32[])", add_attributes};
  kiln_graph *graph = graph_with(op);
  int64_t integers[] = {0, 1000};
  float real = 200;
  char text[] = "abc";
  const kiln_graph_attribute attributes[] = {
      {"integers", 2, integers},
      {"real", 1, .reals = &real},
      {"text", 1, .texts = (const char *[]){text}},
      {"tensor", .tensor = &(kiln_array){.dtype = KILN_F32, .data = &ten}}};
  kiln_graph_node node = node_of("a", "Sum", "");
  node.attributes = attributes;
  node.attribute_count = KILN_COUNT_OF(attributes);
  expect_success(kiln_graph_add_node(graph, &node));
  integers[1] = 0;
  text[0] = '\0';
  real = 0;
  kiln_session *session = finish(graph, "a", "");
  expect_run(session, "x=f32[1]{0} y=f32[1]{0}", "a=f32[]{1213}");
  kiln_session_destroy(session);
}

/* ONNX, written field by field. No value here holds a zero byte or is over 127 bytes long. */

static const char *field(int number, const char *value) {
  enum { LENGTH_DELIMITED = 2, WIRE_TYPE_BITS = 3 };
  return kiln_format(&arena, "%c%c%s", number << WIRE_TYPE_BITS | LENGTH_DELIMITED,
                     (int)strlen(value), value);
}

/* y = test.Repeat(x), where x is a float tensor with the given shape field. */
static const char *onnx_model(const char *shape, const char *attributes) {
  const char *node = kiln_format(&arena, "%s%s%s%s%s", field(1, "x"), field(2, "y"),
                                 field(4, "Repeat"), attributes, field(7, "test"));
  const char *type = field(1, kiln_format(&arena, "\x08\x01%s", shape));
  const char *input = kiln_format(&arena, "%s%s", field(1, "x"), field(2, type));
  const char *graph =
      kiln_format(&arena, "%s%s%s", field(1, node), field(11, input), field(12, field(1, "y")));
  return kiln_format(&arena, "\x08\x08%s%s", field(7, graph), field(8, "\x10\x11"));
}

static void a_tensor_of_strings_is_no_attribute(void **state) {
  const char *tensor = kiln_format(&arena, "\x10\x08%s", field(6, "a"));
  const char *words = field(5, kiln_format(&arena, "%s%s", field(1, "words"), field(5, tensor)));
  kiln_custom_op op = repeating("(f32[n]) -> (f32[n+1])", &ten);
  kiln_session_options options = {.custom_ops = &(const kiln_custom_op *){&op},
                                  .custom_op_count = 1};
  kiln_session *session;
  expect_error(try_open(onnx_model(field(2, field(1, field(2, "n"))), words), options, &session),
               "cannot take \"words\", a tensor of strings");
}

static void an_onnx_node_finds_the_sessions_op(void **state) {
  const char *with_rank = onnx_model(field(2, field(1, field(2, "n"))), "");
  const char *models[] = {with_rank, onnx_model("", "")};
  for (int i = 0; i < KILN_COUNT_OF(models); i++) {
    char type[] = "(f32[n]) -> (f32[n+1])";
    kiln_custom_op op = repeating(type, &ten);
    kiln_session_options options = {.custom_ops = &(const kiln_custom_op *){&op},
                                    .custom_op_count = 1};
    kiln_session *session = open_with(models[i], options);
    memset(type, 0, sizeof type);
    memset(&op, 0, sizeof op);
    expect_run(session, "x=f32[2]{1,2}", "y=f32[3]{10,20,10}");
    kiln_session_destroy(session);
  }
  kiln_session *session;
  expect_error(try_open(with_rank, (kiln_session_options){0}, &session),
               "unsupported ops: test.Repeat");
  expect_error(try_open(with_rank, (kiln_session_options){.custom_op_count = 1}, &session),
               "a custom op needs a name");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_custom_op_runs_between_clusters),
      cmocka_unit_test(calls_are_neither_folded_nor_merged_but_unused_ones_go),
      cmocka_unit_test(sizes_are_checked_before_the_call_and_a_failure_ends_the_run),
      cmocka_unit_test(namesakes_go_by_element_type_and_rank),
      cmocka_unit_test(a_malformed_op_is_refused_when_it_is_added),
      cmocka_unit_test(a_call_gets_a_copy_of_its_nodes_attributes),
      cmocka_unit_test(a_tensor_of_strings_is_no_attribute),
      cmocka_unit_test(an_onnx_node_finds_the_sessions_op),
  };
  int result = RUN_TESTS(tests);
  kiln_arena_release(&arena);
  return result;
}
