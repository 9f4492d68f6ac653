/* The x86 instruction set, from SSE2 to AVX-512. */
#include <elf.h>
#include <llvm-c/Target.h>
#include <string.h>

#include "codegen/instruction_set.h"

enum { XMM_BYTES = 16, ZMM_BYTES = 64 };

/* The forms of an instruction for vectors of 128, 256 and 512 bits. */
typedef const char *const intrinsic_names[3];

static intrinsic_names vpdpbusd = {"llvm.x86.avx512.vpdpbusd.128", "llvm.x86.avx512.vpdpbusd.256",
                                   "llvm.x86.avx512.vpdpbusd.512"};
static intrinsic_names pmaddubsw = {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw",
                                    "llvm.x86.avx512.pmaddubs.w.512"};
static intrinsic_names pmaddwd = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd",
                                  "llvm.x86.avx512.pmaddw.d.512"};
static intrinsic_names pshufb = {"llvm.x86.ssse3.pshuf.b.128", "llvm.x86.avx2.pshuf.b",
                                 "llvm.x86.avx512.pshuf.b.512"};

static int width_in_bytes(LLVMValueRef vector) {
  int lane_bits = (int)LLVMGetIntTypeWidth(LLVMGetElementType(LLVMTypeOf(vector)));
  return kiln_llvm_lanes(vector) * lane_bits / kiln_dtype_bits(KILN_U8);
}

static LLVMValueRef call(const kiln_translation *state, intrinsic_names names,
                         LLVMValueRef *arguments, int count) {
  const char *name = names[width_in_bytes(arguments[0]) / (2 * XMM_BYTES)];
  return kiln_llvm_intrinsic(state, name, NULL, 0, arguments, count);
}

static LLVMValueRef call_binary(const kiln_translation *state, intrinsic_names names,
                                LLVMValueRef left, LLVMValueRef right) {
  return call(state, names, (LLVMValueRef[]){left, right}, 2);
}

static LLVMValueRef view_as(const kiln_translation *state, kiln_dtype dtype, LLVMValueRef vector) {
  int lanes = width_in_bytes(vector) / (int)kiln_dtype_bytes(dtype);
  return LLVMBuildBitCast(state->builder, vector, kiln_llvm_type(state, dtype, lanes), "");
}

static LLVMValueRef add(const kiln_translation *state, LLVMValueRef left, LLVMValueRef right) {
  return LLVMBuildAdd(state->builder, left, right, "");
}

/* Lane dots */

static LLVMValueRef dot_of_words(const kiln_translation *state, const kiln_lane_dot_operands *dot) {
  LLVMValueRef sum = dot->sum;
  for (int i = 0; i < dot->pair_count; i++) {
    LLVMValueRef left = view_as(state, KILN_I16, dot->left[i]);
    LLVMValueRef right = view_as(state, KILN_I16, dot->right[i]);
    sum = add(state, sum, call_binary(state, pmaddwd, left, right));
  }
  return sum;
}

static LLVMValueRef dot_by_vnni(const kiln_translation *state, const kiln_lane_dot_operands *dot) {
  LLVMValueRef sum = dot->sum;
  for (int i = 0; i < dot->pair_count; i++) {
    LLVMValueRef arguments[] = {sum, view_as(state, KILN_U8, dot->left[i]),
                                view_as(state, KILN_I8, dot->right[i])};
    sum = call(state, vpdpbusd, arguments, KILN_COUNT_OF(arguments));
  }
  return sum;
}

/* Sums all the pairs in 16 bits, which small bytes cannot overflow, and widens only once. */
static LLVMValueRef dot_of_small_bytes(const kiln_translation *state,
                                       const kiln_lane_dot_operands *dot) {
  LLVMValueRef words = NULL;
  for (int i = 0; i < dot->pair_count; i++) {
    LLVMValueRef left = view_as(state, KILN_U8, dot->left[i]);
    LLVMValueRef right = view_as(state, KILN_I8, dot->right[i]);
    LLVMValueRef products = call_binary(state, pmaddubsw, left, right);
    words = i == 0 ? products : add(state, words, products);
  }
  LLVMValueRef ones = kiln_llvm_integers(state, KILN_I16, 1, 2 * dot->lanes);
  return add(state, dot->sum, call_binary(state, pmaddwd, words, ones));
}

/* The low or the high byte of each 16 bits, extended by `right_shift`. */
static LLVMValueRef widen(const kiln_translation *state, LLVMValueRef bytes, bool is_high,
                          LLVMOpcode right_shift) {
  LLVMValueRef words = view_as(state, KILN_I16, bytes);
  LLVMValueRef byte_bits =
      kiln_llvm_integers(state, KILN_I16, kiln_dtype_bits(KILN_U8), kiln_llvm_lanes(words));
  if (!is_high) words = LLVMBuildShl(state->builder, words, byte_bits, "");
  return LLVMBuildBinOp(state->builder, right_shift, words, byte_bits, "");
}

static LLVMValueRef dot_of_widened_bytes(const kiln_translation *state,
                                         const kiln_lane_dot_operands *dot) {
  LLVMValueRef sum = dot->sum;
  for (int i = 0; i < dot->pair_count; i++) {
    for (int is_high = 0; is_high < 2; is_high++) {
      LLVMValueRef left = widen(state, dot->left[i], is_high, LLVMLShr);
      LLVMValueRef right = widen(state, dot->right[i], is_high, LLVMAShr);
      sum = add(state, sum, call_binary(state, pmaddwd, left, right));
    }
  }
  return sum;
}

static LLVMValueRef lane_dot(const kiln_translation *state, const kiln_lane_dot_operands *dot) {
  const kiln_target *target = state->target;
  int bytes = dot->lanes * KILN_BYTES_PER_LANE;
  if (bytes < XMM_BYTES) return NULL;
  if (dot->kind == KILN_DOT_OF_WORDS) return dot_of_words(state, dot);
  if (kiln_target_has(target, KILN_X86_AVX512_VNNI) ||
      (kiln_target_has(target, KILN_X86_AVX_VNNI) && bytes < ZMM_BYTES)) {
    return dot_by_vnni(state, dot);
  }
  if (dot->kind == KILN_DOT_OF_SMALL_BYTES && kiln_target_has(target, KILN_X86_SSSE3)) {
    return dot_of_small_bytes(state, dot);
  }
  return dot_of_widened_bytes(state, dot);
}

/* Look-ups. pshufb picks from a row of 16 bytes by the low four bits of each index, and the high
   four then choose among the rows. */

enum { ROW_BYTES = XMM_BYTES, ROWS = KILN_TABLE_BYTES / ROW_BYTES };

static LLVMValueRef pick_from_row(const kiln_translation *state, LLVMValueRef table,
                                  LLVMValueRef indices, int64_t row) {
  int lanes = kiln_llvm_lanes(indices);
  LLVMValueRef columns = LLVMBuildAnd(state->builder, indices,
                                      kiln_llvm_integers(state, KILN_U8, ROW_BYTES - 1, lanes), "");
  LLVMValueRef offset = kiln_llvm_integer(state, KILN_I64, row * ROW_BYTES);
  LLVMValueRef copies = kiln_llvm_load_bytes(state, table, offset, ROW_BYTES);
  for (int width = 2 * ROW_BYTES; width <= lanes; width *= 2) {
    copies = kiln_llvm_shuffle(state, copies, copies, 0, 1, width);
  }
  return call_binary(state, pshufb, copies, columns);
}

/* From the `count` rows that start at `first`. Going depth first keeps few results in registers. */
static LLVMValueRef pick_from_rows(const kiln_translation *state, LLVMValueRef table,
                                   LLVMValueRef indices, int first, int count) {
  if (count == 1) return pick_from_row(state, table, indices, first);
  LLVMBuilderRef builder = state->builder;
  int lanes = kiln_llvm_lanes(indices);
  LLVMValueRef low = pick_from_rows(state, table, indices, first, count / 2);
  LLVMValueRef high = pick_from_rows(state, table, indices, first + count / 2, count / 2);
  /* A blend goes by the sign, so the bit that decides is moved there. */
  LLVMValueRef moved =
      LLVMBuildMul(builder, indices, kiln_llvm_integers(state, KILN_U8, ROWS / count, lanes), "");
  LLVMValueRef is_high =
      LLVMBuildICmp(builder, LLVMIntSLT, moved, kiln_llvm_integers(state, KILN_U8, 0, lanes), "");
  return LLVMBuildSelect(builder, is_high, high, low, "");
}

static LLVMValueRef look_up(const kiln_translation *state, LLVMValueRef table,
                            LLVMValueRef indices) {
  bool has_shuffle = kiln_target_has(state->target, KILN_X86_SSSE3);
  if (!has_shuffle || kiln_llvm_lanes(indices) < ROW_BYTES) return NULL;
  return pick_from_rows(state, table, indices, 0, ROWS);
}

/* Permutations */

static LLVMValueRef permute(const kiln_translation *state, LLVMValueRef vector,
                            LLVMValueRef positions) {
  static intrinsic_names vpermd = {NULL, "llvm.x86.avx2.permd", "llvm.x86.avx512.permvar.si.512"};
  if (!kiln_target_has(state->target, KILN_X86_AVX2) || width_in_bytes(vector) <= XMM_BYTES) {
    return NULL;
  }
  return call_binary(state, vpermd, vector, positions);
}

/* Floating-point modes, which are values of MXCSR */

enum { EXCEPTION_FLAGS = 0x3f, DENORMALS_ARE_ZERO = 0x40, FLUSH_TO_ZERO = 0x8000 };

static LLVMValueRef with_bits(const kiln_translation *state, LLVMValueRef mode, int bits) {
  return LLVMBuildOr(state->builder, mode, kiln_llvm_integer(state, KILN_I32, bits), "");
}

/* Raising a flag that was clear stalls some processors, so both modes have all flags raised. The
   runtime gives the host its own back. */
static kiln_float_modes save_float_modes(const kiln_translation *state) {
  LLVMBuilderRef builder = state->builder;
  LLVMTypeRef word = kiln_llvm_type(state, KILN_I32, 1);
  kiln_float_modes saved = {LLVMBuildAlloca(builder, word, "")};
  saved.flushing = LLVMBuildAlloca(builder, word, "");
  kiln_llvm_intrinsic(state, "llvm.x86.sse.stmxcsr", NULL, 0, &saved.callers, 1);
  LLVMValueRef callers =
      with_bits(state, LLVMBuildLoad2(builder, word, saved.callers, ""), EXCEPTION_FLAGS);
  LLVMValueRef flushing = with_bits(state, callers, DENORMALS_ARE_ZERO | FLUSH_TO_ZERO);
  LLVMBuildStore(builder, callers, saved.callers);
  LLVMBuildStore(builder, flushing, saved.flushing);
  saved.differ = LLVMBuildICmp(builder, LLVMIntNE, callers, flushing, "");
  return saved;
}

static void load_float_mode(const kiln_translation *state, LLVMValueRef saved) {
  kiln_llvm_intrinsic(state, "llvm.x86.sse.ldmxcsr", NULL, 0, &saved, 1);
}

/* Linking */

static bool relocate(char *place, kiln_relocation relocation) {
  if (relocation.type != R_X86_64_PC32 && relocation.type != R_X86_64_PLT32) return false;
  int32_t distance = (int32_t)(relocation.target - relocation.place);
  memcpy(place, &distance, sizeof distance);
  return true;
}

static void write_stub(char *stub, int64_t distance) {
  static const uint8_t jump_through[] = {0xff, 0x25};
  int32_t from_next_instruction = (int32_t)(distance - sizeof jump_through - sizeof(int32_t));
  memcpy(stub, jump_through, sizeof jump_through);
  memcpy(stub + sizeof jump_through, &from_next_instruction, sizeof from_next_instruction);
}

static void initialize(void) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
}

static const kiln_feature_name feature_names[] = {
    {KILN_X86_SSSE3, "+ssse3"},
    {KILN_X86_AVX2, "+avx2,+f16c,+bmi,+bmi2"},
    {KILN_X86_FMA, "+fma"},
    {KILN_X86_AVX512, "+avx512f,+avx512bw,+avx512dq,+avx512vl"},
    {KILN_X86_AVX_VNNI, "+avxvnni"},
    {KILN_X86_AVX512_VNNI, "+avx512vnni"},
    {0},
};

const kiln_instruction_set kiln_x86_instructions = {
    .features = KILN_X86_SSE2,
    .triple = "x86_64-unknown-linux-gnu",
    .baseline = "x86-64",
    .tuning = "generic",
    .feature_names = feature_names,
    .initialize = initialize,
    .relocate = relocate,
    .write_stub = write_stub,
    .lane_dot = lane_dot,
    .look_up = look_up,
    .permute = permute,
    .barrier_constraints = "=v,0",
    .save_float_modes = save_float_modes,
    .load_float_mode = load_float_mode,
};
