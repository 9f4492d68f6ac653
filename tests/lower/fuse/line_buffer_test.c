/* A stage that feeds a window: when it does, and that the rows arrive whatever the threads do. */
#include "tests/support/lowering.h"
#include "tests/support/session.h"

enum { BATCH = 2, HEIGHT = 61, WIDTH = 50, CHANNELS = 48 };

static const char *model_with(const char *image, const char *readers) {
  return kiln_format(&empty_module()->arena,
                     "%%x = input f32[%s]; %%one = constant f32[]{1}; %%v = add %%x, %%one; %s",
                     image, readers);
}

static const char *pooling(int taps, int stride, int dilation, int offset, int height) {
  return kiln_format(&empty_module()->arena,
                     "%%y = reduce_window %%v combiner=add window=[%d,3] strides=[%d,1] "
                     "dilations=[%d,1] offsets=[%d,1] shape=[%d,50]; return %%y",
                     taps, stride, dilation, offset, height);
}

static bool is_fed(const char *model) {
  const kiln_schedule *schedule = lower_for("avx2", model);
  bool found = false;
  for (int i = 0; i < schedule->pipelines.count; i++) {
    found |= schedule->pipelines.items[i].line_buffer.height > 0;
  }
  return found;
}

static kiln_array *run(const char *model, const char *flags, int threads, const kiln_array *input) {
  kiln_session_options options = {sizeof options, .threads = threads, .flags = flags};
  kiln_session *session = open_with(model, options);
  kiln_array *output;
  expect_success(kiln_session_run(session, NULL, input, 1, &output));
  kiln_session_destroy(session);
  return output;
}

/* With many threads, the feed is computed first instead. */
static void expect_fed_correctly(const char *readers) {
  kiln_array input =
      make_input(KILN_F32, 4, (int64_t[]){BATCH, HEIGHT, WIDTH, CHANNELS}, small_number);
  const char *model = model_with("n,61,50,48", readers);
  assert_true(is_fed(model));
  kiln_array *expected = run(model, "--auto_jit=-1", 1, &input);
  size_t bytes = sizeof(float);
  for (int axis = 0; axis < expected->rank; axis++) {
    bytes *= expected->shape[axis];
  }
  static const int thread_counts[] = {1, 3, 16};
  for (int i = 0; i < KILN_COUNT_OF(thread_counts); i++) {
    kiln_array *actual = run(model, "--target_cpu=avx2", thread_counts[i], &input);
    assert_memory_equal(actual->data, expected->data, bytes);
    kiln_array_destroy(actual);
  }
  kiln_array_destroy(expected);
}

static void every_shape_of_window_gets_its_rows(void **state) {
  expect_fed_correctly(pooling(3, 1, 1, 1, HEIGHT));
  expect_fed_correctly(pooling(5, 2, 1, 2, 31));
  expect_fed_correctly(pooling(3, 1, 4, 4, HEIGHT));
  expect_fed_correctly(pooling(2, 3, 1, 0, 20));
  /* The first and last windows lie wholly in the padding. */
  expect_fed_correctly(pooling(2, 1, 1, 5, 70));
}

static void a_convolution_is_fed_its_padded_input(void **state) {
  expect_fed_correctly(
      "%w = constant f32[3,3,48,8]{1}; %y = convolution %v, %w dtype=f32 groups=1 strides=[2,2] "
      "dilations=[1,1] offsets=[1,1] shape=[31,25]; return %y");
}

static void an_image_that_stays_in_cache_is_stored(void **state) {
  assert_false(is_fed(model_with("n,61,50,8", pooling(3, 1, 1, 1, HEIGHT))));
}

static void an_image_that_is_read_again_is_stored(void **state) {
  const char *pool =
      "%p = reduce_window %v combiner=add window=[3,3] strides=[1,1] dilations=[1,1] "
      "offsets=[1,1] shape=[61,50];";
  static const char *const others[] = {
      "return %p, %v",
      "%r = slice %v offsets=[0,60,0,0] strides=[1,-1,1,1] shape=[n,61,50,48];"
      "%y = add %p, %r; return %y",
  };
  for (int i = 0; i < KILN_COUNT_OF(others); i++) {
    const char *readers = kiln_format(&empty_module()->arena, "%s %s", pool, others[i]);
    assert_false(is_fed(model_with("n,61,50,48", readers)));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_shape_of_window_gets_its_rows),
      cmocka_unit_test(a_convolution_is_fed_its_padded_input),
      cmocka_unit_test(an_image_that_stays_in_cache_is_stored),
      cmocka_unit_test(an_image_that_is_read_again_is_stored),
  };
  return RUN_TESTS(tests);
}
