/* The table of TensorFlow's ops. Each family keeps its rows at the end of its own file. */
#ifndef KILN_IMPORT_TENSORFLOW_OPS_H
#define KILN_IMPORT_TENSORFLOW_OPS_H

#include "import/tensorflow/graph.h"

typedef struct tf_call tf_call;

/* Returns the op's last output if that is a tensor that it has not given with tf_give; else NULL.
 */
typedef kiln_value *tf_handler(tf_call *call);

typedef struct tf_op {
  const char *name;
  tf_handler *handler;
  int variant;         /* Tells a handler's ops apart; often the primitive. */
  bool widens;         /* 16-bit floats come in as f32, so that its own constants are f32 too. */
  const char *outputs; /* Their names, if there are several: functions refer to outputs by name. */
} tf_op;

/* Each ends with a row that has no name. */
extern const tf_op tf_array_ops[], tf_assertion_ops[], tf_branch_ops[], tf_cast_ops[],
    tf_control_ops[], tf_image_ops[], tf_indexing_ops[], tf_linear_ops[], tf_list_ops[],
    tf_math_ops[], tf_neural_ops[], tf_reduction_ops[], tf_resizing_ops[], tf_random_ops[],
    tf_range_ops[], tf_segment_ops[], tf_slice_ops[], tf_state_ops[], tf_window_ops[];
extern const tf_op tf_count_ops[], tf_cross_ops[], tf_group_ops[], tf_ragged_ops[], tf_sparse_ops[],
    tf_string_ops[], tf_table_ops[];
extern const tf_op tf_xla_module_ops[];

/* NULL if it is not supported. */
const tf_op *tf_op_named(const char *name);

/* The place of a word in a list with spaces between its words, or -1. */
int tf_word_position(const char *words, const char *word, size_t word_length);

/* Zero unless the op has several named outputs. */
int tf_output_position(const char *op, const char *output, size_t output_length);

/* The nodes that the functions need, with those of all functions that they may run. */
tf_nodes tf_reachable_nodes(tf_graph *graph, const tf_functions *functions);

/* Raises with a list of all the unsupported ops that `functions` reach, if there is one. */
void tf_refuse_unsupported(tf_graph *graph, const tf_functions *functions);

#endif
