/* Builds softmax(x + bias) from a primitive and an ONNX op, with no model file, and runs it.

     cc build_graph.c -lkiln -o build_graph && ./build_graph */
#include <stdio.h>
#include <stdlib.h>

#include "kiln/builder.h"

enum { COLUMNS = 3, OPSET = 17 };

static void check(kiln_status *status) {
  if (status == NULL) return;
  (void)fprintf(stderr, "%s\n", kiln_status_message(status));
  kiln_status_destroy(status);
  exit(EXIT_FAILURE);
}

static void add_nodes(kiln_graph *graph) {
  const kiln_graph_node sum = {.struct_size = sizeof sum,
                               .op = "add",
                               .inputs = (const char *[]){"x", "bias"},
                               .input_count = 2,
                               .outputs = (const char *[]){"sum"},
                               .output_count = 1};
  const kiln_graph_node softmax = {.struct_size = sizeof softmax,
                                   .op = "Softmax",
                                   .onnx_opset = OPSET,
                                   .inputs = (const char *[]){"sum"},
                                   .input_count = 1,
                                   .outputs = (const char *[]){"y"},
                                   .output_count = 1};
  check(kiln_graph_add_node(graph, &sum));
  check(kiln_graph_add_node(graph, &softmax));
}

static kiln_session *build(void) {
  const kiln_port x = {"x", KILN_F32, 2, (int64_t[]){-1, COLUMNS}, (const char *[]){"batch", NULL}};
  const kiln_array bias = {"bias", KILN_F32, 1, (int64_t[]){COLUMNS}, (float[]){0, 1, 2}};
  kiln_graph *graph = NULL;
  check(kiln_graph_create(&graph));
  check(kiln_graph_add_input(graph, &x));
  check(kiln_graph_add_constant(graph, &bias));
  add_nodes(graph);
  check(kiln_graph_add_output(graph, "y"));

  kiln_session *session = NULL;
  check(kiln_session_create_from_graph(graph, NULL, &session));
  kiln_graph_destroy(graph);
  return session;
}

int main(void) {
  kiln_session *session = build();
  const kiln_array x = {"x", KILN_F32, 2, (int64_t[]){1, COLUMNS}, (float[]){1, 1, 1}};
  kiln_array *y = NULL;
  check(kiln_session_run(session, NULL, &x, 1, &y));
  const float *elements = y->data;
  printf("%.3f %.3f %.3f\n", elements[0], elements[1], elements[2]);
  kiln_array_destroy(y);
  kiln_session_destroy(session);
  return EXIT_SUCCESS;
}
