/* tanh and erf in f32, as ratios of polynomials. */
#include <float.h>

#include "lower/math/functions.h"
#include "lower/math/parts.h"

/* An odd function that levels off at 1: x * P(x^2) / Q(x^2), which has passed 1 at `limit`. */
typedef struct sigmoid_fit {
  double limit;
  int count;
  double numerator[6];
  double denominator[6];
} sigmoid_fit;

static const sigmoid_fit tanh_fit = {
    10,
    5,
    {1, 0.133775001, 0.00349129094, 2.05341046e-05, 1.32428842e-08},
    {1, 0.467108204, 0.025860916, 0.000327842198, 7.73247241e-07},
};

static const sigmoid_fit erf_fit = {
    4.5,
    6,
    {1.12837914, 0.191548726, 0.0528752465, 0.00380809745, 0.000284686923, 2.02592756e-06},
    {1, 0.503088315, 0.114558978, 0.0150549593, 0.0011707115, 3.78319638e-05},
};

static kiln_instruction *emit_sigmoid(kiln_loop_builder *loops, const sigmoid_fit *fit,
                                      kiln_instruction *x) {
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *bounded = kiln_at_most(loops, magnitude, fit->limit);
  if (!loops->target->has_quick_denormals) {
    kiln_instruction *is_denormal = kiln_emit_immediate(loops, KILN_OP_LESS, magnitude, FLT_MIN);
    bounded = kiln_replace_where(loops, is_denormal, 0, bounded);
  }
  /* The addend costs nothing, and keeps the square from underflowing. */
  kiln_instruction *square =
      kiln_emit_fma(loops, bounded, bounded, kiln_emit_like(loops, x, FLT_MIN));
  kiln_instruction *numerator = kiln_emit(
      loops, KILN_OP_MUL, bounded, kiln_emit_polynomial(loops, square, fit->numerator, fit->count));
  kiln_instruction *denominator = kiln_emit_polynomial(loops, square, fit->denominator, fit->count);
  kiln_instruction *ratio = kiln_emit(loops, KILN_OP_DIV, numerator, denominator);
  return kiln_apply_sign(loops, kiln_at_most(loops, ratio, 1), x);
}

kiln_instruction *kiln_emit_tanh(kiln_loop_builder *loops, kiln_instruction *x) {
  return emit_sigmoid(loops, &tanh_fit, x);
}

kiln_instruction *kiln_emit_erf(kiln_loop_builder *loops, kiln_instruction *x) {
  return emit_sigmoid(loops, &erf_fit, x);
}
