/* The state of one kernel's translation to LLVM IR. */
#ifndef KILN_CODEGEN_TRANSLATION_H
#define KILN_CODEGEN_TRANSLATION_H

#include "codegen/llvm.h"

/* The addresses of two saved floating-point modes. */
typedef struct kiln_float_modes {
  LLVMValueRef callers;
  LLVMValueRef flushing; /* The same, but denormal numbers count as zero. */
  LLVMValueRef differ;   /* A bool, which is false if the caller flushes too. */
} kiln_float_modes;

typedef struct kiln_translation {
  LLVMContextRef context;
  LLVMModuleRef module;
  const kiln_target *target; /* The processor that will run the code. */
  bool may_fuse;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMValueRef *values;         /* By instruction id. */
  kiln_float_modes float_modes; /* From the first switch on. */
  bool is_flushing;
} kiln_translation;

LLVMBasicBlockRef kiln_llvm_new_block(const kiln_translation *state);

LLVMTypeRef kiln_llvm_type(const kiln_translation *state, kiln_dtype dtype, int lanes);
LLVMValueRef kiln_llvm_value(const kiln_translation *state, const kiln_instruction *instruction);
LLVMValueRef kiln_llvm_operand(const kiln_translation *state, const kiln_instruction *instruction,
                               int position);
LLVMValueRef kiln_llvm_integer(const kiln_translation *state, kiln_dtype dtype, int64_t value);

/* A constant with `value` in every lane. */
LLVMValueRef kiln_llvm_integers(const kiln_translation *state, kiln_dtype dtype, int64_t value,
                                int lanes);

/* 1 for a scalar. */
int kiln_llvm_lanes(LLVMValueRef value);

/* `overloads` are the types that pick among the intrinsic's forms. */
LLVMValueRef kiln_llvm_intrinsic(const kiln_translation *state, const char *name,
                                 LLVMTypeRef *overloads, int overload_count,
                                 LLVMValueRef *arguments, int argument_count);

/* The lanes first, first + stride, and so on, counted through `vector` and then `more`, if any. */
LLVMValueRef kiln_llvm_shuffle(const kiln_translation *state, LLVMValueRef vector,
                               LLVMValueRef more, int64_t first, int64_t stride, int lanes);

/* Loads `count` bytes from any address. */
LLVMValueRef kiln_llvm_load_bytes(const kiln_translation *state, LLVMValueRef pointer,
                                  LLVMValueRef offset, int count);

/* An instruction that only computes, and so touches neither memory nor control flow. */
LLVMValueRef kiln_llvm_compute(const kiln_translation *state, const kiln_instruction *instruction);

#endif
