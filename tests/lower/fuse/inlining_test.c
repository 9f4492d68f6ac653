/* Which values are computed in their readers' loops, and which are stored. */
#include "tests/support/lowering.h"

/* The bytes of each element that passes from the dot's stage to the transpose's. */
static size_t stored_bytes(const char *epilogue) {
  const char *model =
      kiln_format(&empty_module()->arena,
                  "%%x = input f32[64,32]; %%r = input f32[64,48]; %%w = constant f32[32,48]{2};"
                  "%%d = dot %%x, %%w dtype=f32; %s; %%y = transpose %%c axes=[1,0]; return %%y",
                  epilogue);
  const kiln_schedule *schedule = lower_for("avx2", model);
  for (int i = 0; i < schedule->buffers.count; i++) {
    const kiln_storage *storage = &schedule->buffers.items[i];
    if (storage->kind == KILN_STORAGE_TEMPORARY) return kiln_dtype_bytes(storage->type.dtype);
  }
  return 0;
}

static void a_narrowing_cast_joins_the_epilogue_from_either_operand(void **state) {
  assert_int_equal(stored_bytes("%s = sub %d, %r; %c = cast %s dtype=u8"), 1);
  assert_int_equal(stored_bytes("%s = sub %r, %d; %c = cast %s dtype=u8"), 1);
}

static void a_widening_cast_stays_with_its_reader(void **state) {
  assert_int_equal(stored_bytes("%s = sub %r, %d; %c = cast %s dtype=f64"), 4);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_narrowing_cast_joins_the_epilogue_from_either_operand),
      cmocka_unit_test(a_widening_cast_stays_with_its_reader),
  };
  return RUN_TESTS(tests);
}
