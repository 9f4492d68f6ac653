/* The ops that fold elements with a combiner. They fold in order, on widened elements. */
#include <math.h>

#include "base/integer.h"
#include "kernels/arithmetic.h"
#include "kernels/families.h"
#include "kernels/float_folds.h"
#include "kernels/window.h"

/* From this many on, neighbouring lines are scanned side by side, which reads memory in order. */
enum { FEWEST_SCANNED_COLUMNS = 8 };

/* A line is the run of the walk that one fold covers. */
typedef struct folding {
  kiln_op combiner;
  const kiln_tensor *result;
  kiln_walk walk; /* The operand; for a scan, then the result. */
  int64_t line_length;
} folding;

static kiln_cursor cursor_on_line(const folding *fold, int64_t line) {
  return kiln_cursor_at(&fold->walk, line * fold->line_length, (line + 1) * fold->line_length);
}

static kiln_scalar fold_line(const folding *fold, int64_t line) {
  kiln_dtype dtype = fold->result->dtype;
  kiln_scalar running[KILN_MAX_SPAN + 1];
  running[0] = kiln_op_identity(fold->combiner, dtype);
  kiln_cursor cursor = cursor_on_line(fold, line);
  while (kiln_cursor_next(&cursor)) {
    const kiln_span *spans = cursor.spans;
    int64_t count = spans[0].count;
    kiln_span_load(&spans[0], running + 1);
    /* Each element after the first is combined with the result before it. */
    kiln_apply(fold->combiner, dtype, count, running, running + 1, running + 1);
    if (fold->walk.tensor_count > 1) kiln_span_store(&spans[1], running + 1);
    running[0] = running[count];
  }
  return running[0];
}

/* No type is wider than f64, so Neumaier's method collects what each addition rounds off. */
static kiln_scalar sum_line_of_doubles(const folding *fold, int64_t line) {
  double sum = 0;
  double lost = 0;
  kiln_cursor cursor = cursor_on_line(fold, line);
  while (kiln_cursor_next(&cursor)) {
    kiln_span span = cursor.spans[0];
    for (int64_t i = 0; i < span.count; i++) {
      double term = ((const double *)span.data)[i * span.stride];
      double next = sum + term;
      lost += fabs(sum) >= fabs(term) ? sum - next + term : term - next + sum;
      sum = next;
    }
  }
  return (kiln_scalar){.real = isfinite(sum) ? sum + lost : sum};
}

static void reduce_range(void *context, int worker, int64_t begin, int64_t end) {
  const folding *fold = context;
  bool sums_doubles = fold->combiner == KILN_OP_ADD && fold->result->dtype == KILN_F64;
  for (int64_t line = begin; line < end; line++) {
    kiln_scalar result = sums_doubles ? sum_line_of_doubles(fold, line) : fold_line(fold, line);
    kiln_scalar_store(fold->result->dtype, result, kiln_address(fold->result, line));
  }
}

kiln_status *kiln_run_reduce(const kiln_call *call) {
  if (kiln_fold_floats(call)) return NULL;
  const kiln_attributes *attributes = call->operation.attributes;
  kiln_tensor lines = kiln_with_axes_last(&call->operands[0], &attributes->axes);
  int64_t line_count = kiln_tensor_count(&call->results[0]);
  folding fold = {attributes->combiner, &call->results[0], kiln_walk_over(&lines, 1),
                  kiln_tensor_count(&lines) / line_count};
  kiln_share_work(call, line_count, fold.line_length, reduce_range, &fold);
  return NULL;
}

static void scan_range(void *context, int worker, int64_t begin, int64_t end) {
  for (int64_t line = begin; line < end; line++) {
    fold_line(context, line);
  }
}

static kiln_tensor in_scan_order(const kiln_tensor *tensor, const kiln_attributes *attributes) {
  kiln_tensor view = kiln_with_axes_last(tensor, &(kiln_integers){1, {attributes->axis}});
  int last = view.rank - 1;
  if (attributes->reverse) {
    view.data = kiln_address(&view, (view.extents[last] - 1) * view.strides[last]);
    view.strides[last] = -view.strides[last];
  }
  return view;
}

/* The tensors are [outer, steps, columns], and an item is one span of the columns. */
static void scan_columns(void *context, int worker, int64_t begin, int64_t end) {
  const kiln_call *call = context;
  const kiln_attributes *attributes = call->operation.attributes;
  const kiln_tensor *result = &call->results[0];
  int64_t steps = result->extents[attributes->axis];
  int64_t columns = kiln_extent_product(result, (int)attributes->axis + 1, result->rank);
  int64_t spans_in_row = kiln_ceil_divide(columns, KILN_MAX_SPAN);
  kiln_scalar identity = kiln_op_identity(attributes->combiner, result->dtype);
  for (int64_t item = begin; item < end; item++) {
    int64_t first = item % spans_in_row * KILN_MAX_SPAN;
    kiln_scalar running[KILN_MAX_SPAN];
    for (int i = 0; i < KILN_MAX_SPAN; i++) {
      running[i] = identity;
    }
    for (int64_t step = 0; step < steps; step++) {
      int64_t row = item / spans_in_row * steps + (attributes->reverse ? steps - 1 - step : step);
      kiln_span source = kiln_span_at(&call->operands[0], row * columns + first, columns - first);
      kiln_span target = kiln_span_at(result, row * columns + first, source.count);
      kiln_scalar loaded[KILN_MAX_SPAN];
      kiln_span_load(&source, loaded);
      kiln_apply(attributes->combiner, result->dtype, source.count, running, loaded, running);
      kiln_span_store(&target, running);
    }
  }
}

kiln_status *kiln_run_scan(const kiln_call *call) {
  if (kiln_fold_floats(call)) return NULL;
  const kiln_attributes *attributes = call->operation.attributes;
  const kiln_tensor *result = &call->results[0];
  int axis = (int)attributes->axis;
  int64_t columns = kiln_extent_product(result, axis + 1, result->rank);
  if (columns >= FEWEST_SCANNED_COLUMNS) {
    int64_t items = kiln_extent_product(result, 0, axis) * kiln_ceil_divide(columns, KILN_MAX_SPAN);
    kiln_share_work(call, items, kiln_tensor_count(result) / items, scan_columns, (void *)call);
    return NULL;
  }
  kiln_tensor lines[] = {in_scan_order(&call->operands[0], attributes),
                         in_scan_order(result, attributes)};
  folding fold = {attributes->combiner, result, kiln_walk_over(lines, KILN_COUNT_OF(lines)),
                  result->extents[attributes->axis]};
  kiln_share_work(call, kiln_tensor_count(result) / fold.line_length, fold.line_length, scan_range,
                  &fold);
  return NULL;
}

/* The fold so far of one span of a pixel's channels. */
typedef struct pooling {
  const kiln_call *call;
  int64_t channels;
  int64_t first_channel;
  kiln_scalar *folded;
} pooling;

static kiln_span channels_of(const pooling *pool, const kiln_tensor *tensor, int64_t pixel) {
  return kiln_span_at(tensor, pixel * pool->channels + pool->first_channel,
                      pool->channels - pool->first_channel);
}

static void pool_tap(void *context, int64_t tap, int64_t input_pixel) {
  const pooling *pool = context;
  kiln_span span = channels_of(pool, &pool->call->operands[0], input_pixel);
  kiln_scalar loaded[KILN_MAX_SPAN];
  kiln_span_load(&span, loaded);
  kiln_apply(pool->call->operation.attributes->combiner, span.dtype, span.count, pool->folded,
             loaded, pool->folded);
}

static void pool_range(void *context, int worker, int64_t begin, int64_t end) {
  const kiln_window_walk *window = context;
  const kiln_tensor *result = &window->call->results[0];
  kiln_scalar identity =
      kiln_op_identity(window->call->operation.attributes->combiner, result->dtype);
  int64_t channels = result->extents[result->rank - 1];
  for (int64_t pixel = begin; pixel < end; pixel++) {
    for (int64_t first = 0; first < channels; first += KILN_MAX_SPAN) {
      kiln_scalar folded[KILN_MAX_SPAN];
      pooling pool = {window->call, channels, first, folded};
      kiln_span span = channels_of(&pool, result, pixel);
      for (int64_t i = 0; i < span.count; i++) {
        folded[i] = identity;
      }
      kiln_window_visit(window, pixel, pool_tap, &pool);
      kiln_span_store(&span, folded);
    }
  }
}

kiln_status *kiln_run_reduce_window(const kiln_call *call) {
  kiln_window_walk window;
  KILN_RETURN_IF_ERROR(kiln_window_of(call, &window));
  const kiln_tensor *result = &call->results[0];
  int last = result->rank - 1;
  kiln_share_work(call, kiln_extent_product(result, 0, last), result->extents[last], pool_range,
                  &window);
  return NULL;
}
