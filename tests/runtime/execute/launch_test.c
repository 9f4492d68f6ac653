/* How a launch calls the kernel of a loop that has shards. */
#include "runtime/execute/launch.h"

#include <stdatomic.h>

#include "tests/support/ir.h"

enum { STAGES = 3, SHARDS = STAGES * KILN_SHARDS_PER_STAGE };

static atomic_int call_count;
static atomic_int shards_done;
static atomic_bool is_out_of_order;

static int32_t paused_loop(void *const *buffers, const int64_t *sizes, int64_t begin, int64_t end,
                           int64_t *out_details) {
  call_count++;
  int stage = (int)begin / KILN_SHARDS_PER_STAGE;
  if (shards_done / KILN_SHARDS_PER_STAGE != stage) is_out_of_order = true;
  shards_done += (int)(end - begin);
  return KILN_EXIT_PAUSED;
}

static int count_calls(int64_t cycles, int thread_count) {
  kiln_module *module = empty_module();
  kiln_linked_pipeline pipeline = {.task_count = kiln_size_constant(&module->sizes, 1),
                                   .cycles = kiln_size_constant(&module->sizes, cycles),
                                   .grain = 1,
                                   .is_control = true};
  KILN_APPEND(&module->arena, &pipeline.calls,
              (kiln_linked_call){paused_loop, .sharded_stages = STAGES});
  kiln_launch *launch = kiln_launch_create(&module->arena, &pipeline);
  size_t bytes;
  expect_success(kiln_launch_plan(launch, NULL, (kiln_threads){thread_count},
                                  kiln_target_named("avx2"), &bytes));
  call_count = shards_done = 0;
  bool is_paused = false;
  void *scratch = KILN_NEW_ARRAY(&module->arena, int64_t, bytes);
  expect_success(kiln_launch_run(launch, NULL, scratch, &is_paused));
  assert_true(is_paused);
  assert_int_equal(shards_done, SHARDS);
  assert_false(is_out_of_order);
  return call_count;
}

static void only_a_large_run_with_threads_takes_shards(void **state) {
  assert_true(count_calls(1000000, 4) >= 4 * STAGES);
  assert_int_equal(count_calls(1000000, 1), 1);
  assert_int_equal(count_calls(1000, 4), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_a_large_run_with_threads_takes_shards),
  };
  return RUN_TESTS(tests);
}
