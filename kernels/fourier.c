/* The Fourier transform of each line, in f64. A real line of even length is transformed as a
   complex one of half that length, whose spectrum is then untangled. An inverse transform is the
   conjugate of the conjugate's. */
#include <math.h>

#include "base/integer.h"
#include "kernels/families.h"
#include "kernels/fft.h"

/* The cost of a point, over all passes, in elements of a plain pass. */
enum { POINT_COST = 8 };

typedef struct transform {
  const kiln_call *call;
  int64_t length;
  int64_t parts; /* Of each element of the operand. */
  int64_t count; /* Of the results in a line. */
  int64_t line_count;
  int worker_count;
  bool is_halved;
  kiln_fft fft;
  kiln_point *untangling; /* The roots of `length`, if it is halved. */
  kiln_point *buffers;    /* Two for each worker. */
  int64_t buffer_points;
} transform;

static transform plan_transform(const kiln_call *call) {
  const kiln_tensor *operand = &call->operands[0];
  int axis = operand->rank - 2;
  transform plan = {call, operand->extents[axis], operand->extents[axis + 1],
                    call->results[0].extents[axis], kiln_extent_product(operand, 0, axis)};
  plan.worker_count = (int)kiln_smaller(kiln_larger(call->threads.count, 1), plan.line_count);
  plan.is_halved = plan.parts == 1 && plan.length % 2 == 0;
  plan.fft = kiln_fft_plan(plan.is_halved ? plan.length / 2 : plan.length);
  plan.buffer_points = kiln_round_up(plan.fft.padded_length, KILN_ALIGNMENT / sizeof(kiln_point));
  return plan;
}

size_t kiln_fourier_scratch(const kiln_call *call) {
  transform plan = plan_transform(call);
  int64_t points = 2 * plan.worker_count * plan.buffer_points + kiln_fft_table_points(&plan.fft);
  return (points + (plan.is_halved ? plan.fft.length : 0)) * sizeof(kiln_point);
}

/* Neighbouring numbers of a halved line become the two parts of a point. */
static void load_line(const transform *plan, int64_t line, kiln_point *points) {
  const kiln_tensor *operand = &plan->call->operands[0];
  const void *numbers = kiln_address(operand, line * plan->length * plan->parts);
  const float *floats = numbers;
  const double *doubles = numbers;
  bool is_f32 = operand->dtype == KILN_F32;
  int64_t count = plan->fft.length;
  if (plan->parts == 1 && !plan->is_halved) {
    for (int64_t i = 0; i < count; i++) {
      points[i] = (kiln_point){is_f32 ? floats[i] : doubles[i], 0};
    }
  } else if (is_f32) {
    for (int64_t i = 0; i < count; i++) {
      points[i] = (kiln_point){floats[2 * i], floats[2 * i + 1]};
    }
  } else {
    memcpy(points, doubles, count * sizeof *points);
  }
  if (plan->parts == 1 || !plan->call->operation.attributes->reverse) return;
  for (int64_t i = 0; i < count; i++) {
    points[i] = kiln_conjugate(points[i]);
  }
}

typedef struct result_line {
  void *numbers;
  bool is_f32;
  bool is_inverse;
  int64_t count;
  double length;
  double residue; /* What stands for a result that cancels to exactly 0. */
} result_line;

/* Exporters write a phase as atan(imaginary / real), which is NaN where a steady signal cancels to
   exactly 0. Other transforms leave a rounding error there, so this one leaves one too, which is
   smaller than any that it makes. Silence still gives 0. */
static double residue_of(const kiln_point *points, int64_t count) {
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    double magnitude = fabs(points[i][0]) + fabs(points[i][1]);
    largest = magnitude > largest ? magnitude : largest;
  }
  return 0x1p-60 * largest;
}

static inline void store_point(const result_line *line, int64_t position, kiln_point point) {
  if (position >= line->count) return;
  if (line->is_inverse) point = kiln_conjugate(point) / line->length;
  if (point[0] == 0 && point[1] == 0) point[0] = line->residue;
  if (line->is_f32) {
    ((float *)line->numbers)[2 * position] = (float)point[0];
    ((float *)line->numbers)[2 * position + 1] = (float)point[1];
  } else {
    memcpy((double *)line->numbers + 2 * position, &point, sizeof point);
  }
}

/* The spectra of the even and of the odd numbers are the symmetric and the antisymmetric part of
   the points' spectrum. One more step of radix 2 joins them. */
static void untangle(const transform *plan, const kiln_point *spectrum, const result_line *line) {
  int64_t half = plan->fft.length;
  for (int64_t i = 0; i < kiln_smaller(half, line->count); i++) {
    kiln_point mirrored = kiln_conjugate(spectrum[i == 0 ? 0 : half - i]);
    kiln_point even = (spectrum[i] + mirrored) / 2;
    kiln_point odd = kiln_quarter_turn(spectrum[i] - mirrored) / 2;
    odd = kiln_rotate(odd, plan->untangling[i]);
    store_point(line, i, even + odd);
    store_point(line, half + i, even - odd);
  }
}

static void transform_lines(void *context, int worker, int64_t begin, int64_t end) {
  const transform *plan = context;
  const kiln_tensor *result = &plan->call->results[0];
  kiln_point *points = plan->buffers + 2 * worker * plan->buffer_points;
  /* A lone line has the threads to itself. */
  kiln_threads threads = plan->line_count == 1 ? plan->call->threads : (kiln_threads){0};
  for (int64_t number = begin; number < end; number++) {
    load_line(plan, number, points);
    bool is_inverse = plan->call->operation.attributes->reverse;
    double residue = is_inverse ? 0 : residue_of(points, plan->fft.length);
    const kiln_point *spectrum =
        kiln_fft_run(&plan->fft, threads, points, points + plan->buffer_points);
    result_line line = {kiln_address(result, 2 * number * plan->count),
                        result->dtype == KILN_F32,
                        is_inverse,
                        plan->count,
                        (double)plan->length,
                        residue};
    if (plan->is_halved) {
      untangle(plan, spectrum, &line);
      continue;
    }
    for (int64_t i = 0; i < line.count; i++) {
      store_point(&line, i, spectrum[i]);
    }
  }
}

kiln_status *kiln_run_fourier_transform(const kiln_call *call) {
  transform plan = plan_transform(call);
  plan.buffers = call->scratch;
  kiln_point *tables = plan.buffers + 2 * plan.worker_count * plan.buffer_points;
  kiln_fft_prepare(&plan.fft, call->threads, tables, plan.buffers);
  if (plan.is_halved) {
    plan.untangling = tables + kiln_fft_table_points(&plan.fft);
    kiln_fill_roots(plan.untangling, plan.fft.length, plan.length);
  }
  kiln_call narrowed = *call;
  narrowed.threads.count = plan.worker_count;
  kiln_share_work(&narrowed, plan.line_count, POINT_COST * plan.fft.padded_length, transform_lines,
                  &plan);
  return NULL;
}
