#include "import/stablehlo/quantization.h"

#include "graph/quantize/quantized.h"

static kiln_value *parameter(kiln_builder *builder, const kiln_tensor *vector, kiln_dtype dtype,
                             int64_t axis, int rank) {
  kiln_value *value = kiln_cast(builder, kiln_constant(builder, vector), dtype);
  if (axis < 0) return kiln_as_scalar(builder, value);
  return kiln_along_axis(builder, value, kiln_axis(axis, rank), rank);
}

/* The scale and the zero point for a tensor of this rank, whose codes are left out. */
static kiln_quantized parameters_of(kiln_builder *builder, const hlo_type *type, int rank) {
  const hlo_quantization *given = type->quantization;
  hlo_expect(kiln_dtype_is(type->dtype, KILN_KIND_INTEGER) &&
                 kiln_dtype_is(given->real_dtype, KILN_KIND_FLOAT),
             "integers that stand for floats");
  return (kiln_quantized){
      .scale = parameter(builder, given->scales, given->real_dtype, given->axis, rank),
      .zero_point = parameter(builder, given->zero_points, type->dtype, given->axis, rank)};
}

void hlo_dequantize(kiln_builder *builder, kiln_value_list values, hlo_type_list types) {
  for (int i = 0; i < values.count; i++) {
    const hlo_type *type = types.items[i];
    if (type->quantization == NULL) continue;
    kiln_quantized quantized = parameters_of(builder, type, kiln_rank(values.items[i]));
    quantized.codes = values.items[i];
    values.items[i] = kiln_dequantize(builder, quantized, type->quantization->real_dtype);
  }
}

/* A type may use fewer codes than its integers have. */
static kiln_value *keep_in_range(kiln_builder *builder, kiln_value *codes,
                                 const hlo_quantization *given) {
  kiln_dtype dtype = codes->type.dtype;
  if (given->lowest_code > kiln_scalar_lowest(dtype).integer) {
    kiln_scalar lowest = {.integer = given->lowest_code};
    codes = kiln_max(builder, codes, kiln_scalar_constant(builder, dtype, lowest));
  }
  if (given->highest_code < kiln_scalar_highest(dtype).integer) {
    kiln_scalar highest = {.integer = given->highest_code};
    codes = kiln_min(builder, codes, kiln_scalar_constant(builder, dtype, highest));
  }
  return codes;
}

void hlo_quantize(kiln_builder *builder, kiln_value_list values, hlo_type_list types) {
  for (int i = 0; i < values.count && i < types.count; i++) {
    const hlo_type *type = types.items[i];
    if (type->quantization == NULL) continue;
    kiln_quantized parameters = parameters_of(builder, type, kiln_rank(values.items[i]));
    /* NaN gets the code 0, as in StableHLO's interpreter. */
    kiln_value *source = values.items[i];
    parameters.codes = kiln_scalar_constant(builder, type->dtype, (kiln_scalar){0});
    source = kiln_select(builder, kiln_is_nan(builder, source),
                         kiln_dequantize(builder, parameters, source->type.dtype), source);
    kiln_quantizer quantizer = {source, parameters.scale, parameters.zero_point, type->dtype};
    values.items[i] = keep_in_range(builder, kiln_quantize(builder, quantizer), type->quantization);
  }
}
