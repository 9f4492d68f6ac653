/* The files in a SavedModel's folder `assets`. TensorFlow feeds each one's path to a node of the
   init op. Here that node gives the file's name within the model, and no other name is opened. */
#ifndef KILN_IMPORT_TENSORFLOW_ASSETS_H
#define KILN_IMPORT_TENSORFLOW_ASSETS_H

#include "import/tensorflow/importer.h"

/* The name to feed to an asset's node, as a string. Raises. */
kiln_value *tf_feed_asset(tf_importer *importer, kiln_builder *builder, const char *file_name);

/* The text of a constant. Raises unless it is one of the names that were fed. */
const char *tf_asset_name(const tf_importer *importer, const kiln_tensor *path);

#endif
