#include "hosts/cli/tuner/same_results.h"

#include <math.h>

#include "hosts/cli/arrays/array.h"

static const double TOLERANCE = 1e-3;

static bool floats_agree(const kiln_array *expected, const kiln_array *found, size_t count) {
  double magnitude = 0;
  for (size_t i = 0; i < count; i++) {
    double value = read_element(expected, i);
    if (isfinite(value)) magnitude = fmax(magnitude, fabs(value));
  }
  for (size_t i = 0; i < count; i++) {
    double error = distance_between(read_element(expected, i), read_element(found, i));
    if (error > TOLERANCE * magnitude) return false;
  }
  return true;
}

bool arrays_agree(const kiln_array *expected, const kiln_array *found) {
  if (!types_agree(expected, found)) return false;
  size_t count = count_elements(expected);
  if (is_float(expected->dtype)) return floats_agree(expected, found, count);
  return count_differing(expected, found) == 0;
}
