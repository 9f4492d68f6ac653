/* Exporters scale the keys of attention, and repeat keys and values for the heads that share them.
   Either would copy a whole cache for each token, so both are taken off the operands again. */
#ifndef KILN_LOWER_PREPARE_ATTENTION_OPERANDS_H
#define KILN_LOWER_PREPARE_ATTENTION_OPERANDS_H

#include "graph/builder.h"

typedef struct kiln_attention_operands {
  kiln_value *queries;
  kiln_value *keys;
  kiln_value *values;
  /* If not NULL, the axis of the heads has been split in two, and this is the size of the second.
     The keys and the values have the size 1 there. */
  const kiln_size *sharing_heads;
} kiln_attention_operands;

kiln_attention_operands kiln_simplify_attention(kiln_builder *builder,
                                                kiln_attention_operands given);

/* Splits the heads of a value that goes with the scores, if the operands' were split. */
kiln_value *kiln_split_like_heads(kiln_builder *builder, const kiln_attention_operands *operands,
                                  kiln_value *value);

#endif
