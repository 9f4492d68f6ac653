/* Builds a model in memory, for engines that have a graph of their own.

   Values go by name, and each is added before its first use. Every call copies what it is given.
   A call that fails leaves the graph as it was. One thread uses a graph at a time. */
#ifndef KILN_BUILDER_H
#define KILN_BUILDER_H

#include "kiln/kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_graph kiln_graph;
typedef struct kiln_graph_region kiln_graph_region;

/* `count` items of one kind, where a single number or text is a list of one; or a tensor. */
typedef struct kiln_graph_attribute {
  const char *name;
  size_t count;
  const int64_t *integers;
  const float *reals;
  const char *const *texts;
  const kiln_array *tensor;
} kiln_graph_attribute;

typedef struct kiln_graph_node {
  size_t struct_size;
  const char *op;     /* One of Kiln's primitives, such as "add"; or with an opset, an ONNX op. */
  int64_t onnx_opset; /* The version of the op's ONNX domain. */
  const char *onnx_domain;
  const char *const *inputs; /* NULL or "" omits an optional one. */
  size_t input_count;
  const char *const *outputs; /* NULL or "" leaves one without a name. */
  size_t output_count;
  const kiln_graph_attribute *attributes;
  size_t attribute_count;
  const char *name;  /* For errors and reports. The default is the first output's. */
  const char *scope; /* Nodes of different scopes never share a cluster. */
  const kiln_graph_region *const *regions; /* The two branches of "if", or the body of "while". */
  size_t region_count;
} kiln_graph_node;

/* Its nodes may use any earlier value of the regions and the graph around it. The names that it
   gives are its own, and must differ from those. */
struct kiln_graph_region {
  size_t struct_size;
  const char *const *inputs; /* A loop's names for the values that it carries. */
  size_t input_count;
  const kiln_graph_node *const *nodes;
  size_t node_count;
  const char *const *outputs;
  size_t output_count;
};

KILN_API kiln_status *kiln_graph_create(kiln_graph **out_graph);

/* Accepts NULL. */
KILN_API void kiln_graph_destroy(kiln_graph *graph);

/* Sizes that vary are equal if they have one name. `dimension_names` may be NULL. */
KILN_API kiln_status *kiln_graph_add_input(kiln_graph *graph, const kiln_port *input);
KILN_API kiln_status *kiln_graph_add_constant(kiln_graph *graph, const kiln_array *constant);

/* A weight that kiln_session_assign can replace with another of the same shape. */
KILN_API kiln_status *kiln_graph_add_variable(kiln_graph *graph, const kiln_array *initial);

KILN_API kiln_status *kiln_graph_add_node(kiln_graph *graph, const kiln_graph_node *node);
KILN_API kiln_status *kiln_graph_add_output(kiln_graph *graph, const char *name);

/* The inferred type of a value. What it points to lives until the graph is used up or destroyed. */
KILN_API kiln_status *kiln_graph_describe(kiln_graph *graph, const char *name, kiln_port *out_port);

/* Uses the graph up, even if it fails: all that is left to do with it is to destroy it. */
KILN_API kiln_status *kiln_session_create_from_graph(kiln_graph *graph,
                                                     const kiln_session_options *options,
                                                     kiln_session **out_session);

#ifdef __cplusplus
}
#endif

#endif
