/* The AArch64 instruction set: NEON, and its extensions for products of bytes. */
#include <elf.h>
#include <llvm-c/Target.h>
#include <string.h>

#include "codegen/instruction_set.h"

enum { REGISTER_BYTES = 16 };

/* Lane dots */

static LLVMValueRef view_as(const kiln_translation *state, kiln_dtype dtype, LLVMValueRef vector) {
  int lanes = kiln_llvm_lanes(vector) * KILN_BYTES_PER_LANE / (int)kiln_dtype_bytes(dtype);
  return LLVMBuildBitCast(state->builder, vector, kiln_llvm_type(state, dtype, lanes), "");
}

static LLVMValueRef call_dot(const kiln_translation *state, const char *name, LLVMValueRef sum,
                             LLVMValueRef left, LLVMValueRef right) {
  LLVMTypeRef overloads[] = {LLVMTypeOf(sum), LLVMTypeOf(left)};
  LLVMValueRef arguments[] = {sum, left, right};
  return kiln_llvm_intrinsic(state, name, overloads, KILN_COUNT_OF(overloads), arguments,
                             KILN_COUNT_OF(arguments));
}

/* sdot takes signed bytes on both sides. Flipping the top bit subtracts 128 from each left byte, so
   128 times the right bytes is added back. The rows of a tile share that term. */
static LLVMValueRef add_bytes_by_sdot(const kiln_translation *state, LLVMValueRef sum,
                                      LLVMValueRef left, LLVMValueRef right) {
  const char *sdot = "llvm.aarch64.neon.sdot";
  LLVMValueRef top_bits = kiln_llvm_integers(state, KILN_I8, INT8_MIN, kiln_llvm_lanes(left));
  LLVMValueRef lost = call_dot(state, sdot, LLVMConstNull(LLVMTypeOf(sum)), top_bits, right);
  return call_dot(state, sdot, LLVMBuildSub(state->builder, sum, lost, ""),
                  LLVMBuildXor(state->builder, left, top_bits, ""), right);
}

static LLVMValueRef add_bytes(const kiln_translation *state, LLVMValueRef sum, LLVMValueRef left,
                              LLVMValueRef right) {
  left = view_as(state, KILN_U8, left);
  right = view_as(state, KILN_I8, right);
  if (!kiln_target_has(state->target, KILN_ARM_I8MM)) {
    return add_bytes_by_sdot(state, sum, left, right);
  }
  return call_dot(state, "llvm.aarch64.neon.usdot", sum, left, right);
}

/* This becomes smull, smull2 and addp. */
static LLVMValueRef add_words(const kiln_translation *state, LLVMValueRef sum, LLVMValueRef left,
                              LLVMValueRef right) {
  LLVMBuilderRef builder = state->builder;
  int lanes = kiln_llvm_lanes(sum);
  LLVMTypeRef wide = kiln_llvm_type(state, KILN_I32, 2 * lanes);
  LLVMValueRef products =
      LLVMBuildMul(builder, LLVMBuildSExt(builder, view_as(state, KILN_I16, left), wide, ""),
                   LLVMBuildSExt(builder, view_as(state, KILN_I16, right), wide, ""), "");
  LLVMValueRef halves[] = {kiln_llvm_shuffle(state, products, NULL, 0, 1, lanes),
                           kiln_llvm_shuffle(state, products, NULL, lanes, 1, lanes)};
  LLVMTypeRef type = LLVMTypeOf(sum);
  LLVMValueRef pairs = kiln_llvm_intrinsic(state, "llvm.aarch64.neon.addp", &type, 1, halves, 2);
  return LLVMBuildAdd(builder, sum, pairs, "");
}

static LLVMValueRef lane_dot(const kiln_translation *state, const kiln_lane_dot_operands *dot) {
  bool has_words = dot->kind == KILN_DOT_OF_WORDS;
  if (dot->lanes * KILN_BYTES_PER_LANE < REGISTER_BYTES) return NULL;
  if (!has_words && !kiln_target_has(state->target, KILN_ARM_DOT)) return NULL;
  LLVMValueRef sum = dot->sum;
  for (int i = 0; i < dot->pair_count; i++) {
    sum = (has_words ? add_words : add_bytes)(state, sum, dot->left[i], dot->right[i]);
  }
  return sum;
}

/* Look-ups. tbx picks from four registers, and keeps the lanes whose index lies beyond them. */

static LLVMValueRef look_up(const kiln_translation *state, LLVMValueRef table,
                            LLVMValueRef indices) {
  enum { ROWS = 4, PART_BYTES = ROWS * REGISTER_BYTES };
  if (kiln_llvm_lanes(indices) < REGISTER_BYTES) return NULL;
  LLVMTypeRef type = LLVMTypeOf(indices);
  LLVMValueRef bytes = LLVMConstNull(type);
  for (int64_t first = 0; first < KILN_TABLE_BYTES; first += PART_BYTES) {
    LLVMValueRef arguments[1 + ROWS + 1] = {bytes};
    for (int64_t row = 0; row < ROWS; row++) {
      LLVMValueRef offset = kiln_llvm_integer(state, KILN_I64, first + row * REGISTER_BYTES);
      arguments[1 + row] = kiln_llvm_load_bytes(state, table, offset, REGISTER_BYTES);
    }
    LLVMValueRef firsts = kiln_llvm_integers(state, KILN_U8, first, REGISTER_BYTES);
    arguments[1 + ROWS] = LLVMBuildSub(state->builder, indices, firsts, "");
    bytes = kiln_llvm_intrinsic(state, "llvm.aarch64.neon.tbx4", &type, 1, arguments,
                                KILN_COUNT_OF(arguments));
  }
  return bytes;
}

/* Linking, as "ELF for the Arm 64-bit Architecture" defines it */

enum { PAGE_BITS = 12, PAGE_MASK = (1 << PAGE_BITS) - 1, INSTRUCTION_BYTES = 4 };

/* Puts the low `width` bits of `value` in an instruction, from its bit `first` on. */
static bool set_field(char *place, int first, int width, int64_t value) {
  uint32_t instruction;
  memcpy(&instruction, place, sizeof instruction);
  uint32_t mask = (uint32_t)((UINT64_C(1) << width) - 1);
  instruction = (instruction & ~(mask << first)) | ((uint32_t)value & mask) << first;
  memcpy(place, &instruction, sizeof instruction);
  return true;
}

/* An access counts its offset within the page in units of its own size. */
static bool set_page_offset(char *place, int64_t target, int unit_bytes) {
  return set_field(place, 10, PAGE_BITS, (target & PAGE_MASK) / unit_bytes);
}

static bool relocate(char *place, kiln_relocation relocation) {
  int64_t distance = relocation.target - relocation.place;
  int64_t pages = (relocation.target >> PAGE_BITS) - (relocation.place >> PAGE_BITS);
  switch (relocation.type) {
    case R_AARCH64_PREL32:
      return set_field(place, 0, 32, distance);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      return set_field(place, 0, 26, distance / INSTRUCTION_BYTES);
    case R_AARCH64_ADR_PREL_PG_HI21:
      return set_field(place, 29, 2, pages) && set_field(place, 5, 19, pages >> 2);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
      return set_page_offset(place, relocation.target, 1);
    case R_AARCH64_LDST16_ABS_LO12_NC:
      return set_page_offset(place, relocation.target, 2);
    case R_AARCH64_LDST32_ABS_LO12_NC:
      return set_page_offset(place, relocation.target, 4);
    case R_AARCH64_LDST64_ABS_LO12_NC:
      return set_page_offset(place, relocation.target, 8);
    case R_AARCH64_LDST128_ABS_LO12_NC:
      return set_page_offset(place, relocation.target, REGISTER_BYTES);
    default:
      return false;
  }
}

static void write_stub(char *stub, int64_t distance) {
  static const uint32_t instructions[] = {0x58000010 /* ldr x16, import */,
                                          0xd61f0200 /* br x16 */};
  memcpy(stub, instructions, sizeof instructions);
  set_field(stub, 5, 19, distance / INSTRUCTION_BYTES);
}

static void initialize(void) {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

static const kiln_feature_name feature_names[] = {
    {KILN_ARM_NEON, "+neon"}, {KILN_ARM_DOT, "+dotprod"}, {KILN_ARM_I8MM, "+i8mm"}, {0}};

const kiln_instruction_set kiln_arm_instructions = {
    .features = KILN_ARM_NEON,
    .triple = "aarch64-unknown-linux-gnu",
    .baseline = "generic",
    /* The generic model is of an in-order core, for which LLVM hoists loads until it spills. */
    .tuning = "neoverse-v2",
    .feature_names = feature_names,
    .initialize = initialize,
    .relocate = relocate,
    .write_stub = write_stub,
    .lane_dot = lane_dot,
    .look_up = look_up,
    .barrier_constraints = "=w,0",
};
