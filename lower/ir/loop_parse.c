#include "lower/ir/loop_parse.h"

#include <stdlib.h>

#include "base/integer.h"

enum { DECIMAL = 10 };

typedef struct parser {
  kiln_arena *arena;
  const char *next;
  kiln_loop_kernel *kernel;
  kiln_map values; /* By id. */
} parser;

/* Tokens. The printer's spacing is fixed, so a token includes its blanks. */

static _Noreturn void fail(const parser *state, const char *expected) {
  kiln_raise(KILN_INTERNAL, "loop IR: expected %s at \"%.20s\"", expected, state->next);
}

static bool is_at(const parser *state, const char *token) {
  return strncmp(state->next, token, strlen(token)) == 0;
}

static bool accept(parser *state, const char *token) {
  if (!is_at(state, token)) return false;
  state->next += strlen(token);
  return true;
}

static void expect(parser *state, const char *token) {
  if (!accept(state, token)) fail(state, token);
}

/* All that comes before the first of the characters `ends`. */
static const char *read_until(parser *state, const char *ends) {
  int length = (int)strcspn(state->next, ends);
  const char *word = kiln_format(state->arena, "%.*s", length, state->next);
  state->next += length;
  return word;
}

static int64_t read_integer(parser *state) {
  char *end;
  int64_t value = strtoll(state->next, &end, DECIMAL);
  if (end == state->next) fail(state, "a number");
  state->next = end;
  return value;
}

static void start_line(parser *state) {
  expect(state, "\n");
  state->next += strspn(state->next, " ");
}

/* Values */

/* Some types are left unwritten: `usual` is the one that the value then has. */
static void read_type(parser *state, kiln_instruction *value, kiln_dtype usual) {
  value->dtype = accept(state, ":") ? kiln_dtype_named(read_until(state, "x, \n")) : usual;
  if (value->dtype == KILN_NO_DTYPE) fail(state, "a type");
  value->lanes = accept(state, "x") ? (int)read_integer(state) : 1;
}

static void **place_of(parser *state, int id) {
  return kiln_map_slot(&state->values, &id, sizeof id);
}

static void read_id(parser *state, kiln_instruction *value) {
  expect(state, "%");
  value->id = (int)read_integer(state);
  *place_of(state, value->id) = value;
  kiln_loop_kernel *kernel = state->kernel;
  kernel->instruction_count = (int)kiln_larger(kernel->instruction_count, value->id + 1);
}

/* A float always has its type after it, so it reads as one whatever the locale's decimal point. */
static kiln_instruction *read_constant(parser *state) {
  kiln_instruction *constant = KILN_NEW(state->arena, kiln_instruction);
  constant->kind = KILN_LOOP_CONSTANT;
  char *end;
  double real = strtod(state->next, &end);
  if (end == state->next) fail(state, "a value");
  int64_t integer = *end == ':' ? strtoll(state->next, NULL, DECIMAL) : read_integer(state);
  if (*end == ':') state->next = end;
  read_type(state, constant, KILN_I64);
  bool is_float = kiln_dtype_is(constant->dtype, KILN_KIND_FLOAT);
  constant->immediate = is_float ? (kiln_scalar){.real = real} : (kiln_scalar){.integer = integer};
  return constant;
}

static kiln_instruction *read_value(parser *state) {
  if (!accept(state, "%")) return read_constant(state);
  kiln_instruction *value = *place_of(state, (int)read_integer(state));
  if (value == NULL) fail(state, "a value that is defined");
  return value;
}

static void read_values(parser *state, kiln_instruction_list *values) {
  do {
    KILN_APPEND(state->arena, values, read_value(state));
  } while (accept(state, ", "));
}

/* The type of a parameter is not written, as it is that of a value which flows into it. */
static void read_parameter(parser *state, kiln_loop_body *body, kiln_instruction_list *parameters,
                           const kiln_instruction *source) {
  if (parameters->count > 0) expect(state, ", ");
  kiln_instruction *parameter = KILN_NEW(state->arena, kiln_instruction);
  *parameter = (kiln_instruction){KILN_LOOP_PARAMETER, .dtype = source->dtype,
                                  .lanes = source->lanes, .body = body};
  read_id(state, parameter);
  KILN_APPEND(state->arena, parameters, parameter);
}

/* Instructions */

static void read_body(parser *state, kiln_loop_body *body);

static void read_name(parser *state, kiln_instruction *instruction) {
  const char *name = read_until(state, "[ \n");
  instruction->kind = kiln_instruction_kind_named(name);
  if (instruction->kind == KILN_LOOP_CALL) {
    expect(state, " ");
    name = read_until(state, "[ \n");
  } else if (instruction->kind != KILN_LOOP_COMPUTE) {
    return;
  }
  instruction->op = kiln_op_named(name);
  if (instruction->op == KILN_NO_OP) fail(state, "an instruction");
}

static kiln_loop_body *add_body(const parser *state, kiln_instruction *owner, int position) {
  kiln_loop_body *body = owner->bodies[position] = KILN_NEW(state->arena, kiln_loop_body);
  *body = (kiln_loop_body){owner->body, owner, .depth = owner->body->depth + 1, .is_closed = true};
  return body;
}

/* The counter starts as the first operand, and the carried values as those after the bounds. */
static void read_loop_parameters(parser *state, kiln_loop_body *body) {
  const kiln_instruction_list *operands = &body->owner->operands;
  expect(state, " as ");
  read_parameter(state, body, &body->parameters, operands->items[0]);
  for (int i = 2; i < operands->count; i++) {
    read_parameter(state, body, &body->parameters, operands->items[i]);
  }
}

static void read_bodies(parser *state, kiln_instruction *owner) {
  kiln_loop_body *body = add_body(state, owner, 0);
  if (owner->kind == KILN_LOOP_FOR) read_loop_parameters(state, body);
  read_body(state, body);
  if (accept(state, " else")) read_body(state, add_body(state, owner, 1));
  if (!accept(state, " -> ")) return;
  for (int i = 0; i < body->yields.count; i++) {
    read_parameter(state, owner->body, &owner->results, body->yields.items[i]);
  }
}

/* Restores what the builder derives from the operands of a load or a store. */
static void note_access(kiln_instruction *access) {
  kiln_instruction *const *operands = access->operands.items;
  if (access->kind == KILN_LOOP_LOAD || access->kind == KILN_LOOP_LOOK_UP) {
    operands[0]->is_read = true;
  } else if (access->kind == KILN_LOOP_STORE) {
    operands[0]->is_written = true;
    access->dtype = operands[2]->dtype;
    access->lanes = operands[2]->lanes;
  }
}

static kiln_instruction *read_instruction(parser *state, kiln_loop_body *body) {
  kiln_instruction *instruction = KILN_NEW(state->arena, kiln_instruction);
  *instruction = (kiln_instruction){.lanes = 1, .body = body};
  if (is_at(state, "%")) {
    read_id(state, instruction);
    read_type(state, instruction, KILN_HANDLE);
    expect(state, " = ");
  }
  read_name(state, instruction);
  if (accept(state, "[")) {
    instruction->immediate.integer = read_integer(state);
    expect(state, "]");
  }
  if (accept(state, " ")) {
    read_values(state, &instruction->operands);
    note_access(instruction);
    bool has_bodies = instruction->kind == KILN_LOOP_FOR || instruction->kind == KILN_LOOP_IF;
    if (has_bodies) read_bodies(state, instruction);
  }
  return instruction;
}

static void read_body(parser *state, kiln_loop_body *body) {
  expect(state, " {");
  for (start_line(state); !accept(state, "}"); start_line(state)) {
    if (accept(state, "yield ")) {
      read_values(state, &body->yields);
    } else {
      KILN_APPEND(state->arena, &body->instructions, read_instruction(state, body));
    }
  }
}

kiln_loop_kernel *kiln_loop_parse(kiln_arena *arena, const char *text) {
  kiln_loop_kernel *kernel = KILN_NEW(arena, kiln_loop_kernel);
  parser state = {arena, text, kernel, {arena}};
  expect(&state, "kernel ");
  kernel->name = read_until(&state, " ");
  kernel->text = text;
  kernel->may_fuse = accept(&state, " may_fuse");
  read_body(&state, &kernel->body);
  return kernel;
}
