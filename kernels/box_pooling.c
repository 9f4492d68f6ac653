/* Pools the bins of boxes in images. A sample's weights are a row's times a column's, so all
   samples of a bin come down to one weight for each row and one for each column that they touch. */
#include <inttypes.h>
#include <math.h>

#include "base/integer.h"
#include "base/system/cpu.h"
#include "kernels/families.h"

enum { IMAGES, IMAGE_NUMBERS, ROW_BINS, COLUMN_BINS };
enum {
  WIDE_CHANNELS = 32, /* Their totals fill half of the registers of SSE2. */
  NARROW_CHANNELS = 4,
  COLOURS = 3,
  MAX_TAPS_IN_F32 = 1024,
};

/* What the samples take of one row or column. */
typedef struct tap {
  int64_t position;
  double weight;       /* For a mean, their total; for a maximum, their greatest. */
  double least_weight; /* It gives the maximum of a negative pixel. */
} tap;

/* One axis of a bin. */
typedef struct tap_list {
  tap *items;
  int64_t count;
  int64_t sample_count;
  bool has_outside_sample;
} tap_list;

typedef struct pooling {
  const kiln_call *call;
  bool is_mean;
  kiln_tensor images; /* A view as [N, H, W, C]. */
} pooling;

/* Taps */

/* Samples come in order, so a position that is in the list is among its last two. */
static void add_tap(tap_list *taps, bool is_mean, int64_t position, double weight) {
  for (int64_t i = kiln_larger(taps->count - 2, 0); i < taps->count; i++) {
    tap *known = &taps->items[i];
    if (known->position != position) continue;
    if (is_mean) known->weight += weight;
    if (!is_mean && weight > known->weight) known->weight = weight;
    if (weight < known->least_weight) known->least_weight = weight;
    return;
  }
  taps->items[taps->count++] = (tap){position, weight, weight};
}

static void add_sample(tap_list *taps, bool is_mean, double coordinate, int64_t extent) {
  int64_t below = coordinate > 0 ? kiln_smaller((int64_t)coordinate, extent - 1) : 0;
  double fraction = coordinate > 0 && below < extent - 1 ? coordinate - (double)below : 0;
  add_tap(taps, is_mean, below, 1 - fraction);
  add_tap(taps, is_mean, kiln_smaller(below + 1, extent - 1), fraction);
}

/* Rounds up, into the range from 0 to `most`. NaN gives 0. */
static int64_t ceiling_within(double number, int64_t most) {
  if (!(number > 0)) return 0;
  if (number >= (double)most) return most;
  return (int64_t)number + ((double)(int64_t)number < number);
}

/* Samples that are far outside are not visited, so a huge box takes no longer than the image. */
static void place_samples(tap_list *taps, bool is_mean, double start, double length,
                          int64_t extent) {
  if (length < 0) start += length;
  double step = fabs(length) / (double)taps->sample_count;
  int64_t inside_count = 0;
  /* The first sample from -1 on, less two for rounding. A step of 0 makes it infinite, and so none.
   */
  int64_t first = start < -1 ? ceiling_within((-1 - start) / step - 2, taps->sample_count) : 0;
  for (int64_t i = first; i < taps->sample_count && extent > 0; i++) {
    double coordinate = start + ((double)i + 0.5) * step;
    if (coordinate < -1) continue;
    if (!(coordinate <= (double)extent)) break;
    add_sample(taps, is_mean, coordinate, extent);
    inside_count++;
  }
  taps->has_outside_sample = inside_count < taps->sample_count;
}

static void place_pixels(tap_list *taps, double start, double length, int64_t extent) {
  int64_t end = ceiling_within(start + length, extent);
  for (int64_t position = ceiling_within(start, extent); position < end; position++) {
    taps->items[taps->count++] = (tap){position, 1, 1};
  }
  taps->sample_count = taps->count;
}

static inline double number_at(const kiln_tensor *tensor, int64_t offset) {
  return tensor->dtype == KILN_F32 ? ((const float *)tensor->data)[offset]
                                   : ((const double *)tensor->data)[offset];
}

/* `axis` is 0 for rows and 1 for columns, and `bin_number` counts through all boxes. */
static tap_list find_taps(const pooling *pool, int axis, int64_t bin_number, tap *room) {
  const kiln_tensor *bins = &pool->call->operands[ROW_BINS + axis];
  const kiln_integers *window = &pool->call->operation.attributes->window;
  int64_t extent = pool->images.extents[1 + axis];
  double start = number_at(bins, 2 * bin_number);
  double length = number_at(bins, 2 * bin_number + 1);
  tap_list taps = {.items = room};
  if (window->count == 0) {
    place_pixels(&taps, start, length, extent);
    return taps;
  }
  taps.sample_count =
      window->items[axis] > 0 ? window->items[axis] : ceiling_within(length, INT32_MAX);
  if (taps.sample_count > 0) place_samples(&taps, pool->is_mean, start, length, extent);
  return taps;
}

/* Bins */

typedef struct bin {
  tap_list rows;
  tap_list columns;
  int64_t image_offset;
  int64_t result_offset;
  double initial; /* A sample outside the image is 0, and so is a bin without samples. */
  double scale;
} bin;

/* Keeps a NaN from either side. */
#define GREATER(held, offered) ((((offered) > (held)) | isnan(offered)) ? (offered) : (held))

/* It is inlined for each `count` and for a `step` of 1 between channels, so that the loops over
 * channels become vectors. */
__attribute__((always_inline)) static inline void pool_floats(const pooling *pool, const bin *place,
                                                              int64_t first, int count,
                                                              int64_t step) {
  const float *image = (const float *)pool->images.data + place->image_offset;
  float totals[WIDE_CHANNELS];
#pragma GCC unroll 32
  for (int i = 0; i < count; i++) {
    totals[i] = (float)place->initial;
  }
  for (const tap *row = place->rows.items; row < place->rows.items + place->rows.count; row++) {
    const float *pixels = image + row->position * pool->images.strides[1] + first * step;
    for (int64_t j = 0; j < place->columns.count; j++) {
      const tap *column = &place->columns.items[j];
      const float *pixel = pixels + column->position * pool->images.strides[2];
      float weight = (float)(row->weight * column->weight);
      if (pool->is_mean) {
#pragma GCC unroll 8
        for (int i = 0; i < count; i++) {
          totals[i] += weight * pixel[i * step];
        }
        continue;
      }
      float least_weight = (float)(row->least_weight * column->least_weight);
#pragma GCC unroll 8
      for (int i = 0; i < count; i++) {
        float most = weight * pixel[i * step];
        float least = least_weight * pixel[i * step];
        float term = most > least ? most : least;
        totals[i] = GREATER(totals[i], term);
      }
    }
  }
  float *results = (float *)pool->call->results[0].data + place->result_offset + first;
#pragma GCC unroll 8
  for (int i = 0; i < count; i++) {
    results[i] = totals[i] * (float)place->scale;
  }
}

/* Doubles, long sums and the last few channels go one by one, with a total in f64. */
static void pool_channel(const pooling *pool, const bin *place, int64_t channel) {
  double total = place->initial;
  for (const tap *row = place->rows.items; row < place->rows.items + place->rows.count; row++) {
    for (int64_t j = 0; j < place->columns.count; j++) {
      const tap *column = &place->columns.items[j];
      const int64_t *strides = pool->images.strides;
      int64_t pixel = row->position * strides[1] + column->position * strides[2];
      double element = number_at(&pool->images, place->image_offset + pixel + channel * strides[3]);
      double term = row->weight * column->weight * element;
      if (pool->is_mean) {
        total += term;
        continue;
      }
      double least = row->least_weight * column->least_weight * element;
      term = term > least ? term : least;
      total = GREATER(total, term);
    }
  }
  const kiln_tensor *result = &pool->call->results[0];
  if (result->dtype == KILN_F32) {
    ((float *)result->data)[place->result_offset + channel] = (float)(total * place->scale);
  } else {
    ((double *)result->data)[place->result_offset + channel] = total * place->scale;
  }
}

static void pool_bin(const pooling *pool, bin *place) {
  double samples = (double)place->rows.sample_count * (double)place->columns.sample_count;
  bool has_zero =
      samples == 0 || place->rows.has_outside_sample || place->columns.has_outside_sample;
  place->initial = pool->is_mean || has_zero ? 0 : -INFINITY;
  place->scale = pool->is_mean && samples > 0 ? 1 / samples : 1;
  bool is_long_sum = pool->is_mean && place->rows.count * place->columns.count > MAX_TAPS_IN_F32;
  int64_t channels = pool->images.extents[3];
  int64_t step = pool->images.strides[3];
  int64_t channel = 0;
  if (pool->call->results[0].dtype == KILN_F32 && !is_long_sum) {
    for (; step == 1 && channel + WIDE_CHANNELS <= channels; channel += WIDE_CHANNELS) {
      pool_floats(pool, place, channel, WIDE_CHANNELS, 1);
    }
    for (; channel + NARROW_CHANNELS <= channels; channel += NARROW_CHANNELS) {
      pool_floats(pool, place, channel, NARROW_CHANNELS, step);
    }
    if (channels - channel == COLOURS) {
      pool_floats(pool, place, channel, COLOURS, step);
      return;
    }
  }
  for (; channel < channels; channel++) {
    pool_channel(pool, place, channel);
  }
}

static kiln_tensor view_with_channels_last(const kiln_call *call) {
  const kiln_tensor *given = &call->operands[IMAGES];
  kiln_tensor view = *given;
  if (call->operation.attributes->axis == 0) return view;
  static const int source_axes[] = {0, 2, 3, 1};
  for (int axis = 0; axis < view.rank; axis++) {
    view.extents[axis] = given->extents[source_axes[axis]];
    view.strides[axis] = given->strides[source_axes[axis]];
  }
  return view;
}

/* Planes are copied with their channels last if there are enough bins to repay that. */
static bool transposes_images(const kiln_call *call) {
  enum { PIXELS_LIKE_A_BIN = 8 };
  return call->operation.attributes->axis == 1 &&
         kiln_tensor_count(call->results) >
             kiln_tensor_count(&call->operands[IMAGES]) / PIXELS_LIKE_A_BIN;
}

/* A worker has a tap for each row and column of an image. */
static int64_t worker_bytes(const kiln_tensor *images) {
  int64_t taps = images->extents[1] + images->extents[2];
  return kiln_round_up(taps * (int64_t)sizeof(tap), 2 * KILN_ALIGNMENT);
}

static int64_t tap_bytes(const kiln_call *call) {
  kiln_tensor images = view_with_channels_last(call);
  return kiln_larger(call->threads.count, 1) * worker_bytes(&images);
}

size_t kiln_box_pooling_scratch(const kiln_call *call) {
  return tap_bytes(call) +
         (transposes_images(call) ? kiln_tensor_bytes(&call->operands[IMAGES]) : 0);
}

/* A task is a row of bins. */
static void pool_rows(void *context, int worker, int64_t begin, int64_t end) {
  const pooling *pool = context;
  const kiln_call *call = pool->call;
  const kiln_tensor *images = &pool->images;
  const int64_t *image_numbers = call->operands[IMAGE_NUMBERS].data;
  int64_t bins_down = call->results[0].extents[1];
  int64_t bins_across = call->results[0].extents[2];
  tap *room = (tap *)((char *)call->scratch + worker * worker_bytes(images));
  uint64_t float_mode = pool->is_mean ? kiln_cpu_flush_slow_denormals() : kiln_cpu_float_mode();
  for (int64_t row = begin; row < end; row++) {
    int64_t box = row / bins_down;
    bin place = {find_taps(pool, 0, row, room),
                 .image_offset = image_numbers[box] * kiln_extent_product(images, 1, images->rank)};
    for (int64_t column = 0; column < bins_across; column++) {
      place.columns = find_taps(pool, 1, box * bins_across + column, room + images->extents[1]);
      place.result_offset = (row * bins_across + column) * images->extents[3];
      pool_bin(pool, &place);
    }
  }
  kiln_cpu_set_float_mode(float_mode);
}

kiln_status *kiln_run_pool_boxes(const kiln_call *call) {
  enum { BIN_COST = 64 }; /* Of finding its taps, in elements. */
  const kiln_tensor *images = &call->operands[IMAGES];
  const kiln_tensor *result = &call->results[0];
  const int64_t *image_numbers = call->operands[IMAGE_NUMBERS].data;
  for (int64_t box = 0; box < result->extents[0]; box++) {
    if (image_numbers[box] >= 0 && image_numbers[box] < images->extents[0]) continue;
    return kiln_error(KILN_INVALID_ARGUMENT,
                      "index %" PRId64 " is out of range for a batch of %" PRId64 " images",
                      image_numbers[box], images->extents[0]);
  }
  pooling pool = {call, call->operation.attributes->combiner == KILN_OP_ADD,
                  view_with_channels_last(call)};
  if (transposes_images(call)) {
    kiln_tensor planes = pool.images;
    KILN_RETURN_IF_ERROR(
        kiln_tensor_describe(planes.dtype, planes.rank, planes.extents, &pool.images));
    pool.images.data = (char *)call->scratch + tap_bytes(call);
    kiln_share_copy(call, &planes, &pool.images);
  }
  kiln_share_work(call, kiln_extent_product(result, 0, 2),
                  result->extents[2] * (BIN_COST + result->extents[3]), pool_rows, &pool);
  return NULL;
}
