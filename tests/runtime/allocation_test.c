/* The linker sends Kiln's own calls of the allocator here, to be counted. */
#include <stdatomic.h>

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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_a_warm_run_allocates_only_the_handle_of_its_output),
  };
  return RUN_TESTS(tests);
}
