#include "import/decompose/random.h"

kiln_value *kiln_u64_constant(kiln_builder *builder, uint64_t bits) {
  return kiln_scalar_constant(builder, KILN_U64, (kiln_scalar){.integer = (int64_t)bits});
}

static kiln_value *fold_high_bits(kiln_builder *builder, kiln_value *bits, int shift) {
  return kiln_xor(builder, bits,
                  kiln_shift_right(builder, bits, kiln_u64_constant(builder, shift)));
}

/* The finalizer of SplitMix64. */
kiln_value *kiln_scramble(kiln_builder *builder, kiln_value *bits) {
  bits = fold_high_bits(builder, bits, 30);
  bits = kiln_mul(builder, bits, kiln_u64_constant(builder, 0xBF58476D1CE4E5B9));
  bits = fold_high_bits(builder, bits, 27);
  bits = kiln_mul(builder, bits, kiln_u64_constant(builder, 0x94D049BB133111EB));
  return fold_high_bits(builder, bits, 31);
}

/* Without the constant, trip 1 of the first run would be the same occasion as the second run. */
static kiln_value *mix_in(kiln_builder *builder, kiln_value *occasion, kiln_value *number) {
  occasion = kiln_xor(builder, occasion, kiln_u64_constant(builder, 0x9E3779B97F4A7C15));
  return kiln_scramble(builder, kiln_add(builder, occasion, kiln_cast(builder, number, KILN_U64)));
}

kiln_value *kiln_occasion(kiln_region_builder *region) {
  kiln_builder *builder = &region->builder;
  kiln_value *occasion =
      region->outer == NULL
          ? kiln_scramble(builder, kiln_build(builder, KILN_OP_RUN_NUMBER, NULL, 0, NULL))
          : kiln_region_capture(region, kiln_occasion(region->outer));
  if (region->trip != NULL) occasion = mix_in(builder, occasion, region->trip);
  if (region->unrolled_trip == 0) return occasion;
  return mix_in(builder, occasion, kiln_u64_constant(builder, region->unrolled_trip));
}
