#include "runtime/weights.h"

#include "base/integer.h"
#include "runtime/winograd_weights.h"

enum { PACKED_BYTES_PER_RANGE = 256 * 1024 };

typedef struct packing {
  const kiln_storage *storage;
  int64_t panels_per_matrix;
  kiln_tensor panel; /* The shape and strides of one panel, with no data. */
  char *packed;
} packing;

static int64_t count_matrices(const kiln_storage *storage) {
  kiln_tensor batches = *storage->literal;
  batches.rank = storage->batch_rank;
  return kiln_tensor_count(&batches);
}

static packing describe_packing(const kiln_storage *storage) {
  const kiln_tensor *weights = storage->literal;
  int rank = weights->rank - storage->batch_rank;
  int64_t extents[KILN_MAX_RANK];
  memcpy(extents, weights->extents + storage->batch_rank, rank * sizeof(int64_t));
  packing job = {storage, kiln_ceil_divide(extents[rank - 1], storage->panel_width)};
  extents[rank - 1] = storage->panel_width;
  kiln_raise_if_error(kiln_tensor_describe(weights->dtype, rank, extents, &job.panel));
  return job;
}

/* The weights of one panel, as a view. */
static kiln_tensor panel_source(const packing *job, int64_t panel) {
  const kiln_tensor *weights = job->storage->literal;
  int batch_rank = job->storage->batch_rank;
  int64_t first_column = panel % job->panels_per_matrix * job->storage->panel_width;
  int64_t offset = first_column * weights->strides[weights->rank - 1];
  int64_t matrix = panel / job->panels_per_matrix;
  for (int axis = batch_rank - 1; axis >= 0; axis--) {
    offset += matrix % weights->extents[axis] * weights->strides[axis];
    matrix /= weights->extents[axis];
  }
  kiln_tensor source = job->panel;
  memcpy(source.strides, weights->strides + batch_rank, source.rank * sizeof(int64_t));
  source.extents[source.rank - 1] =
      kiln_smaller(job->storage->panel_width, weights->extents[weights->rank - 1] - first_column);
  source.data = (char *)weights->data + offset * (int64_t)kiln_dtype_bytes(weights->dtype);
  return source;
}

static void pack_panels(void *context, int worker, int64_t begin, int64_t end) {
  const packing *job = context;
  size_t panel_bytes = kiln_tensor_bytes(&job->panel);
  int last = job->panel.rank - 1;
  for (int64_t panel = begin; panel < end; panel++) {
    kiln_tensor source = panel_source(job, panel);
    kiln_tensor destination = job->panel;
    destination.data = job->packed + panel * panel_bytes;
    if (source.extents[last] < destination.extents[last]) memset(destination.data, 0, panel_bytes);
    destination.extents[last] = source.extents[last];
    kiln_tensor_copy(&source, &destination);
  }
}

/* 0 if the constant can be read where it is. */
static int64_t prepared_bytes(const kiln_storage *storage) {
  if (storage->kind != KILN_STORAGE_WEIGHTS) return 0;
  int64_t bytes = 0;
  if (storage->winograd_outputs > 0) {
    bytes = kiln_winograd_weights_bytes(storage);
  } else if (storage->panel_width > 0) {
    packing job = describe_packing(storage);
    bytes =
        count_matrices(storage) * job.panels_per_matrix * (int64_t)kiln_tensor_bytes(&job.panel);
  } else if (!kiln_tensor_is_dense(storage->literal) || kiln_tensor_is_in_file(storage->literal)) {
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

static void prepare(const kiln_storage *storage, kiln_threads threads, char *memory) {
  const kiln_tensor *weights = storage->literal;
  if (storage->winograd_outputs > 0) {
    kiln_winograd_weights_pack(storage, threads, memory);
  } else if (storage->panel_width > 0) {
    packing job = describe_packing(storage);
    job.packed = memory;
    int64_t grain =
        kiln_ceil_divide(PACKED_BYTES_PER_RANGE, (int64_t)kiln_tensor_bytes(&job.panel));
    kiln_parallel_for(threads, count_matrices(storage) * job.panels_per_matrix, grain, pack_panels,
                      &job);
  } else {
    kiln_tensor dense;
    kiln_raise_if_error(
        kiln_tensor_describe(weights->dtype, weights->rank, weights->extents, &dense));
    dense.data = memory;
    kiln_tensor_copy(weights, &dense);
  }
  evict_source(weights);
}

/* One block holds them all, in the order that a run reads them, so that small weights share huge
   pages and a prefetch past the end of one matrix starts on the next. */
void kiln_weights_prepare(kiln_arena *arena, const kiln_schedule *schedule, kiln_threads threads,
                          void **out_data) {
  int64_t total_bytes = 0;
  for (int i = 0; i < schedule->buffers.count; i++) {
    total_bytes += prepared_bytes(&schedule->buffers.items[i]);
  }

  kiln_buffer *block;
  kiln_raise_if_error(kiln_buffer_create(total_bytes, &block));
  kiln_buffer_release_with(arena, block);

  char *memory = block->data;
  for (int i = schedule->buffers.count - 1; i >= 0; i--) {
    const kiln_storage *storage = &schedule->buffers.items[i];
    if (storage->kind != KILN_STORAGE_WEIGHTS) continue;
    int64_t bytes = prepared_bytes(storage);
    out_data[i] = bytes == 0 ? storage->literal->data : memory;
    if (bytes > 0) prepare(storage, threads, memory);
    memory += bytes;
  }
}
