/* An input that is a map. Only DictVectorizer can read one, and it makes a row of the values in the
   order of its vocabulary. So that row is what a run takes, and the host looks the keys up. */
#ifndef KILN_IMPORT_ONNX_MAPS_H
#define KILN_IMPORT_ONNX_MAPS_H

#include "import/onnx/model.h"

/* The keys of the row's columns. Raises unless all that read the input agree on them. */
const onnx_attribute *onnx_keys_of_input(const onnx_graph *graph, const char *input);

#endif
