/* Types, constants and computations. */
#include <string.h>

#include "codegen/translation.h"
#include "ops/code/library.h"

static LLVMTypeRef scalar_type(const kiln_translation *state, kiln_dtype dtype) {
  if (dtype == KILN_HANDLE) return LLVMPointerTypeInContext(state->context, 0);
  switch (dtype) {
    case KILN_BOOL:
      return LLVMInt1TypeInContext(state->context);
    case KILN_F16:
      return LLVMHalfTypeInContext(state->context);
    case KILN_F32:
      return LLVMFloatTypeInContext(state->context);
    case KILN_F64:
      return LLVMDoubleTypeInContext(state->context);
    default:
      return LLVMIntTypeInContext(state->context, kiln_dtype_bits(dtype));
  }
}

LLVMTypeRef kiln_llvm_type(const kiln_translation *state, kiln_dtype dtype, int lanes) {
  LLVMTypeRef scalar = scalar_type(state, dtype);
  return lanes == 1 ? scalar : LLVMVectorType(scalar, lanes);
}

LLVMValueRef kiln_llvm_integer(const kiln_translation *state, kiln_dtype dtype, int64_t value) {
  int bits = dtype == KILN_BOOL ? 1 : kiln_dtype_bits(dtype);
  return LLVMConstInt(scalar_type(state, dtype), value & (UINT64_MAX >> (64 - bits)), false);
}

static LLVMValueRef repeat_constant(LLVMValueRef scalar, int lanes) {
  LLVMValueRef copies[KILN_MAX_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    copies[lane] = scalar;
  }
  return lanes == 1 ? scalar : LLVMConstVector(copies, lanes);
}

LLVMValueRef kiln_llvm_integers(const kiln_translation *state, kiln_dtype dtype, int64_t value,
                                int lanes) {
  return repeat_constant(kiln_llvm_integer(state, dtype, value), lanes);
}

int kiln_llvm_lanes(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMValueRef kiln_llvm_value(const kiln_translation *state, const kiln_instruction *instruction) {
  if (instruction->kind != KILN_LOOP_CONSTANT) return state->values[instruction->id];
  kiln_dtype dtype = instruction->dtype;
  LLVMValueRef scalar = kiln_dtype_is(dtype, KILN_KIND_FLOAT)
                            ? LLVMConstReal(scalar_type(state, dtype), instruction->immediate.real)
                            : kiln_llvm_integer(state, dtype, instruction->immediate.integer);
  return repeat_constant(scalar, instruction->lanes);
}

LLVMValueRef kiln_llvm_operand(const kiln_translation *state, const kiln_instruction *instruction,
                               int position) {
  return kiln_llvm_value(state, instruction->operands.items[position]);
}

LLVMValueRef kiln_llvm_intrinsic(const kiln_translation *state, const char *name,
                                 LLVMTypeRef *overloads, int overload_count,
                                 LLVMValueRef *arguments, int argument_count) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(state->module, id, overloads, overload_count);
  return LLVMBuildCall2(state->builder, LLVMGlobalGetValueType(function), function, arguments,
                        argument_count, "");
}

/* Columns of the tables below. A bool counts as unsigned. */
enum { ON_FLOAT, ON_SIGNED, ON_UNSIGNED, COLUMN_COUNT };

static int column_of(kiln_dtype dtype) {
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return ON_FLOAT;
  return kiln_dtype_is(dtype, KILN_KIND_SIGNED) ? ON_SIGNED : ON_UNSIGNED;
}

static const LLVMOpcode binary_opcodes[KILN_OP_LIMIT][COLUMN_COUNT] = {
    [KILN_OP_ADD] = {LLVMFAdd, LLVMAdd, LLVMAdd},
    [KILN_OP_SUB] = {LLVMFSub, LLVMSub, LLVMSub},
    [KILN_OP_MUL] = {LLVMFMul, LLVMMul, LLVMMul},
    [KILN_OP_DIV] = {LLVMFDiv, LLVMSDiv, LLVMUDiv},
    [KILN_OP_REM] = {LLVMFRem, LLVMSRem, LLVMURem},
    [KILN_OP_AND] = {[ON_SIGNED] = LLVMAnd, LLVMAnd},
    [KILN_OP_OR] = {[ON_SIGNED] = LLVMOr, LLVMOr},
    [KILN_OP_XOR] = {[ON_SIGNED] = LLVMXor, LLVMXor},
    [KILN_OP_SHIFT_LEFT] = {[ON_SIGNED] = LLVMShl, LLVMShl},
    [KILN_OP_SHIFT_RIGHT] = {[ON_SIGNED] = LLVMAShr, LLVMLShr},
};

static const int predicates[KILN_OP_LIMIT][COLUMN_COUNT] = {
    [KILN_OP_EQUAL] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
    [KILN_OP_LESS] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
    [KILN_OP_LESS_EQUAL] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
};

static const char *const float_intrinsics[KILN_OP_LIMIT] = {
    [KILN_OP_ABS] = "llvm.fabs",  [KILN_OP_SQRT] = "llvm.sqrt",  [KILN_OP_FLOOR] = "llvm.floor",
    [KILN_OP_CEIL] = "llvm.ceil", [KILN_OP_ROUND] = "llvm.rint",
};

static LLVMValueRef build_binary(const kiln_translation *state, kiln_op op, int column,
                                 LLVMValueRef left, LLVMValueRef right) {
  if (kiln_op_has(op, KILN_COMPARES)) {
    int predicate = predicates[op][column];
    if (column == ON_FLOAT) return LLVMBuildFCmp(state->builder, predicate, left, right, "");
    return LLVMBuildICmp(state->builder, predicate, left, right, "");
  }
  LLVMValueRef result = LLVMBuildBinOp(state->builder, binary_opcodes[op][column], left, right, "");
  if (state->may_fuse && column == ON_FLOAT && LLVMIsAInstruction(result) != NULL) {
    LLVMSetFastMathFlags(result, LLVMFastMathAllowContract);
  }
  return result;
}

static LLVMValueRef build_unary(const kiln_translation *state, kiln_op op, int column,
                                LLVMValueRef operand) {
  LLVMTypeRef type = LLVMTypeOf(operand);
  if (op == KILN_OP_NOT) return LLVMBuildNot(state->builder, operand, "");
  if (op == KILN_OP_NEG) {
    if (column == ON_FLOAT) return LLVMBuildFNeg(state->builder, operand, "");
    return LLVMBuildNeg(state->builder, operand, "");
  }
  if (column == ON_FLOAT) {
    return kiln_llvm_intrinsic(state, float_intrinsics[op], &type, 1, &operand, 1);
  }
  if (column == ON_UNSIGNED) return operand;
  LLVMValueRef lowest_is_poison = kiln_llvm_integer(state, KILN_BOOL, false);
  return kiln_llvm_intrinsic(state, "llvm.abs", &type, 1,
                             (LLVMValueRef[]){operand, lowest_is_poison}, 2);
}

static LLVMValueRef build_op(const kiln_translation *state, const kiln_instruction *instruction,
                             LLVMValueRef *operands, LLVMTypeRef type) {
  int column = column_of(instruction->operands.items[0]->dtype);
  if (instruction->op == KILN_OP_SELECT) {
    return LLVMBuildSelect(state->builder, operands[0], operands[1], operands[2], "");
  }
  if (instruction->op == KILN_OP_BITCAST) {
    return LLVMBuildBitCast(state->builder, operands[0], type, "");
  }
  if (instruction->op == KILN_OP_CAST) {
    bool to_signed = column_of(instruction->dtype) == ON_SIGNED;
    LLVMOpcode opcode = LLVMGetCastOpcode(operands[0], column == ON_SIGNED, type, to_signed);
    return LLVMBuildCast(state->builder, opcode, operands[0], type, "");
  }
  if (instruction->operands.count == 1) {
    return build_unary(state, instruction->op, column, operands[0]);
  }
  return build_binary(state, instruction->op, column, operands[0], operands[1]);
}

static LLVMValueRef build_call(const kiln_translation *state, const kiln_instruction *instruction,
                               LLVMValueRef *operands, LLVMTypeRef type) {
  const kiln_library_function *row = kiln_library_functions;
  while (row->op != instruction->op || row->dtype != instruction->dtype) {
    row++;
  }
  int count = instruction->operands.count;
  LLVMTypeRef signature = LLVMFunctionType(type, (LLVMTypeRef[]){type, type}, count, false);
  LLVMValueRef function = LLVMGetNamedFunction(state->module, row->name);
  if (function == NULL) function = LLVMAddFunction(state->module, row->name, signature);
  return LLVMBuildCall2(state->builder, signature, function, operands, count, "");
}

static LLVMValueRef build_pack(const kiln_translation *state, LLVMValueRef *scalars, int count,
                               LLVMTypeRef type) {
  /* Inserting constants one by one would make a constant vector for each lane. */
  int constant_count = 0;
  while (constant_count < count && LLVMIsConstant(scalars[constant_count])) {
    constant_count++;
  }
  if (constant_count == (int)LLVMGetVectorSize(type)) return LLVMConstVector(scalars, count);
  LLVMValueRef vector = LLVMGetPoison(type);
  for (int lane = 0; lane < count; lane++) {
    LLVMValueRef position = kiln_llvm_integer(state, KILN_I32, lane);
    vector = LLVMBuildInsertElement(state->builder, vector, scalars[lane], position, "");
  }
  return vector;
}

LLVMValueRef kiln_llvm_shuffle(const kiln_translation *state, LLVMValueRef vector,
                               LLVMValueRef more, int64_t first, int64_t stride, int lanes) {
  LLVMValueRef positions[KILN_MAX_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    positions[lane] = kiln_llvm_integer(state, KILN_I32, first + lane * stride);
  }
  if (lanes == 1) return LLVMBuildExtractElement(state->builder, vector, positions[0], "");
  if (more == NULL) more = LLVMGetPoison(LLVMTypeOf(vector));
  return LLVMBuildShuffleVector(state->builder, vector, more, LLVMConstVector(positions, lanes),
                                "");
}

/* A shuffle takes two vectors of one type, so neighbours are joined until two are left. */
static LLVMValueRef build_interleave(const kiln_translation *state, LLVMValueRef *vectors,
                                     int count) {
  int lanes = kiln_llvm_lanes(vectors[0]);
  LLVMValueRef positions[KILN_MAX_LANES];
  for (int lane = 0; lane < count * lanes; lane++) {
    positions[lane] = kiln_llvm_integer(state, KILN_I32, lane % count * lanes + lane / count);
  }
  LLVMValueRef mask = LLVMConstVector(positions, count * lanes);
  for (;; count = (count + 1) / 2, lanes *= 2) {
    if (count % 2 != 0) vectors[count] = LLVMGetPoison(LLVMTypeOf(vectors[0]));
    if (count <= 2) return LLVMBuildShuffleVector(state->builder, vectors[0], vectors[1], mask, "");
    for (int i = 0; i < count; i += 2) {
      vectors[i / 2] = kiln_llvm_shuffle(state, vectors[i], vectors[i + 1], 0, 1, 2 * lanes);
    }
  }
}

static LLVMValueRef build_any(const kiln_translation *state, LLVMValueRef mask) {
  LLVMTypeRef bits = LLVMIntTypeInContext(state->context, kiln_llvm_lanes(mask));
  return LLVMBuildIsNotNull(state->builder, LLVMBuildBitCast(state->builder, mask, bits, ""), "");
}

LLVMValueRef kiln_llvm_compute(const kiln_translation *state, const kiln_instruction *instruction) {
  LLVMValueRef operands[KILN_MAX_LANES] = {0};
  for (int i = 0; i < instruction->operands.count; i++) {
    operands[i] = kiln_llvm_operand(state, instruction, i);
  }
  int lanes = instruction->lanes;
  LLVMTypeRef type = kiln_llvm_type(state, instruction->dtype, lanes);
  switch (instruction->kind) {
    case KILN_LOOP_FMA:
      return kiln_llvm_intrinsic(state, "llvm.fmuladd", &type, 1, operands, 3);
    case KILN_LOOP_CALL:
      return build_call(state, instruction, operands, type);
    case KILN_LOOP_SPLAT:
      return kiln_llvm_shuffle(state, build_pack(state, operands, 1, type), NULL, 0, 0, lanes);
    case KILN_LOOP_PACK:
      return build_pack(state, operands, lanes, type);
    case KILN_LOOP_JOIN:
      return kiln_llvm_shuffle(state, operands[0], operands[1], 0, 1, lanes);
    case KILN_LOOP_EXTRACT:
      return kiln_llvm_shuffle(state, operands[0], NULL, instruction->immediate.integer, 1, lanes);
    case KILN_LOOP_SHUFFLE:
      return LLVMBuildShuffleVector(state->builder, operands[0], operands[1], operands[2], "");
    case KILN_LOOP_INTERLEAVE:
      return build_interleave(state, operands, instruction->operands.count);
    case KILN_LOOP_ANY:
      return build_any(state, operands[0]);
    default:
      return build_op(state, instruction, operands, type);
  }
}
