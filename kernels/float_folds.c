#include "kernels/float_folds.h"

#include "base/integer.h"
#include "kernels/families.h"

enum {
  LINE_TOTALS = 16, /* A long line has this many, so that they need not wait for each other. */
  CACHE_LINE_FLOATS = KILN_ALIGNMENT / sizeof(float),
};

/* A page of floats. A core prefetches within a page, so threads that write to the same pages take
   each other's lines. */
enum { FEWEST_SCANNED_COLUMNS_PER_THREAD = 1024 };

/* Some rows, each of which is folded into the same `columns` totals. */
typedef struct term_rows {
  const float *terms;
  float *running; /* For a scan, where the totals after each row go; else NULL. */
  int64_t rows;
  int64_t row_stride;
  int64_t columns;
} term_rows;

/* Lines that lie one after another, each of which is folded into one total. */
typedef struct line_set {
  const float *terms;
  float *results; /* One for each line, or for a scan one for each term. */
  int64_t count;
  int64_t length;
  int64_t direction; /* 1, or -1 to start at the end. */
  bool is_scan;
} line_set;

typedef double combine(double total, double term);

/* These two are inlined for each combiner. */

__attribute__((always_inline)) static inline void fold_rows(combine *with, term_rows part,
                                                            double *restrict totals) {
  for (int64_t row = 0; row < part.rows; row++) {
    int64_t first = row * part.row_stride;
    for (int64_t i = 0; i < part.columns; i++) {
      totals[i] = with(totals[i], part.terms[first + i]);
      if (part.running != NULL) part.running[first + i] = (float)totals[i];
    }
  }
}

__attribute__((always_inline)) static inline void fold_lines(combine *with, line_set lines,
                                                             double identity) {
  for (int64_t line = 0; line < lines.count; line++) {
    int64_t position = line * lines.length + (lines.direction < 0 ? lines.length - 1 : 0);
    double total = identity;
    for (int64_t i = 0; i < lines.length; i++, position += lines.direction) {
      total = with(total, lines.terms[position]);
      if (lines.is_scan) lines.results[position] = (float)total;
    }
    if (!lines.is_scan) lines.results[line] = (float)total;
  }
}

typedef struct combiner {
  combine *of_two;
  void (*fold_rows)(term_rows part, double *totals);
  void (*fold_lines)(line_set lines, double identity);
} combiner;

/* `expression` combines a total x with a term y. */
#define COMBINER(name, expression)                            \
  static inline double name##_two(double x, double y) {       \
    return (expression);                                      \
  }                                                           \
  static void name##_rows(term_rows part, double *totals) {   \
    fold_rows(name##_two, part, totals);                      \
  }                                                           \
  static void name##_lines(line_set lines, double identity) { \
    fold_lines(name##_two, lines, identity);                  \
  }                                                           \
  static const combiner name = {name##_two, name##_rows, name##_lines};

COMBINER(sum, x + y)
COMBINER(product, (x * y))
COMBINER(least, ((y < x) | (y != y)) ? y : x)
COMBINER(greatest, ((y > x) | (y != y)) ? y : x)

static const combiner *const combiners[KILN_OP_LIMIT] = {[KILN_OP_ADD] = &sum,
                                                         [KILN_OP_MUL] = &product,
                                                         [KILN_OP_MIN] = &least,
                                                         [KILN_OP_MAX] = &greatest};

/* The operand is [outer, steps, columns]. A task is a band of the columns, for one outer position.
 */
typedef struct folding {
  const kiln_call *call;
  const combiner *how;
  bool is_scan;
  int64_t direction;
  double identity;
  int64_t steps;
  int64_t columns;
  int64_t band_columns;
} folding;

static void start_totals(const folding *job, double *totals, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    totals[i] = job->identity;
  }
}

static double reduce_long_line(const folding *job, const float *terms) {
  double totals[LINE_TOTALS];
  start_totals(job, totals, LINE_TOTALS);
  int64_t rows = job->steps / LINE_TOTALS;
  job->how->fold_rows((term_rows){terms, NULL, rows, LINE_TOTALS, LINE_TOTALS}, totals);
  job->how->fold_rows((term_rows){terms + rows * LINE_TOTALS, NULL, 1, 0, job->steps % LINE_TOTALS},
                      totals);
  double total = totals[0];
  for (int i = 1; i < LINE_TOTALS; i++) {
    total = job->how->of_two(total, totals[i]);
  }
  return total;
}

/* For one column, where a task is a line. */
static void fold_line_range(void *context, int worker, int64_t begin, int64_t end) {
  const folding *job = context;
  const float *terms = job->call->operands[0].data;
  float *results = job->call->results[0].data;
  if (!job->is_scan && job->steps >= 2 * (int64_t)LINE_TOTALS) {
    for (int64_t line = begin; line < end; line++) {
      results[line] = (float)reduce_long_line(job, terms + line * job->steps);
    }
    return;
  }
  line_set lines = {terms + begin * job->steps,
                    results + begin * (job->is_scan ? job->steps : 1),
                    end - begin,
                    job->steps,
                    job->direction,
                    job->is_scan};
  job->how->fold_lines(lines, job->identity);
}

static void fold_band(const folding *job, int64_t outer, int64_t first_column) {
  int64_t first_step = outer * job->steps + (job->direction < 0 ? job->steps - 1 : 0);
  int64_t offset = first_step * job->columns + first_column;
  const float *terms = job->call->operands[0].data;
  float *results = job->call->results[0].data;
  term_rows part = {terms + offset, job->is_scan ? results + offset : NULL, job->steps,
                    job->direction * job->columns,
                    kiln_smaller(job->band_columns, job->columns - first_column)};
  double totals[KILN_MAX_SPAN];
  start_totals(job, totals, part.columns);
  job->how->fold_rows(part, totals);
  for (int64_t i = 0; !job->is_scan && i < part.columns; i++) {
    results[outer * job->columns + first_column + i] = (float)totals[i];
  }
}

static void fold_bands(void *context, int worker, int64_t begin, int64_t end) {
  const folding *job = context;
  int64_t bands = kiln_ceil_divide(job->columns, job->band_columns);
  int64_t outer = begin / bands;
  int64_t band = begin % bands;
  for (int64_t task = begin; task < end; task++) {
    fold_band(job, outer, band * job->band_columns);
    if (++band == bands) {
      band = 0;
      outer++;
    }
  }
}

/* Finds the axes from `begin` up to `end`. False if another one, longer than 1, lies among them. */
static bool find_folded_axes(const kiln_call *call, int *out_begin, int *out_end) {
  const kiln_attributes *attributes = call->operation.attributes;
  const kiln_tensor *operand = &call->operands[0];
  kiln_integers axes = attributes->axes;
  if (call->operation.op == KILN_OP_SCAN) axes = (kiln_integers){1, {attributes->axis}};
  int64_t steps = 1;
  *out_begin = operand->rank;
  *out_end = 0;
  for (int i = 0; i < axes.count; i++) {
    *out_begin = (int)kiln_smaller(*out_begin, axes.items[i]);
    *out_end = (int)kiln_larger(*out_end, axes.items[i] + 1);
    steps *= operand->extents[axes.items[i]];
  }
  return axes.count > 0 && kiln_extent_product(operand, *out_begin, *out_end) == steps;
}

bool kiln_fold_floats(const kiln_call *call) {
  const kiln_tensor *operand = &call->operands[0];
  kiln_op op = call->operation.attributes->combiner;
  int begin;
  int end;
  if (operand->dtype != KILN_F32 || combiners[op] == NULL || kiln_tensor_count(operand) == 0 ||
      !kiln_tensor_is_dense(operand) || !find_folded_axes(call, &begin, &end)) {
    return false;
  }
  bool is_scan = call->operation.op == KILN_OP_SCAN;
  folding job = {call,
                 combiners[op],
                 is_scan,
                 is_scan && call->operation.attributes->reverse ? -1 : 1,
                 kiln_op_identity(op, KILN_F32).real,
                 kiln_extent_product(operand, begin, end),
                 kiln_extent_product(operand, end, operand->rank)};
  int64_t outer = kiln_extent_product(operand, 0, begin);
  if (job.columns == 1) {
    kiln_share_work(call, outer, job.steps, fold_line_range, &job);
    return true;
  }
  /* With few outer positions, the threads divide the columns. */
  kiln_call narrowed = *call;
  if (is_scan) {
    int64_t most = outer * kiln_larger(job.columns / FEWEST_SCANNED_COLUMNS_PER_THREAD, 1);
    narrowed.threads.count = (int)kiln_smaller(call->threads.count, most);
  }
  int64_t share = kiln_ceil_divide(job.columns, kiln_larger(narrowed.threads.count / outer, 1));
  job.band_columns = kiln_smaller(kiln_round_up(share, CACHE_LINE_FLOATS), KILN_MAX_SPAN);
  int64_t tasks = outer * kiln_ceil_divide(job.columns, job.band_columns);
  kiln_share_work(&narrowed, tasks, kiln_tensor_count(operand) / tasks, fold_bands, &job);
  return true;
}
