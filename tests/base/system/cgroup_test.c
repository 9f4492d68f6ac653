/* Made-up hierarchies, in a folder that also stands for /proc/self. */
#include "base/system/cgroup.h"

#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files/atomic_write.h"
#include "base/text.h"
#include "tests/support/session.h"

static kiln_arena arena;
static char *folder;

static void write_file(const char *name, const char *text) {
  const char *path = kiln_format(&arena, "%s/%s", folder, name);
  expect_success(kiln_create_folder(dirname((char *)kiln_format(&arena, "%s", path)), S_IRWXU));
  expect_success(kiln_replace_file(path, &(kiln_piece){text, strlen(text)}, 1, S_IRWXU));
}

static const char *mount(const char *root, const char *point, const char *file_system) {
  return kiln_format(&arena, "30 24 0:26 %s %s/%s rw,nosuid shared:4 - %s\n", root, folder, point,
                     file_system);
}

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

static void the_tightest_quota_on_the_way_up_counts(void **state) {
  assert_int_equal(kiln_cgroup_cores(folder), INT64_MAX);
  write_file("cgroup", "0::/system.slice/my:app.service\n");
  write_file("mountinfo", mount("/", "two\\040words", "cgroup2 cgroup2 rw,nsdelegate"));
  write_file("two words/system.slice/my:app.service/cpu.max", "max 100000\n");
  write_file("two words/system.slice/other.service/cpu.max", "10000 100000\n");
  assert_int_equal(kiln_cgroup_cores(folder), INT64_MAX);
  write_file("two words/system.slice/my:app.service/cpu.max", "650000 100000\n");
  assert_int_equal(kiln_cgroup_cores(folder), 7);
  write_file("two words/system.slice/cpu.max", "150000 50000\n");
  assert_int_equal(kiln_cgroup_cores(folder), 3);
  write_file("two words/cpu.max", "20000 100000\n");
  assert_int_equal(kiln_cgroup_cores(folder), 1);
}

static void version_1_has_a_hierarchy_for_the_cpu(void **state) {
  write_file("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/jobs/mine\n1:name=systemd:/\n0::/\n");
  write_file("mountinfo",
             kiln_format(&arena, "%s%s%s", mount("/", "cpuset", "cgroup cgroup rw,cpuset"),
                         mount("/", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct"),
                         mount("/", "unified", "cgroup2 cgroup2 rw")));
  write_file("cpuset/jobs/cpu.cfs_quota_us", "100000\n");
  write_file("cpuset/jobs/cpu.cfs_period_us", "100000\n");
  write_file("cpu,cpuacct/jobs/mine/cpu.cfs_quota_us", "-1\n");
  write_file("cpu,cpuacct/jobs/mine/cpu.cfs_period_us", "100000\n");
  assert_int_equal(kiln_cgroup_cores(folder), INT64_MAX);
  write_file("cpu,cpuacct/jobs/cpu.cfs_quota_us", "400000\n");
  write_file("cpu,cpuacct/jobs/cpu.cfs_period_us", "100000\n");
  assert_int_equal(kiln_cgroup_cores(folder), 4);
}

static void a_container_mounts_only_its_own_part(void **state) {
  write_file("mountinfo", mount("/pods/a", "top", "cgroup2 cgroup2 rw"));
  write_file("top/cpu.max", "500000 100000\n");
  write_file("top/inner/cpu.max", "200000 100000\n");
  write_file("cgroup", "0::/pods/a\n");
  assert_int_equal(kiln_cgroup_cores(folder), 5);
  write_file("cgroup", "0::/pods/a/inner\n");
  assert_int_equal(kiln_cgroup_cores(folder), 2);
  write_file("cgroup", "0::/pods/another\n");
  assert_int_equal(kiln_cgroup_cores(folder), INT64_MAX);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(the_tightest_quota_on_the_way_up_counts, set_up, tear_down),
      cmocka_unit_test_setup_teardown(version_1_has_a_hierarchy_for_the_cpu, set_up, tear_down),
      cmocka_unit_test_setup_teardown(a_container_mounts_only_its_own_part, set_up, tear_down),
  };
  return RUN_TESTS(tests);
}
