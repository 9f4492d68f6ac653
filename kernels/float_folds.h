/* Reductions and scans of f32 as it lies in memory, with vectorized loops. Totals are f64. */
#ifndef KILN_KERNELS_FLOAT_FOLDS_H
#define KILN_KERNELS_FLOAT_FOLDS_H

#include "kernels/kernels.h"

/* Runs a reduce or a scan and returns true, if its operand is dense f32 and the axes that it folds
   are neighbours. */
bool kiln_fold_floats(const kiln_call *call);

#endif
