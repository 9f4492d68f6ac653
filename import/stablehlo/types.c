#include "import/stablehlo/types.h"

#include <limits.h>

enum { MAX_DEPTH = 16, MAX_TENSORS_IN_TUPLE = 4096 };

/* VHLO's codes for the types that are made of others. */
enum {
  RANKED_TENSOR = 20,
  BOUNDED_TENSOR = 21,
  TOKEN = 22,
  TUPLE = 23,
  QUANTIZED = 24,
  UNRANKED_TENSOR = 25,
  QUANTIZED_PER_AXIS = 30,
};

/* By their codes. */
static const hlo_type element_types[] = {
    [0] = {.dtype = KILN_BOOL},       [1] = {.refusal = "complex"},
    [2] = {.dtype = KILN_BF16},       [3] = {.dtype = KILN_F16},
    [4] = {.dtype = KILN_F32},        [5] = {.dtype = KILN_F64},
    [6] = {.refusal = "f8E4M3FN"},    [7] = {.refusal = "f8E5M2"},
    [9] = {.dtype = KILN_I64}, /* index */
    [10] = {.refusal = "i4"},         [11] = {.dtype = KILN_I8},
    [12] = {.dtype = KILN_I16},       [13] = {.dtype = KILN_I32},
    [14] = {.dtype = KILN_I64},       [15] = {.refusal = "ui4"},
    [16] = {.dtype = KILN_U8},        [17] = {.dtype = KILN_U16},
    [18] = {.dtype = KILN_U32},       [19] = {.dtype = KILN_U64},
    [26] = {.refusal = "witness"},    [27] = {.refusal = "f8E4M3FNUZ"},
    [28] = {.refusal = "f8E5M2FNUZ"}, [29] = {.refusal = "f8E4M3B11FNUZ"},
    [31] = {.refusal = "i2"},         [32] = {.refusal = "ui2"},
    [34] = {.refusal = "tf32"},       [35] = {.refusal = "f8E4M3"},
    [36] = {.refusal = "f8E3M4"},     [37] = {.refusal = "f4E2M1FN"},
    [38] = {.refusal = "f6E2M3FN"},   [39] = {.refusal = "f6E3M2FN"},
    [40] = {.refusal = "f8E8M0FNU"},  [41] = {.refusal = "buffer"},
    [42] = {.refusal = "future"},     [43] = {.refusal = "f8E5M3FNU"},
};

kiln_scalar hlo_take_scalar(kiln_bytes *source, kiln_dtype dtype) {
  int64_t bits = kiln_dtype_bits(dtype) <= CHAR_BIT ? kiln_span_take(source, 1).data[0]
                                                    : hlo_take_signed(source);
  if (dtype == KILN_BOOL) bits = bits != 0;
  return kiln_scalar_load(dtype, &bits);
}

static const hlo_type *decode(const hlo_file *file, uint64_t position, int depth);

static hlo_type take_element(const hlo_file *file, kiln_bytes *source, int depth) {
  const hlo_type *type = decode(file, hlo_take_number(source), depth + 1);
  if (type->dtype == KILN_NO_DTYPE && type->refusal == NULL) {
    hlo_damaged("a tensor has no element type");
  }
  return (hlo_type){
      .dtype = type->dtype, .quantization = type->quantization, .refusal = type->refusal};
}

static hlo_type take_ranked_tensor(const hlo_file *file, kiln_bytes *source, int depth) {
  kiln_integers extents = {0};
  int rank = hlo_take_count(source);
  if (rank > KILN_MAX_RANK) return (hlo_type){.refusal = "tensor of more than 12 axes"};
  while (extents.count < rank) {
    kiln_integers_append(&extents, hlo_take_signed(source));
  }
  hlo_type type = take_element(file, source, depth);
  type.has_rank = true;
  type.extents = extents;
  return type;
}

static const kiln_tensor *take_vector(const hlo_file *file, kiln_bytes *source, kiln_dtype dtype,
                                      int64_t count) {
  kiln_tensor *vector = kiln_tensor_within(file->arena, dtype, 1, &count);
  for (int64_t i = 0; i < count; i++) {
    kiln_scalar_store(dtype, hlo_take_scalar(source, dtype), kiln_tensor_address(vector, i));
  }
  return vector;
}

static hlo_type take_quantized(const hlo_file *file, kiln_bytes *source, bool is_per_axis,
                               int depth) {
  hlo_take_number(source); /* Whether the codes are signed, which their type says too. */
  hlo_type type = take_element(file, source, depth);
  hlo_type real = take_element(file, source, depth);
  if (real.refusal != NULL) return real;
  hlo_quantization *quantization = KILN_NEW(file->arena, hlo_quantization);
  quantization->real_dtype = real.dtype;
  quantization->axis = is_per_axis ? hlo_take_position(source, KILN_MAX_RANK) : -1;
  if (!is_per_axis) {
    quantization->scales = take_vector(file, source, KILN_F64, 1);
    quantization->zero_points = take_vector(file, source, KILN_I64, 1);
  }
  quantization->lowest_code = hlo_take_signed(source);
  quantization->highest_code = hlo_take_signed(source);
  if (is_per_axis) {
    quantization->scales = take_vector(file, source, KILN_F64, hlo_take_count(source));
    quantization->zero_points = take_vector(file, source, KILN_I64, hlo_take_count(source));
  }
  type.quantization = quantization;
  return type;
}

static hlo_type take_tuple(const hlo_file *file, kiln_bytes *source, int depth) {
  hlo_type tuple = {0};
  for (int left = hlo_take_count(source); left > 0; left--) {
    const hlo_type *member = decode(file, hlo_take_number(source), depth + 1);
    KILN_APPEND(file->arena, &tuple.members, member);
    if (member->refusal != NULL) tuple.refusal = member->refusal;
    if (tuple.tensors.count + member->tensors.count > MAX_TENSORS_IN_TUPLE) {
      return (hlo_type){.refusal = "tuple of more than 4096 tensors"};
    }
    for (int i = 0; i < member->tensors.count; i++) {
      KILN_APPEND(file->arena, &tuple.tensors, member->tensors.items[i]);
    }
  }
  return tuple;
}

static hlo_type take_definition(const hlo_file *file, kiln_bytes *source, uint64_t code,
                                int depth) {
  switch (code) {
    case BOUNDED_TENSOR:
      hlo_take_number(source); /* Upper bounds of its sizes, which Kiln does not need. */
      return take_ranked_tensor(file, source, depth);
    case RANKED_TENSOR:
      return take_ranked_tensor(file, source, depth);
    case UNRANKED_TENSOR:
      return take_element(file, source, depth);
    case QUANTIZED:
    case QUANTIZED_PER_AXIS:
      return take_quantized(file, source, code == QUANTIZED_PER_AXIS, depth);
    case TUPLE:
      return take_tuple(file, source, depth);
    case TOKEN:
      return (hlo_type){0};
    default:
      return element_types[hlo_checked_position(code, KILN_COUNT_OF(element_types))];
  }
}

static const hlo_type *decode(const hlo_file *file, uint64_t position, int depth) {
  hlo_encoded *encoded = &file->types.items[hlo_checked_position(position, file->types.count)];
  if (encoded->type != NULL) return encoded->type;
  if (depth > MAX_DEPTH) hlo_damaged("its types nest too deeply");
  hlo_type *type = KILN_NEW(file->arena, hlo_type);
  bool is_one_tensor = true;
  if (encoded->dialect == HLO_VHLO) {
    kiln_bytes source = encoded->bytes;
    uint64_t code = hlo_take_number(&source);
    *type = take_definition(file, &source, code, depth);
    is_one_tensor = code != TUPLE && code != TOKEN;
  }
  if (is_one_tensor) KILN_APPEND(file->arena, &type->tensors, type);
  encoded->type = type;
  return type;
}

const hlo_type *hlo_type_at(const hlo_file *file, uint64_t position) {
  return decode(file, position, 0);
}

const hlo_type *hlo_take_type(const hlo_file *file, kiln_bytes *source) {
  return hlo_type_at(file, hlo_take_number(source));
}
