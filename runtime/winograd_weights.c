#include "runtime/winograd_weights.h"

#include "base/integer.h"
#include "lower/winograd_form.h"

/* Every panel's width is a multiple of this, so the loops over it vectorize. */
enum { COLUMNS = 4, TAPS = KILN_WINOGRAD_TAPS };
enum { MAX_POINTS = KILN_WINOGRAD_MAX_POINTS * KILN_WINOGRAD_MAX_POINTS, MAX_WIDTH = 128 };
enum { WORDS_PER_LANE = 2 };
enum { ROW_AXIS, COLUMN_AXIS, INPUT_AXIS, OUTPUT_AXIS };

typedef struct packing {
  const kiln_storage *storage;
  kiln_winograd form;
  char *panels;
} packing;

static int64_t count_panels(const kiln_storage *storage) {
  return kiln_ceil_divide(storage->literal->extents[OUTPUT_AXIS], storage->layout.width);
}

static int64_t row_bytes(const kiln_storage *storage) {
  return storage->layout.width * (int64_t)kiln_dtype_bytes(storage->type.dtype);
}

static int64_t bytes_per_point(const kiln_storage *storage) {
  return count_panels(storage) * storage->literal->extents[INPUT_AXIS] * row_bytes(storage);
}

int64_t kiln_winograd_weights_bytes(const kiln_storage *storage) {
  int64_t points = kiln_winograd_form(storage->winograd_outputs, storage->type.dtype).points;
  return points * points * bytes_per_point(storage);
}

/* Floats hold bytes exactly, and their transforms too. */
static float read_weight(const kiln_tensor *filter, int64_t offset) {
  if (filter->dtype == KILN_I8) return ((const int8_t *)filter->data)[offset];
  float weight;
  memcpy(&weight, (const char *)filter->data + offset * (int64_t)sizeof weight, sizeof weight);
  return weight;
}

/* Filters past the last stay zero. */
static void read_taps(const kiln_tensor *filter, int64_t input, int64_t first_output,
                      float taps[TAPS][TAPS][COLUMNS]) {
  const int64_t *strides = filter->strides;
  int64_t count = kiln_smaller(COLUMNS, filter->extents[OUTPUT_AXIS] - first_output);
  for (int64_t column = 0; column < count; column++) {
    int64_t first = input * strides[INPUT_AXIS] + (first_output + column) * strides[OUTPUT_AXIS];
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
      int64_t offset = first + tap / TAPS * strides[ROW_AXIS] + tap % TAPS * strides[COLUMN_AXIS];
      taps[tap / TAPS][tap % TAPS][column] = read_weight(filter, offset);
    }
  }
}

static void weigh(const double *factors, float terms[TAPS][COLUMNS], float *restrict sums) {
  for (int column = 0; column < COLUMNS; column++) {
    sums[column] = (float)factors[0] * terms[0][column] + (float)factors[1] * terms[1][column] +
                   (float)factors[2] * terms[2][column];
  }
}

static void transform(const kiln_winograd *form, float taps[TAPS][TAPS][COLUMNS], float *first,
                      int64_t point_stride) {
  for (int j = 0; j < form->points; j++) {
    float along_rows[TAPS][COLUMNS];
    for (int row = 0; row < TAPS; row++) {
      weigh(form->filter[j], taps[row], along_rows[row]);
    }
    for (int i = 0; i < form->points; i++) {
      weigh(form->filter[i], along_rows, first + (i * form->points + j) * point_stride);
    }
  }
}

/* Rows are counted through all panels. */
static void transform_row(const packing *job, int64_t row, float points[MAX_POINTS][MAX_WIDTH]) {
  const kiln_tensor *filter = job->storage->literal;
  int64_t inputs = filter->extents[INPUT_AXIS];
  int width = job->storage->layout.width;
  for (int column = 0; column < width; column += COLUMNS) {
    float taps[TAPS][TAPS][COLUMNS] = {0};
    read_taps(filter, row % inputs, row / inputs * width + column, taps);
    transform(&job->form, taps, &points[0][0] + column, MAX_WIDTH);
  }
}

static void pair_as_words(const float *first, const float *second, int width,
                          int16_t *restrict step) {
  for (int64_t start = 0; start < width; start += COLUMNS) {
    for (int64_t column = start; column < start + COLUMNS; column++) {
      step[WORDS_PER_LANE * column] = (int16_t)first[column];
      step[WORDS_PER_LANE * column + 1] = (int16_t)second[column];
    }
  }
}

/* The points of one weight lie far apart, so each step of a panel is made in cache and then dealt
   out whole. */
static void pack_panels(void *context, int worker, int64_t begin, int64_t end) {
  const packing *job = context;
  const kiln_storage *storage = job->storage;
  const kiln_panel_layout *layout = &storage->layout;
  int64_t inputs = storage->literal->extents[INPUT_AXIS];
  int64_t point_bytes = bytes_per_point(storage);
  float rows[WORDS_PER_LANE][MAX_POINTS][MAX_WIDTH];
  for (int64_t row = begin * inputs; row < end * inputs; row += layout->step_depth) {
    for (int i = 0; i < layout->step_depth; i++) {
      transform_row(job, row + i, rows[i]);
    }
    char *step = job->panels + row * row_bytes(storage);
    for (int point = 0; point < job->form.points * job->form.points; point++, step += point_bytes) {
      if (layout->step_depth == WORDS_PER_LANE) {
        pair_as_words(rows[0][point], rows[1][point], layout->width, (int16_t *)step);
      } else {
        memcpy(step, rows[0][point], layout->width * sizeof(float));
      }
    }
  }
}

void kiln_winograd_weights_pack(const kiln_storage *storage, kiln_threads threads, void *memory) {
  packing job = {storage, kiln_winograd_form(storage->winograd_outputs, storage->type.dtype),
                 memory};
  kiln_parallel_for(threads, count_panels(storage), 1, pack_panels, &job);
}
