/* Generated code is linked against this table alone, since a host need not export libm. */
#include "ops/code/library.h"

#include <math.h>
#include <string.h>

/* LLVM calls these on a processor that cannot convert f16. */
__extension__ static float widen_f16(_Float16 x) {
  return x;
}

__extension__ static _Float16 narrow_to_f16(float x) {
  return x;
}

#define ADDRESS(function) (void (*)(void))(function)
#define F64_ONLY(op, name) {#name, ADDRESS(name), op, KILN_F64}
#define BOTH_WIDTHS(op, name) {#name "f", ADDRESS(name##f), op, KILN_F32}, F64_ONLY(op, name)

const kiln_library_function kiln_library_functions[] = {
    F64_ONLY(KILN_OP_ERF, erf),
    F64_ONLY(KILN_OP_ERFC, erfc),
    BOTH_WIDTHS(KILN_OP_SIN, sin),
    BOTH_WIDTHS(KILN_OP_COS, cos),
    BOTH_WIDTHS(KILN_OP_TAN, tan),
    F64_ONLY(KILN_OP_ASIN, asin),
    F64_ONLY(KILN_OP_ACOS, acos),
    F64_ONLY(KILN_OP_ATAN, atan),
    F64_ONLY(KILN_OP_SINH, sinh),
    F64_ONLY(KILN_OP_COSH, cosh),
    F64_ONLY(KILN_OP_TANH, tanh),
    F64_ONLY(KILN_OP_ASINH, asinh),
    F64_ONLY(KILN_OP_ACOSH, acosh),
    F64_ONLY(KILN_OP_ATANH, atanh),
    BOTH_WIDTHS(KILN_OP_REM, fmod),
    F64_ONLY(KILN_OP_POW, pow),
    F64_ONLY(KILN_OP_ATAN2, atan2),
    BOTH_WIDTHS(KILN_NO_OP, floor),
    BOTH_WIDTHS(KILN_NO_OP, ceil),
    BOTH_WIDTHS(KILN_NO_OP, rint),
    {"__extendhfsf2", ADDRESS(widen_f16)},
    {"__truncsfhf2", ADDRESS(narrow_to_f16)},
    {"memcpy", ADDRESS(memcpy)},
    {"memset", ADDRESS(memset)},
};

const int kiln_library_function_count = KILN_COUNT_OF(kiln_library_functions);
