/* Transposes in registers, against op-by-op execution. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/lowering.h"

#define TEXT(...) kiln_format(&empty_module()->arena, __VA_ARGS__)

static bool has_sheets(const char *model) {
  const kiln_kernel_call *first = &lower_for("avx2", model)->pipelines.items[0].calls.items[0];
  const char *text = kiln_loop_kernel_text(first->kernel);
  return strstr(text, "x64 = join") != NULL && strstr(text, "shuffle") != NULL;
}

static double position(int64_t row, int64_t column) {
  return (double)((7 * row + column) % 101);
}

static const char *transpose(const char *type) {
  return TEXT("%%x = input %s; %%y = transpose %%x axes=[0,2,1]; return %%y", type);
}

static void only_a_transpose_with_room_takes_sheets(void **state) {
  assert_true(has_sheets(transpose("f32[1,40,64]")));
  assert_true(has_sheets(transpose("f32[b,m,n]")));
  assert_false(has_sheets(transpose("f32[1,7,64]")));
  assert_false(has_sheets("%x = input f32[9,40,64]; %y = transpose %x axes=[1,0,2]; return %y"));
}

static void sheets_cover_any_shape(void **state) {
  static const int64_t shapes[][3] = {{1, 8, 8},  {3, 9, 71}, {2, 5, 100},   {2, 100, 5},
                                      {0, 9, 20}, {2, 9, 0},  {5, 203, 197}, {1, 1, 1}};
  for (int i = 0; i < KILN_COUNT_OF(shapes); i++) {
    const int64_t *shape = shapes[i];
    kiln_array input = make_input(KILN_F32, 3, shape, position);
    expect_agreement(transpose("f32[b,m,n]"), &input, 1);
    expect_agreement(transpose(TEXT("f32[%d,%d,%d]", (int)shape[0], (int)shape[1], (int)shape[2])),
                     &input, 1);
  }
}

static void sheets_hold_any_type(void **state) {
  static const kiln_dtype dtypes[] = {KILN_BOOL, KILN_U8, KILN_F16, KILN_BF16, KILN_I64, KILN_F64};
  for (int i = 0; i < KILN_COUNT_OF(dtypes); i++) {
    kiln_array input = make_input(dtypes[i], 3, (int64_t[]){2, 19, 70}, position);
    expect_agreement(transpose(TEXT("%s[2,19,70]", kiln_dtype_name(dtypes[i]))), &input, 1);
  }
}

static void other_operands_are_read_by_rows(void **state) {
  const char *model =
      "%x = input f32[21,70]; %r = input f32[70,1]; %c = input f32[1,21]; %m = input f32[70,21];"
      "%t = transpose %x axes=[1,0]; %a = add %t, %r; %b = mul %a, %c; %y = sub %b, %m; return %y";
  assert_true(has_sheets(model));
  kiln_array inputs[] = {
      make_matrix(KILN_F32, 21, 70, position), make_matrix(KILN_F32, 70, 1, small_number),
      make_matrix(KILN_F32, 1, 21, small_number), make_matrix(KILN_F32, 70, 21, small_number)};
  expect_agreement(model, inputs, KILN_COUNT_OF(inputs));
}

/* The column fills one page, between two that cannot be read. */
static void rows_of_padding_are_not_read(void **state) {
  int64_t page = sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_int_equal(mprotect(pages + page, page, PROT_READ), 0);
  int rows = (int)(page / (int64_t)sizeof(float));
  const char *model = TEXT(
      "%%x = input f32[64,%2$d]; %%d = input f32[%1$d,64]; %%c = input f32[%1$d,1];"
      "%%s = add %%d, %%c; %%z = constant f32[]{0}; %%p = pad %%s, %%z offsets=[3,0] "
      "shape=[%2$d,64];"
      "%%t = transpose %%x axes=[1,0]; %%y = add %%t, %%p; return %%y",
      rows, rows + 8);
  kiln_array inputs[] = {make_matrix(KILN_F32, 64, rows + 8, position),
                         make_matrix(KILN_F32, rows, 64, position),
                         make_matrix(KILN_F32, rows, 1, position)};
  inputs[2].data = pages + page;
  expect_agreement(model, inputs, KILN_COUNT_OF(inputs));
  munmap(pages, 3 * page);
}

static void a_transposed_right_operand_is_packed_in_sheets(void **state) {
  const char *model =
      "%x = input f32[m,70]; %w = input f32[n,70]; %t = transpose %w axes=[1,0];"
      "%y = dot %x, %t dtype=f32; return %y";
  assert_true(has_sheets(model));
  static const int64_t column_counts[] = {1, 16, 49};
  for (int i = 0; i < KILN_COUNT_OF(column_counts); i++) {
    kiln_array inputs[] = {make_matrix(KILN_F32, 13, 70, small_number),
                           make_matrix(KILN_F32, column_counts[i], 70, small_number)};
    expect_agreement(model, inputs, KILN_COUNT_OF(inputs));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_a_transpose_with_room_takes_sheets),
      cmocka_unit_test(sheets_cover_any_shape),
      cmocka_unit_test(sheets_hold_any_type),
      cmocka_unit_test(other_operands_are_read_by_rows),
      cmocka_unit_test(rows_of_padding_are_not_read),
      cmocka_unit_test(a_transposed_right_operand_is_packed_in_sheets),
  };
  return RUN_TESTS(tests);
}
