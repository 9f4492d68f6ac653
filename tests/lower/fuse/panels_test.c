/* Layers share packed weights only if they pack them alike. */
#include "tests/support/lowering.h"

enum { TAPS = 9, CHANNELS = 64 };

/* Winograd's line form runs along the axis whose stride is 1. */
static const char *const ALONG_ROWS = "strides=[2,1] shape=[16,31]";
static const char *const ALONG_COLUMNS = "strides=[1,2] shape=[31,16]";

static double inexact_weight(int64_t row, int64_t column) {
  return small_number(row, column) + 0.1;
}

static int count_packed_filters(const char *first, const char *second) {
  kiln_arena *arena = &empty_module()->arena;
  const char *model = kiln_format(
      arena,
      "%%x = input f32[1,33,33,64]; %%y = input f32[1,33,33,64]; %%w = %s;"
      "%%a = convolution %%x, %%w dtype=f32 groups=1 dilations=[1,1] offsets=[0,0] %s;"
      "%%b = convolution %%y, %%w dtype=f32 groups=1 dilations=[1,1] offsets=[0,0] %s;"
      "return %%a, %%b",
      constant_text("f32[3,3,64,64]", (int64_t)TAPS * CHANNELS, CHANNELS, inexact_weight), first,
      second);
  const kiln_schedule *schedule = lower_for("avx2", model);
  int count = 0;
  for (int i = 0; i < schedule->buffers.count; i++) {
    count += schedule->buffers.items[i].winograd.outputs > 0;
  }
  return count;
}

static void a_filter_is_packed_once_for_each_winograd_form(void **state) {
  assert_int_equal(count_packed_filters(ALONG_ROWS, ALONG_ROWS), 1);
  assert_int_equal(count_packed_filters(ALONG_ROWS, ALONG_COLUMNS), 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_filter_is_packed_once_for_each_winograd_form),
  };
  return RUN_TESTS(tests);
}
