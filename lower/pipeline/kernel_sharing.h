#ifndef KILN_LOWER_PIPELINE_KERNEL_SHARING_H
#define KILN_LOWER_PIPELINE_KERNEL_SHARING_H

#include "lower/fuse/fusion.h"

/* Has stages whose kernels differ only in some numbers call one kernel, with those as arguments. */
void kiln_share_kernels(const kiln_fusion *fusion);

#endif
