#include "kernels/onednn_digits.h"

#include <float.h>
#include <limits.h>
#include <stdlib.h>

#include "base/integer.h"
#include "kernels/families.h"

/* `largest` is the greatest magnitude of a weight, and `heaviest` the greatest sum of them that
   goes into one result. */
static int widest_digits(int64_t largest, int64_t heaviest) {
  int bits = CHAR_BIT;
  for (; bits > 0; bits /= 2) {
    int64_t digit = (1 << bits) - 1;
    if (2 * digit * largest <= INT16_MAX && digit * heaviest <= 1 << FLT_MANT_DIG) break;
  }
  return bits;
}

/* The weights are a sequence of matrices with this many rows. */
static int64_t depth_of(kiln_op op, const kiln_tensor *weights) {
  return kiln_extent_product(weights, op == KILN_OP_DOT ? weights->rank - 2 : 0, weights->rank - 1);
}

static int measure(const kiln_tensor *dense, int64_t depth) {
  int64_t columns = dense->extents[dense->rank - 1];
  int64_t count = kiln_tensor_count(dense);
  int64_t largest = 0;
  int64_t heaviest = 0;
  for (int64_t matrix = 0; matrix < count; matrix += depth * columns) {
    for (int64_t column = 0; column < columns; column++) {
      const int8_t *weights = (const int8_t *)dense->data + matrix + column;
      int64_t sum = 0;
      for (int64_t row = 0; row < depth; row++) {
        largest = kiln_larger(largest, abs(weights[row * columns]));
        sum += abs(weights[row * columns]);
      }
      heaviest = kiln_larger(heaviest, sum);
    }
  }
  return widest_digits(largest, heaviest);
}

kiln_status *kiln_digit_bits_for_weights(kiln_op op, const kiln_tensor *weights, int *out_bits) {
  kiln_tensor dense;
  KILN_RETURN_IF_ERROR(kiln_tensor_make_dense(weights, &dense));
  *out_bits = measure(&dense, depth_of(op, weights));
  kiln_buffer_release(dense.buffer);
  return NULL;
}

int kiln_digit_bits_for_any(kiln_op op, const kiln_tensor *weights) {
  return widest_digits(-INT8_MIN, -INT8_MIN * depth_of(op, weights));
}

static size_t aligned_bytes(const kiln_tensor *tensor) {
  return kiln_round_up((int64_t)kiln_tensor_bytes(tensor), KILN_ALIGNMENT);
}

size_t kiln_digit_scratch_bytes(const kiln_call *call, int bits) {
  return bits == CHAR_BIT ? 0 : aligned_bytes(&call->operands[0]) + aligned_bytes(call->results);
}

typedef struct digit_work {
  const kiln_call *call;
  int bits;
  int shift;
  uint8_t *digits;
  uint32_t *products;
} digit_work;

static void cut_digits(void *context, int worker, int64_t begin, int64_t end) {
  digit_work work = *(const digit_work *)context;
  const uint8_t *bytes = work.call->operands[0].data;
  for (int64_t i = begin; i < end; i++) {
    work.digits[i] = (bytes[i] >> work.shift) & ((1 << work.bits) - 1);
  }
}

static void add_products(void *context, int worker, int64_t begin, int64_t end) {
  digit_work work = *(const digit_work *)context;
  uint32_t *sums = work.call->results[0].data;
  for (int64_t i = begin; i < end; i++) {
    sums[i] += work.products[i] << work.shift;
  }
}

kiln_status *kiln_run_by_digits(const kiln_call *call, int bits, void *scratch,
                                kiln_digit_pass *pass, void *context) {
  if (bits == CHAR_BIT) return pass(context, call, scratch);
  kiln_tensor operands[] = {call->operands[0], call->operands[1]};
  kiln_tensor products = call->results[0];
  operands[0].data = scratch;
  products.data = (char *)scratch + aligned_bytes(&operands[0]);
  char *rest = (char *)scratch + kiln_digit_scratch_bytes(call, bits);
  kiln_call part = *call;
  part.operands = operands;
  digit_work work = {call, bits, 0, operands[0].data, products.data};
  for (; work.shift < CHAR_BIT; work.shift += bits) {
    kiln_share_work(call, kiln_tensor_count(&operands[0]), 1, cut_digits, &work);
    KILN_RETURN_IF_ERROR(pass(context, &part, rest));
    if (work.shift > 0) kiln_share_work(call, kiln_tensor_count(&products), 1, add_products, &work);
    part.results = &products;
  }
  return NULL;
}
