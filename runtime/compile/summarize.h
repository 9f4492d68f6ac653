/* Keeps what the report shows of a module. The results live in the executable. */
#ifndef KILN_RUNTIME_COMPILE_SUMMARIZE_H
#define KILN_RUNTIME_COMPILE_SUMMARIZE_H

#include "runtime/compile/compiler.h"

/* `code` is by node id. Both raise. */
kiln_summary kiln_summarize(kiln_compiler *compiler, const kiln_node_code *code);
kiln_flow_graph_list kiln_summarize_flow(kiln_compiler *compiler, const kiln_node_code *code);

kiln_op_summary kiln_summarize_op(kiln_copier *copier, const kiln_node *node);

#endif
