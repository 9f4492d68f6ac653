/* kiln explain */
#include <string.h>

#include "hosts/cli/commands.h"
#include "hosts/cli/job.h"
#include "hosts/cli/report.h"

enum { JSON = 0x100 };

typedef struct explain_arguments {
  job_arguments job;
  bool as_json;
} explain_arguments;

static error_t parse_option(int key, char *value, struct argp_state *state) {
  explain_arguments *arguments = state->input;
  if (key == ARGP_KEY_INIT) {
    state->child_inputs[0] = &arguments->job;
  } else if (key == JSON) {
    arguments->as_json = true;
  } else {
    return ARGP_ERR_UNKNOWN;
  }
  return 0;
}

/* The kernels of one pipeline take turns on each block of rows, so they share a bracket. */
static const char *bracket_for(const json_t *kernels, size_t index) {
  const json_t *pipeline = json_object_get(json_array_get(kernels, index), "pipeline");
  const json_t *previous = index == 0 ? NULL : json_array_get(kernels, index - 1);
  const json_t *next = json_array_get(kernels, index + 1);
  bool joins_previous = json_equal(pipeline, json_object_get(previous, "pipeline"));
  bool joins_next = json_equal(pipeline, json_object_get(next, "pipeline"));
  if (joins_previous) return joins_next ? "│" : "└";
  return joins_next ? "┌" : " ";
}

static void print_cluster(const json_t *cluster) {
  const json_t *kernels = json_object_get(cluster, "kernels");
  printf("%s: ", text_at(cluster, "name"));
  print_count((size_t)number_at(cluster, "primitives"), "primitive");
  if (json_object_get(cluster, "failure") != NULL) {
    fputs(", run op by op because they did not compile: ", stdout);
    print_name(stdout, text_at(cluster, "failure"));
  } else {
    fputs(" in ", stdout);
    print_count(json_array_size(kernels), "kernel");
  }
  putchar('\n');
  for (size_t i = 0; i < json_array_size(kernels); i++) {
    const json_t *kernel = json_array_get(kernels, i);
    printf("  %s %-10s", bracket_for(kernels, i), text_at(kernel, "name"));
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
  if (json_array_size(clusters) + json_array_size(onednn) + json_array_size(outside) == 0) {
    puts(
        "If the model is built only once its inputs are known, give them with --input or --shape.");
  }
}

static json_t *make_report(job_arguments *arguments) {
  const input_arguments *inputs = &arguments->inputs;
  model_job job = {0};
  if (inputs->files.count + inputs->dimensions.count + inputs->shapes.count > 0) {
    append_flag(&arguments->model.flags, "enable_lazy_compilation", "false");
    job = start_job(arguments);
    free_outputs(&job, run_job(&job));
  } else {
    check(open_model(&arguments->model, "", &job.session));
  }
  json_t *report = read_report(job.session, KILN_REPORT_GRAPH);
  finish_job(&job);
  return report;
}

void explain_command(int argument_count, char **argument_list) {
  const struct argp_option options[] = {{"json", JSON, NULL, 0, "Print the whole report"}, {0}};
  const struct argp_child children[] = {{job_parser()}, {0}};
  const struct argp parser = {
      options, parse_option, NULL,
      "Shows each cluster and its kernels, and why each other op stayed outside.", children};
  explain_arguments arguments = {0};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);

  json_t *report = make_report(&arguments.job);
  if (arguments.as_json) {
    print_json(report);
  } else {
    print_explanation(report);
  }
  json_decref(report);
  free_job_arguments(&arguments.job);
}
