#include "lower/pack/winograd_filters.h"

#include "base/integer.h"

/* Every panel's width is a multiple of this, so the loops over it vectorize. */
enum { COLUMNS = 4, MAX_WIDTH = 128, WORDS_PER_LANE = 2 };
enum {
  SQUARE_TAPS = KILN_WINOGRAD_TAPS,
  LARGE_SQUARE_SIDE = KILN_WINOGRAD_LARGE_OUTPUTS + SQUARE_TAPS - 1
};

/* One row of a panel, for each point. */
typedef float panel_rows[LARGE_SQUARE_SIDE * LARGE_SQUARE_SIDE][MAX_WIDTH];

typedef struct packing {
  const kiln_storage *storage;
  kiln_winograd form;
  char *panels;
} packing;

/* The transformed weights are [1, points, depth, columns]. */
enum { POINT_AXIS = 1, DEPTH_AXIS, COLUMN_AXIS };

static int64_t extent_of(const kiln_storage *storage, int axis) {
  return storage->type.shape.sizes[axis]->bounds.low;
}

int64_t kiln_winograd_panel_count(const kiln_storage *storage) {
  return kiln_ceil_divide(extent_of(storage, COLUMN_AXIS), storage->layout.width);
}

static int64_t row_bytes(const kiln_storage *storage) {
  return storage->layout.width * (int64_t)kiln_dtype_bytes(storage->type.dtype);
}

static int64_t bytes_per_point(const kiln_storage *storage) {
  return kiln_winograd_panel_count(storage) * extent_of(storage, DEPTH_AXIS) * row_bytes(storage);
}

int64_t kiln_winograd_weights_bytes(const kiln_storage *storage) {
  return extent_of(storage, POINT_AXIS) * bytes_per_point(storage);
}

/* Neighbouring taps of the filter, for one input channel. */
typedef struct tap_line {
  int64_t offset;
  int64_t stride;
  int64_t count;
} tap_line;

/* Floats hold bytes exactly, and their transforms too. */
static float read_weight(const kiln_tensor *filter, int64_t offset) {
  if (filter->dtype == KILN_I8) return ((const int8_t *)filter->data)[offset];
  float weight;
  memcpy(&weight, (const char *)filter->data + offset * (int64_t)sizeof weight, sizeof weight);
  return weight;
}

/* Taps and columns past the last stay as they are. */
static void read_taps(const kiln_tensor *filter, tap_line line, int64_t first_column,
                      float (*taps)[COLUMNS]) {
  int last = filter->rank - 1;
  int64_t count = kiln_smaller(COLUMNS, filter->extents[last] - first_column);
  for (int64_t column = 0; column < count; column++) {
    int64_t first = line.offset + (first_column + column) * filter->strides[last];
    for (int64_t tap = 0; tap < line.count; tap++) {
      taps[tap][column] = read_weight(filter, first + tap * line.stride);
    }
  }
}

static inline void weighted_sum(const double *factors, float (*terms)[COLUMNS], int count,
                                float *restrict out_sums) {
  float sums[COLUMNS] = {0};
  for (int tap = 0; tap < count; tap++) {
    for (int column = 0; column < COLUMNS; column++) {
      sums[column] += (float)factors[tap] * terms[tap][column];
    }
  }
  memcpy(out_sums, sums, sizeof sums);
}

static void transform_square(const packing *job, int64_t channel, int64_t first_column,
                             panel_rows rows) {
  const kiln_tensor *filter = job->storage->literal;
  const kiln_winograd *form = &job->form;
  float taps[SQUARE_TAPS][SQUARE_TAPS][COLUMNS] = {0};
  for (int row = 0; row < SQUARE_TAPS; row++) {
    tap_line line = {row * filter->strides[0] + channel * filter->strides[2], filter->strides[1],
                     SQUARE_TAPS};
    read_taps(filter, line, first_column, taps[row]);
  }
  int64_t place = first_column % job->storage->layout.width;
  for (int j = 0; j < form->points; j++) {
    float along_rows[SQUARE_TAPS][COLUMNS];
    for (int row = 0; row < SQUARE_TAPS; row++) {
      weighted_sum(form->filter[j], taps[row], SQUARE_TAPS, along_rows[row]);
    }
    for (int i = 0; i < form->points; i++) {
      weighted_sum(form->filter[i], along_rows, SQUARE_TAPS, rows[i * form->points + j] + place);
    }
  }
}

/* The taps that a position along the depth of a line stands for. */
static tap_line find_piece(const kiln_storage *storage, int64_t position) {
  const kiln_tensor *filter = storage->literal;
  int line_axis = storage->winograd.line_axis - 1;
  tap_line line = {.stride = filter->strides[line_axis]};
  for (int axis = filter->rank - 2; axis >= 0; axis--) {
    int64_t length = axis == line_axis ? storage->winograd.taps : 1;
    int64_t pieces = kiln_ceil_divide(filter->extents[axis], length);
    int64_t first = position % pieces * length;
    position /= pieces;
    line.offset += first * filter->strides[axis];
    if (axis == line_axis) line.count = kiln_smaller(length, filter->extents[axis] - first);
  }
  return line;
}

static void transform_line(const packing *job, tap_line piece, int64_t first_column,
                           panel_rows rows) {
  float taps[KILN_WINOGRAD_MAX_TAPS][COLUMNS] = {0};
  read_taps(job->storage->literal, piece, first_column, taps);
  int64_t place = first_column % job->storage->layout.width;
  for (int i = 0; i < job->form.points; i++) {
    weighted_sum(job->form.filter[i], taps, job->form.taps, rows[i] + place);
  }
}

/* Rows are counted through all panels. */
static void transform_row(const packing *job, int64_t row, panel_rows rows) {
  const kiln_storage *storage = job->storage;
  int64_t position = row % extent_of(storage, DEPTH_AXIS);
  int64_t start = row / extent_of(storage, DEPTH_AXIS) * storage->layout.width;
  bool is_line = storage->winograd.line_axis > 0;
  tap_line piece = is_line ? find_piece(storage, position) : (tap_line){0};
  for (int64_t column = start; column < start + storage->layout.width; column += COLUMNS) {
    if (is_line) {
      transform_line(job, piece, column, rows);
    } else {
      transform_square(job, position, column, rows);
    }
  }
}

static void pair_as_words(const float *first, const float *second, int width,
                          int16_t *restrict panel_row) {
  for (int64_t start = 0; start < width; start += COLUMNS) {
    for (int64_t column = start; column < start + COLUMNS; column++) {
      panel_row[WORDS_PER_LANE * column] = (int16_t)first[column];
      panel_row[WORDS_PER_LANE * column + 1] = (int16_t)second[column];
    }
  }
}

/* Each point has a matrix of its own, so the points of one weight lie far apart. A panel row is
   therefore transformed for all points in a local buffer, and then copied whole to each matrix. */
static void pack_panels(const packing *job, int64_t begin, int64_t end) {
  const kiln_storage *storage = job->storage;
  const kiln_panel_layout *layout = &storage->layout;
  int64_t depth = extent_of(storage, DEPTH_AXIS);
  int64_t point_bytes = bytes_per_point(storage);
  panel_rows rows[WORDS_PER_LANE];
  for (int64_t row = begin * depth; row < end * depth; row += layout->lane_depth) {
    for (int i = 0; i < layout->lane_depth; i++) {
      transform_row(job, row + i, rows[i]);
    }
    for (int point = 0; point < extent_of(storage, POINT_AXIS); point++) {
      char *panel_row = job->panels + point * point_bytes + row * row_bytes(storage);
      if (layout->lane_depth == WORDS_PER_LANE) {
        pair_as_words(rows[0][point], rows[1][point], layout->width, (int16_t *)panel_row);
      } else {
        memcpy(panel_row, rows[0][point], layout->width * sizeof(float));
      }
    }
  }
}

void kiln_winograd_weights_pack(const kiln_storage *storage, int64_t begin, int64_t end,
                                void *memory) {
  packing job = {storage, kiln_winograd_form(storage->winograd, storage->type.dtype), memory};
  pack_panels(&job, begin, end);
}
