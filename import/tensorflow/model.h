/* A GraphDef or a SavedModel, as a graph and the ways to call it. */
#ifndef KILN_IMPORT_TENSORFLOW_MODEL_H
#define KILN_IMPORT_TENSORFLOW_MODEL_H

#include "import/tensorflow/graph.h"

typedef struct tf_port {
  const char *name;
  int32_t type;               /* Zero if it is not declared. */
  const Kiln__TfShape *shape; /* NULL if the rank is not. */
} tf_port;

typedef KILN_LIST(tf_port) tf_ports;

/* The ports match the function's parameters and results. */
typedef struct tf_signature {
  tf_function function;
  tf_ports inputs;
  tf_ports outputs;
  kiln_name_list aliases;
} tf_signature;

typedef struct tf_model {
  tf_graph *graph;
  KILN_LIST(tf_signature *) signatures; /* The first is the default. */
  const char *restore_op;               /* Or NULL. */
  const char *init_op;                  /* Or NULL. It runs once, after the restore op. */
  KILN_LIST(const Kiln__TfAsset *) assets;
} tf_model;

/* If `outputs` lists any, the signatures keep only those. Raises. */
tf_model tf_model_read(kiln_arena *arena, kiln_bytes file, const kiln_name_list *outputs);

/* Turns each signature that does what an earlier one does into an alias of that one. */
void tf_merge_equal_signatures(tf_model *model);

#endif
