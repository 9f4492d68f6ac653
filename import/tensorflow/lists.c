#include "import/tensorflow/lists.h"

#include "import/decompose/indexing.h"
#include "import/tensorflow/indexing.h"

/* A tensor list is an op's first input. A TensorArray is a handle, which comes first, and a flow,
   which comes last. Each write makes a new flow, so the flow serves as the list. */
enum { LIST, ARRAY };

static tf_value list_input(const tf_call *call) {
  return tf_input_of_kind(call, call->variant == ARRAY ? call->inputs.count - 1 : 0, TF_LIST);
}

static const kiln_size *length_of(const tf_value *list) {
  return list->tensor == NULL ? list->list.length : kiln_dimension(list->tensor, 0);
}

static kiln_shape shape_of_items(const kiln_value *items) {
  kiln_axis(0, kiln_rank(items));
  return kiln_shape_splice(&items->type.shape, 0, 1, &(kiln_shape){0});
}

static void allocate(kiln_builder *builder, tf_value *list, const kiln_shape *item) {
  if (list->tensor != NULL) return;
  kiln_shape shape = kiln_shape_splice(item, 0, 0, &(kiln_shape){1, {list->list.length}});
  list->tensor = kiln_zeros(builder, list->list.dtype, &shape);
}

void tf_allocate_like(kiln_builder *builder, tf_value *list, const kiln_value *other) {
  kiln_shape item = shape_of_items(other);
  allocate(builder, list, &item);
}

/* An op may state the items' shape in an input, with -1 for what it does not know. */
static void allocate_if_stated(tf_call *call, tf_value *list, int position) {
  if (position >= call->inputs.count || call->inputs.items[position].kind != TF_TENSOR) return;
  const kiln_value *stated = tf_input(call, position);
  if (!kiln_is_known(stated) || kiln_rank(stated) != 1) return;
  kiln_shape item = tf_sizes(call, position, -1);
  for (int axis = 0; axis < item.rank; axis++) {
    if (item.sizes[axis]->bounds.low < 0) return;
  }
  allocate(call->builder, list, &item);
}

/* All of a list's items, given the position of the op's statement of their shape. */
static kiln_value *items_of(tf_call *call, int shape_position) {
  tf_value list = list_input(call);
  allocate_if_stated(call, &list, shape_position);
  if (list.tensor != NULL) return list.tensor;
  kiln_raise(KILN_UNSUPPORTED, "the list is read before the shape of its items is known");
}

static kiln_value *give_list(tf_call *call, tf_value list) {
  tf_give_value(call, list);
  return NULL;
}

static void resize(kiln_builder *builder, tf_value *list, const kiln_size *length) {
  const kiln_size *added = kiln_size_subtract(length, length_of(list));
  list->list.length = length;
  if (list->tensor == NULL) return;
  kiln_shape none = kiln_shape_of_extents(kiln_builder_sizes(builder), kiln_rank(list->tensor),
                                          (const int64_t[KILN_MAX_RANK]){0});
  kiln_shape after = none;
  after.sizes[0] = added;
  list->tensor = kiln_pad_by(builder, list->tensor, &none, &after, KILN_PAD_CONSTANT, NULL);
}

static void grow_to_hold(kiln_builder *builder, tf_value *list, kiln_value *indices) {
  resize(builder, list, kiln_size_max(length_of(list), tf_size_to_hold(builder, indices)));
}

/* `indices` is a scalar for one item, or a vector for as many. */
static kiln_value *store(tf_call *call, tf_value list, kiln_value *indices, kiln_value *items) {
  kiln_builder *builder = call->builder;
  kiln_shape item = kiln_rank(indices) == 0 ? items->type.shape : shape_of_items(items);
  allocate(builder, &list, &item);
  if (tf_truth(call, "resize_if_index_out_of_bounds", false) || list.list.grows) {
    grow_to_hold(builder, &list, indices);
  }
  list.tensor = tf_scatter(builder, list.tensor, items, &indices, 1, KILN_NO_OP);
  return give_list(call, list);
}

/* Making lists */

static tf_value new_list(const tf_call *call, const kiln_size *length) {
  return (tf_value){TF_LIST, .list = {tf_type(call, "element_dtype", KILN_NO_DTYPE), length}};
}

static kiln_value *import_reserve(tf_call *call) {
  tf_value list = new_list(call, tf_size(call, 1, 0));
  allocate_if_stated(call, &list, 0);
  return give_list(call, list);
}

static kiln_value *import_empty(tf_call *call) {
  return give_list(call, new_list(call, kiln_fixed_size(call->builder, 0)));
}

static kiln_value *import_from_tensor(tf_call *call) {
  kiln_value *items = tf_input(call, 0);
  tf_value list = new_list(call, kiln_dimension(items, kiln_axis(0, kiln_rank(items))));
  list.tensor = items;
  return give_list(call, list);
}

/* The list is as long as its indices need, unless a fourth input says how long. */
static kiln_value *import_scatter_new(tf_call *call) {
  const kiln_size *zero = kiln_fixed_size(call->builder, 0);
  const kiln_size *length = call->inputs.count > 3 ? tf_size(call, 3, -1) : zero;
  tf_value list = new_list(call, kiln_size_max(length, zero));
  list.list.grows = length->bounds.low <= 0;
  return store(call, list, tf_input(call, 1), tf_input(call, 0));
}

static kiln_value *import_array(tf_call *call) {
  tf_list list = {tf_type(call, "dtype", KILN_NO_DTYPE), tf_size(call, 0, 0),
                  tf_truth(call, "dynamic_size", false)};
  tf_value flow = {TF_LIST, .list = list};
  const Kiln__TfValue *stated = tf_attribute(call->node, "element_shape");
  if (stated != NULL && stated->shape != NULL && !stated->shape->has_unknown_rank) {
    kiln_integers extents = tf_extents(stated->shape);
    kiln_shape item = tf_shape(call->importer->module, &extents, NULL);
    if (kiln_shape_is_static(&item)) allocate(call->builder, &flow, &item);
  }
  tf_give_opaque(call);
  return give_list(call, flow);
}

/* Changing lists */

static kiln_value *import_set(tf_call *call) {
  return store(call, list_input(call), tf_input(call, 1), tf_input(call, 2));
}

/* The list grows to hold the indices. */
static kiln_value *import_scatter_into(tf_call *call) {
  tf_value list = list_input(call);
  kiln_value *indices = tf_input(call, 2);
  grow_to_hold(call->builder, &list, indices);
  return store(call, list, indices, tf_input(call, 1));
}

static kiln_value *import_push(tf_call *call) {
  tf_value list = list_input(call);
  kiln_value *item = tf_input(call, 1);
  allocate(call->builder, &list, &item->type.shape);
  kiln_value *parts[] = {list.tensor, kiln_insert_axis(call->builder, item, 0)};
  list.tensor = kiln_concat(call->builder, parts, KILN_COUNT_OF(parts), 0);
  return give_list(call, list);
}

static kiln_value *import_pop(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *items = items_of(call, 1);
  tf_value rest = list_input(call);
  const kiln_size *last = kiln_size_plus(length_of(&rest), -1);
  rest.tensor = kiln_slice_axis(builder, items, 0, kiln_fixed_size(builder, 0), last, 1);
  give_list(call, rest);
  kiln_value *position = kiln_index_constant(builder, -1);
  return kiln_gather(builder, items, &position, 1, 0);
}

static kiln_value *import_resize(tf_call *call) {
  tf_value list = list_input(call);
  resize(call->builder, &list, tf_size(call, 1, 0));
  return give_list(call, list);
}

/* Reading lists */

static kiln_value *import_get(tf_call *call) {
  return tf_gather(call->builder, items_of(call, 2), tf_input(call, 1), 0, 0);
}

static kiln_value *import_stack(tf_call *call) {
  kiln_value *items = items_of(call, 1);
  int64_t stated = tf_integer(call, "num_elements", -1);
  if (stated >= 0) {
    kiln_require(call->builder, kiln_dimension(items, 0), KILN_EQUALS,
                 kiln_fixed_size(call->builder, stated), "the list's length and num_elements");
  }
  return items;
}

static kiln_value *import_concat(tf_call *call) {
  kiln_value *items = items_of(call, 1);
  const kiln_size *rows = kiln_dimension(items, kiln_axis(1, kiln_rank(items)));
  tf_give(call, kiln_merge_axes(call->builder, items, 0, 2));
  return kiln_broadcast(call->builder, kiln_size_value(call->builder, rows, KILN_I64),
                        &(kiln_shape){1, {kiln_dimension(items, 0)}});
}

static kiln_value *import_length(tf_call *call) {
  tf_value list = list_input(call);
  return kiln_size_value(call->builder, length_of(&list), KILN_I32);
}

const tf_op tf_list_ops[] = {
    {"EmptyTensorList", import_empty},
    {"TensorListConcatV2", import_concat, LIST, .outputs = "tensor lengths"},
    {"TensorListFromTensor", import_from_tensor},
    {"TensorListGather", import_get, LIST},
    {"TensorListGetItem", import_get, LIST},
    {"TensorListLength", import_length, LIST},
    {"TensorListPopBack", import_pop, LIST, .outputs = "output_handle tensor"},
    {"TensorListPushBack", import_push, LIST},
    {"TensorListReserve", import_reserve},
    {"TensorListResize", import_resize, LIST},
    {"TensorListScatter", import_scatter_new},
    {"TensorListScatterIntoExistingList", import_scatter_into, LIST},
    {"TensorListScatterV2", import_scatter_new},
    {"TensorListSetItem", import_set, LIST},
    {"TensorListStack", import_stack, LIST},
    {"TensorArrayCloseV3", tf_give_opaque},
    {"TensorArrayConcatV3", import_concat, ARRAY, .outputs = "value lengths"},
    {"TensorArrayGatherV3", import_get, ARRAY},
    {"TensorArrayReadV3", import_get, ARRAY},
    {"TensorArrayScatterV3", import_set, ARRAY},
    {"TensorArraySizeV3", import_length, ARRAY},
    {"TensorArrayV3", import_array, .outputs = "handle flow"},
    {"TensorArrayWriteV3", import_set, ARRAY},
    {0},
};
