/* Dots within 32-bit lanes, which LLVM cannot be relied on to find in generic IR. */
#include "codegen/translation.h"

enum { NARROWEST_LANES = 4, FEWEST_OPERANDS = 3, MAX_OPERANDS = 1 + 2 * KILN_MAX_NARROW_RUN };

/* By the width of the vector: 128, 256 and 512 bits. */
typedef const char *const intrinsic_names[3];

static intrinsic_names add_byte_quads = {
    "llvm.x86.avx512.vpdpbusd.128", "llvm.x86.avx512.vpdpbusd.256", "llvm.x86.avx512.vpdpbusd.512"};
static intrinsic_names saturate_byte_pairs = {"llvm.x86.ssse3.pmadd.ub.sw.128",
                                              "llvm.x86.avx2.pmadd.ub.sw",
                                              "llvm.x86.avx512.pmaddubs.w.512"};
static intrinsic_names sum_word_pairs = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd",
                                         "llvm.x86.avx512.pmaddw.d.512"};

typedef struct lane_dot {
  const kiln_translation *state;
  kiln_lane_dot kind;
  int lanes; /* Of 32 bits. */
} lane_dot;

static LLVMValueRef call(lane_dot dot, intrinsic_names names, LLVMValueRef *arguments, int count) {
  const char *name = names[dot.lanes / (2 * NARROWEST_LANES)];
  return kiln_llvm_intrinsic(dot.state, name, NULL, 0, arguments, count);
}

static LLVMValueRef view_as(lane_dot dot, kiln_dtype dtype, LLVMValueRef vector) {
  int lanes = dot.lanes * KILN_BYTES_PER_LANE / (int)kiln_dtype_bytes(dtype);
  return LLVMBuildBitCast(dot.state->builder, vector, kiln_llvm_type(dot.state, dtype, lanes), "");
}

static LLVMValueRef words_of(lane_dot dot, int64_t value) {
  kiln_instruction constant = {KILN_LOOP_CONSTANT, .dtype = KILN_I16, .lanes = 2 * dot.lanes,
                               .immediate.integer = value};
  return kiln_llvm_value(dot.state, &constant);
}

static LLVMValueRef add(lane_dot dot, LLVMValueRef left, LLVMValueRef right) {
  return left == NULL ? right : LLVMBuildAdd(dot.state->builder, left, right, "");
}

/* The low or the high byte of each 16 bits, extended by `shift`. */
static LLVMValueRef widen(lane_dot dot, LLVMValueRef bytes, bool is_high, LLVMOpcode shift) {
  LLVMValueRef byte_bits = words_of(dot, kiln_dtype_bits(KILN_U8));
  LLVMValueRef words = view_as(dot, KILN_I16, bytes);
  if (!is_high) words = LLVMBuildShl(dot.state->builder, words, byte_bits, "");
  return LLVMBuildBinOp(dot.state->builder, shift, words, byte_bits, "");
}

static LLVMValueRef add_exactly(lane_dot dot, LLVMValueRef sum, LLVMValueRef left,
                                LLVMValueRef right) {
  if (dot.kind == KILN_DOT_OF_WORDS) {
    LLVMValueRef arguments[] = {view_as(dot, KILN_I16, left), view_as(dot, KILN_I16, right)};
    return add(dot, sum, call(dot, sum_word_pairs, arguments, KILN_COUNT_OF(arguments)));
  }
  if (dot.state->host->byte_products == KILN_BYTES_FUSED) {
    LLVMValueRef arguments[] = {sum, view_as(dot, KILN_U8, left), view_as(dot, KILN_I8, right)};
    return call(dot, add_byte_quads, arguments, KILN_COUNT_OF(arguments));
  }
  for (int is_high = 0; is_high < 2; is_high++) {
    LLVMValueRef arguments[] = {widen(dot, left, is_high, LLVMLShr),
                                widen(dot, right, is_high, LLVMAShr)};
    sum = add(dot, sum, call(dot, sum_word_pairs, arguments, KILN_COUNT_OF(arguments)));
  }
  return sum;
}

static LLVMValueRef build_register(lane_dot dot, LLVMValueRef *operands, int count) {
  LLVMValueRef sum = operands[0];
  if (dot.kind != KILN_DOT_OF_SMALL_BYTES ||
      dot.state->host->byte_products != KILN_BYTES_SATURATING) {
    for (int i = 1; i < count; i += 2) {
      sum = add_exactly(dot, sum, operands[i], operands[i + 1]);
    }
    return sum;
  }
  LLVMValueRef pairs = NULL;
  for (int i = 1; i < count; i += 2) {
    LLVMValueRef arguments[] = {view_as(dot, KILN_U8, operands[i]),
                                view_as(dot, KILN_I8, operands[i + 1])};
    pairs = add(dot, pairs, call(dot, saturate_byte_pairs, arguments, KILN_COUNT_OF(arguments)));
  }
  return add(dot, sum, call(dot, sum_word_pairs, (LLVMValueRef[]){pairs, words_of(dot, 1)}, 2));
}

/* LLVM would regroup a long chain of single products to shorten it, and run out of registers. */
static LLVMValueRef optimization_barrier(const kiln_translation *state, LLVMValueRef sum) {
  static const char in_its_register[] = "=v,0";
  LLVMTypeRef type = LLVMTypeOf(sum);
  LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, false);
  LLVMValueRef nothing =
      LLVMGetInlineAsm(signature, "", 0, in_its_register, sizeof in_its_register - 1, true, false,
                       LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(state->builder, signature, nothing, &sum, 1, "");
}

/* LLVM splits no intrinsic that is too wide for the host. */
static LLVMValueRef build_parts(lane_dot dot, LLVMValueRef *operands, int count) {
  const kiln_translation *state = dot.state;
  if (dot.lanes * KILN_BYTES_PER_LANE <= state->host->vector_bytes) {
    LLVMValueRef sum = build_register(dot, operands, count);
    return count == FEWEST_OPERANDS ? optimization_barrier(state, sum) : sum;
  }
  lane_dot half = {state, dot.kind, dot.lanes / 2};
  LLVMValueRef results[2];
  for (int64_t part = 0; part < 2; part++) {
    LLVMValueRef parts[MAX_OPERANDS] = {0};
    for (int i = 0; i < count; i++) {
      parts[i] = kiln_llvm_shuffle(state, operands[i], NULL, part * half.lanes, 1, half.lanes);
    }
    results[part] = build_parts(half, parts, count);
  }
  return kiln_llvm_shuffle(state, results[0], results[1], 0, 1, dot.lanes);
}

LLVMValueRef kiln_llvm_lane_dot(const kiln_translation *state, const kiln_instruction *instruction,
                                LLVMValueRef *operands) {
  return build_parts(
      (lane_dot){state, (kiln_lane_dot)instruction->immediate.integer, instruction->lanes},
      operands, instruction->operands.count);
}
