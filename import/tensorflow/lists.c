#include "import/tensorflow/lists.h"

#include "import/decompose/indexing.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/rows.h"
#include "import/tensorflow/uneven_lists.h"

/* A tensor list is an op's first input. A TensorArray is a handle, which comes first, and a flow,
   which comes last. Each write makes a new flow, so the flow serves as the list. */
enum { LIST, ARRAY };

static tf_value list_input(const tf_call *call) {
  return tf_input_of_kind(call, call->variant == ARRAY ? call->inputs.count - 1 : 0, TF_LIST);
}

/* The tensor that has an entry for each item along its first axis. */
static kiln_value **entries_of(tf_value *list) {
  return list->places != NULL ? &list->places : &list->tensor;
}

static const kiln_size *length_of(tf_value *list) {
  return list->tensor == NULL ? list->list.length : kiln_dimension(*entries_of(list), 0);
}

static void make_uneven(kiln_builder *builder, tf_value *list, int item_rank) {
  tf_list_use *use = list->list.use;
  bool is_late = list->tensor != NULL && list->places == NULL;
  *use->must_restart |= is_late && !use->turns_uneven;
  use->turns_uneven |= is_late;
  tf_make_uneven(builder, list, item_rank);
}

static void allocate(kiln_builder *builder, tf_value *list, const kiln_shape *item) {
  if (list->tensor != NULL) return;
  if (list->list.use->turns_uneven && !list->list.has_stated_shape) {
    tf_make_uneven(builder, list, item->rank);
    return;
  }
  kiln_shape shape = kiln_shape_splice(item, 0, 0, &(kiln_shape){1, {list->list.length}});
  list->tensor = kiln_zeros(builder, list->list.dtype, &shape);
}

bool tf_conform_list(kiln_builder *builder, tf_value *list, const tf_value *other,
                     int first_foreign_symbol) {
  if (other->places != NULL) {
    bool was_even = list->places == NULL;
    make_uneven(builder, list, tf_uneven_item_rank(other));
    return was_even;
  }
  if (list->tensor != NULL || other->tensor == NULL) return false;
  kiln_shape item = tf_shape_of_items(other->tensor);
  for (int axis = 0; axis < item.rank; axis++) {
    if (kiln_size_is_older(item.sizes[axis], first_foreign_symbol)) continue;
    make_uneven(builder, list, item.rank);
  }
  allocate(builder, list, &item);
  return true;
}

/* An op may state the items' shape in an input, with -1 for what it does not know. */
static bool find_stated_shape(tf_call *call, int position, kiln_shape *out_item) {
  *out_item = (kiln_shape){0};
  if (position >= call->inputs.count || call->inputs.items[position].kind != TF_TENSOR)
    return false;
  const kiln_value *stated = tf_input(call, position);
  if (!kiln_is_known(stated) || kiln_rank(stated) != 1) return false;
  *out_item = tf_sizes(call, position, -1);
  return true;
}

static void allocate_if_stated(tf_call *call, tf_value *list, int position) {
  kiln_shape item;
  if (!find_stated_shape(call, position, &item)) return;
  for (int axis = 0; axis < item.rank; axis++) {
    if (item.sizes[axis]->bounds.low < 0) return;
  }
  list->list.has_stated_shape = true;
  allocate(call->builder, list, &item);
}

/* The list that an op reads, given the position of the op's statement of its items' shape. */
static tf_value list_to_read(tf_call *call, int shape_position, kiln_shape *out_stated) {
  tf_value list = list_input(call);
  find_stated_shape(call, shape_position, out_stated);
  allocate_if_stated(call, &list, shape_position);
  if (list.tensor != NULL) return list;
  kiln_raise(KILN_UNSUPPORTED, "the list is read before the shape of its items is known");
}

/* Likewise, for an op that could give items of different shapes. If earlier writes took those to be
   alike, the import starts again. */
static tf_value list_to_read_unstacked(tf_call *call, int shape_position, kiln_shape *out_stated) {
  tf_list_use *use = list_input(call).list.use;
  *use->must_restart |= use->items_may_differ && !use->is_read_unstacked;
  use->is_read_unstacked = true;
  return list_to_read(call, shape_position, out_stated);
}

static kiln_value *give_list(tf_call *call, tf_value list) {
  tf_give_value(call, list);
  return NULL;
}

static void resize(kiln_builder *builder, tf_value *list, const kiln_size *length) {
  const kiln_size *added = kiln_size_subtract(length, length_of(list));
  list->list.length = length;
  kiln_value **entries = entries_of(list);
  if (*entries == NULL) return;
  kiln_shape none = kiln_zero_sizes(builder, kiln_rank(*entries));
  kiln_shape after = none;
  after.sizes[0] = added;
  *entries = kiln_pad_by(builder, *entries, &none, &after, KILN_PAD_CONSTANT, NULL);
}

static void grow_to_hold(kiln_builder *builder, tf_value *list, kiln_value *indices) {
  resize(builder, list, kiln_size_max(length_of(list), tf_size_to_hold(builder, indices)));
}

/* Prepares a list for an item of this shape, and makes it uneven if it must be. */
static void admit(kiln_builder *builder, tf_value *list, const kiln_shape *item) {
  allocate(builder, list, item);
  if (list->places != NULL || list->list.has_stated_shape) return;
  kiln_shape others = tf_shape_of_items(list->tensor);
  if (kiln_shape_equal(item, &others)) return;
  list->list.use->items_may_differ = true;
  bool surely_differs =
      item->rank != others.rank || (kiln_shape_is_static(item) && kiln_shape_is_static(&others));
  if (surely_differs || list->list.use->is_read_unstacked) make_uneven(builder, list, others.rank);
}

/* `indices` is a scalar for one item, or a vector for as many. */
static kiln_value *store(tf_call *call, tf_value list, kiln_value *indices, kiln_value *items) {
  kiln_builder *builder = call->builder;
  kiln_shape item = kiln_rank(indices) == 0 ? items->type.shape : tf_shape_of_items(items);
  admit(builder, &list, &item);
  if (tf_truth(call, "resize_if_index_out_of_bounds", false) || list.list.grows) {
    grow_to_hold(builder, &list, indices);
  }
  if (list.places != NULL) {
    if (kiln_rank(indices) == 0) items = kiln_insert_axis(builder, items, 0);
    indices = kiln_flatten(builder, indices);
    items = tf_add_uneven_items(builder, &list, items);
  }
  kiln_value **entries = entries_of(&list);
  *entries = tf_scatter(builder, *entries, items, &indices, 1, KILN_NO_OP);
  return give_list(call, list);
}

/* Making lists */

static tf_value list_of(const tf_call *call, const char *type_attribute, const kiln_size *length) {
  tf_list_use **use = (tf_list_use **)tf_node_slot(&call->importer->list_uses, call->node);
  if (*use == NULL) *use = KILN_NEW(call->importer->arena, tf_list_use);
  (*use)->must_restart = &call->importer->must_restart;
  return (tf_value){TF_LIST,
                    .list = {tf_type(call, type_attribute, KILN_NO_DTYPE), length, .use = *use}};
}

static tf_value new_list(const tf_call *call, const kiln_size *length) {
  return list_of(call, "element_dtype", length);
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
  allocate_if_stated(call, &list, 1);
  if (list.list.use->turns_uneven) tf_make_uneven(call->builder, &list, kiln_rank(items) - 1);
  return give_list(call, list);
}

/* The second input of a TensorArray's op is the tensor, and the first of a list's. */
static kiln_value *import_split(tf_call *call) {
  kiln_value *lengths = tf_index_vector(call, 2);
  bool is_array = call->variant == ARRAY;
  tf_value list = is_array ? list_input(call) : new_list(call, NULL);
  tf_split_into_items(call->builder, &list, tf_input(call, is_array ? 1 : 0), lengths);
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
  tf_value flow = list_of(call, "dtype", tf_size(call, 0, 0));
  flow.list.grows = tf_truth(call, "dynamic_size", false);
  const Kiln__TfValue *stated = tf_attribute(call->node, "element_shape");
  if (stated != NULL && stated->shape != NULL && !stated->shape->has_unknown_rank) {
    kiln_integers extents = tf_extents(stated->shape);
    kiln_shape item = tf_shape(call->importer->module, &extents, NULL);
    flow.list.has_stated_shape = kiln_shape_is_static(&item);
    if (flow.list.has_stated_shape) allocate(call->builder, &flow, &item);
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
  kiln_builder *builder = call->builder;
  tf_value list = list_input(call);
  kiln_value *item = tf_input(call, 1);
  admit(builder, &list, &item->type.shape);
  kiln_value *entry = kiln_insert_axis(builder, item, 0);
  if (list.places != NULL) entry = tf_add_uneven_items(builder, &list, entry);
  kiln_value **entries = entries_of(&list);
  *entries = kiln_concat(builder, (kiln_value *[]){*entries, entry}, 2, 0);
  return give_list(call, list);
}

/* `indices` is a scalar for one item, or a vector for as many. */
static kiln_value *load(kiln_builder *builder, const tf_value *list, kiln_value *indices,
                        const kiln_shape *stated) {
  if (list->places == NULL) return tf_pick(builder, list->tensor, indices);
  kiln_value *items = tf_read_uneven(builder, list, kiln_flatten(builder, indices), stated);
  return kiln_rank(indices) == 0 ? kiln_entry(builder, items, 0, 0, 1) : items;
}

static kiln_value *import_pop(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_shape stated;
  tf_value list = list_to_read_unstacked(call, 1, &stated);
  const kiln_size *last = kiln_size_plus(length_of(&list), -1);
  tf_value rest = list;
  kiln_value **entries = entries_of(&rest);
  *entries = kiln_slice_axis(builder, *entries, 0, kiln_fixed_size(builder, 0), last, 1);
  give_list(call, rest);
  return load(builder, &list, kiln_size_value(builder, last, KILN_I64), &stated);
}

static kiln_value *import_resize(tf_call *call) {
  tf_value list = list_input(call);
  resize(call->builder, &list, tf_size(call, 1, 0));
  return give_list(call, list);
}

/* Reading lists */

/* A TensorArray is stacked by a gather of all its items. */
static kiln_value *import_get(tf_call *call) {
  kiln_shape stated;
  tf_value list = tf_is(call->node, "TensorArrayGatherV3")
                      ? list_to_read(call, 2, &stated)
                      : list_to_read_unstacked(call, 2, &stated);
  return load(call->builder, &list, tf_input(call, 1), &stated);
}

static kiln_value *import_stack(tf_call *call) {
  kiln_shape item;
  tf_value list = list_to_read(call, 1, &item);
  kiln_value *items =
      list.places == NULL ? list.tensor : tf_stack_uneven(call->builder, &list, &item);
  int64_t stated = tf_integer(call, "num_elements", -1);
  if (stated >= 0) {
    kiln_require(call->builder, kiln_dimension(items, 0), KILN_EQUALS,
                 kiln_fixed_size(call->builder, stated), "the list's length and num_elements");
  }
  return items;
}

static kiln_value *import_concat(tf_call *call) {
  kiln_shape stated;
  tf_value list = list_to_read_unstacked(call, 1, &stated);
  if (list.places != NULL) {
    kiln_value *lengths;
    tf_give(call, tf_concat_uneven(call->builder, &list, &stated, &lengths));
    return lengths;
  }
  kiln_value *items = list.tensor;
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
    {"TensorListSplit", import_split, LIST},
    {"TensorListStack", import_stack, LIST},
    {"TensorArrayCloseV3", tf_give_opaque},
    {"TensorArrayConcatV3", import_concat, ARRAY, .outputs = "value lengths"},
    {"TensorArrayGatherV3", import_get, ARRAY},
    {"TensorArrayReadV3", import_get, ARRAY},
    {"TensorArrayScatterV3", import_set, ARRAY},
    {"TensorArraySizeV3", import_length, ARRAY},
    {"TensorArraySplitV3", import_split, ARRAY},
    {"TensorArrayV3", import_array, .outputs = "handle flow"},
    {"TensorArrayWriteV3", import_set, ARRAY},
    {0},
};
