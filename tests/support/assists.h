/* Counts the instructions for which an Intel processor takes a microcode assist: multiplications,
   divisions and roots that read or make a denormal number. Any x86 processor can trap those, so no
   clock is needed. A program that uses this links with --wrap=kiln_cpu_standard_float_mode. */
#ifndef KILN_TESTS_SUPPORT_ASSISTS_H
#define KILN_TESTS_SUPPORT_ASSISTS_H

#include "tests/support/test.h"

/* For one run of a session that has one thread. The caller destroys the outputs. */
int count_assists(kiln_session *session, const kiln_array *inputs, int input_count,
                  kiln_array **out_outputs);

#endif
