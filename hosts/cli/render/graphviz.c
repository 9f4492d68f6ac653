#include "hosts/cli/render/graphviz.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/profile.h"
#include "hosts/cli/support/output_file.h"

enum { MAX_LINE_CHARACTERS = 100 };

/* As on the page, clusters have cool colours, oneDNN is amber and all else is red. */
static const char *const CLUSTER_COLOURS[] = {"#cfe0fa", "#c8ecdf", "#e0d6f8",
                                              "#c9e9f3", "#dcebc4", "#d9dcf0"};
static const char ONEDNN_COLOUR[] = "#fbe3b4";
static const char FALLBACK_COLOUR[] = "#f9d2d2";

typedef struct drawing {
  FILE *file;
  json_t *colours; /* By cluster. */
  json_t *kernels; /* By cluster, then by pipeline. */
  json_t *steps;   /* By node. */
  double run_seconds;
} drawing;

static bool continues_character(char byte) {
  return ((unsigned char)byte & 0xC0) == 0x80;
}

/* One line of a quoted label. Graphviz reads both backslashes and HTML's entities there. */
static void write_line(FILE *file, const char *text) {
  if (*text == '\0') return;
  for (int characters = 0; *text != '\0'; text++) {
    if (!continues_character(*text) && ++characters > MAX_LINE_CHARACTERS) {
      fputs("...", file);
      break;
    }
    if (iscntrl((unsigned char)*text)) {
      fprintf(file, "\\\\x%02x", *text);
    } else if (*text == '&') {
      fputs("&amp;", file);
    } else {
      fprintf(file, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    }
  }
  fputs("\\l", file);
}

/* A kernel or a primitive, and the source ops that it came from. */
static void write_work(FILE *file, const json_t *work) {
  char *origins = count_origins(work);
  char *line = format_text("%s%s%s", text_at(work, "name"), *origins == '\0' ? "" : ": ", origins);
  write_line(file, line);
  free(line);
  free(origins);
}

static void write_label(const drawing *state, const json_t *node) {
  FILE *file = state->file;
  fputs("label=\"", file);
  if (strcmp(text_at(node, "kind"), "kernel") == 0) {
    const json_t *pipelines = json_object_get(state->kernels, text_at(node, "cluster"));
    const json_t *kernels = json_array_get(pipelines, (size_t)number_at(node, "pipeline"));
    for (size_t i = 0; i < json_array_size(kernels); i++) {
      write_work(file, json_array_get(kernels, i));
    }
  } else {
    write_work(file, node);
  }
  write_line(file, first_origin_name(node));
  write_line(file, text_at(node, "type"));
  write_line(file, text_at(node, "cluster"));
  write_line(file, text_at(node, "reason"));
  const json_t *step = json_object_get(state->steps, text_at(node, "id"));
  if (step != NULL && state->run_seconds > 0) {
    double seconds = number_at(step, "seconds");
    fprintf(file, "%.4g ms, %.1f%%\\l", seconds * 1e3, 100 * seconds / state->run_seconds);
  }
  fputc('"', file);
}

/* NULL for an input, an output or a variable. */
static const char *colour_of(const drawing *state, const json_t *node) {
  const char *kind = text_at(node, "kind");
  if (strcmp(kind, "kernel") == 0) return text_at(state->colours, text_at(node, "cluster"));
  if (strcmp(kind, "onednn") == 0) return ONEDNN_COLOUR;
  return strcmp(kind, "primitive") == 0 ? FALLBACK_COLOUR : NULL;
}

static void write_node(const drawing *state, const json_t *node) {
  fprintf(state->file, "  %s [", text_at(node, "id"));
  write_label(state, node);
  const char *colour = colour_of(state, node);
  if (colour != NULL) fprintf(state->file, ", fillcolor=\"%s\"", colour);
  fputs("];\n", state->file);
}

static void open_frame(FILE *file, const char *id, size_t position, const char *title) {
  fprintf(file, "  subgraph cluster_%s_%zu {\n  label=\"", id, position);
  write_line(file, title);
  fputs("\";\n", file);
}

static void write_nodes(const drawing *state, const json_t *graph);

/* A dashed line joins each region's last node to the If or While that holds it. */
static void write_regions(const drawing *state, const json_t *owner) {
  const json_t *regions = json_object_get(owner, "regions");
  const char *id = text_at(owner, "id");
  for (size_t i = 0; i < json_array_size(regions); i++) {
    const json_t *region = json_array_get(regions, i);
    open_frame(state->file, id, i, text_at(region, "name"));
    write_nodes(state, region);
    fputs("  }\n", state->file);
    const json_t *nodes = json_object_get(region, "nodes");
    const json_t *last = json_array_get(nodes, json_array_size(nodes) - 1);
    if (last == NULL) continue;
    fprintf(state->file, "  %s -> %s [style=dashed, ltail=cluster_%s_%zu];\n", text_at(last, "id"),
            id, id, i);
  }
}

static void write_nodes(const drawing *state, const json_t *graph) {
  const json_t *nodes = json_object_get(graph, "nodes");
  for (size_t i = 0; i < json_array_size(nodes); i++) {
    const json_t *node = json_array_get(nodes, i);
    write_node(state, node);
    write_regions(state, node);
    const json_t *inputs = json_object_get(node, "inputs");
    for (size_t j = 0; j < json_array_size(inputs); j++) {
      fprintf(state->file, "  %s -> %s;\n", json_string_value(json_array_get(inputs, j)),
              text_at(node, "id"));
    }
  }
}

static json_t *group_by_pipeline(const json_t *kernels) {
  json_t *pipelines = json_array();
  for (size_t i = 0; i < json_array_size(kernels); i++) {
    json_t *kernel = json_array_get(kernels, i);
    size_t pipeline = (size_t)number_at(kernel, "pipeline");
    if (pipeline == json_array_size(pipelines)) json_array_append_new(pipelines, json_array());
    json_array_append(json_array_get(pipelines, pipeline), kernel);
  }
  return pipelines;
}

static drawing start_drawing(const json_t *report, FILE *file) {
  const json_t *steps = json_object_get(json_object_get(report, "profile"), "steps");
  drawing state = {file, json_object(), json_object(), json_object(), total_seconds(steps)};
  const json_t *clusters = json_object_get(report, "clusters");
  for (size_t i = 0; i < json_array_size(clusters); i++) {
    const json_t *cluster = json_array_get(clusters, i);
    const char *name = text_at(cluster, "name");
    const char *colour = CLUSTER_COLOURS[i % COUNT_OF(CLUSTER_COLOURS)];
    json_object_set_new(state.colours, name, json_string(colour));
    json_object_set_new(state.kernels, name,
                        group_by_pipeline(json_object_get(cluster, "kernels")));
  }
  for (size_t i = 0; i < json_array_size(steps); i++) {
    json_t *step = json_array_get(steps, i);
    json_object_set(state.steps, text_at(step, "node"), step);
  }
  return state;
}

void write_dot(const json_t *report, const char *path) {
  FILE *file = open_output(path);
  drawing state = start_drawing(report, file);
  fputs("digraph kiln {\n  label=\"", file);
  write_line(file, text_at(json_object_get(report, "model"), "path"));
  fputs(
      "\";\n"
      "  graph [compound=true, labelloc=t, labeljust=l, fontname=Helvetica, color=gray60];\n"
      "  node [shape=box, style=\"filled,rounded\", fillcolor=white, color=gray40,\n"
      "        fontname=Helvetica, fontsize=11];\n"
      "  edge [color=gray40];\n",
      file);
  const json_t *graphs = json_object_get(report, "graphs");
  for (size_t i = 0; i < json_array_size(graphs); i++) {
    const json_t *graph = json_array_get(graphs, i);
    open_frame(file, "entry", i, text_at(graph, "name"));
    write_nodes(&state, graph);
    fputs("  }\n", file);
  }
  fputs("}\n", file);
  json_decref(state.colours);
  json_decref(state.kernels);
  json_decref(state.steps);
  close_output(file, path);
}
