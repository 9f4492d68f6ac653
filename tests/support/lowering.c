#include "tests/support/lowering.h"

#include <inttypes.h>
#include <math.h>

#include "tests/support/passes.h"
#include "tests/support/random.h"
#include "tests/support/session.h"

double small_number(int64_t row, int64_t column) {
  enum { GREATEST = 8 };
  static random_source source;
  return (double)random_between(&source, -GREATEST, GREATEST);
}

double small_tenths(int64_t row, int64_t column) {
  return small_number(row, column) / 10;
}

kiln_array make_input(kiln_dtype dtype, int rank, const int64_t *shape, pattern *element) {
  kiln_arena *arena = &empty_module()->arena;
  kiln_tensor tensor;
  expect_success(kiln_tensor_describe(dtype, rank, shape, &tensor));
  tensor.data = KILN_NEW_ARRAY(arena, double, kiln_tensor_count(&tensor) + 1);
  for (int64_t i = 0; i < kiln_tensor_count(&tensor); i++) {
    double value = element(i / shape[rank - 1], i % shape[rank - 1]);
    kiln_scalar_store(dtype, kiln_scalar_of(dtype, value), kiln_tensor_address(&tensor, i));
  }
  return (kiln_array){NULL, dtype, rank, kiln_arena_copy(arena, shape, rank, sizeof *shape),
                      tensor.data};
}

kiln_array make_matrix(kiln_dtype dtype, int64_t rows, int64_t columns, pattern *element) {
  return make_input(dtype, 2, (int64_t[]){rows, columns}, element);
}

const char *constant_text(const char *type, int64_t rows, int64_t columns, pattern *element) {
  kiln_text text = {&empty_module()->arena};
  kiln_text_print(&text, "constant %s{", type);
  for (int64_t i = 0; i < rows * columns; i++) {
    double value = element(i / columns, i % columns);
    kiln_text_print(&text, "%s%g", i == 0 ? "" : ",", type[0] == 'i' ? value + 0 : value);
  }
  kiln_text_print(&text, "}");
  return kiln_text_string(&text);
}

static kiln_array *run(const char *model, const char *flags, const kiln_array *inputs, int count) {
  kiln_session *session = open_session(model, flags);
  kiln_array *output;
  expect_success(kiln_session_run(session, NULL, inputs, count, &output));
  kiln_session_destroy(session);
  return output;
}

static void expect_same(const kiln_array *expected, const kiln_array *actual, const char *flags) {
  kiln_tensor tensor;
  expect_success(kiln_tensor_describe(expected->dtype, expected->rank, expected->shape, &tensor));
  size_t bytes = kiln_dtype_bytes(expected->dtype);
  for (int64_t i = 0; i < kiln_tensor_count(&tensor); i++) {
    kiln_scalar wanted = kiln_scalar_load(tensor.dtype, (const char *)expected->data + i * bytes);
    kiln_scalar found = kiln_scalar_load(tensor.dtype, (const char *)actual->data + i * bytes);
    bool is_same = !kiln_dtype_is(tensor.dtype, KILN_KIND_FLOAT)
                       ? wanted.integer == found.integer
                       : wanted.real == found.real || (isnan(wanted.real) && isnan(found.real));
    if (!is_same) fail_msg("with %s, element %" PRId64 " is wrong", flags, i);
  }
}

void expect_agreement(const char *model, const kiln_array *inputs, int count) {
  kiln_array *expected = run(model, "--auto_jit=-1", inputs, count);
  for (int i = 0; kiln_target_at(i) != NULL; i++) {
    static const int thread_counts[] = {16, 2, 4, 2, 1, 5};
    const char *flags =
        kiln_format(&empty_module()->arena, "--target_cpu=%s --threads=%d", kiln_target_at(i)->name,
                    thread_counts[i % KILN_COUNT_OF(thread_counts)]);
    kiln_array *actual = run(model, flags, inputs, count);
    expect_same(expected, actual, flags);
    kiln_array_destroy(actual);
  }
  kiln_array_destroy(expected);
}

const kiln_schedule *lower_entry(kiln_module *module, const kiln_target *target,
                                 const kiln_flags *flags) {
  kiln_lowering *lowering = kiln_lowering_start(&module->arena, module, target, flags);
  kiln_schedule *schedule = kiln_lower_to_stages(lowering, module->entries.items[0]);
  kiln_lower_to_kernels(lowering);
  kiln_complete_schedule(lowering, schedule);
  return schedule;
}

const kiln_schedule *lower_for(const char *target, const char *model) {
  kiln_module *module = after_optimizing(model);
  kiln_flags flags = kiln_flags_read(&module->arena, NULL);
  return lower_entry(module, kiln_target_named(target), &flags);
}

const char *summarize(const kiln_schedule *schedule) {
  kiln_text summary = {&empty_module()->arena};
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      const char *separator = j > 0 ? "+" : " ";
      kiln_text_print(&summary, "%s%s", i + j == 0 ? "" : separator,
                      kiln_loop_kernel_name(pipeline->calls.items[j].kernel));
    }
  }
  return kiln_text_string(&summary);
}
