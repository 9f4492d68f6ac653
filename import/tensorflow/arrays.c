/* Ops that make tensors, tell their shapes, or rearrange them whole. */
#include "import/decompose/indexing.h"
#include "import/tensorflow/variables.h"

static kiln_value *import_constant(tf_call *call) {
  tf_importer *importer = call->importer;
  const Kiln__TfTensor *message = tf_needed_attribute(call->node, "value")->tensor;
  if (message != NULL && tf_lists_nul(message)) return tf_give_opaque(call);
  if (tf_is_named_mutable(importer, call->node->name)) {
    return tf_read(call, tf_variable_of(importer, call->node));
  }
  kiln_tensor tensor =
      tf_tensor_read(importer->arena, tf_vocabulary(importer), message, importer->file);
  return kiln_constant(call->builder, &tensor);
}

static kiln_value *refuse_placeholder(tf_call *call) {
  kiln_raise(KILN_INVALID_MODEL, "the signature needs this input, and does not list it");
}

static kiln_value *import_identity(tf_call *call) {
  for (int i = 0; i < call->inputs.count; i++) {
    tf_value input = call->inputs.items[i];
    if (tf_is_reference(input)) input = (tf_value){TF_TENSOR, tf_input(call, i)};
    tf_give_value(call, input);
  }
  return NULL;
}

static kiln_value *import_first(tf_call *call) {
  tf_give_value(call, tf_input_value(call, 0));
  return NULL;
}

static kiln_value *import_ensure_shape(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  const Kiln__TfShape *declared = tf_needed_attribute(call->node, "shape")->shape;
  if (declared == NULL || declared->has_unknown_rank) return x;
  kiln_integers extents = tf_extents(declared);
  kiln_expect_rank(x, extents.count, "its input");
  kiln_shape shape = x->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (extents.items[axis] < 0) continue;
    shape.sizes[axis] = kiln_fixed_size(call->builder, extents.items[axis]);
    kiln_require(call->builder, kiln_dimension(x, axis), KILN_EQUALS, shape.sizes[axis],
                 "a size and the one that is ensured");
  }
  return kiln_reshape(call->builder, x, &shape);
}

/* Shapes */

static kiln_value *import_shape(tf_call *call) {
  for (int i = 0; i < call->inputs.count; i++) {
    const kiln_shape *shape = &tf_input(call, i)->type.shape;
    kiln_shape vector = {1, {kiln_fixed_size(call->builder, shape->rank)}};
    tf_give(call,
            kiln_sizes(call->builder, tf_type(call, "out_type", KILN_I32), &vector, shape->sizes));
  }
  return NULL;
}

static kiln_value *import_size(tf_call *call) {
  const kiln_size *count =
      kiln_shape_count(&call->importer->module->sizes, &tf_input(call, 0)->type.shape);
  return kiln_size_value(call->builder, count, tf_type(call, "out_type", KILN_I32));
}

static kiln_value *import_rank(tf_call *call) {
  const kiln_size *rank = kiln_fixed_size(call->builder, kiln_rank(tf_input(call, 0)));
  return kiln_size_value(call->builder, rank, KILN_I32);
}

static kiln_value *import_broadcast_shapes(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_shape first = tf_sizes(call, 0, 0);
  kiln_shape second = tf_sizes(call, 1, 0);
  kiln_value *both = kiln_expand(builder, kiln_zeros(builder, KILN_BOOL, &first), &second);
  return kiln_cast(builder, kiln_shape_value(builder, &both->type.shape),
                   tf_input(call, 0)->type.dtype);
}

/* New tensors */

static kiln_value *import_fill(tf_call *call) {
  kiln_shape shape = tf_sizes(call, 0, 0);
  return kiln_broadcast(call->builder, kiln_as_scalar(call->builder, tf_input(call, 1)), &shape);
}

static kiln_value *import_fill_like(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_value *filler = kiln_number_like(call->builder, x, call->variant);
  return kiln_broadcast(call->builder, filler, &x->type.shape);
}

/* Rearranging */

/* 1 if `size` is -1, else 0. Which size that is may be known only at run time. */
static const kiln_size *is_open(const kiln_size *size) {
  return kiln_size_max(kiln_size_times(size, -1), kiln_size_constant(size->pool, 0));
}

static kiln_value *import_reshape(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_shape shape = tf_sizes(call, 1, -1);
  const kiln_size *given = kiln_fixed_size(call->builder, 1);
  for (int axis = 0; axis < shape.rank; axis++) {
    given = kiln_size_multiply(given, kiln_size_max(shape.sizes[axis], is_open(shape.sizes[axis])));
  }
  const kiln_size *count = kiln_shape_count(given->pool, &x->type.shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    const kiln_size *size = shape.sizes[axis];
    if (size->bounds.low >= 0) continue;
    const kiln_size *rest = kiln_size_floor_divide(count, given);
    shape.sizes[axis] = kiln_size_max(size, kiln_size_multiply(is_open(size), rest));
  }
  return kiln_reshape(call->builder, x, &shape);
}

static kiln_value *import_expand_dims(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  return kiln_insert_axis(call->builder, x,
                          kiln_axis(tf_constant_integer(call, 1), kiln_rank(x) + 1));
}

/* Without axes the rank depends on the sizes. Those that come from the model's inputs are fixed. */
static kiln_integers unit_axes(tf_call *call, kiln_value *x) {
  kiln_integers axes = {0};
  for (int axis = 0; axis < kiln_rank(x); axis++) {
    const kiln_size *size = kiln_dimension(x, axis);
    if (kiln_size_is(size, 1)) kiln_integers_append(&axes, axis);
    if (size->bounds.low > 1 || kiln_size_is_constant(size, NULL)) continue;
    kiln_fix_inputs_of(&call->importer->specializer, call->site.place->region,
                       kiln_size_value(call->builder, size, KILN_I64));
    kiln_raise(KILN_UNSUPPORTED, "it names no axes, and axis %d may or may not have size 1", axis);
  }
  return axes;
}

static kiln_value *import_squeeze(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_integers axes = tf_integers(call, "squeeze_dims");
  axes = axes.count > 0 ? kiln_axes(&axes, kiln_rank(x)) : unit_axes(call, x);
  return kiln_squeeze(call->builder, x, &axes);
}

static kiln_value *import_transpose(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_integers axes = tf_constant_integers(call, 1);
  kiln_expect_rank(x, axes.count, "its input");
  axes = kiln_axes(&axes, kiln_rank(x));
  return kiln_transpose(call->builder, x, &axes);
}

static kiln_value *import_broadcast(tf_call *call) {
  kiln_shape shape = tf_sizes(call, 1, 0);
  kiln_value *x = kiln_raise_rank(call->builder, tf_input(call, 0), shape.rank);
  return kiln_broadcast(call->builder, x, &shape);
}

static kiln_value *import_tile(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_shape repeats = tf_sizes(call, 1, 0);
  kiln_expect_rank(x, repeats.rank, "its input");
  for (int axis = 0; axis < repeats.rank; axis++) {
    x = kiln_tile_axis(call->builder, x, axis, repeats.sizes[axis]);
  }
  return x;
}

static kiln_value *import_reverse(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_integers axes = tf_constant_integers(call, 1);
  for (int i = 0; i < axes.count; i++) {
    x = kiln_reverse(call->builder, x, kiln_axis(axes.items[i], kiln_rank(x)));
  }
  return x;
}

static kiln_value *import_pack(tf_call *call) {
  int count = call->inputs.count;
  kiln_value **parts = tf_inputs(call, 0, count);
  int axis = kiln_axis(tf_integer(call, "axis", 0), kiln_rank(parts[0]) + 1);
  return kiln_stack(call->builder, parts, count, axis);
}

enum { AXIS_FIRST, AXIS_LAST };

static kiln_value *import_concat(tf_call *call) {
  int count = call->inputs.count - 1;
  int first = call->variant == AXIS_FIRST;
  kiln_value **parts = tf_inputs(call, first, first + count);
  int64_t axis = tf_constant_integer(call, call->variant == AXIS_FIRST ? 0 : count);
  return kiln_join(call->builder, parts, count, kiln_axis(axis, kiln_rank(parts[0])));
}

static kiln_value *import_pad(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_shape before;
  kiln_shape after;
  tf_size_pairs(call, 1, kiln_rank(x), &before, &after);
  kiln_value *filler = call->inputs.count > 2 ? tf_input(call, 2) : NULL;
  return kiln_pad_by(call->builder, x, &before, &after, KILN_PAD_CONSTANT, filler);
}

/* A margin may be as wide as the part of its axis that is mirrored, and no wider. */
static kiln_value *import_mirror_pad(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_shape before;
  kiln_shape after;
  tf_size_pairs(call, 1, kiln_rank(x), &before, &after);
  bool repeats_edge = tf_choice(call, "mode", "REFLECT SYMMETRIC") == 1;
  for (int axis = 0; axis < kiln_rank(x); axis++) {
    const kiln_size *margin = kiln_size_max(before.sizes[axis], after.sizes[axis]);
    if (kiln_size_is(margin, 0)) continue;
    const kiln_size *mirrored = kiln_size_plus(kiln_dimension(x, axis), repeats_edge ? 0 : -1);
    kiln_require(builder, margin, KILN_AT_MOST, mirrored, "a margin and what it mirrors");
  }
  kiln_pad_mode mode = repeats_edge ? KILN_PAD_MIRROR : KILN_PAD_REFLECT;
  return kiln_pad_by(builder, x, &before, &after, mode, NULL);
}

const tf_op tf_array_ops[] = {
    {"Const", import_constant},
    {"Identity", import_identity},
    {"IdentityN", import_identity},
    {"RefIdentity", import_first},
    {"StopGradient", import_identity},
    {"PreventGradient", import_identity},
    {"Snapshot", import_identity},
    {"LoopCond", import_identity},
    {"Print", import_first},
    {"Placeholder", refuse_placeholder},
    {"PlaceholderWithDefault", import_identity},
    {"EnsureShape", import_ensure_shape},
    {"Shape", import_shape},
    {"ShapeN", import_shape},
    {"Size", import_size},
    {"Rank", import_rank},
    {"BroadcastArgs", import_broadcast_shapes},
    {"Fill", import_fill},
    {"ZerosLike", import_fill_like, 0},
    {"OnesLike", import_fill_like, 1},
    {"Reshape", import_reshape},
    {"ExpandDims", import_expand_dims},
    {"Squeeze", import_squeeze},
    {"Transpose", import_transpose},
    {"ConjugateTranspose", import_transpose},
    {"BroadcastTo", import_broadcast},
    {"Tile", import_tile},
    {"ReverseV2", import_reverse},
    {"Pack", import_pack},
    {"Concat", import_concat, AXIS_FIRST},
    {"ConcatV2", import_concat, AXIS_LAST},
    {"Pad", import_pad},
    {"PadV2", import_pad},
    {"MirrorPad", import_mirror_pad},
    {0},
};
