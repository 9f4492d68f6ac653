/* What differs between families of processors: their names in LLVM, how their code is linked, and
   the few operations for which LLVM cannot be relied on to find the best instructions.

   An instruction set is one file that fills in this table. */
#ifndef KILN_CODEGEN_INSTRUCTION_SET_H
#define KILN_CODEGEN_INSTRUCTION_SET_H

#include "codegen/translation.h"

/* The operands of a KILN_LOOP_LANE_DOT. All are vectors of `lanes` i32. */
typedef struct kiln_lane_dot_operands {
  kiln_lane_dot kind;
  int lanes;
  int pair_count;
  LLVMValueRef sum;
  LLVMValueRef left[KILN_MAX_BUNDLE_ROWS];
  LLVMValueRef right[KILN_MAX_BUNDLE_ROWS];
} kiln_lane_dot_operands;

typedef struct kiln_feature_name {
  kiln_features feature;
  const char *names; /* LLVM's. */
} kiln_feature_name;

/* One of ELF's relocations, with offsets from the start of the code. */
typedef struct kiln_relocation {
  unsigned type;
  int64_t place;
  int64_t target;
} kiln_relocation;

enum { KILN_STUB_BYTES = 8 };

typedef struct kiln_instruction_set {
  kiln_features features; /* What a target must have to use this table. */
  const char *triple;
  const char *baseline; /* LLVM's name for a processor with no extensions. */
  const char *tuning;   /* And for the one whose model schedules code that is not for the host. */
  const kiln_feature_name *feature_names; /* Ends with a zeroed row. */
  void (*initialize)(void);

  /* Returns false for a type that it does not know. */
  bool (*relocate)(char *place, kiln_relocation relocation);

  /* Writes a jump to the address that is stored `distance` bytes from the stub. */
  void (*write_stub)(char *stub, int64_t distance);

  /* The operations get vectors that fit one register. Where a function is missing or returns NULL,
     plain LLVM IR is used instead. */
  LLVMValueRef (*lane_dot)(const kiln_translation *state, const kiln_lane_dot_operands *dot);

  /* The bytes of `table`, which points at KILN_TABLE_BYTES, at a vector of u8 `indices`. */
  LLVMValueRef (*look_up)(const kiln_translation *state, LLVMValueRef table, LLVMValueRef indices);

  /* The lanes of `vector` at `positions`, modulo their count. Both are vectors of i32. */
  LLVMValueRef (*permute)(const kiln_translation *state, LLVMValueRef vector,
                          LLVMValueRef positions);

  /* The constraints of an empty inline assembly that keeps a vector in its register, which makes an
     optimization barrier. NULL for none. */
  const char *barrier_constraints;

  /* The first puts both modes on the stack, and the second switches to one of them. */
  kiln_float_modes (*save_float_modes)(const kiln_translation *state);
  void (*load_float_mode)(const kiln_translation *state, LLVMValueRef saved);
} kiln_instruction_set;

/* NULL past the last. */
const kiln_instruction_set *kiln_instruction_set_at(int index);
const kiln_instruction_set *kiln_instruction_set_of(const kiln_target *target);

/* These take vectors of any width, and use the target's instruction set. */
LLVMValueRef kiln_llvm_lane_dot(const kiln_translation *state, const kiln_instruction *instruction);
LLVMValueRef kiln_llvm_look_up(const kiln_translation *state, LLVMValueRef table,
                               LLVMValueRef indices);
LLVMValueRef kiln_llvm_permute(const kiln_translation *state, LLVMValueRef vector,
                               LLVMValueRef positions);

#endif
