/* Lane dots and look-ups must give what plain C does, with every set of features that this machine
   can run. Narrow vectors get the generic LLVM IR. */
#include <string.h>

#include "codegen/codegen.h"
#include "lower/ir/loop.h"
#include "ops/code/machine_code.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

enum { MAX_DOT_LANES = 16, MAX_DOT_BYTES = MAX_DOT_LANES * KILN_BYTES_PER_LANE };

/* Eight products of this and 255 fit 16 bits. */
enum { GREATEST_SMALL_BYTE = 16 };

static kiln_arena arena;
static random_source source;

static kiln_loop_builder start_kernel(void) {
  return kiln_loop_start(&arena, kiln_target_of_host(), "test");
}

static kiln_instruction *buffer_at(kiln_loop_builder *loops, int position) {
  return kiln_emit_argument(loops, KILN_LOOP_BUFFER, position);
}

static kiln_instruction *load(kiln_loop_builder *loops, int buffer, int64_t vector,
                              kiln_dtype dtype, int lanes) {
  return kiln_emit_load(loops, buffer_at(loops, buffer), kiln_emit_integer(loops, vector * lanes),
                        dtype, lanes, NULL);
}

static void store_in_first(kiln_loop_builder *loops, kiln_instruction *value) {
  kiln_emit_store(loops, buffer_at(loops, 0), kiln_emit_integer(loops, 0), value, NULL);
}

static void run_with(kiln_features features, const kiln_loop_kernel *kernel, void *const *buffers) {
  kiln_target target = kiln_target_describe(features, "");
  kiln_buffer *code;
  expect_success(kiln_codegen_compile(&target, kernel, KILN_MACHINE_CODE, &code));
  kiln_loaded_code loaded;
  expect_success(kiln_load_code(code->data, code->bytes, &loaded));
  assert_int_equal(loaded.entry(buffers, NULL, 0, 1, NULL), 0);
  kiln_unload_code(&loaded);
  kiln_buffer_release(code);
}

/* Adds the host's features one by one. The kernel writes the first buffer. */
static void expect_result(const kiln_loop_kernel *kernel, void *const *buffers,
                          const void *expected, size_t bytes) {
  kiln_features features = KILN_X86_SSE2;
  for (;;) {
    memset(buffers[0], 0, bytes);
    run_with(features, kernel, buffers);
    assert_memory_equal(buffers[0], expected, bytes);
    kiln_features missing = kiln_cpu_features() & ~features;
    if (missing == 0) return;
    features |= missing & -missing;
  }
}

static void fill(void *memory, size_t count, int low, int high) {
  uint8_t *bytes = memory;
  for (size_t i = 0; i < count; i++) {
    bytes[i] = (uint8_t)random_between(&source, low, high);
  }
}

static int64_t dot_of_lane(kiln_lane_dot kind, const uint8_t *left, const int8_t *right) {
  if (kind == KILN_DOT_OF_WORDS) {
    int16_t words[2][2];
    memcpy(words[0], left, sizeof words[0]);
    memcpy(words[1], right, sizeof words[1]);
    return (int64_t)words[0][0] * words[1][0] + (int64_t)words[0][1] * words[1][1];
  }
  int64_t sum = 0;
  for (int i = 0; i < KILN_BYTES_PER_LANE; i++) {
    sum += (int64_t)left[i] * right[i];
  }
  return sum;
}

static const kiln_loop_kernel *dot_kernel(kiln_lane_dot kind, int lanes, int pairs) {
  kiln_loop_builder loops = start_kernel();
  kiln_instruction *left[KILN_MAX_BUNDLE_ROWS];
  kiln_instruction *right[KILN_MAX_BUNDLE_ROWS];
  for (int i = 0; i < pairs; i++) {
    left[i] = load(&loops, 2, i, KILN_I32, lanes);
    right[i] = load(&loops, 3, i, KILN_I32, lanes);
  }
  kiln_instruction *sum = load(&loops, 1, 0, KILN_I32, lanes);
  store_in_first(&loops, kiln_emit_lane_dot(&loops, kind, sum, left, right, pairs));
  return loops.kernel;
}

static void check_dot(kiln_lane_dot kind, int lanes, int pairs) {
  uint32_t sums[MAX_DOT_LANES];
  _Alignas(int32_t) uint8_t left[KILN_MAX_BUNDLE_ROWS * MAX_DOT_BYTES];
  _Alignas(int32_t) int8_t right[KILN_MAX_BUNDLE_ROWS * MAX_DOT_BYTES];
  int lowest = kind == KILN_DOT_OF_SMALL_BYTES ? -GREATEST_SMALL_BYTE : INT8_MIN;
  fill(sums, sizeof sums, 0, UINT8_MAX);
  fill(left, sizeof left, 0, UINT8_MAX);
  fill(right, sizeof right, lowest, -lowest - 1);
  /* These products saturate an instruction that sums them in 16 bits, unless the bytes are small.
   */
  memset(left, UINT8_MAX, KILN_BYTES_PER_LANE);
  memset(right, lowest, KILN_BYTES_PER_LANE);

  uint32_t expected[MAX_DOT_LANES];
  memcpy(expected, sums, sizeof sums);
  for (int64_t i = 0; i < (int64_t)pairs * lanes; i++) {
    int64_t offset = i * KILN_BYTES_PER_LANE;
    expected[i % lanes] += (uint32_t)dot_of_lane(kind, left + offset, right + offset);
  }
  uint32_t actual[MAX_DOT_LANES];
  expect_result(dot_kernel(kind, lanes, pairs), (void *[]){actual, sums, left, right}, expected,
                lanes * sizeof *expected);
}

static void lane_dots_agree_with_c(void **state) {
  for (kiln_lane_dot kind = KILN_DOT_OF_BYTES; kind <= KILN_DOT_OF_WORDS; kind++) {
    for (int lanes = 1; lanes <= MAX_DOT_LANES; lanes *= 2) {
      check_dot(kind, lanes, 1);
      check_dot(kind, lanes, KILN_MAX_BUNDLE_ROWS);
    }
  }
}

static void look_ups_agree_with_c(void **state) {
  uint8_t table[KILN_TABLE_BYTES];
  fill(table, sizeof table, 0, UINT8_MAX);
  for (int lanes = 2; lanes <= KILN_MAX_LANES; lanes *= 2) {
    uint8_t indices[KILN_MAX_LANES];
    fill(indices, sizeof indices, 0, UINT8_MAX);
    indices[0] = UINT8_MAX;
    uint8_t expected[KILN_MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      expected[lane] = table[indices[lane]];
    }
    kiln_loop_builder loops = start_kernel();
    kiln_instruction *offsets = load(&loops, 2, 0, KILN_U8, lanes);
    store_in_first(&loops, kiln_emit_look_up(&loops, buffer_at(&loops, 1), offsets));
    uint8_t actual[KILN_MAX_LANES];
    expect_result(loops.kernel, (void *[]){actual, table, indices}, expected, lanes);
  }
}

static void permutations_agree_with_c(void **state) {
  for (int lanes = 4; lanes <= KILN_MAX_LANES / 2; lanes *= 2) {
    uint32_t words[KILN_MAX_LANES];
    uint32_t positions[KILN_MAX_LANES];
    fill((uint8_t *)words, sizeof words, 0, UINT8_MAX);
    fill((uint8_t *)positions, sizeof positions, 0, UINT8_MAX);
    uint32_t expected[KILN_MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      expected[lane] = words[positions[lane] % lanes];
    }
    kiln_loop_builder loops = start_kernel();
    kiln_instruction *vector = load(&loops, 1, 0, KILN_F32, lanes);
    store_in_first(&loops, kiln_emit_permute(&loops, vector, load(&loops, 2, 0, KILN_I32, lanes)));
    uint32_t actual[KILN_MAX_LANES];
    expect_result(loops.kernel, (void *[]){actual, words, positions}, expected,
                  lanes * sizeof *actual);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lane_dots_agree_with_c),
      cmocka_unit_test(look_ups_agree_with_c),
      cmocka_unit_test(permutations_agree_with_c),
  };
  int result = RUN_TESTS(tests);
  kiln_arena_release(&arena);
  return result;
}
