/* The linker sends calls of `open` here, to play a file system that has no nameless files. */
#include "base/files/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/tensor/buffer.h"
#include "base/text.h"
#include "tests/support/session.h"

static kiln_arena arena;
static bool lacks_nameless_files;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_open(const char *path, int flags, mode_t mode);

int __wrap_open(const char *path, int flags, mode_t mode) {
  if (!lacks_nameless_files || (flags & O_TMPFILE) != O_TMPFILE) {
    return __real_open(path, flags, mode);
  }
  errno = EOPNOTSUPP;
  return -1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static kiln_new_file begin(const char *path, const char *text) {
  kiln_new_file file;
  assert_int_equal(kiln_new_file_open(path, S_IRUSR | S_IWUSR, &file), 0);
  assert_int_equal(write(file.descriptor, text, strlen(text)), strlen(text));
  return file;
}

static void finish(kiln_new_file file) {
  assert_int_equal(kiln_new_file_publish(&file), 0);
  kiln_new_file_close(&file);
}

static void die_while_writing(const char *path) {
  if (fork() == 0) {
    begin(path, "half");
    raise(SIGKILL);
  }
  int status;
  wait(&status);
  assert_true(WIFSIGNALED(status));
}

/* `file_count` includes any temporary files. */
static void expect_state(const char *path, const char *text, size_t file_count) {
  kiln_buffer *content;
  expect_success(kiln_buffer_read_file(path, &content));
  assert_int_equal(content->bytes, strlen(text));
  assert_memory_equal(content->data, text, content->bytes);
  kiln_buffer_release(content);
  glob_t found;
  assert_int_equal(glob(kiln_format(&arena, "%s*", path), 0, NULL, &found), 0);
  assert_int_equal(found.gl_pathc, file_count);
  globfree(&found);
}

static void check_saves(size_t leftover_count) {
  char *folder = make_test_folder();
  const char *path = kiln_format(&arena, "%s/saved", folder);
  finish(begin(path, "old"));
  die_while_writing(path);
  die_while_writing(path);
  expect_state(path, "old", 1 + leftover_count);

  kiln_new_file slow = begin(path, "slow");
  kiln_new_file dropped = begin(path, "dropped");
  finish(begin(path, "quick"));
  kiln_new_file_close(&dropped);
  expect_state(path, "quick", 1 + leftover_count);
  finish(slow);
  expect_state(path, "slow", 1);
  remove_test_folder(folder);
  kiln_arena_release(&arena);
}

static void a_killed_writer_leaves_nothing(void **state) {
  lacks_nameless_files = false;
  check_saves(0);
}

static void without_nameless_files_the_next_writer_cleans_up(void **state) {
  lacks_nameless_files = true;
  check_saves(1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_killed_writer_leaves_nothing),
      cmocka_unit_test(without_nameless_files_the_next_writer_cleans_up),
  };
  return RUN_TESTS(tests);
}
