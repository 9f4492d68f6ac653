/* The instructions that each kind of processor gets. Only the host's can be run, so the others are
 * compiled for a processor of their kind. */
#include "codegen/llvm.h"
#include "tests/support/lowering.h"

static const char product[] =
    "%x = input u8[n,64]; %w = constant i8[64,64]{3}; %y = dot %x, %w dtype=i32; return %y";
static const char look_up[] =
    "%x = input u8[n,64]; %t = input u8[256]; %i = cast %x dtype=i32; %y = gather %t, %i axis=0; "
    "return %y";

static const kiln_loop_kernel *kernel_for(const char *target, const char *model) {
  const kiln_pipeline *pipeline = &lower_for(target, model)->pipelines.items[0];
  return pipeline->calls.items[pipeline->calls.count - 1].kernel;
}

static LLVMTargetMachineRef machine_for(const char *processor) {
  LLVMTargetMachineRef host = kiln_llvm_create_machine();
  LLVMTargetMachineRef machine =
      LLVMCreateTargetMachine(LLVMGetTargetMachineTarget(host), "x86_64-linux-gnu", processor, "",
                              LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
  LLVMDisposeTargetMachine(host);
  return machine;
}

static bool compiles_to(const char *model, const kiln_target *target, const char *processor,
                        const char *mnemonic) {
  LLVMTargetMachineRef machine = machine_for(processor);
  kiln_buffer *text;
  expect_success(kiln_llvm_compile(machine, target, kernel_for(target->name, model),
                                   LLVMAssemblyFile, &text, NULL));
  bool found = memmem(text->data, text->bytes, mnemonic, strlen(mnemonic)) != NULL;
  kiln_buffer_release(text);
  LLVMDisposeTargetMachine(machine);
  return found;
}

static bool has_instruction(const char *model, const char *target_name, const char *processor,
                            const char *mnemonic) {
  return compiles_to(model, kiln_target_named(target_name), processor, mnemonic);
}

static void each_processor_gets_its_own_instruction(void **state) {
  assert_true(has_instruction(product, "avx512vnni", "cascadelake", "vpdpbusd"));
  assert_true(has_instruction(product, "avx512vnni", "znver4", "vpdpbusd"));
  assert_true(has_instruction(product, "avxvnni", "alderlake", "vpdpbusd"));
  assert_true(has_instruction(product, "avx512", "skylake-avx512", "vpmaddubsw"));
  assert_true(has_instruction(product, "avx2", "haswell", "vpmaddubsw"));
  kiln_target oldest = kiln_target_describe(KILN_X86_SSE2, "");
  assert_true(compiles_to(product, &oldest, "x86-64", "pmaddwd"));
}

static void a_table_is_shuffled_where_the_processor_can(void **state) {
  assert_true(has_instruction(look_up, "avx512", "skylake-avx512", "vpshufb"));
  assert_true(has_instruction(look_up, "avx2", "haswell", "vpshufb"));
  kiln_target without_avx = kiln_target_describe(KILN_X86_SSE2 | KILN_X86_SSSE3, "");
  assert_true(compiles_to(look_up, &without_avx, "nehalem", "pshufb"));
  kiln_target oldest = kiln_target_describe(KILN_X86_SSE2, "");
  assert_false(compiles_to(look_up, &oldest, "x86-64", "pshufb"));
}

static void a_microkernel_keeps_its_tile_in_registers(void **state) {
  static const char deep_convolution[] =
      "%x = input f32[1,16,16,512]; %w = constant f32[3,3,512,512]{3}; %y = convolution %x, %w "
      "dtype=f32 groups=1 strides=[1,1] dilations=[1,1] offsets=[0,0] shape=[14,14]; return %y";
  static const char *const processors[] = {"skylake-avx512", "znver4", "znver5"};
  for (int i = 0; i < KILN_COUNT_OF(processors); i++) {
    assert_true(has_instruction(deep_convolution, "avx512", processors[i], "vfmadd"));
    assert_false(has_instruction(deep_convolution, "avx512", processors[i], "64-byte Spill"));
  }
  assert_false(has_instruction(deep_convolution, "avx2", "znver3", "32-byte Spill"));
}

static double scrambled(int64_t row, int64_t column) {
  return (double)((37 * column + 11) % (UINT8_MAX + 1));
}

static double counting(int64_t row, int64_t column) {
  return (double)((64 * row + column) % (UINT8_MAX + 1));
}

static void a_table_gives_each_of_its_bytes(void **state) {
  kiln_array inputs[] = {make_matrix(KILN_U8, 5, 64, counting),
                         make_input(KILN_U8, 1, (int64_t[]){256}, scrambled)};
  expect_agreement(look_up, inputs, 2);
  const char *ragged =
      "%x = input u8[n,m]; %t = input u8[256]; %i = cast %x dtype=i64; %y = gather %t, %i axis=0; "
      "return %y";
  inputs[0] = make_matrix(KILN_U8, 5, 67, counting);
  expect_agreement(ragged, inputs, 2);
  const char *from_the_end =
      "%x = input i8[n,m]; %t = input u8[256]; %i = cast %x dtype=i32; %y = gather %t, %i axis=0; "
      "return %y";
  inputs[0].dtype = KILN_I8;
  expect_agreement(from_the_end, inputs, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_processor_gets_its_own_instruction),
      cmocka_unit_test(a_table_is_shuffled_where_the_processor_can),
      cmocka_unit_test(a_microkernel_keeps_its_tile_in_registers),
      cmocka_unit_test(a_table_gives_each_of_its_bytes),
  };
  return RUN_TESTS(tests);
}
