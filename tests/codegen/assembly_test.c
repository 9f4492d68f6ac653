/* The instructions that each kind of processor gets. Only the host's can be run. */
#include "codegen/codegen.h"
#include "tests/support/lowering.h"

static const char product[] =
    "%x = input u8[n,64]; %w = constant i8[64,64]{3}; %y = dot %x, %w dtype=i32; return %y";
static const char look_up[] =
    "%x = input u8[n,64]; %t = input u8[256]; %i = cast %x dtype=i32; %y = gather %t, %i axis=0; "
    "return %y";

static const kiln_loop_kernel *kernel_for(const char *target, const char *model) {
  const kiln_schedule *schedule = lower_for(target, model);
  const kiln_pipeline *pipeline = &schedule->pipelines.items[schedule->pipelines.count - 1];
  return pipeline->calls.items[pipeline->calls.count - 1].kernel;
}

static bool compiles_to(const char *model, const kiln_target *target, const char *mnemonic) {
  kiln_buffer *text;
  expect_success(
      kiln_codegen_compile(target, kernel_for(target->name, model), KILN_ASSEMBLY, &text));
  bool found = memmem(text->data, text->bytes, mnemonic, strlen(mnemonic)) != NULL;
  kiln_buffer_release(text);
  return found;
}

static bool has_instruction(const char *model, const char *target_name, const char *mnemonic) {
  return compiles_to(model, kiln_target_named(target_name), mnemonic);
}

static void each_processor_gets_its_own_instruction(void **state) {
  assert_true(has_instruction(product, "avx512vnni", "vpdpbusd"));
  assert_true(has_instruction(product, "avxvnni", "vpdpbusd"));
  assert_true(has_instruction(product, "avx512", "vpmaddubsw"));
  assert_true(has_instruction(product, "avx2", "vpmaddubsw"));
  assert_true(has_instruction(product, "generic", "pmaddwd"));
  assert_true(has_instruction(product, "neoni8mm", "\tusdot"));
  assert_true(has_instruction(product, "neondot", "\tsdot"));
  assert_true(has_instruction(product, "neon", "smull"));
}

static void a_processor_gets_nothing_that_it_lacks(void **state) {
  assert_false(has_instruction(product, "avx512", "vpdpbusd"));
  assert_false(has_instruction(product, "avxvnni", "zmm"));
  assert_false(has_instruction(product, "generic", "ymm"));
  assert_false(has_instruction(product, "neondot", "usdot"));
  assert_false(has_instruction(product, "neon", "sdot"));
}

static void a_table_is_shuffled_where_the_processor_can(void **state) {
  assert_true(has_instruction(look_up, "avx512", "vpshufb"));
  assert_true(has_instruction(look_up, "avx2", "vpshufb"));
  kiln_target without_avx = kiln_target_describe(KILN_X86_SSE2 | KILN_X86_SSSE3, "");
  assert_true(compiles_to(look_up, &without_avx, "pshufb"));
  assert_false(has_instruction(look_up, "generic", "pshufb"));
  assert_true(has_instruction(look_up, "neon", "tbx"));
}

static const char deep_convolution[] =
    "%x = input f32[1,16,16,512]; %w = constant f32[3,3,512,512]{3}; %y = convolution %x, %w "
    "dtype=f32 groups=1 strides=[1,1] dilations=[1,1] offsets=[0,0] shape=[14,14]; return %y";

static void a_microkernel_keeps_its_tile_in_registers(void **state) {
  assert_true(has_instruction(deep_convolution, "avx512", "vfmadd"));
  assert_false(has_instruction(deep_convolution, "avx512", "64-byte Spill"));
  assert_false(has_instruction(deep_convolution, "avx2", "32-byte Spill"));
}

/* The vectors that are spilled or reloaded in the basic block with the most multiplications. */
static int count_inner_spills(const char *model, const char *target, const char *multiplication) {
  kiln_buffer *text;
  expect_success(kiln_codegen_compile(kiln_target_named(target), kernel_for(target, model),
                                      KILN_ASSEMBLY, &text));
  int most_products = 0;
  int spills_there = 0;
  int products = 0;
  int spills = 0;
  text->data[text->bytes - 1] = '\0';
  for (char *rest = text->data, *line; (line = strsep(&rest, "\n")) != NULL;) {
    if (strstr(line, ".LBB") == line || strstr(line, "%bb.") != NULL) products = spills = 0;
    products += strstr(line, multiplication) != NULL;
    spills += strstr(line, "16-byte") != NULL || strstr(line, "32-byte") != NULL;
    if (products == 0 || products < most_products) continue;
    most_products = products;
    spills_there = spills;
  }
  kiln_buffer_release(text);
  assert_true(most_products >= 8);
  return spills_there;
}

static double scrambled(int64_t row, int64_t column) {
  return (double)((37 * column + 11) % (UINT8_MAX + 1));
}

/* Its tail has deeper loops than its whole tiles, and constants of its own. */
static void a_tile_over_widened_codes_does_not_spill(void **state) {
  const char *model = kiln_format(
      &empty_module()->arena,
      "%%x = input f32[n,64]; %%codes = %s; %%scales = %s; %%zeros = constant f32[]{8};"
      "%%w = dequantize_blocks %%codes, %%scales, %%zeros bits=4; %%y = dot %%x, %%w dtype=f32;"
      "return %%y",
      constant_text("u8[64,2,16]", 64, 32, scrambled),
      constant_text("f32[64,2]", 64, 2, scrambled));
  assert_true(has_instruction(model, "avx2", "vpsrld"));
  assert_false(has_instruction(model, "avx2", "32-byte Folded Reload\n\tvfmadd"));
}

static void inner_loops_for_aarch64_do_not_spill(void **state) {
  static const char floats[] =
      "%x = input f32[128,768]; %w = constant f32[768,768]{3}; %y = dot %x, %w dtype=f32; return "
      "%y";
  static const char bytes[] =
      "%x = input u8[128,768]; %w = constant i8[768,768]{99}; %y = dot %x, %w dtype=i32; return %y";
  assert_int_equal(count_inner_spills(floats, "neon", "fmla"), 0);
  assert_int_equal(count_inner_spills(deep_convolution, "neon", "fmla"), 0);
  assert_int_equal(count_inner_spills(bytes, "neon", "smull"), 0);
  assert_int_equal(count_inner_spills(bytes, "neondot", "sdot"), 0);
  assert_int_equal(count_inner_spills(bytes, "neoni8mm", "usdot"), 0);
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
      cmocka_unit_test(a_processor_gets_nothing_that_it_lacks),
      cmocka_unit_test(a_tile_over_widened_codes_does_not_spill),
      cmocka_unit_test(inner_loops_for_aarch64_do_not_spill),
      cmocka_unit_test(a_table_is_shuffled_where_the_processor_can),
      cmocka_unit_test(a_microkernel_keeps_its_tile_in_registers),
      cmocka_unit_test(a_table_gives_each_of_its_bytes),
  };
  return RUN_TESTS(tests);
}
