/* What is fused, and what is not. The differential tests check what kernels compute. */
#include "codegen/codegen.h"
#include "ops/code/machine_code.h"
#include "tests/support/lowering.h"

static void expect_compiles(const kiln_loop_kernel *kernel) {
  kiln_buffer *object;
  expect_success(kiln_codegen_compile(kiln_target_of_host(), kernel, KILN_MACHINE_CODE, &object));
  kiln_loaded_code code;
  expect_success(kiln_load_code(object->data, object->bytes, &code));
  assert_non_null(code.entry);
  kiln_unload_code(&code);
  kiln_buffer_release(object);
}

static const kiln_schedule *expect_schedule(const char *text, const char *expected) {
  const kiln_schedule *schedule = lower_for("avx2", text);
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      expect_compiles(pipeline->calls.items[j].kernel);
    }
  }
  assert_string_equal(summarize(schedule), expected);
  return schedule;
}

static const char *kernel_text(const kiln_schedule *schedule, int pipeline) {
  return kiln_loop_kernel_text(schedule->pipelines.items[pipeline].calls.items[0].kernel);
}

static int count_buffers(const kiln_schedule *schedule, kiln_storage_kind kind) {
  int count = 0;
  for (int i = 0; i < schedule->buffers.count; i++) {
    count += schedule->buffers.items[i].kind == kind;
  }
  return count;
}

static void elementwise_ops_and_views_are_one_vector_loop(void **state) {
  const kiln_schedule *schedule = expect_schedule(
      "%x = input f32[n,4,32]; %b = input f32[1,1,32]; %t = transpose %x axes=[1,0,2];"
      "%s = add %t, %b; %e = tanh %s; %y = mul %e, %s; return %y",
      "map");
  assert_non_null(strstr(kernel_text(schedule, 0), "f32x32 = load"));
  assert_null(strstr(kernel_text(schedule, 0), "call"));
}

static void work_under_a_broadcast_is_done_once(void **state) {
  expect_schedule(
      "%x = input f32[64,64]; %b = input f32[1,64]; %e = exp %b; %y = add %x, %e; return %y",
      "map map");
}

static void a_value_read_at_two_indices_is_stored(void **state) {
  expect_schedule(
      "%x = input f32[64,64]; %e = exp %x; %t = transpose %e axes=[1,0]; %y = add %e, %t;"
      "return %y",
      "map map");
}

static void softmax_along_rows_is_one_pass(void **state) {
  const kiln_schedule *schedule = expect_schedule(
      "%x = input f32[n,100]; %m = reduce %x combiner=max axes=[1]; %d = sub %x, %m; %e = exp %d;"
      "%s = reduce %e combiner=add axes=[1]; %y = div %e, %s; return %y",
      "reduce+map+reduce+map");
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_STRIP), 3);
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_TEMPORARY), 0);
}

static void a_reduction_across_rows_ends_a_pipeline(void **state) {
  expect_schedule(
      "%x = input f32[n,100]; %m = reduce %x combiner=max axes=[0]; %y = sub %x, %m; return %y",
      "reduce map");
}

static void rows_read_in_reverse_end_a_pipeline(void **state) {
  expect_schedule(
      "%x = input f32[50,100]; %m = reduce %x combiner=max axes=[1];"
      "%r = slice %m offsets=[49,0] strides=[-1,1] shape=[50,1]; %y = sub %x, %r; return %y",
      "reduce map");
}

static void a_pipeline_keeps_no_symbolic_length_on_one_thread(void **state) {
  expect_schedule(
      "%x = input f32[b,t,4]; %m = reduce %x combiner=max axes=[1,2]; %y = sub %x, %m; return %y",
      "reduce map");
  expect_schedule(
      "%x = input f32[b,9,4]; %m = reduce %x combiner=max axes=[1,2]; %y = sub %x, %m; return %y",
      "reduce+map");
}

static void a_dot_takes_its_epilogue(void **state) {
  const kiln_schedule *schedule = expect_schedule(
      "%x = input f32[n,512]; %w = constant f32[512,500]{1}; %b = input f32[1,500];"
      "%d = dot %x, %w dtype=f32; %s = add %d, %b; %y = erf %s; return %y",
      "contract");
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_WEIGHTS), 1);
  assert_non_null(strstr(kernel_text(schedule, 0), "prefetch"));
}

static void a_dequantized_value_is_computed_again_and_not_stored(void **state) {
  const char *users = "%a = reduce %v axes=[0] combiner=add; %b = tanh %v; return %a, %b";
  const char *start = "%q = input u8[n,64]; %c = cast %q dtype=f32; %k = constant f32[]{2};";
  kiln_arena *arena = &empty_module()->arena;
  const kiln_schedule *schedule =
      expect_schedule(kiln_format(arena, "%s %%v = mul %%c, %%k; %s", start, users), "reduce map");
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_TEMPORARY), 0);
  expect_schedule(kiln_format(arena, "%s %%v = exp %%c; %s", start, users), "map reduce map");
}

static void a_product_is_narrowed_before_it_is_stored(void **state) {
  static const char *const types[][2] = {{"u8", "u8"}, {"f32", "i32"}};
  for (int i = 0; i < KILN_COUNT_OF(types); i++) {
    const kiln_schedule *schedule = expect_schedule(
        kiln_format(
            &empty_module()->arena,
            "%%x = input u8[n,32]; %%w = constant i8[32,32]{1}; %%d = dot %%x, %%w dtype=i32;"
            "%%c = cast %%d dtype=%s; %%y = transpose %%c axes=[1,0]; return %%y",
            types[i][0]),
        "contract map");
    for (int j = 0; j < schedule->buffers.count; j++) {
      const kiln_storage *storage = &schedule->buffers.items[j];
      if (storage->kind != KILN_STORAGE_TEMPORARY) continue;
      assert_string_equal(kiln_dtype_name(storage->type.dtype), types[i][1]);
    }
  }
}

static void a_whole_image_is_pooled_row_by_row(void **state) {
  const char *format = "%%x = input f32[%s]; %%y = reduce %%x axes=[1,2] combiner=add; return %%y";
  kiln_arena *arena = &empty_module()->arena;
  expect_schedule(kiln_format(arena, format, "1,28,28,64"), "reduce reduce");
  expect_schedule(kiln_format(arena, format, "16,28,28,64"), "reduce");
  expect_schedule(kiln_format(arena, format, "1,7,7,64"), "reduce");
}

static void a_few_channels_are_padded_where_they_lie(void **state) {
  static const int channels_and_padded_axis[][2] = {{3, 1}, {8, 3}};
  for (int i = 0; i < KILN_COUNT_OF(channels_and_padded_axis); i++) {
    int channels = channels_and_padded_axis[i][0];
    const kiln_schedule *schedule = expect_schedule(
        kiln_format(
            &empty_module()->arena,
            "%%x = input f32[1,%d,20,20]; %%t = transpose %%x axes=[0,2,3,1];"
            "%%w = constant f32[3,3,%d,16]{1}; %%y = convolution %%t, %%w dtype=f32 groups=1 "
            "strides=[2,2] dilations=[1,1] offsets=[1,1] shape=[10,10]; return %%y",
            channels, channels),
        "map+contract");
    const kiln_shape *padded = &schedule->buffers.items[schedule->buffers.count - 1].type.shape;
    assert_true(kiln_size_is(padded->sizes[channels_and_padded_axis[i][1]], channels));
  }
}

static void layers_that_share_weights_share_their_panels(void **state) {
  const kiln_schedule *shared = expect_schedule(
      "%x = input f32[n,512]; %w = constant f32[512,512]{1}; %d = dot %x, %w dtype=f32;"
      "%y = dot %d, %w dtype=f32; return %y",
      "contract contract");
  assert_int_equal(count_buffers(shared, KILN_STORAGE_WEIGHTS), 1);
  const kiln_schedule *apart = expect_schedule(
      "%x = input f32[n,512]; %w = constant f32[512,512]{1}; %v = constant f32[512,512]{2};"
      "%d = dot %x, %w dtype=f32; %y = dot %d, %v dtype=f32; return %y",
      "contract contract");
  assert_int_equal(count_buffers(apart, KILN_STORAGE_WEIGHTS), 2);
}

static void a_transpose_is_no_epilogue(void **state) {
  expect_schedule(
      "%x = input f32[64,512]; %w = constant f32[512,500]{1}; %d = dot %x, %w dtype=f32;"
      "%y = transpose %d axes=[1,0]; return %y",
      "contract map");
}

/* Its heads are too narrow for the attention template. */
static void attention_keeps_its_scores_in_strips(void **state) {
  const kiln_schedule *schedule = expect_schedule(
      "%q = input f32[b,4,s,8]; %k = input f32[b,4,s,8]; %v = input f32[b,4,s,32];"
      "%t = transpose %k axes=[0,1,3,2]; %d = dot %q, %t dtype=f32;"
      "%m = reduce %d combiner=max axes=[3]; %c = sub %d, %m; %e = exp %c;"
      "%z = reduce %e combiner=add axes=[3]; %p = div %e, %z; %y = dot %p, %v dtype=f32; return %y",
      "pack pack contract+reduce+map+reduce+map+contract");
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_TEMPORARY), 2);
}

static void one_row_against_a_transposed_matrix_is_a_reduction(void **state) {
  expect_schedule(
      "%q = input f32[1,64]; %k = input f32[n,64]; %t = transpose %k axes=[1,0];"
      "%y = dot %q, %t dtype=f32; return %y",
      "reduce");
  expect_schedule(
      "%q = input f32[1,64]; %k = input f32[64,n]; %y = dot %q, %k dtype=f32; return %y",
      "contract");
}

static void only_a_padded_convolution_copies_its_input(void **state) {
  expect_schedule(
      "%x = input f32[1,59,59,8]; %w = constant f32[3,3,8,16]{1}; %y = convolution %x, %w "
      "dtype=f32 "
      "groups=1 strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[59,59]; return %y",
      "map contract");
  expect_schedule(
      "%x = input f32[1,59,59,8]; %w = constant f32[3,3,8,16]{1}; %y = convolution %x, %w "
      "dtype=f32 "
      "groups=1 strides=[1,1] dilations=[1,1] offsets=[0,0] shape=[57,57]; return %y",
      "contract");
  expect_schedule(
      "%x = input f32[1,59,59,8]; %w = constant f32[3,3,1,8]{1}; %y = convolution %x, %w dtype=f32 "
      "groups=8 strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[59,59]; return %y",
      "window");
}

static void winograd_takes_wide_convolutions_of_stride_one(void **state) {
  expect_schedule(
      "%x = input f32[1,28,28,64]; %w = constant f32[3,3,64,64]{0.1}; %c = convolution %x, %w "
      "dtype=f32 groups=1 strides=[1,1] dilations=[1,1] offsets=[1,1] shape=[28,28]; %y = neg %c;"
      "return %y",
      "reduce winograd contract winograd");
  expect_schedule(
      "%x = input f32[1,57,57,64]; %w = constant f32[3,3,64,64]{0.1}; %y = convolution %x, %w "
      "dtype=f32 groups=1 strides=[2,2] dilations=[1,1] offsets=[0,0] shape=[28,28]; return %y",
      "contract");
}

static void a_search_is_one_reduction(void **state) {
  expect_schedule("%x = input f32[n,100]; %y = arg_reduce %x combiner=max axis=1; return %y",
                  "reduce");
}

static void parts_of_a_concat_share_one_kernel(void **state) {
  const kiln_schedule *schedule = expect_schedule(
      "%a = input f32[8,20]; %b = input f32[8,20]; %i = input i64[n]; %g = gather %a, %i;"
      "%h = gather %b, %i; %y = concat %g, %h axis=1; return %y",
      "map map");
  assert_string_equal(kernel_text(schedule, 0), kernel_text(schedule, 1));
  assert_int_equal(count_buffers(schedule, KILN_STORAGE_TEMPORARY), 0);
}

static bool share_a_kernel(const char *first, const char *second) {
  const char *model =
      kiln_format(&empty_module()->arena,
                  "%%a = input f32[n,64]; %%b = input f32[m,96]; %%two = constant f32[]{2.5};"
                  "%%three = constant f32[]{3.5}; %%y = %s; %%z = %s; return %%y, %%z",
                  first, second);
  const kiln_schedule *schedule = expect_schedule(model, "map map");
  return kernel_text(schedule, 0) == kernel_text(schedule, 1);
}

static void kernels_that_differ_in_numbers_alone_are_one(void **state) {
  assert_true(share_a_kernel("mul %a, %two", "mul %a, %three"));
  assert_true(share_a_kernel("mul %a, %two", "mul %b, %three"));
  assert_false(share_a_kernel("mul %a, %two", "add %a, %three"));
}

static void a_pipeline_of_maps_keeps_its_rows(void **state) {
  const char *nodes =
      "%%x = input f32[%d,4,n]; %%r = slice %%x offsets=[0,1,0] strides=[1,1,1] shape=[%d,1,n];"
      "%%e = exp %%r; %%y = neg %%e; return %%e, %%y";
  kiln_arena *arena = &empty_module()->arena;
  const kiln_schedule *many = expect_schedule(kiln_format(arena, nodes, 32, 32), "map+map");
  assert_true(kiln_size_is(many->pipelines.items[0].task_count, 32));
  const kiln_schedule *few = expect_schedule(kiln_format(arena, nodes, 2, 2), "map+map");
  assert_false(kiln_size_is_constant(few->pipelines.items[0].task_count, NULL));
}

static void a_concat_cut_between_vectors_needs_no_mask(void **state) {
  const kiln_schedule *schedule = expect_schedule(
      "%a = input f32[n,32]; %b = input f32[n,32]; %c = concat %a, %b axis=1; %y = neg %c;"
      "return %y",
      "map");
  assert_null(strstr(kernel_text(schedule, 0), "any"));
}

static void a_small_loop_is_one_kernel(void **state) {
  expect_schedule(
      "%p = input bool[]; %x = input f32[16]; %y = while %p, %x : f32[16] { %a = input f32[16];"
      "%b = tanh %a; %m = reduce %b combiner=max axes=[0]; %r = reshape %m shape=[];"
      "%l = constant f32[]{0.1}; %c = less %l, %r; return %c, %b }; return %y",
      "map map control");
}

static void independent_loops_run_side_by_side(void **state) {
  const char *loop =
      "f32[16] { %a = input f32[16]; %b = tanh %a; %c = constant bool[]{0}; return %c, %b }";
  const char *format =
      "%%p = input bool[]; %%x = input f32[16]; %%y = while %%p, %%x : %s; %%e = exp %s;"
      "%%z = while %%p, %%e : %s; %%r = add %%y, %%z; return %%r";
  kiln_arena *arena = &empty_module()->arena;
  expect_schedule(kiln_format(arena, format, loop, "%x", loop),
                  "map map map map control+control map");
  expect_schedule(kiln_format(arena, format, loop, "%y", loop),
                  "map map control map map control map");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(elementwise_ops_and_views_are_one_vector_loop),
      cmocka_unit_test(work_under_a_broadcast_is_done_once),
      cmocka_unit_test(a_value_read_at_two_indices_is_stored),
      cmocka_unit_test(softmax_along_rows_is_one_pass),
      cmocka_unit_test(a_reduction_across_rows_ends_a_pipeline),
      cmocka_unit_test(rows_read_in_reverse_end_a_pipeline),
      cmocka_unit_test(a_pipeline_keeps_no_symbolic_length_on_one_thread),
      cmocka_unit_test(a_dot_takes_its_epilogue),
      cmocka_unit_test(a_dequantized_value_is_computed_again_and_not_stored),
      cmocka_unit_test(a_product_is_narrowed_before_it_is_stored),
      cmocka_unit_test(a_whole_image_is_pooled_row_by_row),
      cmocka_unit_test(a_few_channels_are_padded_where_they_lie),
      cmocka_unit_test(layers_that_share_weights_share_their_panels),
      cmocka_unit_test(a_transpose_is_no_epilogue),
      cmocka_unit_test(attention_keeps_its_scores_in_strips),
      cmocka_unit_test(one_row_against_a_transposed_matrix_is_a_reduction),
      cmocka_unit_test(only_a_padded_convolution_copies_its_input),
      cmocka_unit_test(winograd_takes_wide_convolutions_of_stride_one),
      cmocka_unit_test(a_search_is_one_reduction),
      cmocka_unit_test(parts_of_a_concat_share_one_kernel),
      cmocka_unit_test(kernels_that_differ_in_numbers_alone_are_one),
      cmocka_unit_test(a_pipeline_of_maps_keeps_its_rows),
      cmocka_unit_test(a_concat_cut_between_vectors_needs_no_mask),
      cmocka_unit_test(a_small_loop_is_one_kernel),
      cmocka_unit_test(independent_loops_run_side_by_side),
  };
  return RUN_TESTS(tests);
}
