#include "lower/ir/verify.h"

#include <inttypes.h>

typedef struct verifier {
  const kiln_loop_kernel *kernel;
  const char *phase;
  const kiln_instruction **in_scope; /* By id: the values that dominate the instruction in hand. */
  const kiln_instruction *current;   /* The instruction in hand, or NULL. */
  bool is_flushing;
} verifier;

static _Noreturn void refuse(const verifier *state, kiln_status *fault) {
  if (state->current != NULL) {
    fault = kiln_error_in(fault, "%%%d (%s)", state->current->id,
                          kiln_instruction_name(state->current));
  }
  kiln_raise_status(kiln_error_in(fault, "the loop IR is invalid after %s: kernel %s", state->phase,
                                  state->kernel->name));
}

static void expect(const verifier *state, bool holds, const char *complaint) {
  if (!holds) refuse(state, kiln_error(KILN_INTERNAL, "%s", complaint));
}

static void expect_count(const verifier *state, const char *what, int count, int expected) {
  if (count == expected) return;
  refuse(state, kiln_error(KILN_INTERNAL, "expected %d %s, but got %d", expected, what, count));
}

static void expect_type(const verifier *state, const kiln_instruction *value, kiln_dtype dtype,
                        int lanes) {
  if (value->dtype == dtype && value->lanes == lanes) return;
  refuse(state, kiln_error(KILN_INTERNAL, "expected %sx%d, but got %sx%d", kiln_dtype_name(dtype),
                           lanes, kiln_dtype_name(value->dtype), value->lanes));
}

static void expect_like(const verifier *state, const kiln_instruction *value,
                        const kiln_instruction *model) {
  expect_type(state, value, model->dtype, model->lanes);
}

/* Code generation lists the lanes of these kinds in arrays of KILN_MAX_LANES. Others may be wider,
   as the load before a shuffle is. */
static void expect_lanes(const verifier *state, const kiln_instruction *value) {
  kiln_instruction_kind kind = value->kind;
  bool is_listed = kind == KILN_LOOP_CONSTANT || kind == KILN_LOOP_SPLAT ||
                   kind == KILN_LOOP_PACK || kind == KILN_LOOP_JOIN || kind == KILN_LOOP_EXTRACT ||
                   kind == KILN_LOOP_SHUFFLE || kind == KILN_LOOP_INTERLEAVE;
  expect(state, value->lanes >= 1, "a value has no lanes");
  expect(state, !is_listed || value->lanes <= KILN_MAX_LANES, "a value has too many lanes");
}

/* Operands of the instruction in hand */

static const kiln_instruction *operand(const verifier *state, int position) {
  expect(state, position < state->current->operands.count, "an operand is missing");
  return state->current->operands.items[position];
}

/* There must be `count` operands in all, and those from `first` on must have this type. */
static void expect_operands(const verifier *state, int first, int count, kiln_dtype dtype,
                            int lanes) {
  expect_count(state, "operands", state->current->operands.count, count);
  for (int i = first; i < count; i++) {
    expect_type(state, operand(state, i), dtype, lanes);
  }
}

/* Dominance. Control flow is structured, so a value dominates the rest of the body that defines it,
   with the bodies nested there, and nothing else. */

static bool has_valid_id(const verifier *state, const kiln_instruction *value) {
  return value->id >= 0 && value->id < state->kernel->instruction_count;
}

static void expect_in_scope(const verifier *state, const kiln_instruction_list *values) {
  for (int i = 0; i < values->count; i++) {
    const kiln_instruction *value = values->items[i];
    expect(state, value != NULL, "an operand is missing");
    expect_lanes(state, value);
    if (value->kind == KILN_LOOP_CONSTANT) continue;
    if (has_valid_id(state, value) && state->in_scope[value->id] == value) continue;
    refuse(state, kiln_error(KILN_INTERNAL, "%%%d does not dominate its use", value->id));
  }
}

static void define(verifier *state, const kiln_instruction *value) {
  expect(state, has_valid_id(state, value), "an id is out of range");
  expect(state, state->in_scope[value->id] == NULL, "an id is defined twice");
  state->in_scope[value->id] = value;
}

static void define_all(verifier *state, const kiln_instruction_list *values) {
  for (int i = 0; i < values->count; i++) {
    define(state, values->items[i]);
  }
}

static void forget(verifier *state, const kiln_instruction_list *values) {
  for (int i = 0; i < values->count; i++) {
    state->in_scope[values->items[i]->id] = NULL;
    forget(state, &values->items[i]->results);
  }
}

/* Computations */

static int register_bits(const kiln_instruction *value) {
  return value->lanes * (value->dtype == KILN_BOOL ? 1 : kiln_dtype_bits(value->dtype));
}

static void verify_compute(const verifier *state, const kiln_instruction *compute) {
  const kiln_instruction *first = operand(state, 0);
  switch (compute->op) {
    case KILN_OP_SELECT:
      expect_type(state, first, KILN_BOOL, compute->lanes);
      expect_operands(state, 1, 3, compute->dtype, compute->lanes);
      break;
    case KILN_OP_CAST:
      expect_operands(state, 0, 1, first->dtype, compute->lanes);
      break;
    case KILN_OP_BITCAST:
      expect_count(state, "operands", compute->operands.count, 1);
      expect_count(state, "bits", register_bits(first), register_bits(compute));
      break;
    default:
      expect(state, kiln_op_has(compute->op, KILN_ELEMENTWISE), "the op is not elementwise");
      expect(state, first->dtype != KILN_F16 && first->dtype != KILN_BF16,
             "a 16-bit float may only be loaded, stored and cast");
      expect_operands(state, 0, kiln_op_describe(compute->op)->operand_count, first->dtype,
                      compute->lanes);
      expect_type(state, compute,
                  kiln_op_has(compute->op, KILN_COMPARES) ? KILN_BOOL : first->dtype, first->lanes);
  }
}

static void verify_lane_dot(const verifier *state, const kiln_instruction *dot) {
  int count = dot->operands.count;
  expect(state, count >= 3 && count % 2 == 1, "expected a sum and pairs of factors");
  expect_type(state, dot, KILN_I32, dot->lanes);
  expect_operands(state, 0, count, KILN_I32, dot->lanes);
}

static void verify_extract(const verifier *state, const kiln_instruction *extract) {
  int source_lanes = operand(state, 0)->lanes;
  expect_operands(state, 0, 1, extract->dtype, source_lanes);
  int64_t first = extract->immediate.integer;
  expect(state, first >= 0 && first + extract->lanes <= source_lanes,
         "it takes lanes that its operand does not have");
}

static void verify_shuffle(const verifier *state, const kiln_instruction *shuffle) {
  int source_lanes = operand(state, 0)->lanes;
  expect(state, source_lanes > 1, "expected a vector");
  expect_type(state, operand(state, 0), shuffle->dtype, source_lanes);
  expect_type(state, operand(state, 1), shuffle->dtype, source_lanes);
  expect_operands(state, 2, 3, KILN_I32, shuffle->lanes);
  const kiln_instruction *positions = operand(state, 2);
  expect(state, positions->kind == KILN_LOOP_PACK, "expected a pack of constants");
  for (int lane = 0; lane < positions->operands.count; lane++) {
    const kiln_instruction *position = positions->operands.items[lane];
    expect(state, position->kind == KILN_LOOP_CONSTANT, "expected a pack of constants");
    int64_t source = position->immediate.integer;
    expect(state, source >= 0 && source < 2 * (int64_t)source_lanes,
           "it takes lanes that its operands do not have");
  }
}

/* Memory */

/* A load or a store has `count` operands, and may have a mask after them. */
static void verify_access(const verifier *state, const kiln_instruction *access, int count) {
  expect(state, access->dtype != KILN_BOOL, "a bool is never in memory");
  expect_type(state, operand(state, 0), KILN_HANDLE, 1);
  const kiln_instruction *offset = operand(state, 1);
  expect(state, kiln_dtype_is(offset->dtype, KILN_KIND_INTEGER), "the offset is no integer");
  if (offset->lanes > 1) expect_count(state, "offsets", offset->lanes, access->lanes);
  if (access->operands.count == count) return;
  expect_operands(state, count, count + 1, KILN_BOOL, access->lanes);
}

/* Code generation lets LLVM move a load past stores unless its buffer is marked as written. */
static void verify_store(const verifier *state, const kiln_instruction *store) {
  verify_access(state, store, 3);
  expect_like(state, operand(state, 2), store);
  expect(state, operand(state, 0)->is_written, "the buffer is not marked as written");
}

/* Control flow */

static void verify_body(verifier *state, const kiln_loop_body *body);

/* The body must yield one value for each result of the instruction in hand. */
static void verify_nested_body(verifier *state, const kiln_loop_body *body) {
  const kiln_instruction *owner = state->current;
  expect(state, body != NULL, "a body is missing");
  define_all(state, &body->parameters);
  verify_body(state, body);
  state->current = owner;
  expect_in_scope(state, &body->yields);
  expect_count(state, "yielded values", body->yields.count, owner->results.count);
  for (int i = 0; i < body->yields.count; i++) {
    expect_like(state, body->yields.items[i], owner->results.items[i]);
  }
  forget(state, &body->instructions);
  forget(state, &body->parameters);
}

static void verify_interleave(const verifier *state, const kiln_instruction *interleave) {
  int part_lanes = operand(state, 0)->lanes;
  int count = interleave->operands.count;
  expect(state, part_lanes > 1, "expected vectors");
  expect_type(state, interleave, interleave->dtype, count * part_lanes);
  expect_operands(state, 0, count, interleave->dtype, part_lanes);
}

static void verify_for(verifier *state, const kiln_instruction *loop) {
  enum { BOUNDS = 2, COUNTERS = 1 };
  expect(state, loop->immediate.integer > 0, "the counter does not advance");
  expect_count(state, "operands", loop->operands.count, BOUNDS + loop->results.count);
  expect_type(state, operand(state, 0), KILN_I64, 1);
  expect_type(state, operand(state, 1), KILN_I64, 1);
  verify_nested_body(state, loop->bodies[0]);
  const kiln_instruction_list *parameters = &loop->bodies[0]->parameters;
  expect_count(state, "parameters", parameters->count, COUNTERS + loop->results.count);
  expect_type(state, parameters->items[0], KILN_I64, 1);
  for (int i = 0; i < loop->results.count; i++) {
    expect_like(state, operand(state, BOUNDS + i), loop->results.items[i]);
    expect_like(state, parameters->items[COUNTERS + i], loop->results.items[i]);
  }
}

static void verify_if(verifier *state, const kiln_instruction *branch) {
  expect_operands(state, 0, 1, KILN_BOOL, 1);
  verify_nested_body(state, branch->bodies[0]);
  if (branch->bodies[1] == NULL && branch->results.count == 0) return;
  verify_nested_body(state, branch->bodies[1]);
}

/* The switch has no default, so that the compiler asks for the rule of each new kind. */
static void verify_instruction(verifier *state, const kiln_instruction *instruction) {
  kiln_dtype dtype = instruction->dtype;
  int lanes = instruction->lanes;
  switch (instruction->kind) {
    case KILN_LOOP_CONSTANT:
    case KILN_LOOP_PARAMETER:
      expect(state, false, "a constant or a parameter stands among the instructions");
      break;
    case KILN_LOOP_TASK:
    case KILN_LOOP_SIZE:
      expect_type(state, instruction, KILN_I64, 1);
      break;
    case KILN_LOOP_BUFFER:
    case KILN_LOOP_LOCAL:
      expect_type(state, instruction, KILN_HANDLE, 1);
      break;
    case KILN_LOOP_COMPUTE:
      verify_compute(state, instruction);
      break;
    case KILN_LOOP_FMA:
      expect(state, kiln_dtype_is(dtype, KILN_KIND_FLOAT), "expected floats");
      expect_operands(state, 0, 3, dtype, lanes);
      break;
    case KILN_LOOP_LANE_DOT:
      verify_lane_dot(state, instruction);
      break;
    case KILN_LOOP_CALL:
      expect_type(state, instruction, dtype, 1);
      expect_operands(state, 0, kiln_op_describe(instruction->op)->operand_count, dtype, 1);
      break;
    case KILN_LOOP_SPLAT:
      expect_operands(state, 0, 1, dtype, 1);
      break;
    case KILN_LOOP_PACK:
      expect_operands(state, 0, lanes, dtype, 1);
      break;
    case KILN_LOOP_JOIN:
      expect_type(state, instruction, dtype, 2 * operand(state, 0)->lanes);
      expect_operands(state, 0, 2, dtype, lanes / 2);
      break;
    case KILN_LOOP_EXTRACT:
      verify_extract(state, instruction);
      break;
    case KILN_LOOP_SHUFFLE:
      verify_shuffle(state, instruction);
      break;
    case KILN_LOOP_INTERLEAVE:
      verify_interleave(state, instruction);
      break;
    case KILN_LOOP_PERMUTE:
      expect(state, kiln_dtype_bytes(dtype) == sizeof(int32_t), "expected lanes of 32 bits");
      expect_type(state, operand(state, 0), dtype, lanes);
      expect_operands(state, 1, 2, KILN_I32, lanes);
      break;
    case KILN_LOOP_ANY:
      expect_type(state, instruction, KILN_BOOL, 1);
      expect_operands(state, 0, 1, KILN_BOOL, operand(state, 0)->lanes);
      break;
    case KILN_LOOP_LOAD:
      verify_access(state, instruction, 2);
      break;
    case KILN_LOOP_LOOK_UP:
      expect_type(state, instruction, KILN_U8, lanes);
      expect_type(state, operand(state, 0), KILN_HANDLE, 1);
      expect_operands(state, 1, 2, KILN_U8, lanes);
      break;
    case KILN_LOOP_STORE:
      verify_store(state, instruction);
      break;
    case KILN_LOOP_PREFETCH:
      expect_type(state, operand(state, 0), KILN_HANDLE, 1);
      expect_operands(state, 1, 2, KILN_I64, 1);
      break;
    case KILN_LOOP_FENCE:
      break;
    case KILN_LOOP_FLUSH:
      expect(state, instruction->immediate.integer == !state->is_flushing, "it changes nothing");
      state->is_flushing = !state->is_flushing;
      break;
    case KILN_LOOP_FOR:
      verify_for(state, instruction);
      break;
    case KILN_LOOP_IF:
      verify_if(state, instruction);
      break;
    case KILN_LOOP_EXIT:
      expect(state, instruction->operands.count <= KILN_EXIT_DETAILS, "it has too many details");
      expect_operands(state, 0, instruction->operands.count, KILN_I64, 1);
      break;
  }
}

static void verify_body(verifier *state, const kiln_loop_body *body) {
  bool was_flushing = state->is_flushing;
  for (int i = 0; i < body->instructions.count; i++) {
    const kiln_instruction *instruction = state->current = body->instructions.items[i];
    expect_lanes(state, instruction);
    expect_in_scope(state, &instruction->operands);
    verify_instruction(state, instruction);
    define(state, instruction);
    define_all(state, &instruction->results);
  }
  expect(state, state->is_flushing == was_flushing, "a body ends in another mode than it began in");
}

void kiln_verify_kernel(kiln_arena *scratch, const kiln_loop_kernel *kernel, const char *phase) {
  verifier state = {kernel, phase,
                    KILN_NEW_ARRAY(scratch, const kiln_instruction *, kernel->instruction_count)};
  verify_body(&state, &kernel->body);
}

/* Arguments have no operands, so they all stand in the kernel's outermost body. */
static void verify_arguments(const kiln_kernel_call *call, const char *phase) {
  verifier state = {call->kernel, phase};
  const kiln_instruction_list *instructions = &call->kernel->body.instructions;
  for (int i = 0; i < instructions->count; i++) {
    const kiln_instruction *argument = state.current = instructions->items[i];
    if (argument->kind != KILN_LOOP_BUFFER && argument->kind != KILN_LOOP_SIZE) continue;
    int count = argument->kind == KILN_LOOP_BUFFER ? call->buffers.count : call->sizes.count;
    int64_t position = argument->immediate.integer;
    if (position >= 0 && position < count) continue;
    refuse(&state, kiln_error(KILN_INTERNAL, "it reads argument %" PRId64 ", but a call passes %d",
                              position, count));
  }
}

void kiln_verify_schedule(kiln_arena *scratch, const kiln_schedule *schedule, const char *phase) {
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      kiln_verify_kernel(scratch, pipeline->calls.items[j].kernel, phase);
      verify_arguments(&pipeline->calls.items[j], phase);
    }
  }
}
