/* The linker sends Kiln's own calls of the allocator here, to be counted. */
#include <stdatomic.h>

#include "runtime/memory/buffer_pool.h"
#include "tests/support/session.h"

static atomic_int allocation_count;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t item_bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);

void *__wrap_malloc(size_t bytes) {
  allocation_count++;
  return __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t item_bytes) {
  allocation_count++;
  return __real_calloc(count, item_bytes);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
  allocation_count++;
  return __real_aligned_alloc(alignment, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int count_in_one_run(kiln_session *session) {
  static const float rows[4][3] = {{3, 1, 2}, {0, 5, 4}, {7, 8, 9}, {2, 2, 1}};
  kiln_array input = {"x", KILN_F32, 2, (int64_t[]){4, 3}, rows};
  kiln_array *output = NULL;
  allocation_count = 0;
  expect_success(kiln_session_run(session, NULL, &input, 1, &output));
  kiln_array_destroy(output);
  return allocation_count;
}

static void check_warm_run(kiln_session *session) {
  assert_true(count_in_one_run(session) > 1);
  assert_int_equal(count_in_one_run(session), 1);
}

static void test_a_warm_run_allocates_only_the_handle_of_its_output(void **state) {
  static const char model[] =
      "%x = input f32[n,3]; %best, %places = top_k %x axis=1 shape=[n,2]\n"
      "%least = arg_reduce %x combiner=min axis=0; %picked = gather %best, %least axis=0\n"
      "%ends = constant i64[2]{0,2}; %y = scatter %x, %best, %ends axis=1\n"
      "%sum = reduce %picked combiner=add axes=[0,1,2]; %scale = reshape %sum shape=[]\n"
      "%z = mul %y, %scale; return %z";
  check_both_ways(model, (kiln_session_options){0}, check_warm_run);
}

/* The sums of the first scan lie in the arena. */
static const char SCANS[] =
    "%x = input f32[n]; %a = scan %x combiner=add axis=0; %y = scan %a combiner=max axis=0\n"
    "return %y";

enum { SMALL = 4, MEDIUM = 1 << 15, LARGE = 1 << 18, LONG_TIME = 3 * KILN_RUNS_BEFORE_FREEING };

static int count_for_length(kiln_session *session, int64_t length) {
  static float row[LARGE] = {1, 2};
  kiln_array input = {"x", KILN_F32, 1, &length, row};
  kiln_array *output = NULL;
  allocation_count = 0;
  expect_success(kiln_session_run(session, NULL, &input, 1, &output));
  assert_true(((const float *)output->data)[length - 1] == 3);
  kiln_array_destroy(output);
  return allocation_count;
}

static void test_sizes_that_take_turns_keep_their_memory(void **state) {
  enum { PERIOD = 100 };
  kiln_session *session = open_session(SCANS, "");
  for (int run = 0; run < LONG_TIME; run++) {
    int count = count_for_length(session, run % PERIOD == 0 ? LARGE : SMALL);
    if (run >= PERIOD) assert_int_equal(count, 1);
  }
  kiln_session_destroy(session);
}

static void test_the_memory_of_one_large_run_is_given_back(void **state) {
  kiln_session *session = open_session(SCANS, "");
  count_for_length(session, LARGE);
  assert_int_equal(stat_of(session, "arena_bytes"), LARGE * sizeof(float));
  for (int run = 0; run < LONG_TIME; run++) {
    count_for_length(session, MEDIUM);
  }
  assert_int_equal(stat_of(session, "arena_bytes"), MEDIUM * sizeof(float));
  assert_int_equal(count_for_length(session, MEDIUM), 1);
  /* The arena and the output each take a buffer and its data, and the output a handle too. */
  assert_int_equal(count_for_length(session, LARGE), 5);
  kiln_session_destroy(session);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_a_warm_run_allocates_only_the_handle_of_its_output),
      cmocka_unit_test(test_sizes_that_take_turns_keep_their_memory),
      cmocka_unit_test(test_the_memory_of_one_large_run_is_given_back),
  };
  return RUN_TESTS(tests);
}
