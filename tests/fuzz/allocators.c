#include "tests/fuzz/allocators.h"

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

WRAP(malloc);
WRAP(calloc);
WRAP(aligned_alloc);
WRAP(mmap);
WRAP(strdup);
WRAP(vasprintf);
WRAP(tsearch);
WRAP(pthread_create);

static _Atomic int64_t asked, first_failure, failure_count;

void fail_allocations(int64_t spared, int64_t count) {
  json_set_alloc_funcs(__wrap_malloc, free);
  asked = 0;
  first_failure = spared;
  failure_count = count;
}

int64_t allow_allocations(void) {
  failure_count = 0;
  return asked;
}

static bool fails(void) {
  int64_t position = asked++ - first_failure;
  if (position < 0 || position >= failure_count) return false;
  errno = ENOMEM;
  return true;
}

void *__wrap_malloc(size_t bytes) {
  return fails() ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t item_bytes) {
  return fails() ? NULL : __real_calloc(count, item_bytes);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
  return fails() ? NULL : __real_aligned_alloc(alignment, bytes);
}

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
  return fails() ? MAP_FAILED : __real_mmap(address, bytes, protection, flags, file, offset);
}

char *__wrap_strdup(const char *text) {
  return fails() ? NULL : __real_strdup(text);
}

int __wrap_vasprintf(char **out_text, const char *format, va_list arguments) {
  return fails() ? -1 : __real_vasprintf(out_text, format, arguments);
}

void *__wrap_tsearch(const void *key, void **root, int (*compare)(const void *, const void *)) {
  return fails() ? NULL : __real_tsearch(key, root, compare);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *context) {
  return fails() ? EAGAIN : __real_pthread_create(thread, attributes, start, context);
}
