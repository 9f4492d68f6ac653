/* The layers of a quantized model repeat, but each has scales and zero points of its own. Compiling
   every one of them would take several times as long as the float model does. */
#include "lower/pipeline/kernel_sharing.h"

#include "lower/ir/loop.h"

typedef KILN_LIST(kiln_instruction **) operand_list;

/* Kernels that are the same but for their numbers. */
typedef struct family {
  kiln_loop_kernel *kernel; /* The first member's, which all of them will call. */
  operand_list numbers;
  KILN_LIST(const kiln_scalar *) values; /* Each member's, by number. */
  KILN_LIST(int) arguments;              /* The numbers that are passed. */
} family;

typedef struct member {
  family *family;
  const kiln_scalar *values; /* Of its numbers. */
} member;

/* An f32 constant or an i32 addend may become an argument. Other integers, such as divisors, give
   far quicker code as constants. */
static bool may_vary(const kiln_instruction *user, const kiln_instruction *operand) {
  if (user->kind != KILN_LOOP_COMPUTE || operand->kind != KILN_LOOP_CONSTANT) return false;
  return operand->dtype == KILN_F32 || (operand->dtype == KILN_I32 && user->op == KILN_OP_ADD);
}

static void find_numbers(kiln_arena *arena, const kiln_loop_body *body, operand_list *numbers) {
  for (int i = 0; i < body->instructions.count; i++) {
    const kiln_instruction *instruction = body->instructions.items[i];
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
    family fresh = {kernel, numbers};
    *slot = kiln_arena_copy(arena, &fresh, 1, sizeof fresh);
  }
  member joined = {*slot, values};
  KILN_APPEND(arena, &joined.family->values, values);
  return kiln_arena_copy(arena, &joined, 1, sizeof joined);
}

static bool varies(const family *relatives, int number) {
  const kiln_scalar *const *values = relatives->values.items;
  for (int i = 1; i < relatives->values.count; i++) {
    if (values[i][number].integer != values[0][number].integer) return true;
  }
  return false;
}

static bool are_always_equal(const family *relatives, int first, int second) {
  const kiln_instruction *one = *relatives->numbers.items[first];
  const kiln_instruction *other = *relatives->numbers.items[second];
  bool are_equal = one->dtype == other->dtype && one->lanes == other->lanes;
  for (int i = 0; are_equal && i < relatives->values.count; i++) {
    are_equal =
        relatives->values.items[i][first].integer == relatives->values.items[i][second].integer;
  }
  return are_equal;
}

/* Equal numbers are passed once. LLVM finds a min or max only if it sees one bound twice. */
static kiln_instruction *argument_for(kiln_loop_builder *loops, family *relatives, int number,
                                      int first_position) {
  for (int i = 0; i < relatives->arguments.count; i++) {
    int earlier = relatives->arguments.items[i];
    if (are_always_equal(relatives, earlier, number)) return *relatives->numbers.items[earlier];
  }
  const kiln_instruction *constant = *relatives->numbers.items[number];
  kiln_instruction *bits =
      kiln_emit_argument(loops, KILN_LOOP_SIZE, first_position + relatives->arguments.count);
  KILN_APPEND(loops->arena, &relatives->arguments, number);
  bits = kiln_emit_convert(loops, KILN_OP_CAST, bits, KILN_I32);
  bits = kiln_emit_convert(loops, KILN_OP_BITCAST, bits, constant->dtype);
  return kiln_emit_splat(loops, bits, constant->lanes);
}

/* Each number that varies comes from a further size argument, which holds its bits. */
static void take_arguments(const kiln_fusion *fusion, family *relatives, int first_position) {
  kiln_loop_kernel *kernel = relatives->kernel;
  kiln_loop_builder loops = {&fusion->module->arena, fusion->target, kernel, &kernel->body};
  kiln_instruction_list rest = kernel->body.instructions;
  kernel->body.instructions = (kiln_instruction_list){0};
  for (int i = 0; i < relatives->numbers.count; i++) {
    if (varies(relatives, i))
      *relatives->numbers.items[i] = argument_for(&loops, relatives, i, first_position);
  }
  for (int i = 0; i < rest.count; i++) {
    KILN_APPEND(loops.arena, &kernel->body.instructions, rest.items[i]);
  }
  kernel->text = kiln_loop_print(loops.arena, kernel);
}

static void pass_numbers(const kiln_fusion *fusion, const member *own, kiln_kernel_call *call) {
  family *relatives = own->family;
  if (relatives->values.count == 1) return;
  if (relatives->arguments.count == 0) take_arguments(fusion, relatives, call->sizes.count);
  call->kernel = relatives->kernel;
  for (int i = 0; i < relatives->arguments.count; i++) {
    int number = relatives->arguments.items[i];
    uint32_t bits;
    kiln_scalar_store((*relatives->numbers.items[number])->dtype, own->values[number], &bits);
    KILN_APPEND(&fusion->module->arena, &call->sizes,
                kiln_size_constant(&fusion->module->sizes, bits));
  }
}

void kiln_share_kernels(const kiln_fusion *fusion) {
  kiln_map families = {fusion->scratch};
  kiln_map members = {fusion->scratch}; /* By kernel. */
  KILN_LIST(kiln_kernel_call *) calls = {0};
  for (int i = 0; i < fusion->schedule->pipelines.count; i++) {
    kiln_pipeline *pipeline = &fusion->schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      KILN_APPEND(fusion->scratch, &calls, &pipeline->calls.items[j]);
    }
  }
  const member **own = KILN_NEW_ARRAY(fusion->scratch, const member *, calls.count);
  for (int i = 0; i < calls.count; i++) {
    const kiln_loop_kernel *kernel = calls.items[i]->kernel;
    void **slot = kiln_map_slot(&members, (const void *)&kernel, sizeof(void *));
    if (*slot == NULL) *slot = join_family(&families, (kiln_loop_kernel *)kernel);
    own[i] = *slot;
  }
  for (int i = 0; i < calls.count; i++) {
    pass_numbers(fusion, own[i], calls.items[i]);
  }
}
