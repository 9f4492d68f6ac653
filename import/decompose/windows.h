/* Convolutions and pooling over [N, spatial.., C], from the geometry that source formats give. */
#ifndef KILN_IMPORT_DECOMPOSE_WINDOWS_H
#define KILN_IMPORT_DECOMPOSE_WINDOWS_H

#include "import/common/shapes.h"

typedef enum kiln_padding {
  KILN_PADDING_EXPLICIT,
  KILN_PADDING_SAME_UPPER, /* Enough for ceil(size / stride) results, with any odd one at the end.
                            */
  KILN_PADDING_SAME_LOWER,
  KILN_PADDING_VALID,
} kiln_padding;

/* Each list has an entry for each spatial axis. */
typedef struct kiln_window_spec {
  kiln_integers sizes;
  kiln_integers strides;
  kiln_integers dilations;
  kiln_padding padding;
  kiln_integers before; /* These two are the explicit padding. */
  kiln_integers after;
  bool rounds_up; /* A last window that reaches past the padding counts too. */
} kiln_window_spec;

kiln_value *kiln_to_channels_last(kiln_builder *builder, kiln_value *value);
kiln_value *kiln_to_channels_first(kiln_builder *builder, kiln_value *value);

/* The attributes of a window's primitive for an input of this shape. */
kiln_attributes kiln_place_window(kiln_builder *builder, const kiln_window_spec *window,
                                  const kiln_shape *input);

/* The filter is [spatial.., C / groups, O], and products are summed in `dtype`. */
kiln_value *kiln_convolve(kiln_builder *builder, kiln_value *input, kiln_value *filter,
                          const kiln_window_spec *window, int64_t groups, kiln_dtype dtype);

/* `extra` lengthens each spatial axis at its end. If the result's spatial `sizes` are given, they
   decide the padding; else they are NULL. */
kiln_value *kiln_convolve_transposed(kiln_builder *builder, kiln_value *input, kiln_value *filter,
                                     const kiln_window_spec *window, int64_t groups,
                                     const kiln_integers *extra, const kiln_shape *sizes);

kiln_value *kiln_pool(kiln_builder *builder, kiln_op combiner, kiln_value *input,
                      const kiln_window_spec *window);

/* What a window covers past the padding never counts. */
kiln_value *kiln_average_pool(kiln_builder *builder, kiln_value *input,
                              const kiln_window_spec *window, bool counts_padding);

/* The i64 input coordinate that each tap of each window reads on spatial axis `axis`, given the
   attributes above. The shape is [results.., taps..], with size 1 for the other axes. */
kiln_value *kiln_tap_coordinates(kiln_builder *builder, const kiln_attributes *placed, int axis);

#endif
