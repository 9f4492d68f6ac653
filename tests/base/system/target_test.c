/* Made-up machines, in a folder that stands for /sys/devices/system/cpu. */
#include "base/system/target.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files/atomic_write.h"
#include "base/text.h"
#include "tests/support/session.h"

enum { KIB = 1024 };

static kiln_arena arena;
static char *folder;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  return remove(path);
}

static int set_up(void **state) {
  folder = make_test_folder();
  return 0;
}

static int tear_down(void **state) {
  int result = nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
  free(folder);
  kiln_arena_release(&arena);
  return result;
}

static void write_cache(int index, const char *level, const char *type, const char *size) {
  const char *cache = kiln_format(&arena, "%s/cpu0/cache/index%d", folder, index);
  expect_success(kiln_create_folder(cache, S_IRWXU));
  const char *files[][2] = {{"level", level}, {"type", type}, {"size", size}};
  for (int i = 0; i < KILN_COUNT_OF(files); i++) {
    kiln_piece text = {files[i][1], strlen(files[i][1])};
    const char *path = kiln_format(&arena, "%s/%s", cache, files[i][0]);
    expect_success(kiln_replace_file(path, &text, 1, S_IRWXU));
  }
}

static kiln_target describe_avx2(void) {
  return kiln_target_describe(kiln_target_named("avx2")->features, folder);
}

static void cache_sizes_are_the_machines(void **state) {
  assert_int_equal(describe_avx2().level2_bytes, kiln_target_named("avx2")->level2_bytes);
  write_cache(0, "1\n", "Instruction\n", "64K\n");
  write_cache(1, "1\n", "Data\n", "48K\n");
  write_cache(2, "2\n", "Unified\n", "1280K\n");
  write_cache(3, "3\n", "Unified\n", "32768K\n");
  assert_int_equal(describe_avx2().level1_bytes, 48 * KIB);
  assert_int_equal(describe_avx2().level2_bytes, 1280 * KIB);
  assert_int_equal(kiln_target_named("avx2")->level2_bytes, 512 * KIB);

  write_cache(2, "2\n", "Unified\n", "16384K\n");
  assert_int_equal(describe_avx2().level2_bytes, 2048 * KIB);
  write_cache(2, "2\n", "Unified\n", "unknown\n");
  assert_int_equal(describe_avx2().level2_bytes, 512 * KIB);
}

static void a_machine_gets_the_best_description_that_it_can_run(void **state) {
  for (int i = 0; kiln_target_at(i) != NULL; i++) {
    const kiln_target *named = kiln_target_at(i);
    assert_string_equal(kiln_target_describe(named->features, "").name, named->name);
  }
  kiln_features avx512 = kiln_target_named("avx512vnni")->features;
  assert_string_equal(kiln_target_describe(avx512 | KILN_X86_AVX_VNNI, "").name, "avx512vnni");
  kiln_features without_fma = kiln_target_named("avx2")->features & ~KILN_X86_FMA;
  kiln_target partial = kiln_target_describe(without_fma, "");
  assert_string_equal(partial.name, "generic");
  assert_true(kiln_target_has(&partial, KILN_X86_SSSE3));
}

static void the_flag_names_every_description(void **state) {
  size_t flag = 0;
  while (strcmp(kiln_flag_at(flag)->name, "target_cpu") != 0) {
    flag++;
  }
  for (int i = 0; kiln_target_at(i) != NULL; i++) {
    const char *quoted = kiln_format(&arena, "`%s`", kiln_target_at(i)->name);
    assert_non_null(strstr(kiln_flag_at(flag)->help, quoted));
  }
  kiln_session *session;
  expect_error(try_open("%x = input f32[2]; return %x",
                        (kiln_session_options){.flags = "--target_cpu=z80"}, &session),
               "expected host, generic, avx2, ");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(cache_sizes_are_the_machines, set_up, tear_down),
      cmocka_unit_test(a_machine_gets_the_best_description_that_it_can_run),
      cmocka_unit_test(the_flag_names_every_description),
  };
  int result = RUN_TESTS(tests);
  kiln_arena_release(&arena);
  return result;
}
