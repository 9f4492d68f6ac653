#include "import/tensorflow/attributes.h"

#include "import/tensorflow/ops.h"

/* Both are lists of words. No ops stand for all. */
typedef struct exemption {
  const char *ops;
  const char *attributes;
} exemption;

static const exemption harmless[] = {
    /* These repeat the types and the number of the inputs, or of a function's results. */
    {NULL, "N T U dtype dtypes element_dtype index_type shape_type Index SrcT TI T_threshold"},
    {NULL, "Ta Taxis Tb Tblock_shape Tcond Tcrops Tdim Tidx Tin Tindex Tindices Tk Tlabels Tlen"},
    {NULL, "Tmultiples Tnumsegments Tout Toutput_types Tpaddings Tparams Tperm Tseed Tshape"},
    {NULL,
     "Tshift Tsegmentids Tsplits RAGGED_RANK PARAMS_RAGGED_RANK OUTPUT_RAGGED_RANK "
     "num_row_partition_tensors Tkey Tval Tvalues"},
    {"DenseCountSparseOutput SparseCountSparseOutput RaggedCountSparseOutput",
     "output_type minlength"},
    {"SparseCross", "sparse_types dense_types out_type internal_type"},

    /* These tell TensorFlow where or how to run an op, and not what it gives. */
    {NULL, "use_locking use_cudnn_on_gpu parallel_iterations"},
    {"PartitionedCall StatefulPartitionedCall", "config config_proto executor_type"},
    {"MatMul", "grad_a grad_b"},
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", "grad_x grad_y"},
    {"SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSumWithNumSegments "
     "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
     "sparse_gradient"},
    {"VarHandleOp", "allowed_devices debug_name"},
    {"TensorArrayV3", "clear_after_read identical_element_shapes tensor_array_name"},
    {"Stage", "memory_limit"},
    {"Unstage", "capacity memory_limit"},

    /* These state shapes that Kiln infers, or takes from a variable's first node. */
    {"If StatelessIf Case StatelessCase While StatelessWhile", "output_shapes"},
    {"PlaceholderWithDefault VarHandleOp Variable VariableV2", "shape"},
    {"HashTable HashTableV2 MutableHashTableV2 MutableHashTableOfTensorsV2",
     "key_dtype value_dtype value_shape"},
    {"TensorArrayGatherV3", "element_shape"},
    {"TensorArrayConcatV3", "element_shape_except0"},

    /* These affect only what is printed. */
    {"Assert Print StringFormat", "summarize"},
    {"Print PreventGradient", "message"},
    {"Print", "first_n"},
    {"PrintV2", "end output_stream"},
    {"StringFormat", "placeholder template"},

    /* TensorFlow checks the indices on a CPU whatever this says. */
    {"Gather ResourceGather", "validate_indices"},
    /* An unsorted result may come in any order, so the sorted one will do. */
    {"TopKV2", "sorted"},
    /* It matters only with several diagonals, which are refused. */
    {"MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3", "align"},
    /* It matters only in training, where it is read. */
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", "exponential_avg_factor"},
};

static bool is_listed(const char *words, const char *word) {
  return tf_word_position(words, word, strlen(word)) >= 0;
}

/* A name with a leading underscore belongs to no op: it is a note for TensorFlow's own passes. */
static bool is_harmless(const char *op, const char *attribute) {
  if (attribute[0] == '_') return true;
  for (int i = 0; i < KILN_COUNT_OF(harmless); i++) {
    const exemption *row = &harmless[i];
    if (!is_listed(row->attributes, attribute)) continue;
    if (row->ops == NULL || is_listed(row->ops, op)) return true;
  }
  return false;
}

void tf_refuse_unread_attributes(const tf_node *node) {
  for (size_t i = 0; i < node->message->n_attributes; i++) {
    const char *name = node->message->attributes[i]->name;
    if (node->was_attribute_read[i] || is_harmless(node->op, name)) continue;
    kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" is not supported", name);
  }
}
