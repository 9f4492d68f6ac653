/* No sanitizer sees generated code, or a stray access from one value of a run's packed memory into
   the next. So every kernel works on copies, each with one end against pages that fault. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"
#include "kernels/kernels.h"
#include "runtime/execute/workspace.h"
#include "tests/fuzz/fuzzer.h"

/* Wide, since a wrong index may land far from its buffer. */
enum { FENCE_BYTES = 1 << 26 };

WRAP(kiln_workspace_create);
WRAP(kiln_launch_plan);
WRAP(kiln_launch_run);
WRAP(kiln_run_primitive);

typedef struct fenced_copy {
  void *original;
  size_t bytes;
  char *copy;
  char *mapping;
  size_t mapping_bytes;
} fenced_copy;

/* The copies for one call. */
typedef struct enclosure {
  kiln_arena arena;
  KILN_LIST(fenced_copy) copies;
} enclosure;

typedef struct launch_facts {
  const kiln_program *program;
  const kiln_step *step;
  const int64_t *symbols;
  size_t scratch_bytes;
} launch_facts;

static fence_side fenced_side;
static kiln_arena launch_arena;
static kiln_map launches = {&launch_arena};

void choose_fence_side(fence_side side) {
  fenced_side = side;
}

void forget_launches(void) {
  kiln_arena_release(&launch_arena);
  launches = (kiln_map){&launch_arena};
}

/* Buffers that were one stay one. */
static void *enclose(enclosure *fences, void *original, size_t bytes) {
  if (original == NULL) return NULL;
  for (int i = 0; i < fences->copies.count; i++) {
    const fenced_copy *known = &fences->copies.items[i];
    if (known->original == original && known->bytes == bytes) return known->copy;
  }
  size_t room = kiln_round_up((int64_t)bytes, getpagesize());
  size_t mapping_bytes = FENCE_BYTES + room + FENCE_BYTES;
  char *mapping = mmap(NULL, mapping_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) abort();
  char *inside = mapping + FENCE_BYTES;
  mprotect(inside, room, PROT_READ | PROT_WRITE);
  char *copy = fenced_side == FENCE_AFTER ? inside + room - bytes : inside;
  memcpy(copy, original, bytes);
  KILN_APPEND(&fences->arena, &fences->copies, {original, bytes, copy, mapping, mapping_bytes});
  return copy;
}

static void copy_back_and_release(enclosure *fences) {
  for (int i = 0; i < fences->copies.count; i++) {
    const fenced_copy *fenced = &fences->copies.items[i];
    bool has_changed = memcmp(fenced->original, fenced->copy, fenced->bytes) != 0;
    if (has_changed) memcpy(fenced->original, fenced->copy, fenced->bytes);
    munmap(fenced->mapping, fenced->mapping_bytes);
  }
  kiln_arena_release(&fences->arena);
}

/* Op by op */

static kiln_tensor *enclose_tensors(enclosure *fences, const kiln_tensor *tensors, int count) {
  kiln_tensor *copies = kiln_arena_copy(&fences->arena, tensors, count, sizeof *tensors);
  for (int i = 0; i < count; i++) {
    copies[i].data = enclose(fences, tensors[i].data, kiln_tensor_bytes(&tensors[i]));
  }
  return copies;
}

kiln_status *__wrap_kiln_run_primitive(const kiln_call *call) {
  enclosure fences = {0};
  kiln_call fenced = *call;
  fenced.operands = enclose_tensors(&fences, call->operands, call->operation.operand_count);
  if (!kiln_op_has(call->operation.op, KILN_DECLARED)) {
    fenced.results = enclose_tensors(&fences, call->results, call->operation.result_count);
  }
  kiln_status *status = __real_kiln_run_primitive(&fenced);
  copy_back_and_release(&fences);
  return status;
}

/* Generated code */

static launch_facts *facts_of(const kiln_launch *launch) {
  void **slot = kiln_map_slot(&launches, (const void *)&launch, sizeof(void *));
  if (*slot == NULL) *slot = KILN_NEW(&launch_arena, launch_facts);
  return *slot;
}

kiln_status *__wrap_kiln_workspace_create(const kiln_program *program,
                                          const kiln_settings *settings,
                                          kiln_workspace **out_workspace) {
  KILN_RETURN_IF_ERROR(__real_kiln_workspace_create(program, settings, out_workspace));
  for (int i = 0; i < program->steps.count; i++) {
    const kiln_launch *launch = (*out_workspace)->steps[i].launch;
    if (launch != NULL) *facts_of(launch) = (launch_facts){program, program->steps.items[i]};
  }
  return NULL;
}

kiln_status *__wrap_kiln_launch_plan(kiln_launch *launch, const int64_t *symbols,
                                     kiln_threads threads, const kiln_target *target,
                                     size_t *out_scratch_bytes) {
  KILN_RETURN_IF_ERROR(
      __real_kiln_launch_plan(launch, symbols, threads, target, out_scratch_bytes));
  facts_of(launch)->symbols = symbols;
  facts_of(launch)->scratch_bytes = *out_scratch_bytes;
  return NULL;
}

/* Packed weights are larger than their type says, so they count up to their allocation's end. */
static size_t weight_bytes(const char *weights) {
  const char *end = __asan_region_is_poisoned((void *)weights, 2 * MAX_BUFFER_BYTES);
  if (end == NULL) abort();
  return end - weights;
}

static void *enclose_operand(enclosure *fences, const launch_facts *facts, int position,
                             void *data) {
  const kiln_slot *slot = &facts->program->slots.items[facts->step->operands.items[position]];
  kiln_tensor tensor;
  if (kiln_type_evaluate(slot->type, facts->symbols, &tensor) != NULL) abort();
  size_t bytes = kiln_tensor_bytes(&tensor);
  if (slot->constant != NULL && bytes > 0) bytes = weight_bytes(data);
  return enclose(fences, data, bytes);
}

kiln_status *__wrap_kiln_launch_run(const kiln_launch *launch, void *const *buffers, void *scratch,
                                    bool *out_paused) {
  const launch_facts *facts = facts_of(launch);
  enclosure fences = {0};
  void **copies = KILN_NEW_ARRAY(&fences.arena, void *, facts->step->operands.count);
  for (int i = 0; i < facts->step->operands.count; i++) {
    copies[i] = enclose_operand(&fences, facts, i, buffers[i]);
  }
  void *own_scratch = enclose(&fences, scratch, facts->scratch_bytes);
  kiln_status *status = __real_kiln_launch_run(launch, copies, own_scratch, out_paused);
  copy_back_and_release(&fences);
  return status;
}
