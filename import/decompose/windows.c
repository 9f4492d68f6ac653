#include "import/decompose/windows.h"

#include <inttypes.h>

#include "import/decompose/elementwise.h"

kiln_value *kiln_to_channels_last(kiln_builder *builder, kiln_value *value) {
  return kiln_move_axis(builder, value, kiln_axis(1, kiln_rank(value)), kiln_rank(value) - 1);
}

kiln_value *kiln_to_channels_first(kiln_builder *builder, kiln_value *value) {
  return kiln_move_axis(builder, value, kiln_rank(value) - 1, kiln_axis(1, kiln_rank(value)));
}

static void check_entries(const kiln_integers *list, const char *subject, int64_t lowest,
                          int spatial_rank) {
  if (list->count != spatial_rank) {
    kiln_raise(KILN_INVALID_MODEL, "expected %s for %d spatial axes, but got %d", subject,
               spatial_rank, list->count);
  }
  for (int i = 0; i < list->count; i++) {
    if (list->items[i] >= lowest && list->items[i] <= INT32_MAX) continue;
    kiln_raise(KILN_INVALID_MODEL,
               "expected %s of at least %" PRId64 " and 32 bits, but got %" PRId64, subject, lowest,
               list->items[i]);
  }
}

/* The attributes that do not depend on the input's sizes. */
static kiln_attributes checked_steps(const kiln_window_spec *window, const kiln_shape *input) {
  int spatial_rank = input->rank - 2;
  check_entries(&window->sizes, "window sizes", 1, spatial_rank);
  check_entries(&window->strides, "strides", 1, spatial_rank);
  check_entries(&window->dilations, "dilations", 1, spatial_rank);
  if (window->padding == KILN_PADDING_EXPLICIT) {
    check_entries(&window->before, "padding", 0, spatial_rank);
    check_entries(&window->after, "padding", 0, spatial_rank);
  }
  return (kiln_attributes){.strides = window->strides, .dilations = window->dilations};
}

/* From a window's first tap to its last. */
static int64_t reach(const kiln_window_spec *window, int axis) {
  return (window->sizes.items[axis] - 1) * window->dilations.items[axis] + 1;
}

typedef struct margins {
  const kiln_size *before;
  const kiln_size *total;
} margins;

static margins share_out(const kiln_size *total, bool odd_one_last) {
  return (margins){odd_one_last ? kiln_size_floor_over(total, 2) : kiln_size_ceil_over(total, 2),
                   total};
}

static bool pads_to_same(const kiln_window_spec *window) {
  return window->padding == KILN_PADDING_SAME_UPPER || window->padding == KILN_PADDING_SAME_LOWER;
}

static margins given_margins(kiln_builder *builder, const kiln_window_spec *window, int axis) {
  bool is_explicit = window->padding == KILN_PADDING_EXPLICIT;
  int64_t before = is_explicit ? window->before.items[axis] : 0;
  int64_t after = is_explicit ? window->after.items[axis] : 0;
  return (margins){kiln_fixed_size(builder, before), kiln_fixed_size(builder, before + after)};
}

static margins find_margins(kiln_builder *builder, const kiln_window_spec *window, int axis,
                            const kiln_size *size) {
  if (!pads_to_same(window)) return given_margins(builder, window, axis);
  int64_t stride = window->strides.items[axis];
  const kiln_size *last =
      kiln_size_times(kiln_size_plus(kiln_size_ceil_over(size, stride), -1), stride);
  const kiln_size *lacking = kiln_size_subtract(kiln_size_plus(last, reach(window, axis)), size);
  return share_out(kiln_size_max(lacking, kiln_fixed_size(builder, 0)),
                   window->padding == KILN_PADDING_SAME_UPPER);
}

static const kiln_size *window_count(const kiln_window_spec *window, int axis,
                                     const kiln_size *size, margins padding) {
  int64_t stride = window->strides.items[axis];
  if (pads_to_same(window)) return kiln_size_ceil_over(size, stride);
  const kiln_size *room = kiln_size_plus(kiln_size_add(size, padding.total), -reach(window, axis));
  if (!window->rounds_up) return kiln_size_plus(kiln_size_floor_over(room, stride), 1);
  /* No window starts in the padding at the end. */
  return kiln_size_min(kiln_size_plus(kiln_size_ceil_over(room, stride), 1),
                       kiln_size_ceil_over(kiln_size_add(size, padding.before), stride));
}

kiln_attributes kiln_place_window(kiln_builder *builder, const kiln_window_spec *window,
                                  const kiln_shape *input) {
  kiln_attributes attributes = checked_steps(window, input);
  attributes.window = window->sizes;
  for (int axis = 0; axis < window->sizes.count; axis++) {
    const kiln_size *size = input->sizes[axis + 1];
    margins padding = find_margins(builder, window, axis, size);
    kiln_shape_append(&attributes.offsets, padding.before);
    kiln_shape_append(&attributes.shape, window_count(window, axis, size, padding));
  }
  return attributes;
}

kiln_value *kiln_convolve(kiln_builder *builder, kiln_value *input, kiln_value *filter,
                          const kiln_window_spec *window, int64_t groups, kiln_dtype dtype) {
  kiln_attributes attributes = kiln_place_window(builder, window, &input->type.shape);
  attributes.window = (kiln_integers){0};
  attributes.groups = groups;
  attributes.dtype = dtype;
  return kiln_build(builder, KILN_OP_CONVOLUTION, (kiln_value *[]){input, filter}, 2, &attributes);
}

kiln_value *kiln_convolve_transposed(kiln_builder *builder, kiln_value *input, kiln_value *filter,
                                     const kiln_window_spec *window, int64_t groups,
                                     const kiln_integers *extra, const kiln_shape *sizes) {
  kiln_attributes attributes = checked_steps(window, &input->type.shape);
  check_entries(extra, "output padding", 0, window->sizes.count);
  attributes.groups = groups;
  attributes.dtype = input->type.dtype;
  for (int axis = 0; axis < window->sizes.count; axis++) {
    const kiln_size *strided =
        kiln_size_times(kiln_dimension(input, axis + 1), window->strides.items[axis]);
    const kiln_size *full = kiln_size_plus(
        strided, reach(window, axis) + extra->items[axis] - window->strides.items[axis]);
    margins cut = given_margins(builder, window, axis);
    if (sizes != NULL || pads_to_same(window)) {
      cut.total = kiln_size_subtract(full, sizes != NULL ? sizes->sizes[axis] : strided);
      const kiln_size *surplus = kiln_size_max(cut.total, kiln_fixed_size(builder, 0));
      cut.before = share_out(surplus, window->padding == KILN_PADDING_SAME_UPPER).before;
    }
    kiln_shape_append(&attributes.offsets, cut.before);
    kiln_shape_append(&attributes.shape, kiln_size_subtract(full, cut.total));
  }
  return kiln_build(builder, KILN_OP_TRANSPOSED_CONVOLUTION, (kiln_value *[]){input, filter}, 2,
                    &attributes);
}

kiln_value *kiln_pool(kiln_builder *builder, kiln_op combiner, kiln_value *input,
                      const kiln_window_spec *window) {
  kiln_attributes attributes = kiln_place_window(builder, window, &input->type.shape);
  attributes.combiner = combiner;
  return kiln_build(builder, KILN_OP_REDUCE_WINDOW, &input, 1, &attributes);
}

kiln_value *kiln_tap_coordinates(kiln_builder *builder, const kiln_attributes *placed, int axis) {
  int spatial_rank = placed->window.count;
  const kiln_size *tap_count = kiln_fixed_size(builder, placed->window.items[axis]);
  kiln_value *windows =
      kiln_positions(builder, KILN_I64, placed->shape.sizes[axis], axis, 2 * spatial_rank);
  kiln_value *taps =
      kiln_positions(builder, KILN_I64, tap_count, spatial_rank + axis, 2 * spatial_rank);
  kiln_value *starts = kiln_scale(builder, windows, (double)placed->strides.items[axis]);
  starts =
      kiln_sub(builder, starts, kiln_size_value(builder, placed->offsets.sizes[axis], KILN_I64));
  return kiln_add(builder, starts,
                  kiln_scale(builder, taps, (double)placed->dilations.items[axis]));
}

/* How many taps of each window lie in [0, end) on one axis, when the first starts at `first`. */
static kiln_value *taps_inside(kiln_builder *builder, const kiln_window_spec *window, int axis,
                               const kiln_size *count, const kiln_size *first,
                               const kiln_size *end) {
  int64_t stride = window->strides.items[axis];
  double taps = (double)window->sizes.items[axis];
  const kiln_size *last = kiln_size_add(first, kiln_size_times(kiln_size_plus(count, -1), stride));
  if (first->bounds.low >= 0 &&
      kiln_size_is_at_most(kiln_size_plus(last, reach(window, axis)), end)) {
    return kiln_index_constant(builder, window->sizes.items[axis]);
  }
  kiln_value *windows = kiln_positions(builder, KILN_I64, count, axis + 1, window->sizes.count + 2);
  kiln_value *travelled = kiln_scale(builder, windows, (double)stride);
  const kiln_size *edges[] = {kiln_fixed_size(builder, 0), end};
  kiln_value *taps_before[KILN_COUNT_OF(edges)];
  for (int i = 0; i < KILN_COUNT_OF(edges); i++) {
    int64_t dilation = window->dilations.items[axis];
    const kiln_size *rounded_up = kiln_size_plus(kiln_size_subtract(edges[i], first), dilation - 1);
    kiln_value *distance =
        kiln_sub(builder, kiln_size_value(builder, rounded_up, KILN_I64), travelled);
    kiln_value *steps = kiln_with_number(builder, KILN_OP_DIV, distance, (double)dilation);
    taps_before[i] = kiln_clamp(builder, steps, 0, taps);
  }
  return kiln_sub(builder, taps_before[1], taps_before[0]);
}

kiln_value *kiln_average_pool(kiln_builder *builder, kiln_value *input,
                              const kiln_window_spec *window, bool counts_padding) {
  kiln_expect_floats(input);
  kiln_value *sum = kiln_pool(builder, KILN_OP_ADD, input, window);
  kiln_value *divisor = NULL;
  for (int axis = 0; axis < window->sizes.count; axis++) {
    const kiln_size *size = kiln_dimension(input, axis + 1);
    margins padding = find_margins(builder, window, axis, size);
    const kiln_size *first = kiln_size_times(padding.before, counts_padding ? 0 : -1);
    const kiln_size *end = counts_padding ? kiln_size_add(size, padding.total) : size;
    kiln_value *taps =
        taps_inside(builder, window, axis, kiln_dimension(sum, axis + 1), first, end);
    taps = kiln_cast(builder, taps, sum->type.dtype);
    divisor = divisor == NULL ? taps : kiln_mul(builder, divisor, taps);
  }
  return kiln_div(builder, sum, divisor);
}
