/* The inverse trigonometric functions in f32. */
#include <math.h>

#include "lower/math/functions.h"
#include "lower/math/parts.h"

/* `whole` - angle where the condition holds, and the angle elsewhere. */
static kiln_instruction *reflect_where(kiln_loop_builder *loops, kiln_instruction *condition,
                                       double whole, kiln_instruction *angle) {
  return kiln_emit_select(loops, condition, kiln_emit_from(loops, KILN_OP_SUB, whole, angle),
                          angle);
}

/* The angle of a point in the first quadrant, measured from the nearer axis. */
typedef struct octant {
  kiln_instruction *is_steep;
  kiln_instruction *tangent; /* From 0 to 1. */
} octant;

/* The tangent is divided out in `dtype`. In f64 it rounds alike, and meets no denormal number. */
static octant octant_of(kiln_loop_builder *loops, kiln_instruction *rise, kiln_instruction *run,
                        kiln_dtype dtype) {
  kiln_instruction *is_steep = kiln_emit(loops, KILN_OP_LESS, run, rise);
  kiln_instruction *lesser = kiln_emit_select(loops, is_steep, run, rise);
  kiln_instruction *greater = kiln_emit_select(loops, is_steep, rise, run);
  kiln_instruction *tangent =
      kiln_emit(loops, KILN_OP_DIV, kiln_emit_convert(loops, KILN_OP_CAST, lesser, dtype),
                kiln_emit_convert(loops, KILN_OP_CAST, greater, dtype));
  return (octant){is_steep, kiln_emit_convert(loops, KILN_OP_CAST, tangent, KILN_F32)};
}

static kiln_instruction *small_arctangent(kiln_loop_builder *loops, kiln_instruction *tangent) {
  static const double tail[] = {-0.333331527,  0.199937732,  -0.142110597,  0.106660261,
                                -0.0755226882, 0.0432126051, -0.0163684451, 0.00292083569};
  return kiln_emit_odd_series(loops, tangent, tail, KILN_COUNT_OF(tail));
}

kiln_instruction *kiln_emit_atan(kiln_loop_builder *loops, kiln_instruction *x) {
  const double upright = 0x1p30;
  kiln_instruction *rise = kiln_at_most(loops, kiln_emit_unary(loops, KILN_OP_ABS, x), upright);
  octant point = octant_of(loops, rise, kiln_emit_like(loops, x, 1), KILN_F32);
  kiln_instruction *angle = small_arctangent(loops, point.tangent);
  return kiln_apply_sign(loops, reflect_where(loops, point.is_steep, M_PI_2, angle), x);
}

kiln_instruction *kiln_emit_atan2(kiln_loop_builder *loops, kiln_instruction *left,
                                  kiln_instruction *right) {
  kiln_instruction *rise = kiln_emit_unary(loops, KILN_OP_ABS, left);
  kiln_instruction *run = kiln_emit_unary(loops, KILN_OP_ABS, right);
  octant point =
      octant_of(loops, rise, run, loops->target->has_quick_denormals ? KILN_F32 : KILN_F64);
  /* Two infinities lie on the diagonal, and two zeros on the axis. */
  kiln_instruction *is_zero = kiln_emit_immediate(loops, KILN_OP_EQUAL, rise, 0);
  kiln_instruction *tie = kiln_replace_where(loops, is_zero, 0, kiln_emit_like(loops, rise, 1));
  point.tangent =
      kiln_emit_select(loops, kiln_emit(loops, KILN_OP_EQUAL, rise, run), tie, point.tangent);
  /* By the sign bit, so that -0 counts. */
  kiln_instruction *is_behind =
      kiln_emit_immediate(loops, KILN_OP_LESS, kiln_bits_of(loops, right), 0);
  kiln_instruction *angle = kiln_itself_if_tiny(loops, small_arctangent, point.tangent);
  angle = reflect_where(loops, point.is_steep, M_PI_2, angle);
  return kiln_apply_sign(loops, reflect_where(loops, is_behind, M_PI, angle), left);
}

/* Whichever of asin|x| and acos|x| is well behaved at x. */
typedef struct arc {
  kiln_instruction *is_arccosine;
  kiln_instruction *angle;
} arc;

/* Above 1/2, acos|x| = 2 * asin(sqrt((1 - |x|) / 2)). Above 1, the root is NaN. */
static arc arc_of(kiln_loop_builder *loops, kiln_instruction *magnitude) {
  static const double tail[] = {0.166667525, 0.0749529813, 0.045470326, 0.024179733, 0.0421659583};
  kiln_instruction *is_large = kiln_emit_from(loops, KILN_OP_LESS, 0.5, magnitude);
  kiln_instruction *half_gap =
      kiln_add_multiple(loops, kiln_emit_like(loops, magnitude, 0.5), magnitude, -0.5);
  kiln_instruction *sine =
      kiln_emit_select(loops, is_large, kiln_emit_unary(loops, KILN_OP_SQRT, half_gap), magnitude);
  kiln_instruction *angle = kiln_emit_odd_series(loops, sine, tail, KILN_COUNT_OF(tail));
  kiln_instruction *doubled = kiln_emit(loops, KILN_OP_ADD, angle, angle);
  return (arc){is_large, kiln_emit_select(loops, is_large, doubled, angle)};
}

kiln_instruction *kiln_emit_asin(kiln_loop_builder *loops, kiln_instruction *x) {
  arc found = arc_of(loops, kiln_emit_unary(loops, KILN_OP_ABS, x));
  return kiln_apply_sign(loops, reflect_where(loops, found.is_arccosine, M_PI_2, found.angle), x);
}

kiln_instruction *kiln_emit_acos(kiln_loop_builder *loops, kiln_instruction *x) {
  arc found = arc_of(loops, kiln_nudge(loops, kiln_emit_unary(loops, KILN_OP_ABS, x)));
  kiln_instruction *is_negative = kiln_emit_immediate(loops, KILN_OP_LESS, x, 0);
  kiln_instruction *from_arccosine = reflect_where(loops, is_negative, M_PI, found.angle);
  kiln_instruction *from_arcsine =
      kiln_emit_from(loops, KILN_OP_SUB, M_PI_2, kiln_apply_sign(loops, found.angle, x));
  return kiln_emit_select(loops, found.is_arccosine, from_arccosine, from_arcsine);
}
