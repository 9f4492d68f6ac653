/* Allocations that fail on demand: Kiln's own and jansson's, but not LLVM's or oneDNN's. */
#ifndef KILN_TESTS_FUZZ_ALLOCATORS_H
#define KILN_TESTS_FUZZ_ALLOCATORS_H

#include <stdint.h>

/* Declares the function that the linker calls in place of `name`, and the original. */
#define WRAP(name) __typeof__(name) __wrap_##name, __real_##name

/* From now on, `spared` allocations succeed, the next `count` fail, and the rest succeed. */
void fail_allocations(int64_t spared, int64_t count);

/* Ends that, and gives the number of allocations that were asked for meanwhile. */
int64_t allow_allocations(void);

#endif
