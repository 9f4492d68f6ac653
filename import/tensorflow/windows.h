/* What the ops on images share. */
#ifndef KILN_IMPORT_TENSORFLOW_WINDOWS_H
#define KILN_IMPORT_TENSORFLOW_WINDOWS_H

#include "import/decompose/windows.h"
#include "import/tensorflow/call.h"

bool tf_has_channels_first(const tf_call *call);

/* An input as [N, spatial.., C], and such a result in the op's own format. */
kiln_value *tf_image_input(tf_call *call, int position);
kiln_value *tf_image_output(tf_call *call, kiln_value *image);

#endif
