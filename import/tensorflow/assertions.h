/* Checks of a run's values, for the inputs that TensorFlow's ops fail on. */
#ifndef KILN_IMPORT_TENSORFLOW_ASSERTIONS_H
#define KILN_IMPORT_TENSORFLOW_ASSERTIONS_H

#include "import/tensorflow/call.h"

/* Fails the run with the message unless every element of the condition holds. It builds nothing if
   that is known at import. */
void tf_assert(kiln_builder *builder, kiln_value *condition, const char *message);

#endif
