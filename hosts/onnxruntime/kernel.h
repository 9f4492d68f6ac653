/* A group's session, as the kernel of the node that ONNX Runtime puts in the group's place. */
#ifndef KILN_HOSTS_ONNXRUNTIME_KERNEL_H
#define KILN_HOSTS_ONNXRUNTIME_KERNEL_H

#include "hosts/onnxruntime/host.h"

/* Takes over the session, even if it fails. */
OrtStatus *kernel_create(const OrtApi *api, kiln_session *session, const OrtNode *fused_node,
                         OrtNodeComputeInfo **out_kernel);

/* Accepts NULL. */
void kernel_destroy(OrtNodeComputeInfo *base);

#endif
