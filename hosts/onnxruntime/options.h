/* Provider options, which are Kiln's flags. */
#ifndef KILN_HOSTS_ONNXRUNTIME_OPTIONS_H
#define KILN_HOSTS_ONNXRUNTIME_OPTIONS_H

#include "hosts/onnxruntime/host.h"

/* Spells them as one text, which the caller frees, even on failure. Fails if Kiln refuses them. */
OrtStatus *read_flags(const OrtApi *api, const OrtSessionOptions *options, char **out_flags);

#endif
