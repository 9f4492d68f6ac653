/* Layers share packed weights only if they pack them alike. */
#include "tests/support/lowering.h"

enum { FILTER_LENGTH = 6, CHANNELS = 16, TILE_OUTPUTS = 4, PIECES = 2 };

/* A convolution of %x by %w in Winograd's form, which takes the filter in pieces of `taps`. */
static const char *line_convolution(kiln_arena *arena, char name, int taps) {
  const char *form =
      kiln_format(arena,
                  "window=[%d,%d,%d] strides=[1] dilations=[1] offsets=[0] axes=[1] elements=[1,8] "
                  "shape=[1,1,8,16]",
                  TILE_OUTPUTS, taps, PIECES);
  int points = TILE_OUTPUTS + taps - 1;
  kiln_text text = {arena};
  kiln_text_print(&text, "%%%c_x = winograd_input %%x %s : f32[1,%d,8,32]\n", name, form, points);
  kiln_text_print(&text, "%%%c_w = winograd_filter %%w %s : f32[1,%d,32,16]\n", name, form, points);
  kiln_text_print(&text, "%%%c_sums = dot %%%c_x, %%%c_w dtype=f32\n", name, name, name);
  kiln_text_print(&text, "%%%c = winograd_output %%%c_sums %s : f32[1,32,16]\n", name, name, form);
  return kiln_text_string(&text);
}

static int count_packed_filters(int first_taps, int second_taps) {
  kiln_arena *arena = &empty_module()->arena;
  const char *model = kiln_format(
      arena, "%%x = input f32[1,37,16]\n%%w = %s\n%s%sreturn %%a, %%b",
      constant_text("f32[6,16,16]", (int64_t)FILTER_LENGTH * CHANNELS, CHANNELS, small_number),
      line_convolution(arena, 'a', first_taps), line_convolution(arena, 'b', second_taps));
  const kiln_schedule *schedule = lower_for("avx2", model);
  int count = 0;
  for (int i = 0; i < schedule->buffers.count; i++) {
    count += schedule->buffers.items[i].winograd.outputs > 0;
  }
  return count;
}

static void a_filter_is_packed_once_for_each_length_of_its_pieces(void **state) {
  assert_int_equal(count_packed_filters(3, 3), 1);
  assert_int_equal(count_packed_filters(3, 4), 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_filter_is_packed_once_for_each_length_of_its_pieces),
  };
  return RUN_TESTS(tests);
}
