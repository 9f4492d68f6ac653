/* The sizes and coordinates of ONNX's Resize.

   The nearest element changes at a tie, so ties must come out exactly. A scale that follows from
   sizes is therefore kept as a ratio, and each coordinate is one f64 division of whole numbers. */
#ifndef KILN_IMPORT_ONNX_OPS_RESIZE_GEOMETRY_H
#define KILN_IMPORT_ONNX_OPS_RESIZE_GEOMETRY_H

#include "import/common/shapes.h"

/* Where position x of the result lies in the input. */
typedef enum onnx_alignment {
  ONNX_HALF_PIXEL,           /* (x + 0.5) / scale - 0.5 */
  ONNX_HALF_PIXEL_SYMMETRIC, /* Centred, where the scaled size is not whole. */
  ONNX_HALF_PIXEL_OR_ZERO,   /* 0 if the result has one element. */
  ONNX_PIXEL_CENTRE,         /* (x + 0.5) / scale */
  ONNX_ALIGN_CORNERS,
  ONNX_ASYMMETRIC, /* x / scale */
  ONNX_CROP,       /* Corners aligned to those of a region. */
} onnx_alignment;

/* Two f64 scalars. A scale that the model gives as a number has a NULL denominator. */
typedef struct onnx_scale {
  kiln_value *numerator;
  kiln_value *denominator;
} onnx_scale;

typedef struct onnx_resized_axis {
  int axis;
  const kiln_size *old_size;
  const kiln_size *new_size;
  onnx_scale scale;
  kiln_value *start; /* A crop's region, as float scalars in which the axis is [0, 1]. */
  kiln_value *end;
} onnx_resized_axis;

/* Each sets the axis's new size and its scale. `scale` is an f32 scalar. */
void onnx_resize_by(kiln_builder *builder, onnx_resized_axis *target, kiln_value *scale);
void onnx_resize_to(kiln_builder *builder, onnx_resized_axis *target, const kiln_size *size);

/* Gives all axes the least of their scales, or else the greatest, and the sizes that follow. */
void onnx_keep_aspect_ratio(kiln_builder *builder, onnx_resized_axis *targets, int count,
                            bool takes_least);

/* An f64 vector of the new size. */
kiln_value *onnx_source_coordinates(kiln_builder *builder, const onnx_resized_axis *target,
                                    onnx_alignment alignment);

#endif
