/* Loads oneDNN, through its adapter. */
#ifndef KILN_KERNELS_ONEDNN_LOADER_H
#define KILN_KERNELS_ONEDNN_LOADER_H

#include "kernels/onednn_adapter.h"

/* Any thread may call it, any number of times. The library is never unloaded. */
kiln_status *kiln_onednn_load(void);

/* NULL until that has succeeded. */
extern const kiln_onednn_table *kiln_dnnl;

#endif
