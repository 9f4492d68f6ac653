/* Picks the target's instruction set, cuts vectors to its registers, and has the plain LLVM IR that
   stands in for whatever it lacks. */
#include "codegen/instruction_set.h"

#include <string.h>

/* Each is defined in a file of its own. */
extern const kiln_instruction_set kiln_x86_instructions;
extern const kiln_instruction_set kiln_arm_instructions;

static const kiln_instruction_set *const instruction_sets[] = {&kiln_x86_instructions,
                                                               &kiln_arm_instructions};

const kiln_instruction_set *kiln_instruction_set_at(int index) {
  return index < KILN_COUNT_OF(instruction_sets) ? instruction_sets[index] : NULL;
}

const kiln_instruction_set *kiln_instruction_set_of(const kiln_target *target) {
  const kiln_instruction_set *const *set = instruction_sets;
  while (!kiln_target_has(target, (*set)->features)) {
    set++;
  }
  return *set;
}

static LLVMValueRef half_of(const kiln_translation *state, LLVMValueRef vector, int64_t half) {
  int lanes = kiln_llvm_lanes(vector) / 2;
  return kiln_llvm_shuffle(state, vector, NULL, half * lanes, 1, lanes);
}

/* Lane dots */

/* The field of `bits` bits at `offset` in each i32, extended by `right_shift`. */
static LLVMValueRef field_of(const kiln_translation *state, LLVMValueRef vector, int offset,
                             int bits, LLVMOpcode right_shift) {
  int lanes = kiln_llvm_lanes(vector);
  int spare_bits = kiln_dtype_bits(KILN_I32) - bits;
  LLVMValueRef at_top = LLVMBuildShl(
      state->builder, vector, kiln_llvm_integers(state, KILN_I32, spare_bits - offset, lanes), "");
  return LLVMBuildBinOp(state->builder, right_shift, at_top,
                        kiln_llvm_integers(state, KILN_I32, spare_bits, lanes), "");
}

static LLVMValueRef generic_lane_dot(const kiln_translation *state,
                                     const kiln_lane_dot_operands *dot) {
  bool has_words = dot->kind == KILN_DOT_OF_WORDS;
  int bits = kiln_dtype_bits(has_words ? KILN_I16 : KILN_I8);
  LLVMValueRef sum = dot->sum;
  for (int i = 0; i < dot->pair_count; i++) {
    for (int offset = 0; offset < kiln_dtype_bits(KILN_I32); offset += bits) {
      LLVMValueRef left =
          field_of(state, dot->left[i], offset, bits, has_words ? LLVMAShr : LLVMLShr);
      LLVMValueRef right = field_of(state, dot->right[i], offset, bits, LLVMAShr);
      sum = LLVMBuildAdd(state->builder, sum, LLVMBuildMul(state->builder, left, right, ""), "");
    }
  }
  return sum;
}

static LLVMValueRef optimization_barrier(const kiln_translation *state, LLVMValueRef vector) {
  const char *constraints = kiln_instruction_set_of(state->target)->barrier_constraints;
  if (constraints == NULL) return vector;
  LLVMTypeRef type = LLVMTypeOf(vector);
  LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, false);
  LLVMValueRef nothing = LLVMGetInlineAsm(signature, "", 0, constraints, strlen(constraints), true,
                                          false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(state->builder, signature, nothing, &vector, 1, "");
}

static LLVMValueRef dot_in_one_register(const kiln_translation *state,
                                        const kiln_lane_dot_operands *dot) {
  const kiln_instruction_set *set = kiln_instruction_set_of(state->target);
  LLVMValueRef sum = set->lane_dot == NULL ? NULL : set->lane_dot(state, dot);
  if (sum == NULL) return generic_lane_dot(state, dot);
  /* LLVM would regroup a long chain of single products to shorten it, and run out of registers. */
  return dot->pair_count == 1 ? optimization_barrier(state, sum) : sum;
}

/* LLVM does not split an intrinsic that is wider than a register. */
static LLVMValueRef dot_in_registers(const kiln_translation *state,
                                     const kiln_lane_dot_operands *dot) {
  if (dot->lanes * KILN_BYTES_PER_LANE <= state->target->vector_bytes) {
    return dot_in_one_register(state, dot);
  }
  LLVMValueRef sums[2];
  for (int half = 0; half < KILN_COUNT_OF(sums); half++) {
    kiln_lane_dot_operands part = {dot->kind, dot->lanes / 2, dot->pair_count,
                                   half_of(state, dot->sum, half)};
    for (int i = 0; i < dot->pair_count; i++) {
      part.left[i] = half_of(state, dot->left[i], half);
      part.right[i] = half_of(state, dot->right[i], half);
    }
    sums[half] = dot_in_registers(state, &part);
  }
  return kiln_llvm_shuffle(state, sums[0], sums[1], 0, 1, dot->lanes);
}

LLVMValueRef kiln_llvm_lane_dot(const kiln_translation *state,
                                const kiln_instruction *instruction) {
  kiln_lane_dot_operands dot = {(kiln_lane_dot)instruction->immediate.integer, instruction->lanes,
                                instruction->operands.count / 2,
                                kiln_llvm_operand(state, instruction, 0)};
  for (int i = 0; i < dot.pair_count; i++) {
    dot.left[i] = kiln_llvm_operand(state, instruction, 1 + 2 * i);
    dot.right[i] = kiln_llvm_operand(state, instruction, 2 + 2 * i);
  }
  return dot_in_registers(state, &dot);
}

/* Look-ups */

static LLVMValueRef generic_look_up(const kiln_translation *state, LLVMValueRef table,
                                    LLVMValueRef indices) {
  LLVMBuilderRef builder = state->builder;
  LLVMValueRef bytes = indices;
  for (int lane = 0; lane < kiln_llvm_lanes(indices); lane++) {
    LLVMValueRef position = kiln_llvm_integer(state, KILN_I32, lane);
    LLVMValueRef index = LLVMBuildExtractElement(builder, indices, position, "");
    LLVMValueRef offset = LLVMBuildZExt(builder, index, kiln_llvm_type(state, KILN_I64, 1), "");
    LLVMValueRef byte = kiln_llvm_load_bytes(state, table, offset, 1);
    bytes = LLVMBuildInsertElement(builder, bytes, byte, position, "");
  }
  return bytes;
}

LLVMValueRef kiln_llvm_look_up(const kiln_translation *state, LLVMValueRef table,
                               LLVMValueRef indices) {
  int lanes = kiln_llvm_lanes(indices);
  if (lanes > state->target->vector_bytes) {
    LLVMValueRef low = kiln_llvm_look_up(state, table, half_of(state, indices, 0));
    LLVMValueRef high = kiln_llvm_look_up(state, table, half_of(state, indices, 1));
    return kiln_llvm_shuffle(state, low, high, 0, 1, lanes);
  }
  const kiln_instruction_set *set = kiln_instruction_set_of(state->target);
  LLVMValueRef bytes = set->look_up == NULL ? NULL : set->look_up(state, table, indices);
  return bytes != NULL ? bytes : generic_look_up(state, table, indices);
}

/* Permutations */

static LLVMValueRef generic_permute(const kiln_translation *state, LLVMValueRef vector,
                                    LLVMValueRef positions) {
  LLVMBuilderRef builder = state->builder;
  int lanes = kiln_llvm_lanes(vector);
  positions =
      LLVMBuildURem(builder, positions, kiln_llvm_integers(state, KILN_I32, lanes, lanes), "");
  LLVMValueRef result = vector;
  for (int lane = 0; lane < lanes; lane++) {
    LLVMValueRef place = kiln_llvm_integer(state, KILN_I32, lane);
    LLVMValueRef source = LLVMBuildExtractElement(builder, positions, place, "");
    LLVMValueRef element = LLVMBuildExtractElement(builder, vector, source, "");
    result = LLVMBuildInsertElement(builder, result, element, place, "");
  }
  return result;
}

LLVMValueRef kiln_llvm_permute(const kiln_translation *state, LLVMValueRef vector,
                               LLVMValueRef positions) {
  const kiln_instruction_set *set = kiln_instruction_set_of(state->target);
  bool fits = kiln_llvm_lanes(vector) * (int)sizeof(int32_t) <= state->target->vector_bytes;
  LLVMValueRef words = LLVMBuildBitCast(state->builder, vector, LLVMTypeOf(positions), "");
  LLVMValueRef result = fits && set->permute != NULL ? set->permute(state, words, positions) : NULL;
  if (result == NULL) result = generic_permute(state, words, positions);
  return LLVMBuildBitCast(state->builder, result, LLVMTypeOf(vector), "");
}
