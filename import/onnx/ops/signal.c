#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/fourier.h"
#include "import/decompose/indexing.h"
#include "import/onnx/ops.h"

static kiln_value *real_size(kiln_builder *builder, const kiln_size *size) {
  return kiln_size_value(builder, size, KILN_F64);
}

static const kiln_size *size_input(kiln_builder *builder, const onnx_node *node, int position) {
  return kiln_value_as_size(builder, onnx_input(node, position), 0);
}

/* The frequencies that decide a real signal. */
static const kiln_size *one_side(const kiln_size *length) {
  return kiln_size_plus(kiln_size_floor_over(length, 2), 1);
}

/* The first `count` results of a transform of `length`, from [.., elements, 1 or 2 parts]. */
static kiln_value *transform(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                             const kiln_size *length, const kiln_size *count, bool inverse) {
  kiln_shape shape = x->type.shape;
  const kiln_size **parts = &shape.sizes[shape.rank - 1];
  *parts = kiln_fixed_size(builder, onnx_known_size(builder, node, *parts) == 1 ? 1 : 2);
  kiln_expect_floats(x);
  x = kiln_reshape(builder, kiln_widen(builder, x), &shape);
  return kiln_fourier_transform(builder, x, length, count, inverse);
}

/* Each frequency stands for its mirror image too, unless it is its own. */
static kiln_value *inverse_of_one_side(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                                       const kiln_size *length) {
  int axis = kiln_rank(x) - 2;
  const kiln_size *used = kiln_size_min(kiln_dimension(x, axis), one_side(length));
  x = kiln_slice_axis(builder, x, axis, kiln_fixed_size(builder, 0), used, 1);
  kiln_value *doubled = kiln_scale(builder, kiln_positions(builder, KILN_I64, used, 0, 2), 2);
  kiln_value *has_mirror = kiln_cast(
      builder, kiln_rem(builder, doubled, kiln_size_value(builder, length, KILN_I64)), KILN_BOOL);
  x = kiln_select(builder, has_mirror, kiln_scale(builder, x, 2), x);
  return kiln_part(builder, transform(builder, node, x, length, length, true), axis + 1, 0, 2);
}

static kiln_value *fourier_transform(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int rank = kiln_rank(x);
  int last = kiln_axis(-2, rank);
  int axis = onnx_optional_input(node, 2) != NULL
                 ? kiln_axis(onnx_known_integer(node, 2), rank)
                 : onnx_axis(node, node->opset < 20 ? 1 : -2, rank);
  bool inverse = onnx_flag(node, "inverse");
  bool is_one_sided = onnx_flag(node, "onesided");
  const kiln_size *length = kiln_dimension(x, axis);
  if (inverse && is_one_sided) length = kiln_size_times(kiln_size_plus(length, -1), 2);
  if (onnx_optional_input(node, 1) != NULL) length = size_input(builder, node, 1);
  kiln_value *result = kiln_move_axis(builder, x, axis, last);
  result = inverse && is_one_sided ? inverse_of_one_side(builder, node, result, length)
                                   : transform(builder, node, result, length,
                                               is_one_sided ? one_side(length) : length, inverse);
  return kiln_move_axis(builder, kiln_narrow(builder, result, x->type.dtype), last, axis);
}

static kiln_value *short_time_transform(kiln_builder *builder, onnx_node *node) {
  kiln_value *signal = onnx_input(node, 0);
  if (kiln_rank(signal) == 2) signal = kiln_insert_axis(builder, signal, 2);
  kiln_expect_rank(signal, 3, "the signal");
  kiln_value *window = onnx_optional_input(node, 2);
  const kiln_size *length = kiln_dimension(window != NULL ? kiln_flatten(builder, window) : signal,
                                           window != NULL ? 0 : 1);
  if (window == NULL && onnx_optional_input(node, 3) != NULL) length = size_input(builder, node, 3);
  const kiln_size *step = kiln_value_as_size(builder, onnx_input(node, 1), 1);
  const kiln_size *room = kiln_size_subtract(kiln_dimension(signal, 1), length);
  kiln_value *starts = kiln_positions(builder, KILN_I64,
                                      kiln_size_plus(kiln_size_floor_divide(room, step), 1), 0, 2);
  starts = kiln_mul(builder, starts, kiln_size_value(builder, step, KILN_I64));
  kiln_value *positions =
      kiln_add(builder, starts, kiln_positions(builder, KILN_I64, length, 1, 2));
  kiln_value *frames = kiln_gather(builder, signal, &positions, 1, 1);
  if (window != NULL) frames = kiln_mul(builder, frames, kiln_along_axis(builder, window, 0, 2));
  const kiln_size *count = onnx_integer(node, "onesided", 1) != 0 ? one_side(length) : length;
  return kiln_narrow(builder, transform(builder, node, frames, length, count, false),
                     signal->type.dtype);
}

/* Windows */

static kiln_value *to_output_type(kiln_builder *builder, const onnx_node *node,
                                  kiln_value *result) {
  return kiln_cast(builder, result, onnx_dtype_attribute(node, "output_datatype", KILN_F32));
}

/* mean - first * cos(angle) + second * cos(2 * angle), over one turn. */
static kiln_value *cosine_window(kiln_builder *builder, const onnx_node *node, double mean,
                                 double first, double second) {
  const kiln_size *size = size_input(builder, node, 0);
  const kiln_size *period = kiln_size_plus(size, onnx_integer(node, "periodic", 1) != 0 ? 0 : -1);
  kiln_value *turns =
      kiln_div(builder, kiln_positions(builder, KILN_F64, size, 0, 1), real_size(builder, period));
  kiln_value *sum =
      kiln_scale(builder, kiln_cos(builder, kiln_scale(builder, turns, 2 * M_PI)), -first);
  sum = kiln_add(
      builder, sum,
      kiln_scale(builder, kiln_cos(builder, kiln_scale(builder, turns, 4 * M_PI)), second));
  return to_output_type(builder, node, kiln_with_number(builder, KILN_OP_ADD, sum, mean));
}

static kiln_value *hann_window(kiln_builder *builder, onnx_node *node) {
  return cosine_window(builder, node, 0.5, 0.5, 0);
}

static kiln_value *hamming_window(kiln_builder *builder, onnx_node *node) {
  double mean = node->opset < 29 ? 25.0 / 46 : 0.54;
  return cosine_window(builder, node, onnx_real(node, "alpha", mean),
                       onnx_real(node, "beta", 1 - mean), 0);
}

static kiln_value *blackman_window(kiln_builder *builder, onnx_node *node) {
  return cosine_window(builder, node, 0.42, 0.5, 0.08);
}

/* The mel scale is proportional to log(1 + hertz / 700). */
enum { MEL_KNEE_HERTZ = 700 };

static kiln_value *real_input(kiln_builder *builder, const onnx_node *node, int position) {
  return kiln_as_scalar(builder, kiln_cast(builder, onnx_input(node, position), KILN_F64));
}

/* The bins of the corners of all triangles, which are evenly spaced in mels. */
static kiln_value *mel_corners(kiln_builder *builder, const onnx_node *node,
                               const kiln_size *count) {
  kiln_value *low =
      kiln_log1p(builder, kiln_scale(builder, real_input(builder, node, 3), 1.0 / MEL_KNEE_HERTZ));
  kiln_value *high =
      kiln_log1p(builder, kiln_scale(builder, real_input(builder, node, 4), 1.0 / MEL_KNEE_HERTZ));
  kiln_value *step = kiln_div(builder, kiln_sub(builder, high, low), real_size(builder, count));
  kiln_value *mels = kiln_add(
      builder, low, kiln_mul(builder, kiln_positions(builder, KILN_F64, count, 0, 1), step));
  kiln_value *hertz = kiln_scale(builder, kiln_expm1(builder, mels), MEL_KNEE_HERTZ);
  kiln_value *scaled = kiln_mul(
      builder, hertz, kiln_with_number(builder, KILN_OP_ADD, real_input(builder, node, 1), 1));
  return kiln_floor(builder, kiln_div(builder, scaled, real_input(builder, node, 2)));
}

static kiln_value *mel_weights(kiln_builder *builder, onnx_node *node) {
  const kiln_size *count = size_input(builder, node, 0);
  kiln_value *corners = mel_corners(builder, node, kiln_size_plus(count, 2));
  kiln_value *left = kiln_slice_axis(builder, corners, 0, kiln_fixed_size(builder, 0), count, 1);
  kiln_value *peak = kiln_slice_axis(builder, corners, 0, kiln_fixed_size(builder, 1), count, 1);
  kiln_value *right = kiln_slice_axis(builder, corners, 0, kiln_fixed_size(builder, 2), count, 1);
  kiln_value *bins =
      kiln_positions(builder, KILN_F64, one_side(size_input(builder, node, 1)), 0, 2);
  kiln_value *foot = kiln_select(builder, kiln_less(builder, bins, peak), left, right);
  kiln_value *side = kiln_abs(builder, kiln_sub(builder, peak, foot));
  kiln_value *fall = kiln_div(builder, kiln_abs(builder, kiln_sub(builder, bins, peak)),
                              kiln_with_number(builder, KILN_OP_MAX, side, 1));
  return to_output_type(
      builder, node,
      kiln_relu(builder, kiln_sub(builder, kiln_number_like(builder, fall, 1), fall)));
}

const onnx_op onnx_signal_ops[] = {
    {"BlackmanWindow", blackman_window},
    {"DFT", fourier_transform},
    {"HammingWindow", hamming_window},
    {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weights},
    {"STFT", short_time_transform},
    {NULL},
};
