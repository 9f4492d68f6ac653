#include "lower/math/elementwise.h"

#include <math.h>

#include "lower/math/dispatch.h"

static kiln_instruction *cast(kiln_loop_builder *loops, kiln_instruction *value, kiln_dtype dtype) {
  return kiln_emit_convert(loops, KILN_OP_CAST, value, dtype);
}

static kiln_instruction *bitcast(kiln_loop_builder *loops, kiln_instruction *value,
                                 kiln_dtype dtype) {
  return kiln_emit_convert(loops, KILN_OP_BITCAST, value, dtype);
}

static kiln_instruction *is_number(kiln_loop_builder *loops, kiln_instruction *value) {
  return kiln_emit(loops, KILN_OP_EQUAL, value, value);
}

static kiln_instruction *is_nonzero(kiln_loop_builder *loops, kiln_instruction *value) {
  return kiln_emit_unary(loops, KILN_OP_NOT, kiln_emit_immediate(loops, KILN_OP_EQUAL, value, 0));
}

kiln_dtype kiln_memory_dtype(kiln_dtype dtype) {
  if (dtype == KILN_BOOL) return KILN_U8;
  return dtype == KILN_BF16 ? KILN_U16 : dtype;
}

kiln_instruction *kiln_emit_from_memory(kiln_loop_builder *loops, kiln_instruction *stored,
                                        kiln_dtype dtype) {
  if (dtype == KILN_BOOL) return is_nonzero(loops, stored);
  if (dtype != KILN_BF16) return cast(loops, stored, kiln_dtype_computed(dtype));
  kiln_instruction *bits = cast(loops, stored, KILN_U32);
  return bitcast(loops,
                 kiln_emit_immediate(loops, KILN_OP_SHIFT_LEFT, bits, KILN_BF16_DROPPED_BITS),
                 KILN_F32);
}

/* To nearest, with ties to even. A NaN could round to infinity, so it is cut and made quiet. */
static kiln_instruction *round_to_bf16(kiln_loop_builder *loops, kiln_instruction *value) {
  kiln_instruction *bits = bitcast(loops, value, KILN_U32);
  kiln_instruction *kept =
      kiln_emit_immediate(loops, KILN_OP_SHIFT_RIGHT, bits, KILN_BF16_DROPPED_BITS);
  kiln_instruction *is_odd = kiln_emit_immediate(loops, KILN_OP_AND, kept, 1);
  int just_under_half = (1 << (KILN_BF16_DROPPED_BITS - 1)) - 1;
  kiln_instruction *bias = kiln_emit_immediate(loops, KILN_OP_ADD, is_odd, just_under_half);
  kiln_instruction *biased = kiln_emit(loops, KILN_OP_ADD, bits, bias);
  kiln_instruction *rounded =
      kiln_emit_immediate(loops, KILN_OP_SHIFT_RIGHT, biased, KILN_BF16_DROPPED_BITS);
  kiln_instruction *quiet = kiln_emit_immediate(loops, KILN_OP_OR, kept, KILN_BF16_QUIET_BIT);
  return cast(loops, kiln_emit_select(loops, is_number(loops, value), rounded, quiet), KILN_U16);
}

kiln_instruction *kiln_emit_to_memory(kiln_loop_builder *loops, kiln_instruction *value,
                                      kiln_dtype dtype) {
  if (dtype == KILN_BF16) return round_to_bf16(loops, value);
  return cast(loops, value, kiln_memory_dtype(dtype));
}

/* A float as a quantizer makes it: `scaled`, rounded or not, plus a whole `zero_point`. */
typedef struct code {
  kiln_instruction *scaled;
  bool is_rounded;
  double zero_point;
} code;

static code as_code(kiln_instruction *value) {
  kiln_instruction *const *operands = value->operands.items;
  if (value->op == KILN_OP_ROUND) return (code){operands[0], true};
  if (value->op == KILN_OP_ADD && operands[0]->op == KILN_OP_ROUND &&
      operands[1]->kind == KILN_LOOP_CONSTANT) {
    double zero_point = operands[1]->immediate.real;
    if (zero_point == trunc(zero_point) && fabs(zero_point) <= UINT16_MAX) {
      return (code){operands[0]->operands.items[0], true, zero_point};
    }
  }
  return (code){value};
}

/* Floats hold the bounds of a narrow type exactly, so the value is clamped first. Any rounding then
   stands next to the conversion, and the two are one instruction. */
static kiln_instruction *saturate_to_narrow(kiln_loop_builder *loops, kiln_instruction *value,
                                            kiln_dtype dtype) {
  /* LLVM turns a maximum with exactly 0 into a comparison and a mask, which is one instruction
     more. A lower bound a little below the true one avoids that, and converts to the same integer.
   */
  const double slack = 0.25;
  code parts = as_code(value);
  double lowest = (double)kiln_scalar_lowest(dtype).integer - parts.zero_point - slack;
  double highest = (double)kiln_scalar_highest(dtype).integer - parts.zero_point;
  value = parts.scaled;
  /* For an unsigned type, the lower bound takes the place of NaN. */
  if (kiln_dtype_is(dtype, KILN_KIND_SIGNED)) {
    kiln_instruction *for_zero = kiln_emit_like(loops, value, -parts.zero_point);
    value = kiln_emit_select(loops, is_number(loops, value), value, for_zero);
  }
  value =
      kiln_emit_machine_min_max(loops, KILN_OP_MAX, kiln_emit_like(loops, value, lowest), value);
  value =
      kiln_emit_machine_min_max(loops, KILN_OP_MIN, value, kiln_emit_like(loops, value, highest));
  if (parts.is_rounded) value = kiln_emit_unary(loops, KILN_OP_ROUND, value);
  value = cast(loops, value, KILN_I32);
  if (parts.zero_point != 0)
    value = kiln_emit_immediate(loops, KILN_OP_ADD, value, parts.zero_point);
  return cast(loops, value, dtype);
}

static kiln_instruction *saturate_to_integer(kiln_loop_builder *loops, kiln_instruction *value,
                                             kiln_dtype dtype) {
  if (kiln_dtype_bits(dtype) < kiln_dtype_bits(KILN_I32)) {
    return saturate_to_narrow(loops, value, dtype);
  }
  bool is_signed = kiln_dtype_is(dtype, KILN_KIND_SIGNED);
  double limit = ldexp(1, kiln_dtype_bits(dtype) - is_signed);
  kiln_instruction *result = cast(loops, value, dtype);
  kiln_instruction *highest = kiln_emit_constant(loops, dtype, kiln_scalar_highest(dtype));
  kiln_instruction *lowest = kiln_emit_constant(loops, dtype, kiln_scalar_lowest(dtype));
  kiln_instruction *is_below_limit = kiln_emit_immediate(loops, KILN_OP_LESS, value, limit);
  kiln_instruction *is_too_low =
      kiln_emit_immediate(loops, KILN_OP_LESS_EQUAL, value, is_signed ? -limit : 0);
  result = kiln_emit_select(loops, is_below_limit, result, highest);
  result = kiln_emit_select(loops, is_too_low, lowest, result);
  return kiln_emit_select(loops, is_number(loops, value), result, kiln_emit_like(loops, result, 0));
}

kiln_instruction *kiln_emit_cast(kiln_loop_builder *loops, kiln_instruction *value,
                                 kiln_dtype dtype) {
  if (value->dtype == dtype) return value;
  if (dtype == KILN_BOOL) return is_nonzero(loops, value);
  if (kiln_dtype_is(value->dtype, KILN_KIND_FLOAT) && kiln_dtype_is(dtype, KILN_KIND_INTEGER)) {
    return saturate_to_integer(loops, value, dtype);
  }
  value = cast(loops, value, kiln_dtype_computed(dtype));
  if (value->dtype == dtype) return value;
  return kiln_emit_from_memory(loops, kiln_emit_to_memory(loops, value, dtype), dtype);
}

/* Processors have no vector division of integers. A float with twice their bits holds them exactly,
   and its rounded quotient never reaches the next whole number. */
static kiln_instruction *divide_safely(kiln_loop_builder *loops, kiln_op op,
                                       kiln_instruction *dividend, kiln_instruction *divisor) {
  kiln_dtype dtype = divisor->dtype;
  int bits = kiln_dtype_bits(dtype);
  if (bits > kiln_dtype_bits(KILN_I32) || (dividend->lanes == 1 && divisor->lanes == 1)) {
    return kiln_emit(loops, op, dividend, divisor);
  }
  kiln_dtype real = bits < kiln_dtype_bits(KILN_I32) ? KILN_F32 : KILN_F64;
  kiln_instruction *quotient =
      kiln_emit(loops, KILN_OP_DIV, cast(loops, dividend, real), cast(loops, divisor, real));
  quotient = cast(loops, quotient, dtype);
  if (op == KILN_OP_DIV) return quotient;
  return kiln_emit(loops, KILN_OP_SUB, dividend, kiln_emit(loops, KILN_OP_MUL, quotient, divisor));
}

/* The machine traps on a divisor of 0, and on the lowest integer over -1. */
static kiln_instruction *divide_integers(kiln_loop_builder *loops, kiln_op op,
                                         kiln_instruction *dividend, kiln_instruction *divisor) {
  /* LLVM turns the division by a constant into a multiplication. */
  if (divisor->kind == KILN_LOOP_CONSTANT && divisor->immediate.integer > 0) {
    return kiln_emit(loops, op, dividend, divisor);
  }
  kiln_instruction *zero = kiln_emit_like(loops, divisor, 0);
  kiln_instruction *is_special = kiln_emit(loops, KILN_OP_EQUAL, divisor, zero);
  if (kiln_dtype_is(divisor->dtype, KILN_KIND_SIGNED)) {
    kiln_instruction *is_minus_one = kiln_emit_immediate(loops, KILN_OP_EQUAL, divisor, -1);
    is_special = kiln_emit(loops, KILN_OP_OR, is_special, is_minus_one);
  }
  kiln_instruction *safe_divisor =
      kiln_emit_select(loops, is_special, kiln_emit_like(loops, divisor, 1), divisor);
  kiln_instruction *result = divide_safely(loops, op, dividend, safe_divisor);
  if (op == KILN_OP_REM) return result;
  kiln_instruction *zero_or_negated = kiln_emit(loops, KILN_OP_MUL, dividend, divisor);
  return kiln_emit_select(loops, is_special, zero_or_negated, result);
}

static kiln_instruction *shift(kiln_loop_builder *loops, kiln_op op, kiln_instruction *value,
                               kiln_instruction *count) {
  int widest = kiln_dtype_bits(value->dtype) - 1;
  kiln_instruction *low_bits = kiln_emit_immediate(loops, KILN_OP_AND, count, widest);
  kiln_instruction *fits = kiln_emit(loops, KILN_OP_EQUAL, count, low_bits);
  bool keeps_sign = op == KILN_OP_SHIFT_RIGHT && kiln_dtype_is(value->dtype, KILN_KIND_SIGNED);
  kiln_instruction *shifted_out =
      keeps_sign ? kiln_emit_immediate(loops, op, value, widest) : kiln_emit_like(loops, value, 0);
  return kiln_emit_select(loops, fits, kiln_emit(loops, op, value, low_bits), shifted_out);
}

static bool may_be_nan(const kiln_instruction *value) {
  if (!kiln_dtype_is(value->dtype, KILN_KIND_FLOAT)) return false;
  return value->kind != KILN_LOOP_CONSTANT || isnan(value->immediate.real);
}

static kiln_instruction *extreme(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                                 kiln_instruction *right) {
  kiln_instruction *result = kiln_emit_machine_min_max(loops, op, left, right);
  if (!may_be_nan(right)) return result;
  return kiln_emit_select(loops, is_number(loops, right), result, right);
}

kiln_instruction *kiln_emit_combine(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                                    kiln_instruction *right) {
  bool is_float = kiln_dtype_is(left->dtype, KILN_KIND_FLOAT);
  switch (op) {
    case KILN_OP_MIN:
    case KILN_OP_MAX:
      return extreme(loops, op, left, right);
    case KILN_OP_SHIFT_LEFT:
    case KILN_OP_SHIFT_RIGHT:
      return shift(loops, op, left, right);
    case KILN_OP_DIV:
      return is_float ? kiln_emit(loops, op, left, right) : divide_integers(loops, op, left, right);
    case KILN_OP_REM:
      if (!is_float) return divide_integers(loops, op, left, right);
      return kiln_emit_binary_function(loops, op, left, right);
    case KILN_OP_POW:
    case KILN_OP_ATAN2:
      return kiln_emit_binary_function(loops, op, left, right);
    default:
      return kiln_emit(loops, op, left, right);
  }
}

kiln_instruction *kiln_emit_fold_lanes(kiln_loop_builder *loops, kiln_op combiner,
                                       kiln_instruction *vector, int lanes) {
  while (vector->lanes > lanes) {
    int half = vector->lanes / 2;
    kiln_instruction *low = kiln_emit_extract(loops, vector, 0, half);
    kiln_instruction *high = kiln_emit_extract(loops, vector, half, half);
    vector = kiln_emit_combine(loops, combiner, low, high);
  }
  return vector;
}

kiln_instruction *kiln_emit_elementwise(kiln_loop_builder *loops, const kiln_node *node,
                                        kiln_instruction *const *operands) {
  kiln_dtype dtype = node->results[0].type.dtype;
  if (node->op == KILN_OP_CAST) return kiln_emit_cast(loops, operands[0], dtype);
  if (node->op == KILN_OP_BITCAST) {
    kiln_dtype source = kiln_operand(node, 0)->type.dtype;
    kiln_instruction *stored = kiln_emit_to_memory(loops, operands[0], source);
    return kiln_emit_from_memory(loops, bitcast(loops, stored, kiln_memory_dtype(dtype)), dtype);
  }
  if (node->op == KILN_OP_SELECT) {
    return kiln_emit_select(loops, operands[0], operands[1], operands[2]);
  }
  if (node->operands.count == 2) {
    return kiln_emit_combine(loops, node->op, operands[0], operands[1]);
  }
  if (node->op != KILN_OP_SQRT && kiln_op_has(node->op, KILN_COSTLY)) {
    return kiln_emit_function(loops, node->op, operands[0]);
  }
  return kiln_emit_unary(loops, node->op, operands[0]);
}
