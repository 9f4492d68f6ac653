/* Reads a tensor bundle: an index in the form of a sorted table, and shards of raw tensors.
   Everything here raises. */
#ifndef KILN_IMPORT_TENSORFLOW_CHECKPOINT_H
#define KILN_IMPORT_TENSORFLOW_CHECKPOINT_H

#include "base/files/mapped_files.h"
#include "import/tensorflow/tensor.h"

typedef struct tf_checkpoint tf_checkpoint;

/* Reads `prefix`.index. Shards are mapped when they are needed. */
tf_checkpoint *tf_checkpoint_open(kiln_arena *arena, kiln_file_set *files, const char *prefix);

/* Adds every shard to the files now, and not when a tensor in it is first read. Raises. */
void tf_checkpoint_map_shards(const tf_checkpoint *checkpoint);

/* A view of a shard, after its checksum has been verified. Strings go into the vocabulary. */
kiln_tensor tf_checkpoint_read(tf_checkpoint *checkpoint, kiln_vocabulary *vocabulary,
                               const char *key);

#endif
