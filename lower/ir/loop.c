#include "lower/ir/loop.h"

#include "base/integer.h"

/* How many registers each register of the result may take lanes from. */
static int64_t count_shuffle_sources(const kiln_instruction *shuffle) {
  kiln_instruction *const *sources = shuffle->operands.items;
  int64_t lanes = (int64_t)sources[0]->lanes * (sources[0] == sources[1] ? 1 : 2);
  return kiln_ceil_divide(lanes, shuffle->lanes);
}

static double instruction_cycles(const kiln_loop_builder *loops, const kiln_instruction *added) {
  const kiln_instruction_costs *costs = &loops->target->costs->instruction;
  int64_t bytes = added->lanes * (int64_t)kiln_dtype_bytes(added->dtype);
  double registers = (double)kiln_ceil_divide(bytes, loops->target->vector_bytes);
  switch (added->kind) {
    case KILN_LOOP_CALL:
      return costs->call;
    /* Whole registers only change their names. */
    case KILN_LOOP_JOIN:
      return registers > 1 ? 0 : costs->simple;
    case KILN_LOOP_EXTRACT:
      return bytes % loops->target->vector_bytes == 0 ? 0 : costs->simple;
    case KILN_LOOP_SHUFFLE:
      return costs->simple * registers * (double)count_shuffle_sources(added);
    case KILN_LOOP_INTERLEAVE:
      return costs->simple * registers * added->operands.count;
    case KILN_LOOP_PACK:
      return costs->simple * added->lanes;
    case KILN_LOOP_LOAD:
      if (added->operands.items[1]->lanes > 1) return costs->gathered_lane * added->lanes;
      return costs->simple * registers;
    case KILN_LOOP_LOOK_UP:
      return costs->look_up * registers;
    case KILN_LOOP_STORE:
      if (added->operands.items[1]->lanes > 1) return costs->gathered_lane * added->lanes;
      return registers * (added->operands.count > 3 ? costs->masked_store : costs->store);
    default:
      break;
  }
  bool is_float = kiln_dtype_is(added->dtype, KILN_KIND_FLOAT);
  if (kiln_op_has(added->op, KILN_COSTLY)) {
    return costs->divide * (is_float ? registers : added->lanes);
  }
  /* Scalar integer arithmetic mostly disappears into addressing modes. */
  return added->lanes == 1 && !is_float ? 0 : costs->simple * registers;
}

static kiln_instruction *create(kiln_loop_builder *loops, kiln_instruction model,
                                kiln_instruction *const *operands, int count) {
  kiln_instruction *created = kiln_arena_copy(loops->arena, &model, 1, sizeof model);
  created->id = loops->kernel->instruction_count++;
  void *items = kiln_arena_copy(loops->arena, (const void *)operands, count, sizeof(void *));
  created->operands = (kiln_instruction_list){(kiln_instruction **)items, count, count};
  return created;
}

static kiln_instruction *place(kiln_loop_builder *loops, kiln_loop_body *body,
                               kiln_instruction *instruction) {
  instruction->body = body;
  KILN_APPEND(loops->arena, &body->instructions, instruction);
  loops->cycles += body->frequency * instruction_cycles(loops, instruction);
  return instruction;
}

/* A loop or branch joins its body only when it closes, so this lands ahead of any that is open. */
static kiln_instruction *emit_pure(kiln_loop_builder *loops, kiln_instruction model,
                                   kiln_instruction *const *operands, int count) {
  kiln_loop_body *body = &loops->kernel->body;
  for (int i = 0; i < count; i++) {
    if (operands[i]->body->depth > body->depth) body = operands[i]->body;
  }
  return place(loops, body, create(loops, model, operands, count));
}

static kiln_instruction *emit_here(kiln_loop_builder *loops, kiln_instruction model,
                                   kiln_instruction *const *operands, int count) {
  return place(loops, loops->body, create(loops, model, operands, count));
}

static kiln_instruction *emit_lanewise(kiln_loop_builder *loops, kiln_instruction model,
                                       kiln_instruction **operands, int count) {
  for (int i = 0; i < count; i++) {
    model.lanes = (int)kiln_larger(model.lanes, operands[i]->lanes);
  }
  for (int i = 0; i < count; i++) {
    operands[i] = kiln_emit_splat(loops, operands[i], model.lanes);
  }
  return emit_pure(loops, model, operands, count);
}

kiln_loop_builder kiln_loop_start(kiln_arena *arena, const kiln_target *target, const char *name) {
  kiln_loop_kernel *kernel = KILN_NEW(arena, kiln_loop_kernel);
  kernel->name = name;
  kernel->body.frequency = 1;
  return (kiln_loop_builder){arena, target, kernel, &kernel->body};
}

/* Constants belong to no body's list: they print and compile where they are used. */
static kiln_instruction *emit_constant_lanes(kiln_loop_builder *loops, kiln_dtype dtype,
                                             kiln_scalar value, int lanes) {
  kiln_instruction model = {KILN_LOOP_CONSTANT, .dtype = dtype, .lanes = lanes, .immediate = value,
                            .body = &loops->kernel->body};
  return kiln_arena_copy(loops->arena, &model, 1, sizeof model);
}

kiln_instruction *kiln_emit_constant(kiln_loop_builder *loops, kiln_dtype dtype,
                                     kiln_scalar value) {
  return emit_constant_lanes(loops, dtype, value, 1);
}

kiln_instruction *kiln_emit_integer(kiln_loop_builder *loops, int64_t value) {
  return kiln_emit_constant(loops, KILN_I64, (kiln_scalar){.integer = value});
}

kiln_instruction *kiln_emit_like(kiln_loop_builder *loops, const kiln_instruction *like,
                                 double value) {
  return kiln_emit_constant(loops, like->dtype, kiln_scalar_of(like->dtype, value));
}

kiln_instruction *kiln_emit_argument(kiln_loop_builder *loops, kiln_instruction_kind kind,
                                     int64_t immediate) {
  bool is_buffer = kind == KILN_LOOP_BUFFER || kind == KILN_LOOP_LOCAL;
  kiln_instruction model = {kind, .dtype = is_buffer ? KILN_HANDLE : KILN_I64, .lanes = 1,
                            .immediate.integer = immediate};
  return emit_pure(loops, model, NULL, 0);
}

kiln_instruction *kiln_emit_unary(kiln_loop_builder *loops, kiln_op op, kiln_instruction *operand) {
  return emit_lanewise(loops, (kiln_instruction){KILN_LOOP_COMPUTE, op, operand->dtype}, &operand,
                       1);
}

kiln_instruction *kiln_emit(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                            kiln_instruction *right) {
  kiln_instruction *operands[] = {left, right};
  kiln_dtype dtype = kiln_op_has(op, KILN_COMPARES) ? KILN_BOOL : left->dtype;
  return emit_lanewise(loops, (kiln_instruction){KILN_LOOP_COMPUTE, op, dtype}, operands, 2);
}

kiln_instruction *kiln_emit_immediate(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                                      double right) {
  return kiln_emit(loops, op, left, kiln_emit_like(loops, left, right));
}

kiln_instruction *kiln_emit_machine_min_max(kiln_loop_builder *loops, kiln_op op,
                                            kiln_instruction *left, kiln_instruction *right) {
  kiln_instruction *right_wins = op == KILN_OP_MIN ? kiln_emit(loops, KILN_OP_LESS, right, left)
                                                   : kiln_emit(loops, KILN_OP_LESS, left, right);
  return kiln_emit_select(loops, right_wins, right, left);
}

kiln_instruction *kiln_emit_select(kiln_loop_builder *loops, kiln_instruction *condition,
                                   kiln_instruction *if_true, kiln_instruction *if_false) {
  kiln_instruction *operands[] = {condition, if_true, if_false};
  kiln_instruction model = {KILN_LOOP_COMPUTE, KILN_OP_SELECT, if_true->dtype};
  return emit_lanewise(loops, model, operands, 3);
}

kiln_instruction *kiln_emit_fma(kiln_loop_builder *loops, kiln_instruction *left,
                                kiln_instruction *right, kiln_instruction *addend) {
  if (!kiln_dtype_is(addend->dtype, KILN_KIND_FLOAT)) {
    return kiln_emit(loops, KILN_OP_ADD, kiln_emit(loops, KILN_OP_MUL, left, right), addend);
  }
  kiln_instruction *operands[] = {left, right, addend};
  return emit_lanewise(loops, (kiln_instruction){KILN_LOOP_FMA, .dtype = addend->dtype}, operands,
                       3);
}

kiln_instruction *kiln_emit_lane_dot(kiln_loop_builder *loops, kiln_lane_dot kind,
                                     kiln_instruction *sum, kiln_instruction *const *left,
                                     kiln_instruction *const *right, int count) {
  kiln_instruction *operands[1 + 2 * KILN_MAX_BUNDLE_ROWS] = {sum};
  for (int i = 0; i < count; i++) {
    operands[1 + 2 * i] = left[i];
    operands[2 + 2 * i] = right[i];
  }
  kiln_instruction model = {KILN_LOOP_LANE_DOT, .dtype = KILN_I32, .immediate.integer = kind};
  return emit_lanewise(loops, model, operands, 1 + 2 * count);
}

kiln_instruction *kiln_emit_regroup(kiln_loop_builder *loops, kiln_instruction *vector,
                                    kiln_dtype dtype) {
  int lanes = vector->lanes * kiln_dtype_bits(vector->dtype) / kiln_dtype_bits(dtype);
  return emit_pure(loops, (kiln_instruction){KILN_LOOP_COMPUTE, KILN_OP_BITCAST, dtype, lanes},
                   &vector, 1);
}

kiln_instruction *kiln_emit_convert(kiln_loop_builder *loops, kiln_op op, kiln_instruction *operand,
                                    kiln_dtype dtype) {
  if (operand->dtype == dtype) return operand;
  return emit_lanewise(loops, (kiln_instruction){KILN_LOOP_COMPUTE, op, dtype}, &operand, 1);
}

kiln_instruction *kiln_emit_call(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                                 kiln_instruction *right) {
  int count = right == NULL ? 1 : 2;
  int lanes = right == NULL ? left->lanes : (int)kiln_larger(left->lanes, right->lanes);
  kiln_instruction *results[KILN_MAX_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    kiln_instruction *operands[] = {left, right};
    for (int i = 0; i < count; i++) {
      operands[i] = kiln_emit_extract(loops, operands[i], lane, 1);
    }
    kiln_instruction model = {KILN_LOOP_CALL, op, left->dtype, 1};
    results[lane] = emit_here(loops, model, operands, count);
  }
  return kiln_emit_pack(loops, results, lanes);
}

kiln_instruction *kiln_emit_splat(kiln_loop_builder *loops, kiln_instruction *value, int lanes) {
  if (value->lanes == lanes) return value;
  if (value->kind == KILN_LOOP_CONSTANT) {
    return emit_constant_lanes(loops, value->dtype, value->immediate, lanes);
  }
  kiln_instruction model = {KILN_LOOP_SPLAT, .dtype = value->dtype, .lanes = lanes};
  return emit_pure(loops, model, &value, 1);
}

kiln_instruction *kiln_emit_pack(kiln_loop_builder *loops, kiln_instruction *const *scalars,
                                 int lanes) {
  if (lanes == 1) return scalars[0];
  kiln_instruction model = {KILN_LOOP_PACK, .dtype = scalars[0]->dtype, .lanes = lanes};
  return emit_pure(loops, model, scalars, lanes);
}

kiln_instruction *kiln_emit_join(kiln_loop_builder *loops, kiln_instruction *low,
                                 kiln_instruction *high) {
  kiln_instruction model = {KILN_LOOP_JOIN, .dtype = low->dtype, .lanes = 2 * low->lanes};
  return emit_pure(loops, model, (kiln_instruction *[]){low, high}, 2);
}

kiln_instruction *kiln_emit_extract(kiln_loop_builder *loops, kiln_instruction *vector, int first,
                                    int lanes) {
  if (vector->lanes == 1 || vector->lanes == lanes) return vector;
  kiln_instruction model = {KILN_LOOP_EXTRACT, .dtype = vector->dtype, .lanes = lanes,
                            .immediate.integer = first};
  return emit_pure(loops, model, &vector, 1);
}

kiln_instruction *kiln_emit_shuffle(kiln_loop_builder *loops, kiln_instruction *low,
                                    kiln_instruction *high, const int64_t *positions, int lanes) {
  kiln_instruction *constants[KILN_MAX_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    constants[lane] =
        kiln_emit_constant(loops, KILN_I32, (kiln_scalar){.integer = positions[lane]});
  }
  kiln_instruction *operands[] = {low, high, kiln_emit_pack(loops, constants, lanes)};
  kiln_instruction model = {KILN_LOOP_SHUFFLE, .dtype = low->dtype, .lanes = lanes};
  return emit_pure(loops, model, operands, KILN_COUNT_OF(operands));
}

kiln_instruction *kiln_emit_interleave(kiln_loop_builder *loops, kiln_instruction *const *vectors,
                                       int count) {
  if (vectors[0]->lanes == 1) return kiln_emit_pack(loops, vectors, count);
  kiln_instruction model = {KILN_LOOP_INTERLEAVE, .dtype = vectors[0]->dtype,
                            .lanes = count * vectors[0]->lanes};
  return emit_pure(loops, model, vectors, count);
}

kiln_instruction *kiln_emit_permute(kiln_loop_builder *loops, kiln_instruction *vector,
                                    kiln_instruction *positions) {
  if (vector->lanes == 1) return vector;
  kiln_instruction model = {KILN_LOOP_PERMUTE, .dtype = vector->dtype, .lanes = vector->lanes};
  return emit_pure(loops, model, (kiln_instruction *[]){vector, positions}, 2);
}

kiln_instruction *kiln_emit_any(kiln_loop_builder *loops, kiln_instruction *mask) {
  if (mask->lanes == 1) return mask;
  return emit_pure(loops, (kiln_instruction){KILN_LOOP_ANY, .dtype = KILN_BOOL, .lanes = 1}, &mask,
                   1);
}

kiln_instruction *kiln_emit_all(kiln_loop_builder *loops, kiln_instruction *mask) {
  kiln_instruction *any_fails = kiln_emit_any(loops, kiln_emit_unary(loops, KILN_OP_NOT, mask));
  return kiln_emit_unary(loops, KILN_OP_NOT, any_fails);
}

kiln_instruction *kiln_emit_pinned(kiln_loop_builder *loops, kiln_instruction *value) {
  kiln_instruction model = {KILN_LOOP_COMPUTE, KILN_OP_BITCAST, value->dtype, value->lanes};
  return emit_here(loops, model, &value, 1);
}

kiln_instruction *kiln_emit_load(kiln_loop_builder *loops, kiln_instruction *buffer,
                                 kiln_instruction *offset, kiln_dtype dtype, int lanes,
                                 kiln_instruction *mask) {
  kiln_instruction *operands[] = {buffer, offset, mask};
  buffer->is_read = true;
  kiln_instruction model = {KILN_LOOP_LOAD, .dtype = dtype, .lanes = lanes};
  return emit_here(loops, model, operands, mask == NULL ? 2 : 3);
}

kiln_instruction *kiln_emit_look_up(kiln_loop_builder *loops, kiln_instruction *table,
                                    kiln_instruction *indices) {
  table->is_read = true;
  kiln_instruction model = {KILN_LOOP_LOOK_UP, .dtype = KILN_U8, .lanes = indices->lanes};
  return emit_here(loops, model, (kiln_instruction *[]){table, indices}, 2);
}

kiln_instruction *kiln_emit_reload(kiln_loop_builder *loops, const kiln_instruction *load) {
  kiln_instruction model = {KILN_LOOP_LOAD, .dtype = load->dtype, .lanes = load->lanes,
                            .immediate.integer = true};
  return emit_here(loops, model, load->operands.items, load->operands.count);
}

void kiln_emit_store(kiln_loop_builder *loops, kiln_instruction *buffer, kiln_instruction *offset,
                     kiln_instruction *value, kiln_instruction *mask) {
  buffer->is_written = true;
  kiln_instruction *operands[] = {buffer, offset, value, mask};
  kiln_instruction model = {KILN_LOOP_STORE, .dtype = value->dtype, .lanes = value->lanes};
  emit_here(loops, model, operands, mask == NULL ? 3 : 4);
}

void kiln_emit_prefetch(kiln_loop_builder *loops, kiln_instruction *buffer,
                        kiln_instruction *byte_offset, bool for_writing) {
  kiln_instruction *operands[] = {buffer, byte_offset};
  emit_here(loops,
            (kiln_instruction){KILN_LOOP_PREFETCH, .lanes = 1, .immediate.integer = for_writing},
            operands, 2);
}

void kiln_emit_fence(kiln_loop_builder *loops) {
  emit_here(loops, (kiln_instruction){KILN_LOOP_FENCE, .lanes = 1}, NULL, 0);
}

void kiln_emit_exit(kiln_loop_builder *loops, int code, kiln_instruction *const *details,
                    int count) {
  kiln_instruction model = {KILN_LOOP_EXIT, .lanes = 1, .immediate.integer = code};
  emit_here(loops, model, details, count);
}

void kiln_emit_flush(kiln_loop_builder *loops, bool starts) {
  kiln_instruction model = {KILN_LOOP_FLUSH, .lanes = 1, .immediate.integer = starts};
  emit_here(loops, model, NULL, 0);
}

static kiln_instruction *add_parameter(kiln_loop_builder *loops, kiln_instruction_list *list,
                                       const kiln_instruction *like) {
  kiln_instruction model = {KILN_LOOP_PARAMETER, .dtype = like->dtype, .lanes = like->lanes,
                            .body = loops->body};
  kiln_instruction *parameter = create(loops, model, NULL, 0);
  KILN_APPEND(loops->arena, list, parameter);
  return parameter;
}

static void open_body(kiln_loop_builder *loops, kiln_instruction *owner, int position,
                      double frequency) {
  kiln_loop_body body = {loops->body, owner, .depth = loops->body->depth + 1,
                         .frequency = frequency};
  owner->bodies[position] = kiln_arena_copy(loops->arena, &body, 1, sizeof body);
  loops->body = owner->bodies[position];
  loops->cycles += frequency * loops->target->costs->instruction.branch;
}

static kiln_instruction *close_body(kiln_loop_builder *loops) {
  kiln_loop_body *body = loops->body;
  body->is_closed = true;
  loops->body = body->parent;
  return body->owner;
}

kiln_instruction *kiln_open_for(kiln_loop_builder *loops, kiln_instruction *begin,
                                kiln_instruction *end, int64_t step, double trips,
                                kiln_loop_values carried) {
  kiln_instruction *bounds[] = {begin, end};
  kiln_instruction model = {KILN_LOOP_FOR, .lanes = 1, .immediate.integer = step};
  kiln_instruction *loop = create(loops, model, bounds, 2);
  open_body(loops, loop, 0, loops->body->frequency * trips);
  if (carried.count > 0) {
    loops->cycles += loops->body->frequency * loops->target->costs->instruction.carried_value;
  }
  kiln_instruction *counter = add_parameter(loops, &loops->body->parameters, begin);
  for (int i = 0; i < carried.count; i++) {
    KILN_APPEND(loops->arena, &loop->operands, carried.values[i]);
    carried.values[i] = add_parameter(loops, &loops->body->parameters, carried.values[i]);
  }
  return counter;
}

void kiln_close_for(kiln_loop_builder *loops, kiln_loop_values carried) {
  for (int i = 0; i < carried.count; i++) {
    KILN_APPEND(loops->arena, &loops->body->yields, carried.values[i]);
  }
  kiln_instruction *loop = close_body(loops);
  place(loops, loops->body, loop);
  for (int i = 0; i < carried.count; i++) {
    carried.values[i] = add_parameter(loops, &loop->results, carried.values[i]);
  }
}

void kiln_open_if(kiln_loop_builder *loops, kiln_instruction *condition, double probability) {
  kiln_instruction *branch =
      create(loops, (kiln_instruction){KILN_LOOP_IF, .lanes = 1}, &condition, 1);
  open_body(loops, branch, 0, loops->body->frequency * probability);
}

void kiln_open_usual_if(kiln_loop_builder *loops, kiln_instruction *condition) {
  kiln_open_if(loops, condition, 1);
  loops->body->owner->immediate.integer = 1;
}

void kiln_open_else(kiln_loop_builder *loops, kiln_instruction *then_value) {
  if (then_value != NULL) KILN_APPEND(loops->arena, &loops->body->yields, then_value);
  kiln_instruction *branch = close_body(loops);
  open_body(loops, branch, 1, loops->body->frequency - branch->bodies[0]->frequency);
}

kiln_instruction *kiln_close_if(kiln_loop_builder *loops, kiln_instruction *else_value) {
  if (else_value != NULL) {
    kiln_instruction **then_value = &loops->body->owner->bodies[0]->yields.items[0];
    int lanes = (int)kiln_larger((*then_value)->lanes, else_value->lanes);
    *then_value = kiln_emit_splat(loops, *then_value, lanes);
    else_value = kiln_emit_splat(loops, else_value, lanes);
    KILN_APPEND(loops->arena, &loops->body->yields, else_value);
  }
  kiln_instruction *branch = close_body(loops);
  place(loops, loops->body, branch);
  return else_value == NULL ? NULL : add_parameter(loops, &branch->results, else_value);
}
