/* The state of one kernel's translation to LLVM IR. */
#ifndef KILN_CODEGEN_TRANSLATION_H
#define KILN_CODEGEN_TRANSLATION_H

#include "codegen/llvm.h"

typedef struct kiln_translation {
  LLVMContextRef context;
  LLVMModuleRef module;
  const kiln_target *host;
  bool may_fuse;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMValueRef *values; /* By instruction id. */
} kiln_translation;

LLVMTypeRef kiln_llvm_type(const kiln_translation *state, kiln_dtype dtype, int lanes);
LLVMValueRef kiln_llvm_value(const kiln_translation *state, const kiln_instruction *instruction);
LLVMValueRef kiln_llvm_operand(const kiln_translation *state, const kiln_instruction *instruction,
                               int position);
LLVMValueRef kiln_llvm_integer(const kiln_translation *state, kiln_dtype dtype, int64_t value);

/* `overloads` are the types that pick among the intrinsic's forms. */
LLVMValueRef kiln_llvm_intrinsic(const kiln_translation *state, const char *name,
                                 LLVMTypeRef *overloads, int overload_count,
                                 LLVMValueRef *arguments, int argument_count);

/* The lanes first, first + step, and so on, counted through `vector` and then `more`, if any. */
LLVMValueRef kiln_llvm_shuffle(const kiln_translation *state, LLVMValueRef vector,
                               LLVMValueRef more, int64_t first, int64_t step, int lanes);

LLVMValueRef kiln_llvm_lane_dot(const kiln_translation *state, const kiln_instruction *instruction,
                                LLVMValueRef *operands);

LLVMValueRef kiln_llvm_look_up(const kiln_translation *state, LLVMValueRef table,
                               LLVMValueRef indices);

/* An instruction that only computes, and so touches neither memory nor control flow. */
LLVMValueRef kiln_llvm_compute(const kiln_translation *state, const kiln_instruction *instruction);

#endif
