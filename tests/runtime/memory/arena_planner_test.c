#include "runtime/memory/arena_planner.h"

#include <stdlib.h>

#include "base/tensor/buffer.h"
#include "tests/support/test.h"

enum { LINE = KILN_ALIGNMENT };

static void test_the_latest_free_span_goes_first(void **state) {
  kiln_arena_range ranges[6];
  kiln_arena_planner planner = {ranges};
  kiln_arena_range *taken[4];
  for (int i = 0; i < KILN_COUNT_OF(taken); i++) {
    taken[i] = kiln_take_range(&planner, 1);
  }
  kiln_free_range(&planner, taken[0]);
  kiln_free_range(&planner, taken[2]);
  assert_int_equal(kiln_take_range(&planner, LINE)->offset, 2 * LINE);
  assert_int_equal(kiln_take_range(&planner, LINE)->offset, 0);
  assert_int_equal(planner.bytes, 4 * LINE);
}

static void test_free_neighbours_join_and_the_top_grows(void **state) {
  kiln_arena_range ranges[4];
  kiln_arena_planner planner = {ranges};
  kiln_arena_range *taken[3];
  for (int i = 0; i < KILN_COUNT_OF(taken); i++) {
    taken[i] = kiln_take_range(&planner, LINE);
  }
  kiln_free_range(&planner, taken[0]);
  kiln_free_range(&planner, taken[2]);
  kiln_free_range(&planner, taken[1]);
  assert_int_equal(kiln_take_range(&planner, (size_t)4 * LINE)->offset, 0);
  assert_int_equal(planner.bytes, 4 * LINE);
}

static void test_live_spans_never_overlap(void **state) {
  enum { TAKES = 5000, MOST_LIVE = 40 };
  static kiln_arena_range ranges[TAKES];
  kiln_arena_planner planner = {ranges};
  kiln_arena_range *live[MOST_LIVE] = {0};
  unsigned seed = 1;
  for (int take = 0; take < TAKES; take++) {
    kiln_arena_range **place = &live[rand_r(&seed) % MOST_LIVE];
    if (*place != NULL) kiln_free_range(&planner, *place);
    size_t bytes = rand_r(&seed) % 5000;
    const kiln_arena_range *range = *place = kiln_take_range(&planner, bytes);
    assert_true(range->offset % LINE == 0 && range->bytes >= bytes);
    assert_true(range->offset + range->bytes <= planner.bytes);
    for (int i = 0; i < MOST_LIVE; i++) {
      if (live[i] == NULL || live[i] == range) continue;
      assert_true(live[i]->offset + live[i]->bytes <= range->offset ||
                  range->offset + range->bytes <= live[i]->offset);
    }
  }
  assert_true(planner.bytes <= (size_t)MOST_LIVE * 5000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_the_latest_free_span_goes_first),
      cmocka_unit_test(test_free_neighbours_join_and_the_top_grows),
      cmocka_unit_test(test_live_spans_never_overlap),
  };
  return RUN_TESTS(tests);
}
