/* The files of --dump_to. Both do nothing without that flag, and raise. */
#ifndef KILN_RUNTIME_JIT_DUMP_H
#define KILN_RUNTIME_JIT_DUMP_H

#include "base/flags/flags.h"
#include "lower/ir/schedule.h"

void kiln_dump_graph(kiln_module *module, const kiln_flags *flags, const char *phase);
void kiln_dump_kernel(kiln_module *module, const kiln_flags *flags, const kiln_target *processor,
                      const kiln_loop_kernel *kernel, int number);

#endif
