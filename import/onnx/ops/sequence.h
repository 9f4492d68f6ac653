/* Between the two forms of a sequence. */
#ifndef KILN_IMPORT_ONNX_OPS_SEQUENCE_H
#define KILN_IMPORT_ONNX_OPS_SEQUENCE_H

#include "import/onnx/node.h"

/* A tensor itself, or a sequence's items along a first axis. An empty list has no shape of its own,
   and takes its items' from the stack `like`; if that is NULL too, so is the result. */
kiln_value *onnx_as_one_tensor(kiln_builder *builder, onnx_value value, const kiln_value *like);

/* Item `position`, an integer scalar, along the first axis. */
static inline kiln_value *onnx_item(kiln_builder *builder, kiln_value *stack,
                                    kiln_value *position) {
  return kiln_gather(builder, stack, &position, 1, 0);
}

/* The same for ONNX Runtime's ops, to which a negative position is an error. */
static inline kiln_value *onnx_table_row(kiln_builder *builder, kiln_value *table,
                                         kiln_value *position) {
  return kiln_gather_with(builder, table, &position, 1, &(kiln_attributes){.from_start = true});
}

#endif
