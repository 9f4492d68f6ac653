#include "lower/math/dispatch.h"

#include "lower/math/functions.h"

static kiln_unary_math *const unary_f32[KILN_OP_LIMIT] = {
    [KILN_OP_EXP] = kiln_emit_exp,           [KILN_OP_EXPM1] = kiln_emit_expm1,
    [KILN_OP_LOG] = kiln_emit_log,           [KILN_OP_LOG1P] = kiln_emit_log1p,
    [KILN_OP_LOGISTIC] = kiln_emit_logistic, [KILN_OP_ERF] = kiln_emit_erf,
    [KILN_OP_SIN] = kiln_emit_sin,           [KILN_OP_ASIN] = kiln_emit_asin,
    [KILN_OP_COS] = kiln_emit_cos,           [KILN_OP_ACOS] = kiln_emit_acos,
    [KILN_OP_TAN] = kiln_emit_tan,           [KILN_OP_ATAN] = kiln_emit_atan,
    [KILN_OP_SINH] = kiln_emit_sinh,         [KILN_OP_ASINH] = kiln_emit_asinh,
    [KILN_OP_COSH] = kiln_emit_cosh,         [KILN_OP_ACOSH] = kiln_emit_acosh,
    [KILN_OP_TANH] = kiln_emit_tanh,         [KILN_OP_ATANH] = kiln_emit_atanh,
    [KILN_OP_ERFC] = kiln_emit_erfc,
};

static kiln_unary_math *const unary_f64[KILN_OP_LIMIT] = {
    [KILN_OP_EXP] = kiln_emit_exp,
    [KILN_OP_EXPM1] = kiln_emit_expm1,
    [KILN_OP_LOG] = kiln_emit_log,
    [KILN_OP_LOG1P] = kiln_emit_log1p,
    [KILN_OP_LOGISTIC] = kiln_emit_wide_logistic,
    [KILN_OP_TANH] = kiln_emit_wide_tanh,
};

static kiln_binary_math *const binary_f32[KILN_OP_LIMIT] = {
    [KILN_OP_POW] = kiln_emit_pow,
    [KILN_OP_ATAN2] = kiln_emit_atan2,
    [KILN_OP_REM] = kiln_emit_remainder,
};

kiln_instruction *kiln_emit_function(kiln_loop_builder *loops, kiln_op op, kiln_instruction *x) {
  kiln_unary_math *emit = x->dtype == KILN_F32 ? unary_f32[op] : unary_f64[op];
  return emit != NULL ? emit(loops, x) : kiln_emit_call(loops, op, x, NULL);
}

kiln_instruction *kiln_emit_binary_function(kiln_loop_builder *loops, kiln_op op,
                                            kiln_instruction *left, kiln_instruction *right) {
  if (left->dtype == KILN_F32) return binary_f32[op](loops, left, right);
  return kiln_emit_call(loops, op, left, right);
}
