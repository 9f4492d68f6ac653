/* A small inference engine. It builds its own graph, with an op of its own between two compiled
   clusters, and swaps the weights while other threads serve requests.

     cc engine.c $(pkg-config --cflags --libs kiln) -pthread -o engine && ./engine */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kiln/custom_op.h"

enum { FEATURES = 64, SCORES = 5, MAX_BATCH = 8, SERVERS = 3, RELEASES = 100, OPSET = 17 };

static void fail(const char *message) {
  (void)fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

static void check(kiln_status *status) {
  if (status != NULL) fail(kiln_status_message(status));
}

static void print_warning(void *context, kiln_log_level level, const char *message) {
  if (level >= KILN_LOG_WARNING) (void)fprintf(stderr, "warning: %s\n", message);
}

/* The custom op */

static int compare_floats(const void *left, const void *right) {
  float difference = *(const float *)left - *(const float *)right;
  return (difference > 0) - (difference < 0);
}

static const char *find_medians(void *context, const kiln_custom_call *call) {
  const float *scores = call->inputs[0].data;
  float *medians = (float *)call->outputs[0].data;
  for (int64_t row = 0; row < call->inputs[0].shape[0]; row++) {
    float sorted[SCORES];
    memcpy(sorted, &scores[row * SCORES], sizeof sorted);
    qsort(sorted, SCORES, sizeof(float), compare_floats);
    medians[row] = sorted[SCORES / 2];
  }
  return NULL;
}

static const kiln_custom_op MEDIAN = {.struct_size = sizeof(kiln_custom_op),
                                      .name = "Median",
                                      .type = "(f32[rows, 5]) -> (f32[rows])",
                                      .run = find_medians};

/* The model: answer = Median(x weights) - offset */

typedef struct release {
  float weights[FEATURES][SCORES];
  float offset;
  kiln_array arrays[2];
} release;

/* For an x of ones, every release answers 0. The weights of one and the offset of another don't. */
static void make_release(int number, release *out_release) {
  static const int64_t shape[] = {FEATURES, SCORES};
  for (int feature = 0; feature < FEATURES; feature++) {
    for (int score = 0; score < SCORES; score++) {
      out_release->weights[feature][score] = (float)(number + score);
    }
  }
  out_release->offset = FEATURES * out_release->weights[0][SCORES / 2];
  out_release->arrays[0] = (kiln_array){"weights", KILN_F32, 2, shape, out_release->weights};
  out_release->arrays[1] = (kiln_array){"offset", KILN_F32, 0, NULL, &out_release->offset};
}

/* `second` may be NULL. */
static void add_node(kiln_graph *graph, const char *output, const char *op, const char *first,
                     const char *second) {
  const kiln_graph_node node = {.struct_size = sizeof node,
                                .op = op,
                                .onnx_opset = OPSET,
                                .inputs = (const char *[]){first, second},
                                .input_count = second == NULL ? 1 : 2,
                                .outputs = &output,
                                .output_count = 1};
  check(kiln_graph_add_node(graph, &node));
}

static kiln_session *build(void) {
  release first;
  make_release(0, &first);
  kiln_graph *graph = NULL;
  check(kiln_graph_create(&graph));
  check(kiln_graph_add_custom_op(graph, &MEDIAN));
  check(kiln_graph_add_input(graph, &(kiln_port){"x", KILN_F32, 2, (int64_t[]){-1, FEATURES}}));
  check(kiln_graph_add_variable(graph, &first.arrays[0]));
  check(kiln_graph_add_variable(graph, &first.arrays[1]));
  add_node(graph, "scores", "MatMul", "x", "weights");
  add_node(graph, "median", "Median", "scores", NULL);
  add_node(graph, "answer", "Sub", "median", "offset");
  check(kiln_graph_add_output(graph, "answer"));

  const kiln_session_options options = {.struct_size = sizeof options, .log = print_warning};
  kiln_session *session = NULL;
  check(kiln_session_create_from_graph(graph, &options, &session));
  kiln_graph_destroy(graph);
  return session;
}

/* Serving */

typedef struct engine {
  kiln_session *session;
  atomic_bool is_closing;
  atomic_int request_count;
  atomic_int wrong_count;
} engine;

static void serve_request(engine *shared, int64_t batch) {
  float ones[MAX_BATCH * FEATURES];
  for (int i = 0; i < MAX_BATCH * FEATURES; i++) {
    ones[i] = 1;
  }
  const kiln_array x = {"x", KILN_F32, 2, (int64_t[]){batch, FEATURES}, ones};
  kiln_array *answer = NULL;
  check(kiln_session_run(shared->session, NULL, &x, 1, &answer));
  for (int64_t row = 0; row < batch; row++) {
    shared->wrong_count += ((const float *)answer->data)[row] != 0;
  }
  kiln_array_destroy(answer);
}

static void *serve(void *argument) {
  engine *shared = argument;
  while (!shared->is_closing) {
    serve_request(shared, 1 + shared->request_count++ % MAX_BATCH);
  }
  return NULL;
}

/* One call assigns both variables, so no run sees half of a release. */
static void roll_out(engine *shared, int number) {
  release next;
  make_release(number, &next);
  check(kiln_session_assign(shared->session, next.arrays, 2));
  int enough = shared->request_count + SERVERS;
  while (shared->request_count < enough) {
    sched_yield();
  }
}

int main(void) {
  engine shared = {.session = build()};
  pthread_t servers[SERVERS];
  for (int i = 0; i < SERVERS; i++) {
    if (pthread_create(&servers[i], NULL, serve, &shared) != 0) fail("cannot start a thread");
  }
  for (int number = 1; number <= RELEASES; number++) {
    roll_out(&shared, number);
  }
  shared.is_closing = true;
  for (int i = 0; i < SERVERS; i++) {
    pthread_join(servers[i], NULL);
  }
  kiln_session_destroy(shared.session);
  printf("%d swaps during %d requests, with %d wrong answers\n", RELEASES, shared.request_count,
         shared.wrong_count);
  return shared.wrong_count == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
