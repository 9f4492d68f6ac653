/* The provider of one ONNX Runtime session.

   ONNX Runtime first asks which nodes of a graph it takes, and then has it compile them. A failure
   in the second step would fail the whole model, so each group is loaded in the first, and claimed
   only if that worked. */
#ifndef KILN_HOSTS_ONNXRUNTIME_PROVIDER_H
#define KILN_HOSTS_ONNXRUNTIME_PROVIDER_H

#include "hosts/onnxruntime/host.h"

OrtStatus *provider_create(const host *runtime, const OrtSessionOptions *options,
                           OrtEp **out_provider);

/* Accepts NULL. */
void provider_destroy(OrtEp *base);

#endif
