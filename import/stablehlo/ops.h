/* The StableHLO ops that Kiln knows. Each family's file in ops/ ends with its rows. A custom call
   has a row under its target's name behind an "@", and so may a composite that Kiln has a better
   form for than its decomposition. */
#ifndef KILN_IMPORT_STABLEHLO_OPS_H
#define KILN_IMPORT_STABLEHLO_OPS_H

#include "import/stablehlo/node.h"

typedef enum hlo_family_kind {
  /* Its quantized operands are dequantized, and its results are quantized or rounded. */
  HLO_COMPUTES,
  /* It takes and gives elements as they are stored. */
  HLO_MOVES,
} hlo_family_kind;

typedef struct hlo_found_op {
  const hlo_op *op; /* NULL if Kiln has none. */
  hlo_family_kind kind;
} hlo_found_op;

hlo_found_op hlo_find_op(const hlo_instruction *instruction);

/* Whether Kiln has the op and all of its types. */
bool hlo_is_supported(const hlo_instruction *instruction);

/* Raises with the name of each op, custom call and type that `main` uses and Kiln lacks. */
_Noreturn void hlo_refuse(const hlo_program *program);

/* The function that a call or a composite stands for, or that a custom call takes as its body. */
const hlo_block *hlo_callee(const hlo_node *node);

#define HLO_CUSTOM_CALL_ATTRIBUTES "api_version backend_config call_target_name called_computations"

#endif
