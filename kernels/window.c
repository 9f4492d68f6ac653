#include "kernels/window.h"

#include "base/integer.h"
#include "kernels/families.h"

typedef struct visit_state {
  const kiln_window_walk *window;
  int64_t coordinates[KILN_MAX_RANK]; /* Of the result pixel. */
  kiln_tap_visitor *visit;
  void *context;
} visit_state;

kiln_status *kiln_window_of(const kiln_call *call, kiln_window_walk *out_window) {
  const kiln_operation *operation = &call->operation;
  bool has_filter = operation->op != KILN_OP_REDUCE_WINDOW;
  *out_window = (kiln_window_walk){
      .call = call,
      .rank = call->operands[0].rank - 2,
      .extents = has_filter ? call->operands[1].extents : operation->attributes->window.items,
  };
  for (int axis = 0; axis < out_window->rank; axis++) {
    int64_t longest =
        kiln_larger(call->operands[0].extents[axis + 1], call->results[0].extents[axis + 1]);
    if (kiln_larger(longest, out_window->extents[axis]) > KILN_MAX_DIMENSION) {
      return kiln_error(KILN_UNSUPPORTED, "spatial axis %d has over %d elements", axis,
                        KILN_MAX_DIMENSION);
    }
  }
  return kiln_call_offsets(call, out_window->offsets);
}

/* `tap` and `pixel` are row-major positions among the axes before `axis`. */
static void visit_from(const visit_state *state, int axis, uint64_t tap, int64_t pixel) {
  const kiln_window_walk *window = state->window;
  if (axis == window->rank) {
    state->visit(state->context, (int64_t)tap, pixel);
    return;
  }
  const kiln_operation *operation = &window->call->operation;
  int64_t stride = operation->attributes->strides.items[axis];
  int64_t dilation = operation->attributes->dilations.items[axis];
  int64_t extent = window->call->operands[0].extents[axis + 1];
  int64_t coordinate = state->coordinates[axis];

  /* Tap t reads at origin + t * step, in an input whose elements are `spacing` apart. */
  bool is_transposed = operation->op == KILN_OP_TRANSPOSED_CONVOLUTION;
  int64_t origin = is_transposed ? coordinate + window->offsets[axis]
                                 : coordinate * stride - window->offsets[axis];
  int64_t step = is_transposed ? -dilation : dilation;
  int64_t spacing = is_transposed ? stride : 1;

  /* A window may be far larger than its input, so skip the padding and do not test it. */
  int64_t to_last = (extent - 1) * spacing - origin;
  int64_t first = kiln_ceil_divide(is_transposed ? -to_last : -origin, dilation);
  int64_t last = kiln_floor_divide(is_transposed ? origin : to_last, dilation);
  last = kiln_smaller(last, window->extents[axis] - 1);
  for (int64_t t = kiln_larger(first, 0); t <= last; t++) {
    int64_t place = origin + t * step;
    if (place % spacing != 0) continue;
    visit_from(state, axis + 1, tap * window->extents[axis] + t, pixel * extent + place / spacing);
  }
}

void kiln_window_visit(const kiln_window_walk *window, int64_t result_pixel,
                       kiln_tap_visitor *visit, void *context) {
  visit_state state = {.window = window, .visit = visit, .context = context};
  int64_t outer = result_pixel;
  for (int axis = window->rank - 1; axis >= 0; axis--) {
    int64_t extent = window->call->results[0].extents[axis + 1];
    state.coordinates[axis] = outer % extent;
    outer /= extent;
  }
  visit_from(&state, 0, 0, outer);
}
