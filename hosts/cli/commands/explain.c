/* kiln explain */
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/commands/commands.h"
#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/profile.h"
#include "hosts/cli/render/graphviz.h"
#include "hosts/cli/render/html.h"

enum { JSON = 0x100, HTML, DOT, PROFILE, SECONDS };

static const struct argp_option OPTIONS[] = {
    {"json", JSON, NULL, 0, "Print the whole report"},
    {"html", HTML, "FILE", 0, "Write a page to browse, with the graph and each kernel's code"},
    {"dot", DOT, "FILE", 0, "Write the graph for Graphviz; - is the standard output"},
    {"profile", PROFILE, NULL, 0, "Run the model, and show where the time goes"},
    {"seconds", SECONDS, "SECONDS", 0, "Profile, for this long (default 2)"},
    {0},
};

typedef struct explain_arguments {
  job_arguments job;
  bool as_json;
  const char *html_path;
  const char *dot_path;
  bool profiles;
  double seconds;
} explain_arguments;

static bool is_standard_output(const char *path) {
  return path != NULL && strcmp(path, "-") == 0;
}

static int count_printed_formats(const explain_arguments *arguments) {
  return arguments->as_json + is_standard_output(arguments->html_path) +
         is_standard_output(arguments->dot_path);
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
  explain_arguments *arguments = state->input;
  switch (key) {
    case ARGP_KEY_INIT:
      state->child_inputs[0] = &arguments->job;
      return 0;
    case JSON:
      arguments->as_json = true;
      return 0;
    case HTML:
      arguments->html_path = value;
      return 0;
    case DOT:
      arguments->dot_path = value;
      return 0;
    case PROFILE:
      arguments->profiles = true;
      return 0;
    case SECONDS:
      arguments->profiles = true;
      arguments->seconds = parse_seconds("--seconds", value);
      return 0;
    case ARGP_KEY_END:
      if (count_printed_formats(arguments) > 1) {
        argp_error(state, "only one of --json, --html and --dot can go to the standard output");
      }
      return 0;
    default:
      return ARGP_ERR_UNKNOWN;
  }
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

static void print_details(const json_t *report) {
  const json_t *clusters = json_object_get(report, "clusters");
  for (size_t i = 0; i < json_array_size(clusters); i++) {
    print_cluster(json_array_get(clusters, i));
  }
  print_ops("On oneDNN", json_object_get(report, "onednn"));
  print_ops("Outside clusters", json_object_get(report, "outside"));
}

static void print_replicas(const json_t *signatures) {
  for (size_t i = 0; i < json_array_size(signatures); i++) {
    const json_t *signature = json_array_get(signatures, i);
    if (json_array_size(signatures) > 1) {
      print_name(stdout, text_at(signature, "signature"));
      fputs(": ", stdout);
    }
    if (json_object_get(signature, "reason") != NULL) {
      fputs("No replicas, because ", stdout);
      print_name(stdout, text_at(signature, "reason"));
    } else {
      printf("Up to %.0f replicas split the size ", number_at(signature, "count"));
      print_name(stdout, text_at(signature, "batch"));
    }
    putchar('\n');
  }
}

static void print_summary(const json_t *report) {
  const json_t *clusters = json_object_get(report, "clusters");
  const json_t *onednn = json_object_get(report, "onednn");
  const json_t *outside = json_object_get(report, "outside");
  print_count(json_array_size(clusters), "cluster");
  fputs(", ", stdout);
  print_count((size_t)number_at(json_object_get(report, "stats"), "kernels"), "distinct kernel");
  fputs(", ", stdout);
  print_count(json_array_size(onednn), "op");
  printf(" on oneDNN, %zu outside\n", json_array_size(outside));
  if (json_array_size(json_object_get(report, "graphs")) == 0) {
    puts(
        "If the model is built only once its inputs are known, give them with --input or --shape.");
  }
}

static json_t *make_report(explain_arguments *arguments) {
  const input_arguments *inputs = &arguments->job.inputs;
  bool has_inputs = inputs->files.count + inputs->dimensions.count + inputs->shapes.count > 0;
  model_job job = {0};
  if (has_inputs || arguments->profiles) {
    append_flag(&arguments->job.model.flags, "enable_lazy_compilation", "false");
    job = start_job(&arguments->job);
    free_outputs(&job, run_job(&job));
  } else {
    check(open_model(&arguments->job.model, "", &job.session));
    find_signature(job.session, arguments->job.model.signature);
  }
  unsigned parts = arguments->html_path != NULL ? KILN_REPORT_CODE : KILN_REPORT_GRAPH;
  json_t *report = read_report(job.session, parts);
  if (arguments->profiles) {
    json_object_set_new(report, "profile", measure_profile(&job, arguments->seconds));
  }
  finish_job(&job);
  return report;
}

/* What a page or a drawing is about, for a reader who did not type the command. */
static json_t *describe_model(const model_arguments *model) {
  const char *inherited = getenv("KILN_FLAGS");
  char *flags = format_text("%s %s", inherited ? inherited : "", model->flags ? model->flags : "");
  json_t *description = json_pack("{s:o, s:o, s:s}", "path", make_json_text(model->path), "flags",
                                  make_json_text(flags), "kiln_version", kiln_version());
  free(flags);
  if (model->signature != NULL) {
    json_object_set_new(description, "signature", make_json_text(model->signature));
  }
  return description;
}

static void print_report(const json_t *report, const explain_arguments *arguments) {
  if (arguments->as_json) print_json(report);
  if (count_printed_formats(arguments) > 0) return;
  bool is_in_file = arguments->html_path != NULL || arguments->dot_path != NULL;
  if (!is_in_file) print_details(report);
  print_summary(report);
  print_replicas(json_object_get(report, "replicas"));
  if (!is_in_file && arguments->profiles) print_profile(json_object_get(report, "profile"));
}

void explain_command(int argument_count, char **argument_list) {
  const struct argp_child children[] = {{job_parser()}, {0}};
  const struct argp parser = {
      OPTIONS, parse_option, NULL,
      "Shows each cluster and its kernels, and why each other op stayed outside.", children};
  explain_arguments arguments = {.seconds = 2};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);

  json_t *model = describe_model(&arguments.job.model);
  json_t *report = make_report(&arguments);
  json_object_set_new(report, "model", model);
  if (arguments.html_path != NULL) write_html(report, arguments.html_path);
  if (arguments.dot_path != NULL) write_dot(report, arguments.dot_path);
  print_report(report, &arguments);
  json_decref(report);
  free_job_arguments(&arguments.job);
}
