/* TensorFlow's graphs and functions, with their edges resolved. Everything here raises. */
#ifndef KILN_IMPORT_TENSORFLOW_GRAPH_H
#define KILN_IMPORT_TENSORFLOW_GRAPH_H

#include "import/tensorflow/tensor.h"

/* Of calls, branches and loops. */
enum { TF_MAX_NESTING = 64 };

typedef struct tf_node tf_node;
typedef struct tf_function tf_function;

typedef struct tf_edge {
  tf_node *node;
  int output;
} tf_edge;

typedef KILN_LIST(tf_edge) tf_edges;
typedef KILN_LIST(tf_node *) tf_nodes;
typedef KILN_LIST(tf_function *) tf_functions;

struct tf_node {
  const char *name;
  const char *op;
  const Kiln__TfNode *message;
  tf_edges inputs;
  tf_nodes controls;
  /* The condition and the body of a While that was outlined from a frame. */
  tf_function *frame_condition;
  tf_function *frame_body;
  bool *was_attribute_read; /* For each of the message's. */
  kiln_bytes source;        /* The message as it is stored. */
};

/* What lies between some nodes and others: a library function, a signature or a part of a frame. */
struct tf_function {
  const char *name;
  tf_nodes parameters; /* An argument stands for a parameter's first output. */
  tf_edges results;
  tf_nodes targets; /* They run although no result needs them. */
  tf_nodes schedule;
  bool is_counted;
  int64_t inlined_count; /* Its nodes, with those of the functions that they may run. */
};

typedef struct tf_graph {
  kiln_arena *arena;
  tf_nodes nodes;
  kiln_map nodes_by_name;
  kiln_map library;
  kiln_map containers; /* By a variable's or a queue's plain name: see state_names.h. */
} tf_graph;

tf_graph *tf_graph_read(kiln_arena *arena, kiln_bytes source);

/* Resolves `name` or `name:1`. */
tf_edge tf_graph_edge(const tf_graph *graph, const char *name);

/* A function of the library, or NULL. Each is unpacked when it is first asked for. */
tf_function *tf_graph_function(tf_graph *graph, const char *name);

/* The function that an attribute names, which must exist. */
tf_function *tf_graph_callee(tf_graph *graph, const Kiln__TfName *name);

/* Every function of the library that a node may run. */
tf_functions tf_graph_callees(tf_graph *graph, const tf_node *node);

/* The nodes that a function's results and targets need, parameters aside, each after its inputs. */
const tf_nodes *tf_schedule(kiln_arena *arena, tf_function *function);

/* Replaces each loop of Enter, Merge, Switch, NextIteration and Exit nodes by a While. */
void tf_outline_frames(kiln_arena *arena, const tf_nodes *nodes);

/* NULL if the node does not have it. The attribute counts as read: see attributes.h. */
const Kiln__TfValue *tf_attribute(const tf_node *node, const char *name);

/* Also true of the op's form for references, such as RefSwitch. */
bool tf_is(const tf_node *node, const char *op);

/* Follows Identity nodes back to where a value is made. */
tf_edge tf_source(tf_edge edge);

/* The key of a map that goes by node. */
static inline void **tf_node_slot(kiln_map *map, const tf_node *node) {
  uintptr_t key = (uintptr_t)node;
  return kiln_map_slot(map, &key, sizeof key);
}

#endif
