/* The ops that read or make the texts behind strings. */
#include "base/hashes.h"
#include "kernels/families.h"
#include "ops/vocabulary.h"

enum { MAX_DECIMAL_LENGTH = 20, RADIX = 10, HASH_COST = 32 };

typedef struct text {
  const char *bytes;
  size_t length;
} text;

/* Writes the digits backwards from the end of `room`. printf takes several times as long. */
static text spell_integer(const kiln_tensor *integers, int64_t position,
                          char room[MAX_DECIMAL_LENGTH]) {
  int64_t number = kiln_scalar_load(integers->dtype, kiln_address(integers, position)).integer;
  bool is_negative = number < 0 && integers->dtype != KILN_U64;
  uint64_t rest = is_negative ? -(uint64_t)number : (uint64_t)number;
  char *end = room + MAX_DECIMAL_LENGTH;
  char *start = end;
  do {
    *--start = (char)('0' + rest % RADIX);
    rest /= RADIX;
  } while (rest > 0);
  if (is_negative) *--start = '-';
  return (text){start, end - start};
}

static void add_decimals(void *context) {
  const kiln_call *call = context;
  uint64_t *fingerprints = call->results[0].data;
  int64_t count = kiln_tensor_count(call->results);
  for (int64_t i = 0; i < count; i++) {
    char room[MAX_DECIMAL_LENGTH];
    text digits = spell_integer(call->operands, i, room);
    fingerprints[i] = kiln_add_word(call->vocabulary, digits.bytes, digits.length);
  }
}

kiln_status *kiln_run_decimal(const kiln_call *call) {
  if (call->vocabulary == NULL) return kiln_error(KILN_UNSUPPORTED, "only a run can make strings");
  return kiln_attempt(add_decimals, (void *)call);
}

typedef struct hashing {
  const kiln_call *call;
  kiln_keyed_hash *hash;
  _Atomic bool lacks_text;
} hashing;

static text text_of_string(hashing *job, int64_t position) {
  const uint64_t *fingerprints = job->call->operands[0].data;
  const char *found = kiln_find_text(job->call->vocabulary, fingerprints[position]);
  if (found != NULL) return (text){found, strlen(found)};
  job->lacks_text = true;
  return (text){""};
}

static void hash_range(void *context, int worker, int64_t begin, int64_t end) {
  hashing *job = context;
  const kiln_tensor *operands = job->call->operands;
  uint64_t *hashes = job->call->results[0].data;
  for (int64_t i = begin; i < end; i++) {
    char room[MAX_DECIMAL_LENGTH];
    text hashed = operands[0].dtype == KILN_STRING ? text_of_string(job, i)
                                                   : spell_integer(&operands[0], i, room);
    hashes[i] = job->hash(hashed.bytes, hashed.length, operands[1].data);
  }
}

kiln_status *kiln_run_hash_text(const kiln_call *call) {
  hashing job = {call, kiln_hash_named(call->operation.attributes->name)};
  kiln_share_work(call, kiln_tensor_count(call->results), HASH_COST, hash_range, &job);
  return job.lacks_text ? kiln_error(KILN_INVALID_ARGUMENT, "a string has no text") : NULL;
}
