#ifndef KILN_LOWER_PIPELINE_KERNEL_SHARING_H
#define KILN_LOWER_PIPELINE_KERNEL_SHARING_H

#include "lower/fuse/fusion.h"

/* Merges kernels that differ only in some constants into one, which takes those as arguments. */
void kiln_share_kernels(const kiln_fusion *fusion);

#endif
