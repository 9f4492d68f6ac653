#include "codegen/float_mode.h"

#include "codegen/instruction_set.h"

/* Reading the mode is slower than setting it, so a kernel does that once, at its start. */
static void save_modes(kiln_translation *state, const kiln_instruction_set *set) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(state->builder);
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(state->function);
  LLVMPositionBuilder(state->builder, entry, LLVMGetFirstInstruction(entry));
  state->float_modes = set->save_float_modes(state);
  LLVMPositionBuilderAtEnd(state->builder, current);
}

/* LLVM does not know that arithmetic depends on the mode until it has ordered the instructions of
   each basic block. So the switch has a block of its own, behind a branch that LLVM cannot remove.
 */
static void load_mode(const kiln_translation *state, LLVMValueRef saved) {
  LLVMBasicBlockRef switching = kiln_llvm_new_block(state);
  LLVMBasicBlockRef after = kiln_llvm_new_block(state);
  LLVMBuildCondBr(state->builder, state->float_modes.differ, switching, after);
  LLVMPositionBuilderAtEnd(state->builder, switching);
  kiln_instruction_set_of(state->target)->load_float_mode(state, saved);
  LLVMBuildBr(state->builder, after);
  LLVMPositionBuilderAtEnd(state->builder, after);
}

void kiln_llvm_switch_float_mode(kiln_translation *state, bool flushes) {
  const kiln_instruction_set *set = kiln_instruction_set_of(state->target);
  if (set->save_float_modes == NULL) return;
  if (state->float_modes.differ == NULL) save_modes(state, set);
  load_mode(state, flushes ? state->float_modes.flushing : state->float_modes.callers);
  state->is_flushing = flushes;
}

void kiln_llvm_restore_float_mode(const kiln_translation *state) {
  if (state->is_flushing) load_mode(state, state->float_modes.callers);
}
