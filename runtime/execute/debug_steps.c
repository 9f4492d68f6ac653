/* The steps that the debugging flags add around clusters. */
#include <inttypes.h>
#include <math.h>

#include "runtime/execute/execute.h"

static kiln_status *in_cluster(kiln_status *status, const kiln_step *step) {
  kiln_origins origins = step->origins;
  if (origins.count == 0) return kiln_error_in(status, "%s", step->subject);
  return kiln_error_in(status, "%s (from %s \"%s\")", step->subject, origins.items[0]->op,
                       origins.items[0]->name);
}

kiln_status *kiln_step_check_numerics(kiln_run *run, const kiln_step *step) {
  const kiln_tensor *tensor = kiln_step_operands(run, step);
  int64_t count = kiln_tensor_count(tensor);
  for (int64_t i = 0; i < count; i++) {
    double element = kiln_tensor_element(tensor, i).real;
    if (isfinite(element)) continue;
    return in_cluster(kiln_error(KILN_INVALID_ARGUMENT, "element %" PRId64 " is %g", i, element),
                      step);
  }
  return NULL;
}

/* Compiled code reorders sums and has maths functions of its own, so floats may differ by this much
   of the element plus a tenth as much of the tensor's largest. */
static double tolerance_of(kiln_dtype dtype) {
  if (dtype == KILN_F64) return 1e-9;
  if (dtype == KILN_F32) return 1e-3;
  return dtype == KILN_F16 ? 3e-2 : 2e-1;
}

static double largest_finite(const kiln_tensor *tensor) {
  double largest = 0;
  int64_t count = kiln_tensor_count(tensor);
  for (int64_t i = 0; i < count; i++) {
    double magnitude = fabs(kiln_tensor_element(tensor, i).real);
    if (isfinite(magnitude) && magnitude > largest) largest = magnitude;
  }
  return largest;
}

static kiln_status *compare_floats(const kiln_tensor *compiled, const kiln_tensor *expected) {
  double tolerance = tolerance_of(expected->dtype);
  double floor = largest_finite(expected) / 10;
  int64_t count = kiln_tensor_count(expected);
  for (int64_t i = 0; i < count; i++) {
    double got = kiln_tensor_element(compiled, i).real;
    double wanted = kiln_tensor_element(expected, i).real;
    if (got == wanted || (isnan(got) && isnan(wanted))) continue;
    if (isfinite(wanted) && fabs(got - wanted) <= tolerance * (fabs(wanted) + floor)) continue;
    return kiln_error(KILN_INTERNAL, "element %" PRId64 " is %.9g compiled and %.9g op by op", i,
                      got, wanted);
  }
  return NULL;
}

static kiln_status *compare_integers(const kiln_tensor *compiled, const kiln_tensor *expected) {
  int64_t count = kiln_tensor_bytes(expected) == 0 ? 0 : kiln_tensor_count(expected);
  for (int64_t i = 0; i < count; i++) {
    int64_t got = kiln_tensor_element(compiled, i).integer;
    int64_t wanted = kiln_tensor_element(expected, i).integer;
    if (got == wanted) continue;
    return kiln_error(KILN_INTERNAL,
                      "element %" PRId64 " is %" PRId64 " compiled and %" PRId64 " op by op", i,
                      got, wanted);
  }
  return NULL;
}

kiln_status *kiln_step_verify(kiln_run *run, const kiln_step *step) {
  const kiln_tensor *compiled = kiln_step_operands(run, step);
  const kiln_tensor *expected = compiled + 1;
  bool is_float = kiln_dtype_is(expected->dtype, KILN_KIND_FLOAT);
  return in_cluster((is_float ? compare_floats : compare_integers)(compiled, expected), step);
}
