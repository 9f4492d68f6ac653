/* tanh and erf in f32, as ratios of polynomials. */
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
  x = kiln_emit_clamp(loops, x, -fit->limit, fit->limit);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, x, x);
  kiln_instruction *numerator = kiln_emit(
      loops, KILN_OP_MUL, x, kiln_emit_polynomial(loops, square, fit->numerator, fit->count));
  kiln_instruction *denominator = kiln_emit_polynomial(loops, square, fit->denominator, fit->count);
  return kiln_emit_clamp(loops, kiln_emit(loops, KILN_OP_DIV, numerator, denominator), -1, 1);
}

kiln_instruction *kiln_emit_tanh(kiln_loop_builder *loops, kiln_instruction *x) {
  return emit_sigmoid(loops, &tanh_fit, x);
}

kiln_instruction *kiln_emit_erf(kiln_loop_builder *loops, kiln_instruction *x) {
  return emit_sigmoid(loops, &erf_fit, x);
}
