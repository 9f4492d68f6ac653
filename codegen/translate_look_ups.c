/* Look-ups in a table of 256 bytes. A shuffle picks from one row of 16 by the low half of each
   index, and the bits of the high half then choose among the rows. */
#include "codegen/translation.h"

enum { ROW_BYTES = 16, ROWS = KILN_TABLE_BYTES / ROW_BYTES };

/* By the width of the vector: 128, 256 and 512 bits. */
static const char *const shuffles[] = {"llvm.x86.ssse3.pshuf.b.128", "llvm.x86.avx2.pshuf.b",
                                       "llvm.x86.avx512.pshuf.b.512"};

static LLVMValueRef bytes_of(const kiln_translation *state, int value, int lanes) {
  kiln_instruction constant = {KILN_LOOP_CONSTANT, .dtype = KILN_U8, .lanes = lanes,
                               .immediate.integer = value};
  return kiln_llvm_value(state, &constant);
}

static LLVMValueRef load(const kiln_translation *state, LLVMValueRef table, LLVMValueRef offset,
                         int lanes) {
  LLVMTypeRef byte = kiln_llvm_type(state, KILN_U8, 1);
  LLVMValueRef address = LLVMBuildGEP2(state->builder, byte, table, &offset, 1, "");
  LLVMValueRef bytes =
      LLVMBuildLoad2(state->builder, kiln_llvm_type(state, KILN_U8, lanes), address, "");
  LLVMSetAlignment(bytes, 1);
  return bytes;
}

static LLVMValueRef pick_from_row(const kiln_translation *state, LLVMValueRef table, int64_t row,
                                  LLVMValueRef columns, int lanes) {
  LLVMValueRef copies =
      load(state, table, kiln_llvm_integer(state, KILN_I64, row * ROW_BYTES), ROW_BYTES);
  for (int width = 2 * ROW_BYTES; width <= lanes; width *= 2) {
    copies = kiln_llvm_shuffle(state, copies, copies, 0, 1, width);
  }
  return kiln_llvm_intrinsic(state, shuffles[lanes / (2 * ROW_BYTES)], NULL, 0,
                             (LLVMValueRef[]){copies, columns}, 2);
}

/* From the `count` rows that start at `first`. Going depth first keeps few results in registers. */
static LLVMValueRef pick_from_rows(const kiln_translation *state, LLVMValueRef table,
                                   LLVMValueRef indices, int first, int count) {
  LLVMBuilderRef builder = state->builder;
  int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(indices));
  if (count == 1) {
    LLVMValueRef columns =
        LLVMBuildAnd(builder, indices, bytes_of(state, ROW_BYTES - 1, lanes), "");
    return pick_from_row(state, table, first, columns, lanes);
  }
  LLVMValueRef low = pick_from_rows(state, table, indices, first, count / 2);
  LLVMValueRef high = pick_from_rows(state, table, indices, first + count / 2, count / 2);
  /* A blend goes by the sign, so the bit that decides is moved there. */
  LLVMValueRef moved = LLVMBuildMul(builder, indices, bytes_of(state, ROWS / count, lanes), "");
  LLVMValueRef is_high = LLVMBuildICmp(builder, LLVMIntSLT, moved, bytes_of(state, 0, lanes), "");
  return LLVMBuildSelect(builder, is_high, high, low, "");
}

static LLVMValueRef pick_one_by_one(const kiln_translation *state, LLVMValueRef table,
                                    LLVMValueRef indices, int lanes) {
  LLVMBuilderRef builder = state->builder;
  LLVMValueRef bytes = indices;
  for (int lane = 0; lane < lanes; lane++) {
    LLVMValueRef position = kiln_llvm_integer(state, KILN_I32, lane);
    LLVMValueRef index = LLVMBuildExtractElement(builder, indices, position, "");
    LLVMValueRef offset = LLVMBuildZExt(builder, index, kiln_llvm_type(state, KILN_I64, 1), "");
    bytes = LLVMBuildInsertElement(builder, bytes, load(state, table, offset, 1), position, "");
  }
  return bytes;
}

LLVMValueRef kiln_llvm_look_up(const kiln_translation *state, LLVMValueRef table,
                               LLVMValueRef indices) {
  int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(indices));
  /* Shuffles came to x86 together with the products of bytes. */
  if (state->host->byte_products == KILN_BYTES_WIDENED || lanes < ROW_BYTES)
    return pick_one_by_one(state, table, indices, lanes);
  if (lanes <= state->host->vector_bytes) return pick_from_rows(state, table, indices, 0, ROWS);
  int half = lanes / 2;
  LLVMValueRef low =
      kiln_llvm_look_up(state, table, kiln_llvm_shuffle(state, indices, NULL, 0, 1, half));
  LLVMValueRef high =
      kiln_llvm_look_up(state, table, kiln_llvm_shuffle(state, indices, NULL, half, 1, half));
  return kiln_llvm_shuffle(state, low, high, 0, 1, lanes);
}
