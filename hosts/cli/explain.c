/* kiln explain */
#include <string.h>

#include "hosts/cli/commands.h"
#include "hosts/cli/model.h"
#include "hosts/cli/report.h"

enum { JSON = 0x100 };

typedef struct explain_arguments {
  model_arguments model;
  bool as_json;
} explain_arguments;

static error_t parse_option(int key, char *value, struct argp_state *state) {
  explain_arguments *arguments = state->input;
  if (key == ARGP_KEY_INIT) {
    state->child_inputs[0] = &arguments->model;
  } else if (key == JSON) {
    arguments->as_json = true;
  } else {
    return ARGP_ERR_UNKNOWN;
  }
  return 0;
}

static void print_cluster(const json_t *cluster) {
  const json_t *kernels = json_object_get(cluster, "kernels");
  printf("%s: ", text_at(cluster, "name"));
  print_count(json_array_size(json_object_get(cluster, "ops")), "source op");
  fputs(" in ", stdout);
  print_count(json_array_size(kernels), "kernel");
  putchar('\n');
  for (size_t i = 0; i < json_array_size(kernels); i++) {
    const json_t *kernel = json_array_get(kernels, i);
    printf("  %-10s", text_at(kernel, "name"));
    print_origins(kernel);
    putchar('\n');
  }
}

static void print_ops(const char *title, const json_t *ops) {
  if (json_array_size(ops) > 0) printf("%s:\n", title);
  for (size_t i = 0; i < json_array_size(ops); i++) {
    const json_t *op = json_array_get(ops, i);
    printf("  %s ", text_at(op, "primitive"));
    print_name(stdout, text_at(op, "type"));
    print_origins(op);
    if (json_object_get(op, "reason") != NULL) {
      fputs("\n    ", stdout);
      print_name(stdout, text_at(op, "reason"));
    }
    putchar('\n');
  }
}

static void print_explanation(const json_t *report) {
  const json_t *clusters = json_object_get(report, "clusters");
  const json_t *onednn = json_object_get(report, "onednn");
  const json_t *outside = json_object_get(report, "outside");
  for (size_t i = 0; i < json_array_size(clusters); i++) {
    print_cluster(json_array_get(clusters, i));
  }
  print_ops("On oneDNN", onednn);
  print_ops("Outside clusters", outside);
  print_count(json_array_size(clusters), "cluster");
  fputs(", ", stdout);
  print_count((size_t)number_at(json_object_get(report, "stats"), "kernels"), "distinct kernel");
  fputs(", ", stdout);
  print_count(json_array_size(onednn), "op");
  printf(" on oneDNN, %zu outside\n", json_array_size(outside));
}

void explain_command(int argument_count, char **argument_list) {
  const struct argp_option options[] = {{"json", JSON, NULL, 0, "Print the whole report"}, {0}};
  const struct argp_child children[] = {{model_parser()}, {0}};
  const struct argp parser = {
      options, parse_option, NULL,
      "Shows each cluster and its kernels, and why each other op stayed outside.", children};
  explain_arguments arguments = {0};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);

  kiln_session *session = NULL;
  check(open_model(&arguments.model, "", &session));
  find_signature(session, arguments.model.signature);
  json_t *report = read_report(session, KILN_REPORT_GRAPH);
  if (arguments.as_json) {
    print_json(report);
  } else {
    print_explanation(report);
  }
  json_decref(report);
  kiln_session_destroy(session);
  free_model_arguments(&arguments.model);
}
