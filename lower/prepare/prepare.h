#ifndef KILN_LOWER_PREPARE_PREPARE_H
#define KILN_LOWER_PREPARE_PREPARE_H

#include "graph/builder.h"
#include "lower/strategy/contraction_plan.h"

typedef struct kiln_preparation {
  const kiln_target *target;
  const kiln_flags *flags;
  kiln_map *plans; /* Receives the plan of each contraction: see kiln_plan_of. */
} kiln_preparation;

/* A copy of `body` in which contractions, windows and reductions have the forms that the templates
   do best. */
kiln_function *kiln_prepare(const kiln_function *body, const kiln_preparation *setting);

/* `body`, or a copy in which attention nodes stand for what they can. */
const kiln_function *kiln_fuse_attention(const kiln_function *body, const kiln_target *target);

/* Up to this many elements, a reduction is quicker on one thread than on several. */
enum { KILN_MOST_UNCHUNKED_ELEMENTS = 1 << 17 };

/* Each gives NULL if the node is best as it is. */
kiln_value *kiln_prepare_pairwise(kiln_builder *builder, const kiln_node *reduce);
kiln_value *kiln_prepare_reduction(kiln_builder *builder, const kiln_node *reduce);

/* An arg_reduce with too few rows for many threads, as two reductions that they can share: of the
   best element, and of its positions. NULL if it has enough rows. */
kiln_value *kiln_prepare_search(kiln_builder *builder, const kiln_node *search);

/* The result of a reduce_window, or of a planar_window without a filter, by smaller windows if
   those are quicker. */
kiln_value *kiln_split_window(kiln_builder *builder, const kiln_node *pooling);

/* Roughly how many taps of a single window would take as long as those. */
double kiln_split_taps(const kiln_node *pooling);

/* Plans a contraction, and gives its result in the form that is best. */
kiln_value *kiln_prepare_contraction(kiln_builder *builder, const kiln_node *node,
                                     const kiln_preparation *setting);

/* Each gives the result in another form than the direct one, or NULL if `direct` is best. */
kiln_value *kiln_reform_dot(kiln_builder *builder, const kiln_node *dot,
                            const kiln_contraction_plan *direct, const kiln_preparation *setting);
kiln_value *kiln_reform_convolution(kiln_builder *builder, const kiln_node *convolution,
                                    const kiln_contraction_plan *direct,
                                    const kiln_preparation *setting);

/* Gives the result in the direct form: builds what the plan needs, and keeps the plan. */
kiln_value *kiln_follow_plan(kiln_builder *builder, const kiln_node *node,
                             kiln_contraction_plan plan, const kiln_preparation *setting);

/* The left operand of a product of byte blocks, as the byte_blocks that the microkernel reads. */
kiln_value *kiln_left_byte_blocks(kiln_builder *builder, const kiln_value *left);

/* A convolution like this one, whose input has its padding written out. */
kiln_node *kiln_pad_convolution(kiln_builder *builder, const kiln_node *convolution);

/* A dense tensor of the same type, to be filled in and made a constant. */
kiln_tensor kiln_blank_constant(kiln_builder *builder, const kiln_tensor *model);

#endif
