/* Interpolation: resizing one axis at a time, and sampling at given coordinates. */
#ifndef KILN_IMPORT_DECOMPOSE_RESIZE_H
#define KILN_IMPORT_DECOMPOSE_RESIZE_H

#include "import/decompose/indexing.h"

typedef enum kiln_interpolation { KILN_NEAREST, KILN_LINEAR, KILN_CUBIC } kiln_interpolation;

typedef enum kiln_rounding {
  KILN_HALF_DOWN,
  KILN_HALF_UP,
  KILN_ROUND_DOWN,
  KILN_ROUND_UP
} kiln_rounding;

typedef struct kiln_resizing {
  kiln_interpolation interpolation;
  kiln_rounding rounding; /* For the nearest. */
  double cubic_coefficient;
  bool excludes_outside; /* Else taps outside the input read its edge. */
  double antialiasing;   /* Unless 0, the axis's scale. The filter widens as much as it shrinks. */
} kiln_resizing;

/* `coordinates` is a vector of floats that says where each position of the result lies on the
   input's `axis`. Each format has its own way to find them. The input is a float, unless the
   nearest element is taken. */
kiln_value *kiln_resize_axis(kiln_builder *builder, kiln_value *input, const kiln_resizing *how,
                             int axis, kiln_value *coordinates);

typedef struct kiln_sampling {
  kiln_interpolation interpolation; /* The nearest rounds halves to even. */
  kiln_pad_mode outside;            /* The constant is 0. */
  kiln_op combiner;                 /* Of the weighted taps. */
} kiln_sampling;

/* Gathers at `indices`, of which the last `coordinate_count` are floats of the input's type. Any
   further axes of the input are taken whole. */
kiln_value *kiln_sample(kiln_builder *builder, kiln_value *input, const kiln_sampling *how,
                        const kiln_indices *indices, int coordinate_count);

#endif
