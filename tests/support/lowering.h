/* Lowers models in the text form, and runs them against op-by-op execution. What these functions
   return lasts until the test program exits. */
#ifndef KILN_TESTS_SUPPORT_LOWERING_H
#define KILN_TESTS_SUPPORT_LOWERING_H

#include "lower/lower.h"
#include "tests/support/ir.h"

/* Takes the module's first function for a cluster's body. Raises. */
const kiln_schedule *lower_entry(kiln_module *module, const kiln_target *target,
                                 const kiln_flags *flags);

/* The model is optimized first, as in a session, so a pass that hides a pattern fails the test. */
const kiln_schedule *lower_for(const char *target, const char *model);

/* The kernels' names, with "+" inside a pipeline and a space between pipelines. */
const char *summarize(const kiln_schedule *schedule);

/* Gives the element at a row and column of a tensor taken as a matrix. */
typedef double pattern(int64_t row, int64_t column);

/* Random and whole, so that sums and products of floats are exact in any order. */
pattern small_number;

/* A tenth of that. A filter of whole numbers would never take Winograd's form. */
pattern small_tenths;

kiln_array make_input(kiln_dtype dtype, int rank, const int64_t *shape, pattern *element);
kiln_array make_matrix(kiln_dtype dtype, int64_t rows, int64_t columns, pattern *element);

/* The text of a constant of `type` that is `rows` by `columns` as a matrix. */
const char *constant_text(const char *type, int64_t rows, int64_t columns, pattern *element);

/* The model's one output must be the same on every target as it is op by op. The targets take
   turns at several counts of threads. */
void expect_agreement(const char *model, const kiln_array *inputs, int count);

#endif
