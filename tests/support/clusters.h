/* Clusters a graph in text form and describes the outcome. Here `erf` has no lowering, and the
   smallest cluster has two ops unless the flags say otherwise. */
#ifndef KILN_TESTS_SUPPORT_CLUSTERS_H
#define KILN_TESTS_SUPPORT_CLUSTERS_H

#include "tests/support/ir.h"

/* Also verifies the result. */
void cluster_module(kiln_module *module, const char *flags);
kiln_module *clustered(const char *flags, const char *text);

/* `layout` lists the first entry's ops in order, without inputs, constants and handles. A cluster
   reads as `{neg tanh}`, and a region as `while(add less)`. */
void expect_layout(const char *flags, const char *text, const char *layout);

#endif
