/* Interpolation: resizing one axis at a time, and sampling at given coordinates. */
#ifndef KILN_IMPORT_RESIZE_H
#define KILN_IMPORT_RESIZE_H

#include "import/indexing.h"

typedef enum kiln_interpolation { KILN_NEAREST, KILN_LINEAR, KILN_CUBIC } kiln_interpolation;

/* Where position x of the result lies in the input. */
typedef enum kiln_alignment {
  KILN_HALF_PIXEL,           /* (x + 0.5) / scale - 0.5 */
  KILN_HALF_PIXEL_SYMMETRIC, /* Centred, where the scaled size is not whole. */
  KILN_HALF_PIXEL_OR_ZERO,   /* 0 if the result has one element. */
  KILN_PIXEL_CENTRE,         /* (x + 0.5) / scale */
  KILN_ALIGN_CORNERS,
  KILN_ASYMMETRIC, /* x / scale */
  KILN_CROP,       /* Corners aligned to those of a region. */
} kiln_alignment;

typedef enum kiln_rounding {
  KILN_HALF_DOWN,
  KILN_HALF_UP,
  KILN_ROUND_DOWN,
  KILN_ROUND_UP
} kiln_rounding;

typedef struct kiln_resizing {
  kiln_interpolation interpolation;
  kiln_alignment alignment;
  kiln_rounding rounding; /* For the nearest. */
  double cubic_coefficient;
  bool excludes_outside; /* Else taps outside the input read its edge. */
  bool keeps_fraction;   /* Corners align to the scaled length before it is rounded down. */
  bool antialias;        /* Needs a constant scale. */
  double extrapolation;  /* What a crop gives outside the input. */
  int coordinate_steps;  /* Unless 0, coordinates are rounded to this many for each element. */
} kiln_resizing;

typedef struct kiln_resized_axis {
  int axis;
  const kiln_size *size;
  kiln_value *scale; /* An f32 scalar. NULL means the ratio of the sizes. */
  kiln_value *start; /* A crop's region, as f32 scalars in which the axis is [0, 1]. */
  kiln_value *end;
} kiln_resized_axis;

/* floor(size * scale), for an f32 scalar. */
const kiln_size *kiln_scaled_size(kiln_builder *builder, const kiln_size *size, kiln_value *scale);

/* The input is a float, unless the nearest element is taken. */
kiln_value *kiln_resize_axis(kiln_builder *builder, kiln_value *input, const kiln_resizing *how,
                             const kiln_resized_axis *target);

typedef struct kiln_sampling {
  kiln_interpolation interpolation; /* The nearest rounds halves to even. */
  kiln_pad_mode outside;            /* The constant is 0. */
  kiln_op combiner;                 /* Of the weighted taps. */
} kiln_sampling;

/* Gathers at `indices`, of which the last `coordinate_count` are floats of the input's type. */
kiln_value *kiln_sample(kiln_builder *builder, kiln_value *input, const kiln_sampling *how,
                        const kiln_indices *indices, int coordinate_count);

#endif
