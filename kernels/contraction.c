/* Dots and convolutions. Both add products of a vector and a matrix into a row of the result, in
   one of four types, or from u8 by i8; operands and results of any other type are cast. */
#include "base/integer.h"
#include "base/system/cpu.h"
#include "kernels/families.h"
#include "kernels/window.h"

enum {
  TILE_BYTES = 128, /* Sums that stay in registers. */
  /* Longer sums of floats are split, or kept in f64, so that their error does not grow. */
  CHUNK_DEPTH = 256,
  MAX_PLAIN_TAPS = 64,
  PANEL_COLUMNS = 64, /* Of a dot's right operand, which stay in cache from row to row. */
};

/* sums[columns] += vector[depth] * matrix[depth, columns] */
typedef struct row_product {
  void *sums;
  const void *vector;
  const void *matrix;
  int64_t matrix_stride;
  int64_t depth;
  int64_t columns;
} row_product;

typedef void accumulator(const row_product *product);

/* Inlining gives the tile a constant width, so the compiler turns its loops into vectors. */
#define DEFINE_ACCUMULATOR(name, type, total_type, left_type, right_type, product_type)         \
  static inline void name##_chunk(const row_product *product, int64_t first, int width,         \
                                  int64_t begin, total_type *totals) {                          \
    type tile[TILE_BYTES / sizeof(type)] = {0};                                                 \
    int64_t end = kiln_smaller(begin + CHUNK_DEPTH, product->depth);                            \
    for (int64_t k = begin; k < end; k++) {                                                     \
      product_type factor = ((const left_type *)product->vector)[k];                            \
      const right_type *row = (const right_type *)product->matrix + k * product->matrix_stride; \
      _Pragma("GCC unroll 32") for (int column = 0; column < width; column++) {                 \
        tile[column] += (product_type)(factor * row[first + column]);                           \
      }                                                                                         \
    }                                                                                           \
    for (int column = 0; column < width; column++) {                                            \
      totals[column] += tile[column];                                                           \
    }                                                                                           \
  }                                                                                             \
                                                                                                \
  static inline void name##_tile(const row_product *product, int64_t first, int width) {        \
    total_type totals[TILE_BYTES / sizeof(type)] = {0};                                         \
    for (int64_t begin = 0; begin < product->depth; begin += CHUNK_DEPTH) {                     \
      name##_chunk(product, first, width, begin, totals);                                       \
    }                                                                                           \
    for (int column = 0; column < width; column++) {                                            \
      ((type *)product->sums)[first + column] += (type)totals[column];                          \
    }                                                                                           \
  }                                                                                             \
                                                                                                \
  static void name(const row_product *product) {                                                \
    const int width = TILE_BYTES / sizeof(type);                                                \
    int64_t first = 0;                                                                          \
    for (; first + width <= product->columns; first += width) {                                 \
      name##_tile(product, first, width);                                                       \
    }                                                                                           \
    for (; first < product->columns; first++) {                                                 \
      name##_tile(product, first, 1);                                                           \
    }                                                                                           \
  }

DEFINE_ACCUMULATOR(accumulate_f32, float, double, float, float, float)
DEFINE_ACCUMULATOR(accumulate_f64, double, long double, double, double, double)
DEFINE_ACCUMULATOR(accumulate_32_bits, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t)
DEFINE_ACCUMULATOR(accumulate_64_bits, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t)
/* One product of bytes fits in 16 bits, which every processor multiplies in vectors. */
DEFINE_ACCUMULATOR(accumulate_bytes, uint32_t, uint32_t, uint8_t, int8_t, int16_t)

/* By the type of the right operand. */
static accumulator *const accumulators[KILN_DTYPE_LIMIT] = {
    [KILN_F32] = accumulate_f32,     [KILN_F64] = accumulate_f64,     [KILN_I8] = accumulate_bytes,
    [KILN_I32] = accumulate_32_bits, [KILN_I64] = accumulate_64_bits,
};

/* Integers wrap, so summing in a wider type and then narrowing changes nothing. */
static kiln_dtype summing_type(const kiln_call *call) {
  kiln_dtype result = call->results[0].dtype;
  if (kiln_dtype_is(result, KILN_KIND_FLOAT)) {
    const kiln_tensor *right = &call->operands[1];
    bool has_many_taps = call->operation.op != KILN_OP_DOT &&
                         kiln_extent_product(right, 0, right->rank - 2) > MAX_PLAIN_TAPS;
    return has_many_taps ? KILN_F64 : kiln_dtype_computed(result);
  }
  return kiln_dtype_bits(result) > kiln_dtype_bits(KILN_I32) ? KILN_I64 : KILN_I32;
}

/* A call's tensors in the types that an accumulator takes. */
typedef struct contraction {
  const kiln_call *call;
  kiln_tensor left;
  kiln_tensor right;
  kiln_tensor sums;
  kiln_window_walk window; /* Of a convolution. */
} contraction;

/* The tensor itself, borrowed, if it has that type; else a new one of its shape. */
static kiln_status *stand_in(const kiln_tensor *tensor, kiln_dtype dtype, kiln_tensor *out_tensor) {
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(dtype, tensor->rank, tensor->extents, out_tensor));
  if (dtype != tensor->dtype) return kiln_tensor_allocate(out_tensor);
  out_tensor->data = tensor->data;
  return NULL;
}

static kiln_status *sum_products(contraction *work, void (*add_all)(contraction *work)) {
  const kiln_call *call = work->call;
  const kiln_tensor *result = &call->results[0];
  kiln_dtype dtype = summing_type(call);
  bool has_bytes =
      dtype == KILN_I32 && call->operands[0].dtype == KILN_U8 && call->operands[1].dtype == KILN_I8;
  KILN_RETURN_IF_ERROR(stand_in(&call->operands[0], has_bytes ? KILN_U8 : dtype, &work->left));
  KILN_RETURN_IF_ERROR(stand_in(&call->operands[1], has_bytes ? KILN_I8 : dtype, &work->right));
  KILN_RETURN_IF_ERROR(stand_in(result, dtype, &work->sums));
  if (work->left.buffer != NULL) kiln_cast_tensor(call, &call->operands[0], &work->left);
  if (work->right.buffer != NULL) kiln_cast_tensor(call, &call->operands[1], &work->right);
  memset(work->sums.data, 0, kiln_tensor_bytes(&work->sums));
  uint64_t float_mode = kiln_cpu_flush_slow_denormals();
  if (kiln_tensor_count(&work->left) > 0 && kiln_tensor_count(&work->right) > 0) add_all(work);
  kiln_cpu_set_float_mode(float_mode);
  if (work->sums.buffer != NULL) kiln_cast_tensor(call, &work->sums, result);
  return NULL;
}

static kiln_status *contract(contraction *work, void (*add_all)(contraction *work)) {
  kiln_status *status = sum_products(work, add_all);
  kiln_buffer_release(work->left.buffer);
  kiln_buffer_release(work->right.buffer);
  kiln_buffer_release(work->sums.buffer);
  return status;
}

/* Where the matrix of an operand starts that belongs to one matrix of the result. */
static int64_t matrix_offset(const kiln_tensor *operand, const kiln_tensor *result, int64_t batch) {
  int64_t offset = 0;
  for (int axis = result->rank - 3; axis >= 0; axis--) {
    if (operand->extents[axis] > 1) {
      offset += batch % result->extents[axis] * operand->strides[axis];
    }
    batch /= result->extents[axis];
  }
  return offset;
}

/* A task is one row of one panel. Rows count through the batch, and vary fastest. */
static void dot_range(void *context, int worker, int64_t begin, int64_t end) {
  const contraction *work = context;
  const kiln_tensor *sums = &work->sums;
  int last = sums->rank - 1;
  int64_t all_rows = kiln_extent_product(sums, 0, last);
  int64_t rows = sums->extents[last - 1];
  int64_t columns = sums->extents[last];
  int64_t depth = work->left.extents[last];
  for (int64_t task = begin; task < end; task++) {
    int64_t row = task % all_rows;
    int64_t column = task / all_rows * PANEL_COLUMNS;
    int64_t vector = matrix_offset(&work->left, sums, row / rows) + row % rows * depth;
    int64_t matrix = matrix_offset(&work->right, sums, row / rows) + column;
    accumulators[work->right.dtype](&(row_product){
        .sums = kiln_address(sums, row * columns + column),
        .vector = kiln_address(&work->left, vector),
        .matrix = kiln_address(&work->right, matrix),
        .matrix_stride = columns,
        .depth = depth,
        .columns = kiln_smaller(columns - column, PANEL_COLUMNS),
    });
  }
}

static void add_dot(contraction *work) {
  int last = work->sums.rank - 1;
  int64_t panels = kiln_ceil_divide(work->sums.extents[last], PANEL_COLUMNS);
  kiln_share_work(work->call, panels * kiln_extent_product(&work->sums, 0, last),
                  work->left.extents[last], dot_range, work);
}

kiln_status *kiln_run_dot(const kiln_call *call) {
  return contract(&(contraction){call}, add_dot);
}

typedef struct convolved_pixel {
  const contraction *work;
  int64_t pixel;
} convolved_pixel;

static void convolve_tap(void *context, int64_t tap, int64_t input_pixel) {
  const convolved_pixel *result = context;
  const contraction *work = result->work;
  int last = work->sums.rank - 1;
  int64_t groups = work->call->operation.attributes->groups;
  int64_t depth = work->right.extents[last - 1];
  int64_t channels = work->right.extents[last];
  int64_t columns = channels / groups;
  int64_t sum_bytes = (int64_t)kiln_dtype_bytes(work->sums.dtype);
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(work->right.dtype);
  char *sums = kiln_address(&work->sums, result->pixel * channels);
  const char *vector = kiln_address(&work->left, input_pixel * groups * depth);
  const char *matrix = kiln_address(&work->right, tap * depth * channels);
  for (int64_t group = 0; group < groups; group++) {
    accumulators[work->right.dtype](&(row_product){
        .sums = sums + group * columns * sum_bytes,
        .vector = vector + group * depth * element_bytes,
        .matrix = matrix + group * columns * element_bytes,
        .matrix_stride = channels,
        .depth = depth,
        .columns = columns,
    });
  }
}

static void convolve_range(void *context, int worker, int64_t begin, int64_t end) {
  const contraction *work = context;
  for (int64_t pixel = begin; pixel < end; pixel++) {
    kiln_window_visit(&work->window, pixel, convolve_tap, &(convolved_pixel){work, pixel});
  }
}

static void add_convolution(contraction *work) {
  kiln_share_work(work->call, kiln_extent_product(&work->sums, 0, work->sums.rank - 1),
                  kiln_tensor_count(&work->right), convolve_range, work);
}

kiln_status *kiln_run_convolution(const kiln_call *call) {
  contraction work = {call};
  KILN_RETURN_IF_ERROR(kiln_window_of(call, &work.window));
  return contract(&work, add_convolution);
}
