/* Checks one pass of graph/passes on text. */
#ifndef KILN_TESTS_SUPPORT_PASSES_H
#define KILN_TESTS_SUPPORT_PASSES_H

#include "graph/passes/passes.h"
#include "tests/support/ir.h"

/* Parses `text`, runs the pass under `flags`, and removes the dead nodes that it leaves. */
kiln_module *after_pass(kiln_pass *pass, const char *flags, const char *text);
kiln_module *after_optimizing(const char *text);
kiln_module *after_optimizing_with(const char *flags, const char *text);

/* Writes out where 16-bit floats are rounded, so that a graph can be run node by node. */
void widen_halves(kiln_module *module);

/* Each text is `shared` and then its own part. A NULL `after` expects no change. */
typedef struct rewrite_case {
  const char *before;
  const char *after;
} rewrite_case;

void expect_rewrites(kiln_pass *pass, const char *flags, const char *shared,
                     const rewrite_case *cases, int count);
#define EXPECT_REWRITES_WITH(pass, flags, shared, cases) \
  expect_rewrites(pass, flags, shared, cases, KILN_COUNT_OF(cases))
#define EXPECT_REWRITES(pass, shared, cases) EXPECT_REWRITES_WITH(pass, "", shared, cases)

int count_nodes(const kiln_module *module, kiln_op op);

#endif
