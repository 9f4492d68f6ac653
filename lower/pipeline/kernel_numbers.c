#include "lower/pipeline/kernel_numbers.h"

enum { LOOP_BOUND_COUNT = 2, OFFSET_POSITION = 1 };

static kiln_instruction **place_of(const kiln_number *number) {
  return &number->user->operands.items[number->position];
}

static int count_bodies(const kiln_instruction *instruction) {
  return (instruction->bodies[0] != NULL) + (instruction->bodies[1] != NULL);
}

/* Finding them */

/* Extents, strides and offsets qualify. Divisors and shifts give far quicker code as constants. */
static bool takes_any_index(const kiln_instruction *user, int position) {
  switch (user->kind) {
    case KILN_LOOP_COMPUTE:
      return user->op == KILN_OP_ADD || user->op == KILN_OP_MUL || user->op == KILN_OP_LESS ||
             user->op == KILN_OP_SELECT;
    case KILN_LOOP_FOR:
      return position < LOOP_BOUND_COUNT;
    case KILN_LOOP_LOAD:
    case KILN_LOOP_STORE:
    case KILN_LOOP_PREFETCH:
      return position == OFFSET_POSITION;
    default:
      return false;
  }
}

/* The bound keeps the difference of two numbers from overflowing. */
static bool is_index(const kiln_instruction *constant) {
  int64_t value = constant->immediate.integer;
  return constant->dtype == KILN_I64 && constant->lanes == 1 && value >= INT32_MIN &&
         value <= INT32_MAX;
}

/* Besides indices, there are the scales and zero points of a model's layers. */
static bool is_number(const kiln_instruction *user, int position) {
  const kiln_instruction *operand = user->operands.items[position];
  if (operand->kind != KILN_LOOP_CONSTANT) return false;
  if (is_index(operand)) return takes_any_index(user, position);
  if (user->kind != KILN_LOOP_COMPUTE) return false;
  return operand->dtype == KILN_F32 || (operand->dtype == KILN_I32 && user->op == KILN_OP_ADD);
}

static bool holds_loop(const kiln_loop_body *body) {
  for (int i = 0; i < body->instructions.count; i++) {
    const kiln_instruction *instruction = body->instructions.items[i];
    if (instruction->kind == KILN_LOOP_FOR) return true;
    for (int j = 0; j < count_bodies(instruction); j++) {
      if (holds_loop(instruction->bodies[j])) return true;
    }
  }
  return false;
}

static void find_in_body(kiln_arena *arena, const kiln_loop_body *body,
                         const kiln_loop_body *inner_loop, kiln_number_list *numbers) {
  if (body->owner != NULL && body->owner->kind == KILN_LOOP_FOR && !holds_loop(body)) {
    inner_loop = body;
  }
  for (int i = 0; i < body->instructions.count; i++) {
    kiln_instruction *user = body->instructions.items[i];
    for (int j = 0; j < user->operands.count; j++) {
      if (!is_number(user, j)) continue;
      const kiln_loop_body *loop = is_index(user->operands.items[j]) ? inner_loop : NULL;
      KILN_APPEND(arena, numbers, (kiln_number){user, j, loop});
    }
    for (int j = 0; j < count_bodies(user); j++) {
      find_in_body(arena, user->bodies[j], inner_loop, numbers);
    }
  }
}

kiln_number_list kiln_find_numbers(kiln_arena *arena, const kiln_loop_kernel *kernel) {
  kiln_number_list numbers = {0};
  find_in_body(arena, &kernel->body, NULL, &numbers);
  return numbers;
}

int64_t kiln_number_value(const kiln_number *number) {
  const kiln_instruction *constant = *place_of(number);
  if (constant->dtype != KILN_F32) return constant->immediate.integer;
  uint32_t bits;
  kiln_scalar_store(KILN_F32, constant->immediate, &bits);
  return bits;
}

/* Exchanges each number with its entry in `values`. */
static void swap_numbers(const kiln_number_list *numbers, kiln_instruction **values) {
  for (int i = 0; i < numbers->count; i++) {
    kiln_instruction **place = place_of(&numbers->items[i]);
    kiln_instruction *former = *place;
    *place = values[i];
    values[i] = former;
  }
}

const char *kiln_text_without_numbers(kiln_arena *arena, const kiln_loop_kernel *kernel,
                                      const kiln_number_list *numbers) {
  kiln_instruction **blanks = KILN_NEW_ARRAY(arena, kiln_instruction *, numbers->count);
  for (int i = 0; i < numbers->count; i++) {
    blanks[i] = kiln_arena_copy(arena, *place_of(&numbers->items[i]), 1, sizeof(kiln_instruction));
    blanks[i]->immediate = (kiln_scalar){0};
  }
  swap_numbers(numbers, blanks);
  const char *text = kiln_loop_print(arena, kernel);
  swap_numbers(numbers, blanks);
  return text;
}

/* Adding to them */

/* The term that is added to an index takes the addend, and the number stays a constant. Addresses
   that differ by a constant then still share a register, which is set outside their loop. */
static void add_to_number(kiln_loop_builder *loops, const kiln_number *number,
                          kiln_instruction *addend) {
  kiln_instruction *user = number->user;
  if (user->op == KILN_OP_ADD && user->dtype == KILN_I64) {
    kiln_instruction **term = &user->operands.items[1 - number->position];
    *term = kiln_emit(loops, KILN_OP_ADD, addend, *term);
    return;
  }
  const kiln_instruction *constant = *place_of(number);
  kiln_instruction *value = kiln_emit_integer(loops, kiln_number_value(number));
  value = kiln_emit(loops, KILN_OP_ADD, addend, value);
  if (constant->dtype != KILN_I64) {
    value = kiln_emit_convert(loops, KILN_OP_CAST, value, KILN_I32);
    value = kiln_emit_convert(loops, KILN_OP_BITCAST, value, constant->dtype);
  }
  *place_of(number) = kiln_emit_splat(loops, value, constant->lanes);
}

typedef struct addition {
  kiln_loop_builder *loops;
  const kiln_number_list *numbers;
  const int *arguments;
  int first_position;
  kiln_instruction_list addends; /* By argument. */
  int next_number;
} addition;

static kiln_instruction *addend_of(addition *state, int argument) {
  while (state->addends.count <= argument) {
    int position = state->first_position + state->addends.count;
    KILN_APPEND(state->loops->arena, &state->addends,
                kiln_emit_argument(state->loops, KILN_LOOP_SIZE, position));
  }
  return state->addends.items[argument];
}

static bool has_next_number(const addition *state, const kiln_instruction *user) {
  return state->next_number < state->numbers->count &&
         state->numbers->items[state->next_number].user == user;
}

/* The builder appends to a body, so each body is filled again from its start. */
static void add_in_body(addition *state, kiln_loop_body *body) {
  kiln_instruction_list former = body->instructions;
  body->instructions = (kiln_instruction_list){0};
  for (int i = 0; i < former.count; i++) {
    kiln_instruction *user = former.items[i];
    for (; has_next_number(state, user); state->next_number++) {
      int argument = state->arguments[state->next_number];
      if (argument == KILN_NO_ARGUMENT) continue;
      add_to_number(state->loops, &state->numbers->items[state->next_number],
                    addend_of(state, argument));
    }
    for (int j = 0; j < count_bodies(user); j++) {
      add_in_body(state, user->bodies[j]);
    }
    KILN_APPEND(state->loops->arena, &body->instructions, user);
  }
}

void kiln_add_to_numbers(kiln_loop_builder *loops, const kiln_number_list *numbers,
                         const int *arguments, int first_position) {
  add_in_body(&(addition){loops, numbers, arguments, first_position}, &loops->kernel->body);
}
