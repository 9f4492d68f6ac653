/* Kiln's scatter fails on an index out of range, where StableHLO's skips it. So each box is clamped
   into the tensor, and one that had to move is given an update that changes nothing. */
#include "import/stablehlo/ops/scatter.h"

/* A scatter whose batch has one axis. */
typedef struct scattering {
  hlo_slices slices;
  kiln_value *is_inside; /* For each box; or NULL if all are. */
  kiln_value_list updates;
} scattering;

static kiln_value *flatten_batch(kiln_builder *builder, kiln_value *value,
                                 const kiln_shape *batch) {
  return value == NULL ? NULL : kiln_flatten(builder, kiln_broadcast(builder, value, batch));
}

static scattering flatten(kiln_builder *builder, hlo_slices slices, const kiln_shape *shape,
                          kiln_value_list updates) {
  kiln_value *is_inside;
  hlo_clamp_slices(builder, &slices, shape, &is_inside);
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &slices.batch);
  scattering flat = {{{1, {count}}, slices.window},
                     flatten_batch(builder, is_inside, &slices.batch)};
  for (int axis = 0; axis < shape->rank; axis++) {
    flat.slices.starts[axis] = flatten_batch(builder, slices.starts[axis], &slices.batch);
  }
  for (int i = 0; i < updates.count; i++) {
    KILN_APPEND(kiln_scratch(builder), &flat.updates,
                kiln_merge_axes(builder, updates.items[i], 0, slices.batch.rank));
  }
  return flat;
}

static kiln_value *pick(kiln_region_builder *region, const kiln_region_builder *home,
                        kiln_value *value, kiln_value *boxes) {
  if (value == NULL) return NULL;
  return kiln_gather(&region->builder, hlo_capture(region, home, value), &boxes, 1, 0);
}

/* The scatter, in `region`, of those boxes that a vector lists. */
static scattering pick_boxes(kiln_region_builder *region, const kiln_region_builder *home,
                             const scattering *all, kiln_value *boxes) {
  scattering some = {{boxes->type.shape, all->slices.window},
                     pick(region, home, all->is_inside, boxes)};
  for (int axis = 0; axis < some.slices.window.rank; axis++) {
    some.slices.starts[axis] = pick(region, home, all->slices.starts[axis], boxes);
  }
  for (int i = 0; i < all->updates.count; i++) {
    KILN_APPEND(kiln_scratch(&region->builder), &some.updates,
                pick(region, home, all->updates.items[i], boxes));
  }
  return some;
}

static kiln_value *where_inside(kiln_builder *builder, const scattering *job, kiln_value *updates,
                                kiln_value *otherwise) {
  if (job->is_inside == NULL) return updates;
  kiln_value *mask = kiln_along_axis(builder, job->is_inside, 0, kiln_rank(updates));
  return kiln_select(builder, mask, updates, otherwise);
}

static kiln_value *combine_into(kiln_builder *builder, kiln_value *data, const scattering *job,
                                kiln_op combiner) {
  kiln_dtype dtype = data->type.dtype;
  kiln_scalar neutral = kiln_op_identity(combiner, dtype);
  if (combiner == KILN_OP_ADD) neutral = kiln_scalar_of(dtype, -0.0);
  kiln_value *updates = where_inside(builder, job, job->updates.items[0],
                                     kiln_scalar_constant(builder, dtype, neutral));
  return hlo_write_slices(builder, data, &job->slices, updates, combiner);
}

/* Replaces each box that is outside by the last one that is inside, which is harmless to write
   again at any time. Then either all are inside, or none is. */
static scattering repeat_last_inside(kiln_region_builder *region, const scattering *job) {
  kiln_builder *builder = &region->builder;
  const kiln_size *count = job->slices.batch.sizes[0];
  if (job->is_inside == NULL || kiln_size_is(count, 1)) return *job;
  kiln_value *numbers = kiln_positions(builder, KILN_I64, count, 0, 1);
  kiln_value *inside =
      kiln_select(builder, job->is_inside, numbers, kiln_index_constant(builder, 0));
  kiln_value *last = kiln_reduce(builder, KILN_OP_MAX, inside, &(kiln_integers){1, {0}});
  return pick_boxes(region, region, job, kiln_select(builder, job->is_inside, numbers, last));
}

/* Reads the boxes, applies the body, and writes them back. Without a body, the updates are written
   as they are. */
static kiln_value_list rewrite_boxes(const hlo_body *body, kiln_region_builder *region,
                                     kiln_value_list tensors, const scattering *given) {
  kiln_builder *builder = &region->builder;
  scattering job = repeat_last_inside(region, given);
  kiln_value_list old = {0};
  for (int i = 0; i < tensors.count; i++) {
    KILN_APPEND(kiln_scratch(builder), &old,
                hlo_read_slices(builder, tensors.items[i], &job.slices));
  }
  kiln_value_list fresh =
      body == NULL ? job.updates : hlo_apply_to_pairs(body, region, old, job.updates);
  kiln_value_list results = {0};
  for (int i = 0; i < tensors.count; i++) {
    kiln_value *content = where_inside(builder, &job, fresh.items[i], old.items[i]);
    KILN_APPEND(kiln_scratch(builder), &results,
                hlo_write_slices(builder, tensors.items[i], &job.slices, content, KILN_NO_OP));
  }
  return results;
}

static kiln_value_list rewrite_one_by_one(const hlo_body *body, kiln_region_builder *region,
                                          kiln_value_list tensors, const scattering *job) {
  kiln_value *count = kiln_size_value(&region->builder, job->slices.batch.sizes[0], KILN_I64);
  kiln_while_builder loop = {region, count};
  kiln_loop_begin(&loop);
  hlo_carried carried = hlo_carry_all(&loop, tensors);
  kiln_value *box = kiln_raise_rank(&loop.body.builder, loop.body.trip, 1);
  scattering one = pick_boxes(&loop.body, region, job, box);
  hlo_set_next(&carried, rewrite_boxes(body, &loop.body, carried.current, &one));
  kiln_loop_finish(&loop, NULL, NULL); /* A scatter keeps its tensor's shape. */
  return hlo_final_values(&loop, &carried);
}

static bool overwrites(const hlo_body *body) {
  int count = body->results.count;
  for (int i = 0; i < count; i++) {
    if (body->results.items[i] != body->parameters.items[count + i]) return false;
  }
  return true;
}

static kiln_value_list scatter_boxes(const hlo_body *body, kiln_region_builder *region,
                                     kiln_value_list tensors, hlo_slices slices,
                                     kiln_value_list updates, bool are_unique) {
  kiln_builder *builder = &region->builder;
  const kiln_shape *shape = &tensors.items[0]->type.shape;
  scattering job = flatten(builder, slices, shape, updates);
  if (overwrites(body)) return rewrite_boxes(NULL, region, tensors, &job);
  if (kiln_size_is(job.slices.batch.sizes[0], 1)) return rewrite_boxes(body, region, tensors, &job);
  kiln_op combiner = hlo_combiner(body);
  if (tensors.count == 1 && strcmp(hlo_spelling(body, body->results.items[0]), "sub(a,b)") == 0) {
    combiner = KILN_OP_ADD;
    job.updates.items[0] = kiln_neg(builder, job.updates.items[0]);
  }
  if (combiner != KILN_NO_OP) {
    tensors.items[0] = combine_into(builder, tensors.items[0], &job, combiner);
    return tensors;
  }
  if (are_unique) return rewrite_boxes(body, region, tensors, &job);
  return rewrite_one_by_one(body, region, tensors, &job);
}

/* An axis that is empty in some runs has no place to clamp a box to. */
static bool may_have_no_place(const kiln_shape *shape, const kiln_shape *window) {
  for (int axis = 0; axis < shape->rank; axis++) {
    const kiln_size *size = shape->sizes[axis];
    if (size->bounds.low <= 0 && !kiln_size_is_at_most(window->sizes[axis], size)) return true;
  }
  return false;
}

kiln_value_list hlo_scatter(const hlo_body *body, kiln_region_builder *region,
                            kiln_value_list tensors, hlo_slices slices, kiln_value_list updates,
                            bool are_unique) {
  kiln_builder *builder = &region->builder;
  hlo_promote(builder, body, tensors);
  hlo_promote(builder, body, updates);
  const kiln_shape *shape = &tensors.items[0]->type.shape;
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), shape);
  if (kiln_size_is(count, 0)) return tensors;
  if (!may_have_no_place(shape, &slices.window)) {
    return scatter_boxes(body, region, tensors, slices, updates, are_unique);
  }
  kiln_region_builder filled;
  kiln_region_builder empty;
  kiln_region_begin(&filled, region, "filled");
  kiln_region_begin(&empty, region, "empty");
  for (int axis = 0; axis < shape->rank; axis++) {
    if (slices.starts[axis] == NULL) continue;
    slices.starts[axis] = kiln_region_capture(&filled, slices.starts[axis]);
  }
  kiln_value_list results = scatter_boxes(body, &filled, hlo_capture_all(&filled, tensors), slices,
                                          hlo_capture_all(&filled, updates), are_unique);
  kiln_value *is_filled = kiln_is_positive(builder, kiln_size_value(builder, count, KILN_I64));
  return hlo_join_branches(is_filled, &filled, results, &empty, hlo_capture_all(&empty, tensors));
}
