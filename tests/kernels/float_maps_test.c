/* The vectorized maths functions of op-by-op execution, against the C library's in f64. */
#include "kernels/float_maps.h"

#include <math.h>
#include <string.h>

#include "tests/support/test.h"

static double logistic(double x) {
  return 1 / (1 + exp(-x));
}

static void expect_close(float x, float found, double exact) {
  float rounded = (float)exact;
  if (isnan(exact)) {
    assert_true(isnan(found));
  } else if (found != rounded || !signbit(found) != !signbit(rounded)) {
    double ulps = fabs(found - exact) / fabs((double)found - rounded);
    if (!(ulps <= 0.51)) fail_msg("%a gives %a, and should give %a", x, found, exact);
  }
}

static void expect_function(kiln_op op, double (*function)(double x)) {
  enum { COUNT = 999, BITS_APART = 4099 };
  kiln_float_map *map = kiln_find_float_map(op, KILN_F32);
  float operands[COUNT] = {0, -0.0F, INFINITY, -INFINITY, NAN};
  for (uint64_t bits = 0; bits <= UINT32_MAX;) {
    float results[COUNT];
    map(COUNT, (const void *[]){operands}, results);
    for (int i = 0; i < COUNT; i++, bits += BITS_APART) {
      expect_close(operands[i], results[i], function(operands[i]));
      memcpy(&operands[i], &(uint32_t){(uint32_t)bits}, sizeof(float));
    }
  }
}

static void functions_are_within_their_bound(void **state) {
  expect_function(KILN_OP_EXP, exp);
  expect_function(KILN_OP_LOGISTIC, logistic);
  expect_function(KILN_OP_TANH, tanh);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(functions_are_within_their_bound)};
  return RUN_TESTS(tests);
}
