/* The compiled maths functions against libm's wider ones. docs/numerics.md states these bounds. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

enum {
  POINT_COUNT = 1 << 18,
  /* One lane with a rare value sends its whole vector to the C library. */
  WIDEST_VECTOR = 64,
};

typedef struct format {
  const char *name;
  int fraction_bits;
  int binades; /* Of both signs, with the denormals and the NaNs. */
  double least_normal;
} format;

static const format f32 = {"f32", FLT_MANT_DIG - 1, 4 * FLT_MAX_EXP, FLT_MIN};
static const format f64 = {"f64", DBL_MANT_DIG - 1, 4 * DBL_MAX_EXP, DBL_MIN};

static double logistic(double x) {
  return 1 / (1 + exp(-x));
}

static long double wide_logistic(long double x) {
  return 1 / (1 + expl(-x));
}

/* Whole numbers, and numbers that spread the power over the range of f32. */
static double exponent_for(random_source *random, double base) {
  if (random_one_in(random, 4)) return (double)random_between(random, -8, 8) / 2;
  double exponent = random_real(random, -160, 140) / log2(fabs(base));
  return random_one_in(random, 3) ? rint(exponent) : exponent;
}

/* Mostly angles that are far from both axes. */
static double run_for(random_source *random, double rise) {
  int scale = random_one_in(random, 4) ? (int)random_between(random, -160, 160) : 0;
  return rise * ldexp(random_real(random, -3, 3), scale);
}

/* Quotients that are whole or nearly so. A few are beyond what the vector form takes. */
static double divisor_for(random_source *random, double dividend) {
  double quotient = exp2(random_real(random, -2, random_one_in(random, 16) ? 34 : 29));
  if (random_one_in(random, 2)) quotient = ceil(quotient);
  return dividend / (random_one_in(random, 2) ? quotient : -quotient);
}

typedef struct promise {
  const char *op;
  double most_ulps;
  double (*unary)(double x);
  double (*binary)(double x, double y);
  double (*partner_for)(random_source *random, double x);
  long double (*wide)(long double x); /* For a function of f64. */
  bool may_flush;                     /* A denormal operand or result may count as 0. */
  bool keeps_exact;                   /* A result that needs no rounding has no error. */
} promise;

static const promise promises[] = {
    {"exp", 1, exp, .may_flush = true},
    {"log", 1.5, log},
    {"expm1", 2, expm1},
    {"log1p", 2, log1p},
    {"tanh", 7, tanh, .may_flush = true},
    {"erf", 7, erf, .may_flush = true},
    {"erfc", 8, erfc, .may_flush = true},
    {"logistic", 3, logistic, .may_flush = true},
    {"sin", 3, sin},
    {"cos", 3, cos},
    {"tan", 4, tan},
    {"asin", 3, asin},
    {"acos", 2, acos},
    {"atan", 2.5, atan},
    {"sinh", 3, sinh},
    {"cosh", 2.5, cosh},
    {"asinh", 3, asinh},
    {"acosh", 3, acosh},
    {"atanh", 3, atanh},
    {"sqrt", 0.5, sqrt},
    {"pow", 1, .binary = pow, exponent_for, .keeps_exact = true},
    {"atan2", 3, .binary = atan2, run_for},
    {"rem", 0, .binary = fmod, divisor_for},
    {"exp", 1, .wide = expl, .may_flush = true},
    {"log", 1.5, .wide = logl},
    {"expm1", 2, .wide = expm1l},
    {"log1p", 2, .wide = log1pl},
    {"tanh", 3, .wide = tanhl},
    {"logistic", 3, .wide = wide_logistic, .may_flush = true},
};

static const format *format_of(const promise *function) {
  return function->wide != NULL ? &f64 : &f32;
}

static double rounded_to(const format *type, long double value) {
  return type == &f32 ? (float)value : (double)value;
}

static double number_from_bits(const format *type, uint64_t bits) {
  union {
    uint32_t bits;
    float number;
  } narrow = {(uint32_t)bits};
  union {
    uint64_t bits;
    double number;
  } wide = {bits};
  double number = type == &f32 ? narrow.number : wide.number;
  return isnan(number) ? NAN : number;
}

/* A binade starts with a power of two, a zero or an infinity, and ends just below the next. Many
   functions are delicate around 1, so some points crowd towards those ends. */
static double point_at(random_source *random, const format *type, int position) {
  const uint64_t last_fraction = (UINT64_C(1) << type->fraction_bits) - 1;
  int points_in_a_binade = POINT_COUNT / type->binades;
  int place = position % points_in_a_binade;
  uint64_t fraction = place < 2 ? 0 : random_bits(random) & last_fraction;
  if (random_one_in(random, 8)) fraction >>= random_between(random, 0, type->fraction_bits);
  if (place % 2 == 1) fraction = last_fraction - fraction;
  uint64_t binade = position / points_in_a_binade;
  return number_from_bits(type, binade << type->fraction_bits | fraction);
}

/* Infinite for a wrong NaN, infinity or sign. */
static double ulps_off(const format *type, long double exact, double found) {
  if (isnan(exact) || isnan(found)) return isnan(exact) && isnan(found) ? 0 : INFINITY;
  if (!signbit(exact) != !signbit(found)) return INFINITY;
  double rounded = rounded_to(type, exact);
  if (isinf(rounded) || isinf(found)) return rounded == found ? 0 : INFINITY;
  int exponent = ilogbl(fmaxl(fabsl(exact), type->least_normal));
  return (double)ldexpl(fabsl(exact - found), type->fraction_bits - exponent);
}

/* Gives the error. */
static double check_point(const promise *function, double x, double y, double found) {
  const format *type = format_of(function);
  long double exact = function->wide != NULL     ? function->wide(x)
                      : function->binary != NULL ? function->binary(x, y)
                                                 : function->unary(x);
  bool meets_denormal = fabsl(exact) < type->least_normal ||
                        (fabs(x) < type->least_normal && fabsl(exact) < 2 * type->least_normal);
  if (function->may_flush && meets_denormal && found == 0 && !signbit(found) == !signbit(exact))
    return 0;
  double ulps = ulps_off(type, exact, found);
  bool must_be_exact = function->keeps_exact && rounded_to(type, exact) == exact;
  if (ulps > (must_be_exact ? 0 : function->most_ulps)) {
    fail_msg("%s %s of %a (and %a) is %a, which is %g ULPs from %La", type->name, function->op, x,
             y, found, ulps, exact);
  }
  return ulps;
}

/* Its inputs and output are f64, whatever the function's type. */
static kiln_session *compile(const promise *function, const char *target) {
  kiln_arena arena = {0};
  const char *type = format_of(function)->name;
  const char *text =
      kiln_format(&arena,
                  "%%x = input f64[n]; %%y = input f64[n];"
                  "%%a = cast %%x dtype=%s; %%b = cast %%y dtype=%s;"
                  "%%c = %s %s; %%z = cast %%c dtype=f64; return %%z",
                  type, type, function->op, function->binary != NULL ? "%a, %b" : "%a");
  kiln_session_options options = {
      sizeof options,
      .flags = kiln_format(&arena, "--enable_lazy_compilation=false --target_cpu=%s", target)};
  kiln_session *session;
  expect_success(kiln_session_create_from_bytes(text, strlen(text), &options, &session));
  kiln_arena_release(&arena);
  return session;
}

typedef struct points {
  int64_t count;
  double x[POINT_COUNT];
  double y[POINT_COUNT];
} points;

/* Gives the greatest error. */
static double check_points(const promise *function, kiln_session *session, points *tried) {
  const format *type = format_of(function);
  kiln_array inputs[] = {{"x", KILN_F64, 1, &tried->count, tried->x},
                         {"y", KILN_F64, 1, &tried->count, tried->y}};
  kiln_array *output;
  expect_success(kiln_session_run(session, NULL, inputs, KILN_COUNT_OF(inputs), &output));
  const double *found = output->data;
  double worst = 0;
  for (int i = 0; i < tried->count; i++) {
    worst = fmax(worst, check_point(function, rounded_to(type, tried->x[i]),
                                    rounded_to(type, tried->y[i]), found[i]));
  }
  kiln_array_destroy(output);
  return worst;
}

static double sweep(const promise *function, kiln_session *session, uint64_t seed) {
  static points tried;
  const format *type = format_of(function);
  random_source random = {seed};
  tried.count = POINT_COUNT;
  for (int i = 0; i < POINT_COUNT; i++) {
    tried.x[i] = point_at(&random, type, i);
    tried.y[i] = function->binary != NULL ? function->partner_for(&random, tried.x[i]) : 0;
  }
  return check_points(function, session, &tried);
}

/* Most binades are dull. These points lie where the functions bend, and where they overflow. */
static double sweep_middle(const promise *function, kiln_session *session, uint64_t seed) {
  static points tried;
  random_source random = {seed};
  tried.count = POINT_COUNT / 4;
  for (int i = 0; i < tried.count; i++) {
    tried.x[i] = ldexp(random_real(&random, -1, 1), (int)random_between(&random, 0, 10));
    tried.y[i] = function->binary != NULL ? function->partner_for(&random, tried.x[i]) : 0;
  }
  return check_points(function, session, &tried);
}

/* Each special value, or each pair of them, fills whole vectors. */
static double try_specials(const promise *function, kiln_session *session) {
  static const double specials[] = {
      0,  FLT_TRUE_MIN, FLT_MIN,      0.5,        1,      1.5,     2,        3,
      10, 128,          0x1p23 - 0.5, 0x1p24 - 1, 0x1p24, FLT_MAX, INFINITY, NAN};
  static points tried;
  const int value_count = 2 * KILN_COUNT_OF(specials);
  int case_count = function->binary != NULL ? value_count * value_count : value_count;
  tried.count = (int64_t)case_count * WIDEST_VECTOR;
  for (int i = 0; i < tried.count; i++) {
    int left = i / WIDEST_VECTOR % value_count;
    int right = i / WIDEST_VECTOR / value_count;
    tried.x[i] = copysign(specials[left / 2], left % 2 == 0 ? 1 : -1);
    tried.y[i] = copysign(specials[right / 2], right % 2 == 0 ? 1 : -1);
  }
  return check_points(function, session, &tried);
}

static void functions_keep_within_their_bounds(void **state) {
  static const char *const targets[] = {"avx2", "avx512", "generic", "host"};
  seed_range seeds = chosen_seeds(1);
  for (int i = 0; i < KILN_COUNT_OF(promises); i++) {
    const promise *function = &promises[i];
    double worst = 0;
    for (int target = 0; target < KILN_COUNT_OF(targets); target++) {
      kiln_session *session = compile(function, targets[target]);
      worst = fmax(worst, try_specials(function, session));
      for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t own_seed = seed * KILN_COUNT_OF(targets) + target;
        worst = fmax(worst, sweep(function, session, own_seed));
        worst = fmax(worst, sweep_middle(function, session, own_seed));
      }
      kiln_session_destroy(session);
    }
    print_message("%s %s: at most %.2f ULPs\n", format_of(function)->name, function->op, worst);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(functions_keep_within_their_bounds)};
  return RUN_TESTS(tests);
}
