/* Strings, which are fingerprints inside a graph: see ops/vocabulary.h. */
#ifndef KILN_IMPORT_TENSORFLOW_STRINGS_H
#define KILN_IMPORT_TENSORFLOW_STRINGS_H

#include "import/tensorflow/call.h"

/* TensorFlow's Fingerprint64 of each string, as u64. */
kiln_value *tf_fingerprints(kiln_builder *builder, kiln_value *strings);

/* Each u64 hash modulo a positive count, as i64. */
kiln_value *tf_buckets(kiln_builder *builder, kiln_value *hashes, int64_t count);

/* A model that is imported for each run's inputs can add no text to its vocabulary by then. So its
   first import reads every string that the function might meet. */
void tf_read_all_strings(tf_importer *importer, tf_function *function);

#endif
