/* Tests as text in, text out. docs/ir.md describes the text form. */
#ifndef KILN_TESTS_SUPPORT_IR_H
#define KILN_TESTS_SUPPORT_IR_H

#include "graph/graph.h"
#include "tests/support/test.h"

/* Modules and strings from these last until the test program exits. Folding runs the C kernels. */
kiln_module *empty_module(void);
kiln_module *parse_ir(const char *text);
const char *print_ir(const kiln_module *module);

/* Verifies the module and compares it with `text`, ignoring the order of nodes, the names of
   values, regions and outputs, and requirements. */
void expect_ir(kiln_module *module, const char *text);

typedef void module_pass(kiln_module *module);
void expect_pass(module_pass *pass, const char *before, const char *after);
void expect_unchanged(module_pass *pass, const char *text);

/* Expects parsing or verifying to fail. */
void expect_invalid_ir(const char *text, const char *part_of_message);

#endif
