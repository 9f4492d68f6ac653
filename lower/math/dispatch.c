#include "lower/math/dispatch.h"

#include "lower/math/functions.h"
#include "lower/math/parts.h"

typedef struct unary_function {
  kiln_unary_math *in_f32;
  kiln_unary_math *in_f64; /* NULL calls the C library. */
  bool is_identity_near_zero;
} unary_function;

static const unary_function unary_functions[KILN_OP_LIMIT] = {
    [KILN_OP_EXP] = {kiln_emit_exp, kiln_emit_exp},
    [KILN_OP_EXPM1] = {kiln_emit_expm1, kiln_emit_expm1, .is_identity_near_zero = true},
    [KILN_OP_LOG] = {kiln_emit_log, kiln_emit_log},
    [KILN_OP_LOG1P] = {kiln_emit_log1p, kiln_emit_log1p, .is_identity_near_zero = true},
    [KILN_OP_LOGISTIC] = {kiln_emit_logistic, kiln_emit_wide_logistic},
    [KILN_OP_TANH] = {kiln_emit_tanh, kiln_emit_wide_tanh},
    [KILN_OP_ERF] = {kiln_emit_erf},
    [KILN_OP_ERFC] = {kiln_emit_erfc},
    [KILN_OP_SIN] = {kiln_emit_sin, .is_identity_near_zero = true},
    [KILN_OP_COS] = {kiln_emit_cos},
    [KILN_OP_TAN] = {kiln_emit_tan, .is_identity_near_zero = true},
    [KILN_OP_ASIN] = {kiln_emit_asin, .is_identity_near_zero = true},
    [KILN_OP_ACOS] = {kiln_emit_acos},
    [KILN_OP_ATAN] = {kiln_emit_atan, .is_identity_near_zero = true},
    [KILN_OP_SINH] = {kiln_emit_sinh, .is_identity_near_zero = true},
    [KILN_OP_COSH] = {kiln_emit_cosh},
    [KILN_OP_ASINH] = {kiln_emit_asinh, .is_identity_near_zero = true},
    [KILN_OP_ACOSH] = {kiln_emit_acosh},
    [KILN_OP_ATANH] = {kiln_emit_atanh, .is_identity_near_zero = true},
};

static kiln_binary_math *const binary_f32[KILN_OP_LIMIT] = {
    [KILN_OP_POW] = kiln_emit_pow,
    [KILN_OP_ATAN2] = kiln_emit_atan2,
    [KILN_OP_REM] = kiln_emit_remainder,
};

kiln_instruction *kiln_emit_function(kiln_loop_builder *loops, kiln_op op, kiln_instruction *x) {
  const unary_function *function = &unary_functions[op];
  kiln_unary_math *emit = x->dtype == KILN_F32 ? function->in_f32 : function->in_f64;
  if (emit == NULL) return kiln_emit_call(loops, op, x, NULL);
  return function->is_identity_near_zero ? kiln_itself_if_tiny(loops, emit, x) : emit(loops, x);
}

kiln_instruction *kiln_emit_binary_function(kiln_loop_builder *loops, kiln_op op,
                                            kiln_instruction *left, kiln_instruction *right) {
  if (left->dtype == KILN_F32) return binary_f32[op](loops, left, right);
  return kiln_emit_call(loops, op, left, right);
}
