/* The compiled f32 maths functions against libm's f64 ones. docs/numerics.md states these bounds.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

enum {
  FRACTION_BITS = FLT_MANT_DIG - 1,
  BINADES = 1 << (32 - FRACTION_BITS), /* Of both signs, with the denormals and the NaNs. */
  POINTS_IN_A_BINADE = 512,
  POINT_COUNT = BINADES * POINTS_IN_A_BINADE,
};

static double logistic(double x) {
  return 1 / (1 + exp(-x));
}

typedef struct promise {
  const char *op;
  double most_ulps;
  double (*unary)(double x);
  double (*binary)(double x, double y);
  bool may_flush; /* A denormal result may be 0. */
} promise;

static const promise promises[] = {
    {"exp", 1, exp},
    {"log", 1.5, log},
    {"expm1", 2, expm1},
    {"log1p", 2, log1p},
    {"tanh", 7, tanh},
    {"erf", 7, erf},
    {"logistic", 3, logistic, .may_flush = true},
    {"sin", 3, sin},
    {"cos", 3, cos},
    {"sqrt", 0.5, sqrt},
    {"pow", 1, .binary = pow},
};

/* A binade starts with a power of two, a zero or an infinity, and ends just below the next. */
static float point_at(random_source *random, int position) {
  const uint32_t last_fraction = (1U << FRACTION_BITS) - 1;
  int place = position % POINTS_IN_A_BINADE;
  uint32_t fraction = place == 0   ? 0
                      : place == 1 ? last_fraction
                                   : random_bits(random) & last_fraction;
  uint32_t bits = (uint32_t)(position / POINTS_IN_A_BINADE) << FRACTION_BITS | fraction;
  float point;
  memcpy(&point, &bits, sizeof point);
  return isnan(point) ? NAN : point;
}

/* Special values, whole numbers, and numbers that spread the power over the range of f32. */
static float exponent_for(random_source *random, float base) {
  static const float specials[] = {0,  -0.0F, 1,       -1,       2,         3,
                                   -3, 0.5F,  0x1p24F, INFINITY, -INFINITY, NAN};
  if (random_one_in(random, 3)) return RANDOM_ITEM(random, specials);
  float exponent = (float)(random_real(random, -160, 140) / log2f(fabsf(base)));
  return random_one_in(random, 3) ? rintf(exponent) : exponent;
}

/* Infinite for a wrong NaN, infinity or sign. */
static double ulps_off(double exact, float found) {
  if (isnan(exact) || isnan(found)) return isnan(exact) && isnan(found) ? 0 : INFINITY;
  if (!signbit(exact) != !signbit(found)) return INFINITY;
  if (isinf((float)exact) || isinf(found)) return (float)exact == found ? 0 : INFINITY;
  if (exact == 0 && found == 0) return 0;
  return fabs(exact - found) / ldexp(1, ilogb(fmax(fabs(exact), FLT_MIN)) - FRACTION_BITS);
}

static kiln_session *compile(const promise *function, const char *target) {
  kiln_arena arena = {0};
  const char *text =
      kiln_format(&arena, "%%x = input f32[n]; %%y = input f32[n]; %%z = %s %s; return %%z",
                  function->op, function->binary != NULL ? "%x, %y" : "%x");
  kiln_session_options options = {
      sizeof options,
      .flags = kiln_format(&arena, "--enable_lazy_compilation=false --target_cpu=%s", target)};
  kiln_session *session;
  expect_success(kiln_session_create_from_bytes(text, strlen(text), &options, &session));
  kiln_arena_release(&arena);
  return session;
}

/* Gives the greatest error. */
static double sweep(const promise *function, kiln_session *session, uint64_t seed) {
  static float x[POINT_COUNT];
  static float y[POINT_COUNT];
  random_source random = {seed};
  for (int i = 0; i < POINT_COUNT; i++) {
    x[i] = point_at(&random, i);
    y[i] = function->binary != NULL ? exponent_for(&random, x[i]) : 0;
  }
  const int64_t shape[] = {POINT_COUNT};
  kiln_array inputs[] = {{"x", KILN_F32, 1, shape, x}, {"y", KILN_F32, 1, shape, y}};
  kiln_array *output;
  expect_success(kiln_session_run(session, NULL, inputs, KILN_COUNT_OF(inputs), &output));
  const float *found = output->data;
  double worst = 0;
  for (int i = 0; i < POINT_COUNT; i++) {
    double exact = function->binary != NULL ? function->binary(x[i], y[i]) : function->unary(x[i]);
    if (function->may_flush && found[i] == 0 && fabs(exact) < FLT_MIN) continue;
    double ulps = ulps_off(exact, found[i]);
    worst = fmax(worst, ulps);
    if (ulps <= function->most_ulps) continue;
    fail_msg("%s of %a (and %a) is %a, which is %g ULPs from %a", function->op, x[i], y[i],
             found[i], ulps, exact);
  }
  kiln_array_destroy(output);
  return worst;
}

static void functions_keep_within_their_bounds(void **state) {
  static const char *const targets[] = {"avx2", "avx512", "generic"};
  seed_range seeds = chosen_seeds(1);
  for (int i = 0; i < KILN_COUNT_OF(promises); i++) {
    double worst = 0;
    for (int target = 0; target < KILN_COUNT_OF(targets); target++) {
      kiln_session *session = compile(&promises[i], targets[target]);
      for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        worst = fmax(worst, sweep(&promises[i], session, seed * KILN_COUNT_OF(targets) + target));
      }
      kiln_session_destroy(session);
    }
    print_message("%s: at most %.2f ULPs\n", promises[i].op, worst);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(functions_keep_within_their_bounds)};
  return RUN_TESTS(tests);
}
