/* Arguments, memory and control flow. */
#include <stdlib.h>
#include <string.h>

#include "codegen/float_mode.h"
#include "codegen/instruction_set.h"
#include "codegen/translation.h"

/* The parameters of a kiln_kernel_entry. */
enum { BUFFERS, SIZES, BEGIN, END, DETAILS, PARAMETER_COUNT };

static void translate_body(kiln_translation *state, const kiln_loop_body *body);

static LLVMAttributeRef attribute(const kiln_translation *state, const char *name, uint64_t value) {
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  return LLVMCreateEnumAttribute(state->context, kind, value);
}

/* Lets LLVM move the load out of loops, past the kernel's stores. */
static LLVMValueRef mark_invariant(const kiln_translation *state, LLVMValueRef load) {
  static const char name[] = "invariant.load";
  LLVMMetadataRef empty = LLVMMDNodeInContext2(state->context, NULL, 0);
  LLVMSetMetadata(load, LLVMGetMDKindIDInContext(state->context, name, sizeof name - 1),
                  LLVMMetadataAsValue(state->context, empty));
  return load;
}

static LLVMValueRef parameter_element(const kiln_translation *state, int parameter,
                                      kiln_dtype dtype, int64_t position) {
  LLVMValueRef offset = kiln_llvm_integer(state, KILN_I64, position);
  return LLVMBuildGEP2(state->builder, kiln_llvm_type(state, dtype, 1),
                       LLVMGetParam(state->function, parameter), &offset, 1, "");
}

static LLVMValueRef load_argument(const kiln_translation *state, int parameter,
                                  const kiln_instruction *argument) {
  LLVMValueRef address =
      parameter_element(state, parameter, argument->dtype, argument->immediate.integer);
  return LLVMBuildLoad2(state->builder, kiln_llvm_type(state, argument->dtype, 1), address, "");
}

static LLVMValueRef build_local(const kiln_translation *state, int64_t bytes) {
  LLVMTypeRef type = LLVMArrayType2(kiln_llvm_type(state, KILN_U8, 1), bytes);
  LLVMValueRef local = LLVMBuildAlloca(state->builder, type, "");
  LLVMSetAlignment(local, KILN_ALIGNMENT);
  return local;
}

/* An offset that is a sum is added term by term, outermost first, so that LLVM can hoist the
   partial pointers out of inner loops. None is marked `inbounds`: a strip's pointer, and that of a
   masked vector, may lie outside the buffer. */
static LLVMValueRef advance(const kiln_translation *state, LLVMValueRef pointer,
                            const kiln_instruction *offset, kiln_dtype dtype) {
  if (offset->op == KILN_OP_ADD && offset->lanes == 1) {
    pointer = advance(state, pointer, offset->operands.items[0], dtype);
    offset = offset->operands.items[1];
  } else if (offset->op == KILN_OP_ADD && offset->operands.items[0]->kind == KILN_LOOP_SPLAT) {
    pointer = advance(state, pointer, offset->operands.items[0]->operands.items[0], dtype);
    offset = offset->operands.items[1];
  }
  LLVMValueRef last_term = kiln_llvm_value(state, offset);
  return LLVMBuildGEP2(state->builder, kiln_llvm_type(state, dtype, 1), pointer, &last_term, 1, "");
}

static LLVMValueRef address_of(const kiln_translation *state, const kiln_instruction *access,
                               kiln_dtype dtype) {
  return advance(state, kiln_llvm_operand(state, access, 0), access->operands.items[1], dtype);
}

/* NEON has no vector of four bytes, and LLVM would widen one only to narrow it again, where a
   microkernel broadcasts it. So those are loaded as one integer. */
static LLVMValueRef build_plain_load(const kiln_translation *state, const kiln_instruction *load,
                                     LLVMValueRef address, LLVMTypeRef type) {
  bool is_four_bytes = kiln_dtype_is(load->dtype, KILN_KIND_INTEGER) &&
                       load->lanes * kiln_dtype_bytes(load->dtype) == sizeof(int32_t);
  LLVMTypeRef loaded = is_four_bytes ? kiln_llvm_type(state, KILN_I32, 1) : type;
  LLVMValueRef value = LLVMBuildLoad2(state->builder, loaded, address, "");
  LLVMSetAlignment(value, kiln_dtype_bytes(load->dtype));
  LLVMSetVolatile(value, load->immediate.integer != 0);
  if (!load->operands.items[0]->is_written) mark_invariant(state, value);
  return LLVMBuildBitCast(state->builder, value, type, "");
}

static LLVMValueRef build_load(const kiln_translation *state, const kiln_instruction *load) {
  LLVMValueRef address = address_of(state, load, load->dtype);
  LLVMTypeRef type = kiln_llvm_type(state, load->dtype, load->lanes);
  bool gathers = load->operands.items[1]->lanes > 1;
  bool is_masked = load->operands.count > 2;
  if (!gathers && !is_masked) return build_plain_load(state, load, address, type);
  LLVMValueRef mask = is_masked ? kiln_llvm_operand(state, load, 2)
                                : LLVMConstAllOnes(kiln_llvm_type(state, KILN_BOOL, load->lanes));
  return kiln_llvm_intrinsic(state, gathers ? "llvm.masked.gather" : "llvm.masked.load",
                             (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 2,
                             (LLVMValueRef[]){address, mask, LLVMConstNull(type)}, 3);
}

LLVMValueRef kiln_llvm_load_bytes(const kiln_translation *state, LLVMValueRef pointer,
                                  LLVMValueRef offset, int count) {
  LLVMTypeRef byte = kiln_llvm_type(state, KILN_U8, 1);
  LLVMValueRef address = LLVMBuildGEP2(state->builder, byte, pointer, &offset, 1, "");
  LLVMValueRef bytes =
      LLVMBuildLoad2(state->builder, kiln_llvm_type(state, KILN_U8, count), address, "");
  LLVMSetAlignment(bytes, 1);
  return bytes;
}

static void build_store(const kiln_translation *state, const kiln_instruction *store) {
  LLVMValueRef address = address_of(state, store, store->dtype);
  LLVMValueRef value = kiln_llvm_operand(state, store, 2);
  bool scatters = store->operands.items[1]->lanes > 1;
  bool is_masked = store->operands.count > 3;
  if (!scatters && !is_masked) {
    LLVMSetAlignment(LLVMBuildStore(state->builder, value, address),
                     kiln_dtype_bytes(store->dtype));
    return;
  }
  LLVMValueRef mask = is_masked ? kiln_llvm_operand(state, store, 3)
                                : LLVMConstAllOnes(kiln_llvm_type(state, KILN_BOOL, store->lanes));
  kiln_llvm_intrinsic(state, scatters ? "llvm.masked.scatter" : "llvm.masked.store",
                      (LLVMTypeRef[]){LLVMTypeOf(value), LLVMTypeOf(address)}, 2,
                      (LLVMValueRef[]){value, address, mask}, 3);
}

static void build_prefetch(const kiln_translation *state, const kiln_instruction *prefetch) {
  enum { SECOND_LEVEL = 2, DATA_CACHE = 1 };
  LLVMValueRef arguments[] = {address_of(state, prefetch, KILN_U8),
                              kiln_llvm_integer(state, KILN_I32, prefetch->immediate.integer),
                              kiln_llvm_integer(state, KILN_I32, SECOND_LEVEL),
                              kiln_llvm_integer(state, KILN_I32, DATA_CACHE)};
  LLVMTypeRef pointer = LLVMTypeOf(arguments[0]);
  kiln_llvm_intrinsic(state, "llvm.prefetch", &pointer, 1, arguments, KILN_COUNT_OF(arguments));
}

LLVMBasicBlockRef kiln_llvm_new_block(const kiln_translation *state) {
  return LLVMAppendBasicBlockInContext(state->context, state->function, "");
}

static void build_phis(kiln_translation *state, const kiln_instruction_list *parameters) {
  for (int i = 0; i < parameters->count; i++) {
    const kiln_instruction *parameter = parameters->items[i];
    LLVMTypeRef type = kiln_llvm_type(state, parameter->dtype, parameter->lanes);
    state->values[parameter->id] = LLVMBuildPhi(state->builder, type, "");
  }
}

static void add_incoming(const kiln_translation *state, const kiln_instruction *parameter,
                         LLVMValueRef value, LLVMBasicBlockRef from) {
  LLVMAddIncoming(state->values[parameter->id], &value, &from, 1);
}

/* The loop is built rotated, as LLVM prefers: it tests once on entry, and then at its foot. */
static void build_for(kiln_translation *state, const kiln_instruction *loop) {
  LLVMBuilderRef builder = state->builder;
  const kiln_loop_body *body = loop->bodies[0];
  LLVMValueRef begin = kiln_llvm_operand(state, loop, 0);
  LLVMValueRef end = kiln_llvm_operand(state, loop, 1);
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
  LLVMBasicBlockRef head = kiln_llvm_new_block(state);
  LLVMBasicBlockRef after = kiln_llvm_new_block(state);
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, begin, end, ""), head, after);

  LLVMPositionBuilderAtEnd(builder, head);
  build_phis(state, &body->parameters);
  translate_body(state, body);
  const kiln_instruction *counter = body->parameters.items[0];
  LLVMValueRef increment = kiln_llvm_integer(state, KILN_I64, loop->immediate.integer);
  LLVMValueRef next = LLVMBuildNSWAdd(builder, kiln_llvm_value(state, counter), increment, "");
  /* This hides the counter from LLVM's strength reduction, which would take a third of the compile
     time and find nothing: the lowering has already hoisted the invariant parts of addresses. */
  next = LLVMBuildFreeze(builder, next, "");
  LLVMBasicBlockRef foot = LLVMGetInsertBlock(builder);
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, next, end, ""), head, after);
  add_incoming(state, counter, begin, before);
  add_incoming(state, counter, next, foot);

  LLVMMoveBasicBlockAfter(after, foot);
  LLVMPositionBuilderAtEnd(builder, after);
  build_phis(state, &loop->results);
  for (int i = 0; i < loop->results.count; i++) {
    const kiln_instruction *receivers[] = {body->parameters.items[1 + i], loop->results.items[i]};
    for (int j = 0; j < KILN_COUNT_OF(receivers); j++) {
      add_incoming(state, receivers[j], kiln_llvm_operand(state, loop, 2 + i), before);
      add_incoming(state, receivers[j], kiln_llvm_value(state, body->yields.items[i]), foot);
    }
  }
}

/* LLVM takes a loop for 32 trips, and gives registers to the values that it expects to use most. So
   the odds must outweigh a few more levels of loops in the other branch. */
static void mark_as_usually_taken(const kiln_translation *state, LLVMValueRef jump) {
  enum { ODDS = 1 << 20 };
  static const char KIND[] = "prof";
  static const char WEIGHTS[] = "branch_weights";
  LLVMMetadataRef parts[] = {LLVMMDStringInContext2(state->context, WEIGHTS, sizeof WEIGHTS - 1),
                             LLVMValueAsMetadata(kiln_llvm_integer(state, KILN_I32, ODDS)),
                             LLVMValueAsMetadata(kiln_llvm_integer(state, KILN_I32, 1))};
  LLVMMetadataRef node = LLVMMDNodeInContext2(state->context, parts, KILN_COUNT_OF(parts));
  LLVMSetMetadata(jump, LLVMGetMDKindIDInContext(state->context, KIND, sizeof KIND - 1),
                  LLVMMetadataAsValue(state->context, node));
}

static void build_if(kiln_translation *state, const kiln_instruction *branch) {
  LLVMBasicBlockRef arms[] = {kiln_llvm_new_block(state), kiln_llvm_new_block(state)};
  LLVMBasicBlockRef after = kiln_llvm_new_block(state);
  LLVMValueRef jump =
      LLVMBuildCondBr(state->builder, kiln_llvm_operand(state, branch, 0), arms[0], arms[1]);
  if (branch->immediate.integer != 0) mark_as_usually_taken(state, jump);
  LLVMPositionBuilderAtEnd(state->builder, after);
  build_phis(state, &branch->results);
  for (int arm = 0; arm < KILN_COUNT_OF(arms); arm++) {
    const kiln_loop_body *body = branch->bodies[arm];
    LLVMPositionBuilderAtEnd(state->builder, arms[arm]);
    if (body != NULL) translate_body(state, body);
    for (int i = 0; body != NULL && i < branch->results.count; i++) {
      add_incoming(state, branch->results.items[i], kiln_llvm_value(state, body->yields.items[i]),
                   LLVMGetInsertBlock(state->builder));
    }
    LLVMBuildBr(state->builder, after);
  }
  LLVMPositionBuilderAtEnd(state->builder, after);
}

static void build_exit(const kiln_translation *state, const kiln_instruction *exit) {
  for (int i = 0; i < exit->operands.count; i++) {
    LLVMBuildStore(state->builder, kiln_llvm_operand(state, exit, i),
                   parameter_element(state, DETAILS, KILN_I64, i));
  }
  kiln_llvm_restore_float_mode(state);
  LLVMBuildRet(state->builder, kiln_llvm_integer(state, KILN_I32, exit->immediate.integer));
  LLVMPositionBuilderAtEnd(state->builder, kiln_llvm_new_block(state));
}

/* A fake use makes no code, but it ends a region of LLVM's machine scheduler. Neither a memory
   fence nor inline assembly does that. */
static void build_fence(const kiln_translation *state) {
  LLVMValueRef nothing = kiln_llvm_integer(state, KILN_I64, 0);
  kiln_llvm_intrinsic(state, "llvm.fake.use", NULL, 0, &nothing, 1);
}

static LLVMValueRef translate_value(kiln_translation *state, const kiln_instruction *instruction) {
  switch (instruction->kind) {
    case KILN_LOOP_TASK:
      return LLVMGetParam(state->function, instruction->immediate.integer == 0 ? BEGIN : END);
    case KILN_LOOP_SIZE:
      return load_argument(state, SIZES, instruction);
    case KILN_LOOP_BUFFER:
      return load_argument(state, BUFFERS, instruction);
    case KILN_LOOP_LOCAL:
      return build_local(state, instruction->immediate.integer);
    case KILN_LOOP_LOAD:
      return build_load(state, instruction);
    case KILN_LOOP_LANE_DOT:
      return kiln_llvm_lane_dot(state, instruction);
    case KILN_LOOP_PERMUTE:
      return kiln_llvm_permute(state, kiln_llvm_operand(state, instruction, 0),
                               kiln_llvm_operand(state, instruction, 1));
    case KILN_LOOP_LOOK_UP:
      return kiln_llvm_look_up(state, kiln_llvm_operand(state, instruction, 0),
                               kiln_llvm_operand(state, instruction, 1));
    default:
      return kiln_llvm_compute(state, instruction);
  }
}

static void translate_body(kiln_translation *state, const kiln_loop_body *body) {
  for (int i = 0; i < body->instructions.count; i++) {
    const kiln_instruction *instruction = body->instructions.items[i];
    switch (instruction->kind) {
      case KILN_LOOP_STORE:
        build_store(state, instruction);
        break;
      case KILN_LOOP_PREFETCH:
        build_prefetch(state, instruction);
        break;
      case KILN_LOOP_FENCE:
        build_fence(state);
        break;
      case KILN_LOOP_FLUSH:
        kiln_llvm_switch_float_mode(state, instruction->immediate.integer != 0);
        break;
      case KILN_LOOP_FOR:
        build_for(state, instruction);
        break;
      case KILN_LOOP_IF:
        build_if(state, instruction);
        break;
      case KILN_LOOP_EXIT:
        build_exit(state, instruction);
        break;
      default:
        state->values[instruction->id] = translate_value(state, instruction);
    }
  }
}

/* A local outside the entry basic block would be allocated each time that control passed it. */
static void gather_locals(const kiln_translation *state, const kiln_loop_body *body) {
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(state->function);
  for (int i = 0; i < body->instructions.count; i++) {
    const kiln_instruction *instruction = body->instructions.items[i];
    if (instruction->kind != KILN_LOOP_LOCAL) continue;
    LLVMInstructionRemoveFromParent(state->values[instruction->id]);
    LLVMPositionBuilder(state->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMInsertIntoBuilder(state->builder, state->values[instruction->id]);
  }
}

static LLVMValueRef declare_entry(const kiln_translation *state) {
  LLVMTypeRef pointer = kiln_llvm_type(state, KILN_HANDLE, 1);
  LLVMTypeRef integer = kiln_llvm_type(state, KILN_I64, 1);
  LLVMTypeRef parameters[PARAMETER_COUNT] = {pointer, pointer, integer, integer, pointer};
  LLVMTypeRef type =
      LLVMFunctionType(kiln_llvm_type(state, KILN_I32, 1), parameters, PARAMETER_COUNT, false);
  LLVMValueRef function = LLVMAddFunction(state->module, KILN_ENTRY_SYMBOL, type);
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute(state, "nounwind", 0));
  /* LLVM would otherwise tune for the baseline, which is the oldest processor of the family. */
  if (!kiln_is_this_machine(state->target)) {
    LLVMAddTargetDependentFunctionAttr(function, "tune-cpu",
                                       kiln_instruction_set_of(state->target)->tuning);
  }
  return function;
}

kiln_status *kiln_llvm_translate(LLVMModuleRef module, const kiln_target *target,
                                 const kiln_loop_kernel *kernel) {
  kiln_translation state = {LLVMGetModuleContext(module), module, target, kernel->may_fuse};
  state.values = (LLVMValueRef *)calloc(kernel->instruction_count + 1, sizeof(LLVMValueRef));
  if (state.values == NULL) return kiln_out_of_memory();
  state.builder = LLVMCreateBuilderInContext(state.context);
  state.function = declare_entry(&state);
  LLVMPositionBuilderAtEnd(state.builder, kiln_llvm_new_block(&state));
  translate_body(&state, &kernel->body);
  LLVMBuildRet(state.builder, kiln_llvm_integer(&state, KILN_I32, 0));
  gather_locals(&state, &kernel->body);
  LLVMDisposeBuilder(state.builder);
  free((void *)state.values);
  return NULL;
}
