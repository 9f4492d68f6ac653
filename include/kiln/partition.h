/* Shares an ONNX model with a host that can run ONNX itself: finds the groups of nodes that Kiln
   should take, and loads each as a session. docs/partition.md has the rules.

   Nodes are those of the model's main graph, and go by their position in it. One thread uses a
   partition at a time. */
#ifndef KILN_PARTITION_H
#define KILN_PARTITION_H

#include "kiln/kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_partition kiln_partition;

/* A file that is in memory. */
typedef struct kiln_file {
  const char *name;
  const void *bytes;
  size_t byte_count;
} kiln_file;

/* The first file is the model. The others hold its external data, each named by its location.
   Neither they nor the options are copied: both must last until the partition is destroyed. The
   options serve every group's session, and cannot name outputs, states, mutable weights or custom
   ops. */
KILN_API kiln_status *kiln_partition_create(const kiln_file *files, size_t file_count,
                                            const kiln_session_options *options,
                                            kiln_partition **out_partition);

/* Its sessions outlive it, and no longer need the files. Accepts NULL. */
KILN_API void kiln_partition_destroy(kiln_partition *partition);

/* Nodes that can be replaced by one, with no cycle through other nodes or groups. */
typedef struct kiln_group {
  const size_t *nodes; /* In rising order. */
  size_t node_count;
} kiln_group;

/* The largest comes first. NULL past the last. */
KILN_API const kiln_group *kiln_partition_group(const kiln_partition *partition, size_t index);

typedef struct kiln_refusal {
  const char *reason;
  bool is_unsupported; /* Kiln cannot import the node. If false, it might in other company. */
} kiln_refusal;

/* Why a node is in no group. NULL if it is in one, or past the last. */
KILN_API const kiln_refusal *kiln_partition_refusal(const kiln_partition *partition, size_t node);

/* Its inputs and outputs have the names of the values that enter and leave the group. It needs no
   initializer as an input, nor a small value that Kiln can work out for itself. */
KILN_API kiln_status *kiln_session_create_from_group(kiln_partition *partition, size_t index,
                                                     kiln_session **out_session);

#ifdef __cplusplus
}
#endif

#endif
