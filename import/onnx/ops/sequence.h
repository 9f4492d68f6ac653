/* Picking an entry of a first axis. */
#ifndef KILN_IMPORT_ONNX_OPS_SEQUENCE_H
#define KILN_IMPORT_ONNX_OPS_SEQUENCE_H

#include "import/onnx/node.h"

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
