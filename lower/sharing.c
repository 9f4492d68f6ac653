/* The layers of a quantized model repeat, but each has scales and zero points of its own. Compiling
   every one of them would take several times as long as the float model does. */
#include "lower/sharing.h"

#include "lower/loop.h"

typedef KILN_LIST(kiln_instruction **) operand_list;

/* Kernels that are the same but for their numbers. */
typedef struct family {
  kiln_loop_kernel *kernel; /* The first, which comes to stand for all. */
  operand_list numbers;
  const kiln_scalar *values;
  bool *varies;
  bool has_arguments;
} family;

typedef struct member {
  family *family;
  const kiln_scalar *values; /* Of its numbers. */
} member;

/* Of integers only addends do. Others, such as divisors, give far quicker code as constants. */
static bool may_vary(const kiln_instruction *user, const kiln_instruction *operand) {
  if (user->kind != KILN_LOOP_COMPUTE || operand->kind != KILN_LOOP_CONSTANT) return false;
  return operand->dtype == KILN_F32 || (operand->dtype == KILN_I32 && user->op == KILN_OP_ADD);
}

static void find_numbers(kiln_arena *arena, const kiln_block *block, operand_list *numbers) {
  for (int i = 0; i < block->instructions.count; i++) {
    const kiln_instruction *instruction = block->instructions.items[i];
    for (int j = 0; j < instruction->operands.count; j++) {
      kiln_instruction **operand = &instruction->operands.items[j];
      if (may_vary(instruction, *operand)) KILN_APPEND(arena, numbers, operand);
    }
    for (int j = 0; j < KILN_COUNT_OF(instruction->bodies) && instruction->bodies[j] != NULL; j++) {
      find_numbers(arena, instruction->bodies[j], numbers);
    }
  }
}

/* Exchanges each number with its entry in `values`. */
static void swap_numbers(const operand_list *numbers, kiln_instruction **values) {
  for (int i = 0; i < numbers->count; i++) {
    kiln_instruction *former = *numbers->items[i];
    *numbers->items[i] = values[i];
    values[i] = former;
  }
}

static const char *text_without_numbers(kiln_arena *arena, const kiln_loop_kernel *kernel,
                                        const operand_list *numbers) {
  kiln_instruction **blanks = KILN_NEW_ARRAY(arena, kiln_instruction *, numbers->count);
  for (int i = 0; i < numbers->count; i++) {
    blanks[i] = kiln_arena_copy(arena, *numbers->items[i], 1, sizeof(kiln_instruction));
    blanks[i]->immediate = (kiln_scalar){0};
  }
  swap_numbers(numbers, blanks);
  const char *text = kiln_loop_print(arena, kernel);
  swap_numbers(numbers, blanks);
  return text;
}

static member *join_family(kiln_map *families, kiln_loop_kernel *kernel) {
  kiln_arena *arena = families->arena;
  operand_list numbers = {0};
  find_numbers(arena, &kernel->body, &numbers);
  kiln_scalar *values = KILN_NEW_ARRAY(arena, kiln_scalar, numbers.count);
  for (int i = 0; i < numbers.count; i++) {
    values[i] = (*numbers.items[i])->immediate;
  }
  void **slot = kiln_map_name_slot(families, text_without_numbers(arena, kernel, &numbers));
  if (*slot == NULL) {
    family fresh = {kernel, numbers, values, KILN_NEW_ARRAY(arena, bool, numbers.count)};
    *slot = kiln_arena_copy(arena, &fresh, 1, sizeof fresh);
  }
  member joined = {*slot, values};
  for (int i = 0; i < numbers.count; i++) {
    joined.family->varies[i] |= values[i].integer != joined.family->values[i].integer;
  }
  return kiln_arena_copy(arena, &joined, 1, sizeof joined);
}

/* Each varying number becomes a further size argument, which holds its bits. */
static void take_arguments(const kiln_fusion *fusion, family *relatives, int position) {
  kiln_loop_kernel *kernel = relatives->kernel;
  kiln_loop_builder loops = {&fusion->module->arena, fusion->target, kernel, &kernel->body};
  kiln_instruction_list rest = kernel->body.instructions;
  kernel->body.instructions = (kiln_instruction_list){0};
  for (int i = 0; i < relatives->numbers.count; i++) {
    if (!relatives->varies[i]) continue;
    kiln_instruction **number = relatives->numbers.items[i];
    kiln_instruction *bits = kiln_emit_argument(&loops, KILN_LOOP_SIZE, position++);
    bits = kiln_emit_convert(&loops, KILN_OP_CAST, bits, KILN_I32);
    bits = kiln_emit_convert(&loops, KILN_OP_BITCAST, bits, (*number)->dtype);
    *number = kiln_emit_splat(&loops, bits, (*number)->lanes);
  }
  for (int i = 0; i < rest.count; i++) {
    KILN_APPEND(loops.arena, &kernel->body.instructions, rest.items[i]);
  }
  kernel->text = kiln_loop_print(loops.arena, kernel);
  relatives->has_arguments = true;
}

static void pass_numbers(const kiln_fusion *fusion, const member *own, kiln_stage *stage) {
  family *relatives = own->family;
  for (int i = 0; i < relatives->numbers.count; i++) {
    if (!relatives->varies[i]) continue;
    if (!relatives->has_arguments) take_arguments(fusion, relatives, stage->sizes.count);
    uint32_t bits;
    kiln_scalar_store((*relatives->numbers.items[i])->dtype, own->values[i], &bits);
    KILN_APPEND(&fusion->module->arena, &stage->sizes,
                kiln_size_constant(&fusion->module->sizes, bits));
    stage->kernel = relatives->kernel;
  }
}

void kiln_share_kernels(const kiln_fusion *fusion) {
  kiln_map families = {fusion->scratch};
  kiln_map members = {fusion->scratch}; /* By kernel. */
  KILN_LIST(kiln_stage *) stages = {0};
  for (int i = 0; i < fusion->schedule->pipelines.count; i++) {
    kiln_pipeline *pipeline = &fusion->schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->stages.count; j++) {
      KILN_APPEND(fusion->scratch, &stages, &pipeline->stages.items[j]);
    }
  }
  const member **own = KILN_NEW_ARRAY(fusion->scratch, const member *, stages.count);
  for (int i = 0; i < stages.count; i++) {
    const kiln_loop_kernel *kernel = stages.items[i]->kernel;
    void **slot = kiln_map_slot(&members, (const void *)&kernel, sizeof(void *));
    if (*slot == NULL) *slot = join_family(&families, (kiln_loop_kernel *)kernel);
    own[i] = *slot;
  }
  for (int i = 0; i < stages.count; i++) {
    pass_numbers(fusion, own[i], stages.items[i]);
  }
}
