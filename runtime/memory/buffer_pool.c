#include "runtime/memory/buffer_pool.h"

#include <stdalign.h>

enum {
  MAX_KEPT_BYTES = 256 << 20,
  /* Sizes are rounded up to one of 2^3 classes for each doubling, which wastes at most 1/8. */
  CLASS_BITS = 3,
  CLASS_COUNT = 64 << CLASS_BITS,
};

/* A stack of the kept buffers of one class, linked through their first bytes. Nobody waits for the
   lock: a thread that finds it taken goes to the system, so neither contention nor fork can hang.
 */
typedef struct shelf {
  alignas(KILN_ALIGNMENT) atomic_bool is_locked;
  kiln_buffer *top;
  int count;
  int untouched_count; /* The lowest that `count` has been since the last sweep. */
} shelf;

static shelf shelves[CLASS_COUNT];
static atomic_size_t kept_bytes;
static atomic_int user_count;
static atomic_uint run_count;

typedef struct size_class {
  shelf *shelf;
  size_t bytes;
} size_class;

static size_class class_of(size_t bytes) {
  size_t last_byte = (bytes < KILN_ALIGNMENT ? KILN_ALIGNMENT : bytes) - 1;
  int shift = 63 - __builtin_clzll(last_byte) - CLASS_BITS;
  size_t leading_bits = last_byte >> shift;
  shelf *stack = &shelves[((size_t)shift << CLASS_BITS) + leading_bits];
  return (size_class){stack, (leading_bits + 1) << shift};
}

static kiln_buffer **link_of(const kiln_buffer *buffer) {
  return (kiln_buffer **)buffer->data;
}

static bool try_lock(shelf *stack) {
  return !atomic_exchange_explicit(&stack->is_locked, true, memory_order_acquire);
}

static void unlock(shelf *stack) {
  atomic_store_explicit(&stack->is_locked, false, memory_order_release);
}

/* The shelf is locked, and not empty. */
static kiln_buffer *remove_top(shelf *stack) {
  kiln_buffer *buffer = stack->top;
  stack->top = *link_of(buffer);
  stack->count--;
  if (stack->untouched_count > stack->count) stack->untouched_count = stack->count;
  atomic_fetch_sub(&kept_bytes, buffer->bytes);
  return buffer;
}

static kiln_buffer *pop(shelf *stack) {
  if (!try_lock(stack)) return NULL;
  kiln_buffer *buffer = stack->count > 0 ? remove_top(stack) : NULL;
  unlock(stack);
  return buffer;
}

static bool push(shelf *stack, kiln_buffer *buffer) {
  if (!try_lock(stack)) return false;
  atomic_fetch_add(&kept_bytes, buffer->bytes);
  *link_of(buffer) = stack->top;
  stack->top = buffer;
  stack->count++;
  unlock(stack);
  return true;
}

static void free_all(void) {
  for (int i = 0; i < CLASS_COUNT; i++) {
    for (kiln_buffer *buffer = pop(&shelves[i]); buffer != NULL; buffer = pop(&shelves[i])) {
      kiln_buffer_release(buffer);
    }
  }
}

/* The buffers of a class are alike, so only the number that were never needed matters. */
static void sweep(shelf *stack) {
  if (!try_lock(stack)) return;
  for (int spare = stack->untouched_count; spare > 0; spare--) {
    kiln_buffer_release(remove_top(stack));
  }
  stack->untouched_count = stack->count;
  unlock(stack);
}

void kiln_buffer_pool_count_run(void) {
  if (++run_count % KILN_RUNS_BEFORE_FREEING != 0) return;
  for (int i = 0; i < CLASS_COUNT; i++) {
    sweep(&shelves[i]);
  }
}

void kiln_buffer_pool_join(void) {
  atomic_fetch_add(&user_count, 1);
}

void kiln_buffer_pool_leave(void) {
  atomic_fetch_sub(&user_count, 1);
  free_all();
}

kiln_status *kiln_buffer_pool_take(size_t bytes, kiln_buffer **out_buffer) {
  size_class class = class_of(bytes);
  *out_buffer = pop(class.shelf);
  return *out_buffer != NULL ? NULL : kiln_buffer_create(class.bytes, out_buffer);
}

static bool keep(kiln_buffer *buffer) {
  size_class class = class_of(buffer->bytes);
  bool fits = class.bytes == buffer->bytes && buffer->bytes <= MAX_KEPT_BYTES;
  bool is_ours = buffer->kind == KILN_BUFFER_HEAP || buffer->kind == KILN_BUFFER_PAGES;
  if (!fits || !is_ours || atomic_load(&user_count) == 0) return false;
  /* Starting afresh clears out the classes that are no longer asked for. */
  if (atomic_load(&kept_bytes) + buffer->bytes > MAX_KEPT_BYTES) free_all();
  return push(class.shelf, buffer);
}

void kiln_buffer_pool_release(kiln_buffer *buffer) {
  if (buffer == NULL) return;
  if (kiln_buffer_is_shared(buffer) || !keep(buffer)) kiln_buffer_release(buffer);
}
