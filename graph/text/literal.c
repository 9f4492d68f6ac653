#include "graph/text/literal.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBER_BYTES = 40, ELEMENTS_IN_A_LINE = 16 };

static const char bits_prefix[] = "0x";

/* The host's locale may write a decimal comma. Nothing raises between these two calls. */
static locale_t enter_c_locale(void) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  if (plain == NULL) kiln_raise_status(kiln_out_of_memory());
  return uselocale(plain);
}

static void restore_locale(locale_t previous) {
  freelocale(uselocale(previous));
}

static bool decode_real(const char *number, kiln_dtype dtype, uint64_t *out_bits) {
  char *rest;
  locale_t previous = enter_c_locale();
  kiln_scalar scalar = {.real = strtod(number, &rest)};
  restore_locale(previous);
  kiln_scalar_store(dtype, scalar, out_bits);
  return *rest == '\0';
}

static bool decode_integer(const char *number, kiln_dtype dtype, uint64_t *out_bits) {
  bool is_signed = kiln_dtype_is(dtype, KILN_KIND_SIGNED);
  char *rest;
  errno = 0;
  int64_t integer = is_signed ? strtoll(number, &rest, 10) : (int64_t)strtoull(number, &rest, 10);
  if (errno != 0 || *rest != '\0' || (!is_signed && number[0] == '-')) return false;
  kiln_scalar_store(dtype, (kiln_scalar){.integer = integer}, out_bits);
  return kiln_scalar_load(dtype, out_bits).integer == integer;
}

static bool decode_bits(const char *number, kiln_dtype dtype, uint64_t *out_bits) {
  char *rest;
  errno = 0;
  *out_bits = strtoull(number, &rest, 16);
  return errno == 0 && *rest == '\0' && *out_bits <= UINT64_MAX >> (64 - kiln_dtype_bits(dtype));
}

static bool decode(const char *number, kiln_dtype dtype, uint64_t *out_bits) {
  *out_bits = 0;
  if (dtype == KILN_BOOL) {
    *out_bits = strcmp(number, "true") == 0 || strcmp(number, "1") == 0;
    return *out_bits == 1 || strcmp(number, "false") == 0 || strcmp(number, "0") == 0;
  }
  if (strncmp(number, bits_prefix, strlen(bits_prefix)) == 0) {
    return decode_bits(number, dtype, out_bits);
  }
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return decode_real(number, dtype, out_bits);
  return decode_integer(number, dtype, out_bits);
}

/* Adds digits until they read back as the same bits. A NaN with a payload never does. */
static void print_real(kiln_text *text, kiln_dtype dtype, uint64_t bits) {
  double real = kiln_scalar_load(dtype, &bits).real;
  for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    char number[NUMBER_BYTES];
    locale_t previous = enter_c_locale();
    snprintf(number, sizeof number, "%.*g", digits, real);
    restore_locale(previous);
    uint64_t read_back;
    if (decode(number, dtype, &read_back) && read_back == bits) {
      kiln_text_append(text, number, strlen(number));
      return;
    }
  }
  kiln_text_print(text, "%s%" PRIx64, bits_prefix, bits);
}

static void print_element(kiln_text *text, kiln_dtype dtype, uint64_t bits) {
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) {
    print_real(text, dtype, bits);
  } else if (kiln_dtype_is(dtype, KILN_KIND_SIGNED)) {
    kiln_text_print(text, "%" PRId64, kiln_scalar_load(dtype, &bits).integer);
  } else if (dtype == KILN_BOOL) {
    kiln_text_print(text, "%s", bits != 0 ? "true" : "false");
  } else {
    kiln_text_print(text, "%" PRIu64, bits);
  }
}

/* Loading a float as a scalar would quieten a signalling NaN. */
static uint64_t element_bits(const kiln_tensor *tensor, int64_t position) {
  uint64_t bits = 0;
  memcpy(&bits, kiln_tensor_address(tensor, position), kiln_dtype_bytes(tensor->dtype));
  return bits;
}

void kiln_print_elements(kiln_text *text, const kiln_tensor *tensor) {
  int64_t count = kiln_tensor_is_uniform(tensor) ? 1 : kiln_tensor_count(tensor);
  kiln_text_print(text, "{");
  for (int64_t i = 0; i < count; i++) {
    if (i > 0) kiln_text_print(text, i % ELEMENTS_IN_A_LINE == 0 ? ",\n      " : ", ");
    print_element(text, tensor->dtype, element_bits(tensor, i));
  }
  kiln_text_print(text, "}");
}

/* Memory grows with the elements that are written, whatever shape the text claims. */
void kiln_parse_elements(kiln_scanner *scanner, kiln_arena *owner, kiln_tensor *tensor) {
  kiln_text bytes = {scanner->arena};
  int64_t count = 0;
  for (; kiln_scan_list(scanner, "{}", count); count++) {
    const char *number = kiln_scan_number(scanner);
    uint64_t bits;
    if (!decode(number, tensor->dtype, &bits)) {
      kiln_raise(KILN_INVALID_MODEL, "expected an element of %s, but got `%.*s`",
                 kiln_dtype_name(tensor->dtype), NUMBER_BYTES, number);
    }
    kiln_text_append(&bytes, &bits, kiln_dtype_bytes(tensor->dtype));
  }
  if (count != 1 && count != kiln_tensor_count(tensor)) {
    kiln_raise(KILN_INVALID_MODEL, "expected 1 or %" PRId64 " elements, but got %" PRId64,
               kiln_tensor_count(tensor), count);
  }
  if (count == 1) memset(tensor->strides, 0, sizeof tensor->strides);
  kiln_raise_if_error(kiln_buffer_create(bytes.length, &tensor->buffer));
  kiln_buffer_release_with(owner, tensor->buffer);
  tensor->data = memcpy(tensor->buffer->data, kiln_text_string(&bytes), bytes.length);
}
