#include <stdalign.h>

#include "base/map.h"
#include "base/text.h"
#include "tests/support/test.h"

enum { MANY = 10000 };

static void arena_memory_is_zeroed_aligned_and_distinct(void **state) {
  kiln_arena arena = {0};
  for (size_t bytes = 0; bytes < 100000; bytes = bytes * 3 / 2 + 1) {
    char *memory = kiln_arena_allocate(&arena, bytes, 1);
    assert_non_null(memory);
    assert_int_equal((uintptr_t)memory % alignof(max_align_t), 0);
    assert_null(memchr(memory, 'x', bytes));
    memset(memory, 'x', bytes);
  }
  kiln_arena_release(&arena);
}

static void allocate_too_much(void *arena) {
  kiln_arena_allocate(arena, SIZE_MAX / 2, 4);
}

static void pass_on_a_failure(void *arena) {
  kiln_raise_if_error(kiln_error_in(kiln_attempt(allocate_too_much, arena), "inner"));
}

static void a_failed_allocation_unwinds_through_nested_attempts(void **state) {
  kiln_arena arena = {0};
  expect_error(kiln_attempt(pass_on_a_failure, &arena), "out of memory");
}

static void double_it(void *number) {
  *(int *)number *= 2;
}

static void increment(void *number) {
  *(int *)number += 1;
}

static void cleanups_run_once_and_latest_first(void **state) {
  kiln_arena arena = {0};
  int number = 1;
  kiln_arena_defer(&arena, double_it, &number);
  kiln_arena_defer(&arena, increment, &number);
  kiln_arena_release(&arena);
  kiln_arena_release(&arena);
  assert_int_equal(number, 4);
}

static void lists_and_texts_keep_their_content_as_they_grow(void **state) {
  kiln_arena arena = {0};
  KILN_LIST(int) list = {0};
  kiln_text text = {&arena};
  assert_string_equal(kiln_text_string(&text), "");
  for (int i = 0; i < MANY; i++) {
    KILN_APPEND(&arena, &list, i);
    kiln_text_print(&text, "%04d", i);
  }
  for (int i = 0; i < MANY; i++) {
    assert_int_equal(list.items[i], i);
    assert_memory_equal(&text.bytes[4L * i], kiln_format(&arena, "%04d", i), 4);
  }
  assert_int_equal(strlen(text.bytes), text.length);
  kiln_arena_release(&arena);
}

static void map_slots_never_move(void **state) {
  kiln_arena arena = {0};
  kiln_map map = {&arena};
  assert_null(kiln_map_find_name(&map, ""));
  void **first = kiln_map_name_slot(&map, "");
  char *values = kiln_arena_allocate(&arena, MANY, 1);
  for (int i = 0; i < MANY; i++) {
    *kiln_map_slot(&map, &i, sizeof i) = &values[i];
  }
  for (int i = 0; i < MANY; i++) {
    assert_ptr_equal(kiln_map_find(&map, &i, sizeof i), &values[i]);
  }
  assert_ptr_equal(kiln_map_name_slot(&map, ""), first);
  assert_null(kiln_map_find(&map, &(int64_t){1}, sizeof(int64_t)));
  kiln_arena_release(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(arena_memory_is_zeroed_aligned_and_distinct),
      cmocka_unit_test(a_failed_allocation_unwinds_through_nested_attempts),
      cmocka_unit_test(cleanups_run_once_and_latest_first),
      cmocka_unit_test(lists_and_texts_keep_their_content_as_they_grow),
      cmocka_unit_test(map_slots_never_move),
  };
  return RUN_TESTS(tests);
}
