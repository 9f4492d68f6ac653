#include "base/tensor/tensor.h"

#include <math.h>

#include "tests/support/test.h"

static kiln_scalar stored(kiln_dtype dtype, double number) {
  uint64_t element = 0;
  kiln_scalar_store(dtype, kiln_scalar_of(dtype, number), &element);
  return kiln_scalar_load(dtype, &element);
}

static void floats_round_to_even_and_integers_wrap(void **state) {
  assert_true(stored(KILN_F16, 2049).real == 2048 && stored(KILN_F16, 2051).real == 2052);
  assert_true(stored(KILN_F16, 65520).real == INFINITY);
  assert_true(stored(KILN_BF16, 257).real == 256 && stored(KILN_BF16, 259).real == 260);
  assert_true(isnan(stored(KILN_BF16, NAN).real) && signbit(stored(KILN_BF16, -0.0).real));
  assert_int_equal(stored(KILN_I8, 200).integer, -56);
  assert_int_equal(stored(KILN_U16, -1).integer, 65535);
  assert_int_equal(stored(KILN_BOOL, 256).integer, 1);
  assert_int_equal(kiln_scalar_lowest(KILN_I64).integer, INT64_MIN);
  assert_int_equal(kiln_scalar_highest(KILN_U32).integer, UINT32_MAX);
}

static void impossible_shapes_are_refused(void **state) {
  kiln_tensor tensor;
  expect_error(kiln_tensor_describe(KILN_F32, 1, (int64_t[]){-1}, &tensor), "negative size");
  expect_error(kiln_tensor_describe(KILN_F32, KILN_MAX_RANK + 1, NULL, &tensor), "rank 13");
  expect_error(kiln_tensor_describe(KILN_U8, 2, (int64_t[]){INT64_MAX, 4}, &tensor), "the limit");
}

static void a_dense_copy_follows_any_strides(void **state) {
  int16_t elements[] = {0, 1, 2, 3, 4, 5};
  const int16_t expected[] = {2, 5, 2, 5, 1, 4, 1, 4, 0, 3, 0, 3};
  kiln_tensor view = {KILN_I16, 3, {3, 2, 2}, {-1, 0, 3}, &elements[2]};
  kiln_tensor dense;
  assert_false(kiln_tensor_is_dense(&view));
  expect_success(kiln_tensor_make_dense(&view, &dense));
  assert_memory_equal(dense.data, expected, sizeof expected);
  assert_int_equal(kiln_tensor_element(&view, 5).integer, 4);
  kiln_buffer_release(dense.buffer);
}

static void unaligned_data_is_not_dense(void **state) {
  int32_t elements[3] = {0};
  kiln_tensor tensor = {KILN_I32, 1, {2}, {1}, elements};
  assert_true(kiln_tensor_is_dense(&tensor));
  tensor.data = (char *)elements + 1;
  assert_false(kiln_tensor_is_dense(&tensor));
}

static void uniformity_goes_by_bits(void **state) {
  float zeros[] = {0, 0, -0.0F};
  assert_true(kiln_tensor_is_uniform(&(kiln_tensor){KILN_F32, 1, {2}, {1}, zeros}));
  assert_false(kiln_tensor_is_uniform(&(kiln_tensor){KILN_F32, 1, {3}, {1}, zeros}));
  assert_false(kiln_tensor_is_uniform(&(kiln_tensor){KILN_F32, 1, {0}, {0}, zeros}));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(floats_round_to_even_and_integers_wrap),
      cmocka_unit_test(impossible_shapes_are_refused),
      cmocka_unit_test(a_dense_copy_follows_any_strides),
      cmocka_unit_test(unaligned_data_is_not_dense),
      cmocka_unit_test(uniformity_goes_by_bits),
  };
  return RUN_TESTS(tests);
}
