/* Exact products of bytes from oneDNN, which by itself has two ways to be wrong. Without VNNI it
   adds neighbouring products in 16 bits, which saturates; and it may pass a sum through an f32.

   So the left operand's bytes are cut into digits of so few bits that neither can happen with the
   weights at hand. Each digit takes one pass, and the results are added here. */
#ifndef KILN_KERNELS_ONEDNN_DIGITS_H
#define KILN_KERNELS_ONEDNN_DIGITS_H

#include "kernels/kernels.h"

/* Both give 8, 4, 2 or 1; or 0 if no digits are small enough. The second reads no data. */
kiln_status *kiln_digit_bits_for_weights(kiln_op op, const kiln_tensor *weights, int *out_bits);
int kiln_digit_bits_for_any(kiln_op op, const kiln_tensor *weights);

/* What kiln_run_by_digits takes of the scratch, before it hands on the rest. */
size_t kiln_digit_scratch_bytes(const kiln_call *call, int bits);

typedef kiln_status *kiln_digit_pass(void *context, const kiln_call *call, void *scratch);

/* With digits of 8 bits this is one pass over the call as it is, whatever its types. */
kiln_status *kiln_run_by_digits(const kiln_call *call, int bits, void *scratch,
                                kiln_digit_pass *pass, void *context);

#endif
