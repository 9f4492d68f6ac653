/* Evaluation at compile time, of constants and of arithmetic on sizes. */
#ifndef KILN_GRAPH_FOLD_FOLD_H
#define KILN_GRAPH_FOLD_FOLD_H

#include "graph/builder.h"

/* The rule that importers give their builder. It folds ops on small constants, and ops on `sizes`
   tensors, so that a chain of Shape, Gather and Concat is known as soon as it is built. A view of
   a constant of any size becomes a constant in the same buffer, where strides can express it. */
kiln_value *kiln_fold_known(kiln_builder *builder, kiln_node *node);

/* The elements of an integer tensor of static shape, as sizes in the module's scratch arena. If
   they are known only at run time, new symbols stand for them, and are at least `lowest`. */
kiln_size_list kiln_value_as_sizes(kiln_builder *builder, kiln_value *value, int64_t lowest);

/* A symbol that is bound to `size`. One size always gets one name, so equal sizes stay equal. */
const kiln_size *kiln_name_size(kiln_builder *builder, const kiln_size *size);

/* The same value, with a new symbol for each size that has grown long. Sizes that nest in each
   other layer after layer would otherwise become too complex. Importers call it between source ops.
 */
kiln_value *kiln_abbreviate_sizes(kiln_builder *builder, kiln_value *value);

#endif
