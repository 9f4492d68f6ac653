/* Generated code is linked against this table alone, since a host need not export libm. */
#include <math.h>
#include <string.h>

#include "codegen/llvm.h"

static double logistic(double x) {
  return 1 / (1 + exp(-x));
}

/* LLVM calls these on a processor that cannot convert f16. */
__extension__ static float widen_f16(_Float16 x) {
  return x;
}

__extension__ static _Float16 narrow_to_f16(float x) {
  return x;
}

#define ADDRESS(function) (void (*)(void))(function)
#define BOTH_WIDTHS(op, name)                    \
  {#name "f", ADDRESS(name##f), op, KILN_F32}, { \
    #name, ADDRESS(name), op, KILN_F64           \
  }

const kiln_library_function kiln_library_functions[] = {
    BOTH_WIDTHS(KILN_OP_EXP, exp),
    BOTH_WIDTHS(KILN_OP_EXPM1, expm1),
    BOTH_WIDTHS(KILN_OP_LOG, log),
    BOTH_WIDTHS(KILN_OP_LOG1P, log1p),
    BOTH_WIDTHS(KILN_OP_ERF, erf),
    BOTH_WIDTHS(KILN_OP_SIN, sin),
    BOTH_WIDTHS(KILN_OP_COS, cos),
    BOTH_WIDTHS(KILN_OP_TAN, tan),
    BOTH_WIDTHS(KILN_OP_ASIN, asin),
    BOTH_WIDTHS(KILN_OP_ACOS, acos),
    BOTH_WIDTHS(KILN_OP_ATAN, atan),
    BOTH_WIDTHS(KILN_OP_SINH, sinh),
    BOTH_WIDTHS(KILN_OP_COSH, cosh),
    BOTH_WIDTHS(KILN_OP_TANH, tanh),
    BOTH_WIDTHS(KILN_OP_ASINH, asinh),
    BOTH_WIDTHS(KILN_OP_ACOSH, acosh),
    BOTH_WIDTHS(KILN_OP_ATANH, atanh),
    BOTH_WIDTHS(KILN_OP_REM, fmod),
    BOTH_WIDTHS(KILN_OP_POW, pow),
    BOTH_WIDTHS(KILN_OP_ATAN2, atan2),
    {"logistic", ADDRESS(logistic), KILN_OP_LOGISTIC, KILN_F64},
    BOTH_WIDTHS(KILN_NO_OP, floor),
    BOTH_WIDTHS(KILN_NO_OP, ceil),
    BOTH_WIDTHS(KILN_NO_OP, rint),
    {"__extendhfsf2", ADDRESS(widen_f16)},
    {"__truncsfhf2", ADDRESS(narrow_to_f16)},
    {"memcpy", ADDRESS(memcpy)},
    {"memset", ADDRESS(memset)},
    {NULL},
};
