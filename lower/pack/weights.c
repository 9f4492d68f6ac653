#include "lower/pack/weights.h"

#include <stdatomic.h>

#include "base/integer.h"
#include "lower/pack/sparse_lists.h"
#include "lower/pack/winograd_filters.h"

enum {
  PACKED_BYTES_PER_RANGE = 256 * 1024,
  /* A huge page. Threads that first touch the same one at once each clear a copy of it. */
  PART_BYTES = 2 * 1024 * 1024,
};

typedef struct packing {
  const kiln_storage *storage;
  kiln_packed_panels panels;
  int64_t panels_per_matrix;
  int64_t panel_bytes;
} packing;

static packing describe_packing(const kiln_storage *storage, char *data) {
  const kiln_tensor *weights = storage->literal;
  const kiln_panel_layout *layout = &storage->layout;
  int last = weights->rank - 1;
  packing job = {storage, {layout, weights->dtype, .data = data}};
  job.panels_per_matrix = kiln_ceil_divide(weights->extents[last], layout->width);
  job.panels.panel_count = job.panels_per_matrix;
  int64_t depth = 1;
  for (int axis = 0; axis < last; axis++) {
    if (axis < storage->batch_rank) job.panels.panel_count *= weights->extents[axis];
    if (axis >= storage->batch_rank) depth *= weights->extents[axis];
  }
  job.panels.panel_row_count = depth / layout->lane_depth;
  job.panels.panel_row_bytes =
      (int64_t)kiln_dtype_bytes(weights->dtype) * layout->width * layout->lane_depth;
  job.panel_bytes = job.panels.panel_row_count * job.panels.panel_row_bytes;
  return job;
}

/* The weights of one panel, as a view [depth.., columns]. */
static kiln_tensor panel_source(const packing *job, int64_t panel) {
  const kiln_tensor *weights = job->storage->literal;
  int batch_rank = job->storage->batch_rank;
  int64_t width = job->storage->layout.width;
  int64_t first_column = panel % job->panels_per_matrix * width;
  int64_t offset = first_column * weights->strides[weights->rank - 1];
  int64_t matrix = panel / job->panels_per_matrix;
  for (int axis = batch_rank - 1; axis >= 0; axis--) {
    offset += matrix % weights->extents[axis] * weights->strides[axis];
    matrix /= weights->extents[axis];
  }
  kiln_tensor source = {weights->dtype, weights->rank - batch_rank};
  memcpy(source.extents, weights->extents + batch_rank, source.rank * sizeof(int64_t));
  memcpy(source.strides, weights->strides + batch_rank, source.rank * sizeof(int64_t));
  source.extents[source.rank - 1] =
      kiln_smaller(width, weights->extents[weights->rank - 1] - first_column);
  source.data = (char *)weights->data + offset * (int64_t)kiln_dtype_bytes(weights->dtype);
  return source;
}

static void pack_panels(void *context, int worker, int64_t begin, int64_t end) {
  const packing *job = context;
  const kiln_packed_panels *panels = &job->panels;
  for (int64_t panel = begin; panel < end; panel++) {
    kiln_tensor source = panel_source(job, panel);
    for (int stripe = 0; stripe < kiln_stripe_count(panels->layout->is_striped); stripe++) {
      kiln_pack_panel(panels->layout, &source, stripe,
                      kiln_packed_panel_row(panels, panel * panels->panel_row_count + stripe));
    }
  }
}

static void pack(packing job, kiln_threads threads) {
  int64_t grain = kiln_ceil_divide(PACKED_BYTES_PER_RANGE, job.panel_bytes);
  kiln_parallel_for(threads, job.panels.panel_count, grain, pack_panels, &job);
}

static int64_t packed_bytes(const kiln_storage *storage) {
  packing job = describe_packing(storage, NULL);
  return job.panels.panel_count * job.panel_bytes;
}

static bool is_list(const kiln_storage *storage) {
  return storage->layout.listing != KILN_LIST_NOTHING;
}

static bool is_usable_in_place(const kiln_tensor *weights) {
  return weights->buffer != NULL && kiln_tensor_is_dense(weights) &&
         !kiln_tensor_is_in_file(weights);
}

/* A buffer's share of the one allocation for weights: 0 if it is read in place, or is a list. */
static int64_t prepared_bytes(const kiln_storage *storage) {
  if (storage->kind != KILN_STORAGE_WEIGHTS || is_list(storage)) return 0;
  int64_t bytes = 0;
  if (storage->winograd.outputs > 0) {
    bytes = kiln_winograd_weights_bytes(storage);
  } else if (storage->layout.width > 0) {
    bytes = packed_bytes(storage);
  } else if (!is_usable_in_place(storage->literal)) {
    bytes = (int64_t)kiln_tensor_bytes(storage->literal);
  }
  return kiln_round_up(bytes, KILN_ALIGNMENT);
}

static void evict_source(const kiln_tensor *weights) {
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(weights->dtype);
  const char *start = weights->data;
  int64_t bytes = element_bytes;
  for (int axis = 0; axis < weights->rank; axis++) {
    int64_t span = (weights->extents[axis] - 1) * weights->strides[axis] * element_bytes;
    if (span < 0) start += span;
    bytes += span < 0 ? -span : span;
  }
  kiln_buffer_evict(weights->buffer, start, bytes);
}

/* Parts */

typedef struct kiln_weights_job {
  kiln_storage storage;
  char *memory;
  _Atomic int64_t parts_left;
} weights_job;

/* Weights that are only copied are divided along their first axis that is longer than 1. */
static int row_axis(const kiln_tensor *weights) {
  int axis = 0;
  while (axis < weights->rank - 1 && weights->extents[axis] == 1) {
    axis++;
  }
  return axis;
}

/* The panels or rows that parts are made of. */
static int64_t count_units(const kiln_storage *storage) {
  if (storage->winograd.outputs > 0) return kiln_winograd_panel_count(storage);
  if (storage->layout.width > 0) return describe_packing(storage, NULL).panels.panel_count;
  const kiln_tensor *weights = storage->literal;
  return weights->rank == 0 ? 1 : weights->extents[row_axis(weights)];
}

static void add_parts(kiln_arena *work, const kiln_storage *storage, char *memory,
                      kiln_weights_part_list *parts) {
  weights_job *job = KILN_NEW(work, weights_job);
  int64_t units = count_units(storage);
  int64_t length = kiln_ceil_divide(units, kiln_ceil_divide(prepared_bytes(storage), PART_BYTES));
  *job = (weights_job){*storage, memory, kiln_ceil_divide(units, length)};
  for (int64_t begin = 0; begin < units; begin += length) {
    KILN_APPEND(work, parts, (kiln_weights_part){job, begin, kiln_smaller(begin + length, units)});
  }
}

static void copy_rows(const kiln_tensor *weights, int64_t begin, int64_t end, char *memory) {
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(weights->dtype);
  int axis = row_axis(weights);
  kiln_tensor source = *weights;
  source.extents[axis] = end - begin;
  source.data = (char *)weights->data + begin * weights->strides[axis] * element_bytes;
  kiln_tensor dense = source;
  int64_t stride = 1;
  for (int inner = dense.rank - 1; inner >= 0; inner--) {
    dense.strides[inner] = stride;
    stride *= weights->extents[inner];
  }
  dense.data = memory + begin * dense.strides[axis] * element_bytes;
  kiln_tensor_copy(&source, &dense);
}

void kiln_weights_write(const kiln_weights_part *part) {
  weights_job *job = part->job;
  const kiln_storage *storage = &job->storage;
  if (storage->winograd.outputs > 0) {
    kiln_winograd_weights_pack(storage, part->begin, part->end, job->memory);
  } else if (storage->layout.width > 0) {
    packing panels = describe_packing(storage, job->memory);
    pack_panels(&panels, 0, part->begin, part->end);
  } else {
    copy_rows(storage->literal, part->begin, part->end, job->memory);
  }
  if (atomic_fetch_sub(&job->parts_left, 1) == 1) evict_source(storage->literal);
}

/* One allocation holds them all, in the order that a run reads them, so that small weights share
   huge pages and a prefetch past the end of one matrix starts on the next. */
kiln_weights *kiln_weights_reserve(kiln_arena *lasting, kiln_arena *work,
                                   const kiln_schedule *schedule, kiln_weights_part_list *parts) {
  int64_t total_bytes = 0;
  for (int i = 0; i < schedule->buffers.count; i++) {
    total_bytes += prepared_bytes(&schedule->buffers.items[i]);
  }

  kiln_buffer *allocation;
  kiln_raise_if_error(kiln_buffer_create(total_bytes, &allocation));
  kiln_buffer_release_with(lasting, allocation);

  kiln_weights *weights = KILN_NEW_ARRAY(work, kiln_weights, schedule->buffers.count);
  char *memory = allocation->data;
  for (int i = schedule->buffers.count - 1; i >= 0; i--) {
    const kiln_storage *storage = &schedule->buffers.items[i];
    if (storage->kind != KILN_STORAGE_WEIGHTS) continue;
    int64_t bytes = prepared_bytes(storage);
    weights[i] = (kiln_weights){memory, bytes};
    if (bytes > 0) {
      add_parts(work, storage, memory, parts);
    } else if (!is_list(storage) && is_usable_in_place(storage->literal)) {
      kiln_buffer_release_with(lasting, kiln_buffer_retain(storage->literal->buffer));
      weights[i] = (kiln_weights){storage->literal->data, kiln_tensor_bytes(storage->literal)};
    }
    memory += bytes;
  }
  return weights;
}

/* Lists */

/* A list that takes the place of its panels needs them only while it is made. */
static kiln_status *list_nonzero(const kiln_storage *storage, kiln_threads threads,
                                 kiln_buffer **out_list) {
  kiln_buffer *panels;
  KILN_RETURN_IF_ERROR(kiln_buffer_create(packed_bytes(storage), &panels));
  packing job = describe_packing(storage, panels->data);
  pack(job, threads);
  evict_source(storage->literal);
  kiln_status *status = kiln_list_panel_rows(&job.panels, threads, out_list);
  kiln_buffer_release(panels);
  return status;
}

static kiln_weights prepare_list(kiln_arena *arena, const kiln_storage *storage,
                                 kiln_threads threads, const kiln_weights *prepared) {
  kiln_buffer *list;
  if (storage->layout.listing == KILN_LIST_NONZERO) {
    kiln_raise_if_error(list_nonzero(storage, threads, &list));
  } else {
    packing job = describe_packing(storage, prepared[storage->panels].data);
    kiln_raise_if_error(kiln_list_panel_rows(&job.panels, threads, &list));
  }
  kiln_buffer_release_with(arena, list);
  return (kiln_weights){list->data, list->bytes};
}

void kiln_weights_make_lists(kiln_arena *lasting, const kiln_schedule *schedule,
                             kiln_threads threads, kiln_weights *weights) {
  for (int i = 0; i < schedule->buffers.count; i++) {
    const kiln_storage *storage = &schedule->buffers.items[i];
    if (is_list(storage)) weights[i] = prepare_list(lasting, storage, threads, weights);
  }
}
