/* Tries a model's nodes one by one, to learn which of them Kiln can import and what they give.
   Where one fails, the survey goes on from the types that the model declares for its outputs. */
#ifndef KILN_IMPORT_ONNX_SURVEY_H
#define KILN_IMPORT_ONNX_SURVEY_H

#include "graph/dependencies.h"
#include "import/onnx/model.h"
#include "kiln/partition.h"

typedef enum onnx_effort {
  ONNX_FREE,             /* Views, and arithmetic on sizes. */
  ONNX_LIGHT,            /* A pass over its operands. */
  ONNX_THIN_CONVOLUTION, /* One that does little for each element that it reads or writes. */
  ONNX_HEAVY,            /* Any other contraction, or a loop. */
} onnx_effort;

typedef struct onnx_surveyed_node {
  const Kiln__OnnxNode *stored;
  kiln_name_list ops;           /* Its own, and those in its subgraphs. */
  kiln_name_list received;      /* The values of other nodes that it or its subgraphs read. */
  kiln_position_list producers; /* The node that gives each of them. */
  kiln_refusal refusal;         /* It has no reason if Kiln can take the node. */
  onnx_effort effort;
} onnx_surveyed_node;

typedef struct onnx_survey {
  const Kiln__OnnxModel *stored;
  kiln_buffer *file;
  const kiln_map *lent_files;
  onnx_surveyed_node *nodes;
  int node_count;
  kiln_map values; /* Of onnx_value, by name, in the module that the survey was made in. */
} onnx_survey;

/* The result lives in the module, which is good for nothing else. Raises if the model is damaged as
   a whole: its nodes are out of order, say, or give one name twice. */
onnx_survey onnx_survey_model(kiln_module *module, kiln_buffer *file, const kiln_map *lent_files);

/* Reads a graph that is made of pieces of the surveyed one. What it lacks becomes `captured`. */
const onnx_graph *onnx_read_piece(kiln_arena *arena, const onnx_survey *survey,
                                  Kiln__OnnxGraph *piece, kiln_name_list outputs);

#endif
