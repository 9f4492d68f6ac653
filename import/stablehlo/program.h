/* The functions of a portable artifact, as it stores them. */
#ifndef KILN_IMPORT_STABLEHLO_PROGRAM_H
#define KILN_IMPORT_STABLEHLO_PROGRAM_H

#include "import/stablehlo/attributes.h"

typedef struct hlo_block hlo_block;
typedef struct hlo_instruction hlo_instruction;

/* An argument of a block, or a result of one of its instructions. */
typedef struct hlo_value {
  const hlo_type *type;
  const hlo_block *block;
  int first_tensor;                 /* Where its tensors start among those of its block. */
  const hlo_instruction *last_user; /* Or NULL. */
} hlo_value;

typedef KILN_LIST(const hlo_value *) hlo_value_list;

/* One use of an op. */
struct hlo_instruction {
  const char *name; /* Without VHLO's prefix and version: "add". Other dialects keep theirs. */
  int version;      /* Of a VHLO op; else 0. */
  const hlo_attribute *location;
  const hlo_attribute *dictionary; /* Or NULL. */
  kiln_bytes properties;           /* The op's own attributes, unless the dictionary has them. */
  hlo_value_list operands;
  hlo_value_list results;
  KILN_LIST(const hlo_block *) regions;
};

/* A function or a region. Each has one block, whose last instruction returns its results. */
struct hlo_block {
  hlo_value_list arguments;
  KILN_LIST(const hlo_instruction *) instructions;
  int tensor_count;
};

typedef struct hlo_program {
  kiln_map functions; /* Blocks, by name. */
  const hlo_block *main;
} hlo_program;

/* Raises. */
hlo_program hlo_read_program(kiln_arena *arena, kiln_bytes bytes);

/* `names` lists the op's own attributes, with a space between two, in the order of its properties.
   That is the order of the alphabet. NULL if the instruction has no such attribute. */
const hlo_attribute *hlo_find_attribute(const hlo_instruction *instruction, const char *names,
                                        const char *name);

/* What the block returns. Raises if it does not end so. */
const hlo_value_list *hlo_returned(const hlo_block *block);

#endif
