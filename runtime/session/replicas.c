/* A replica is an ordinary run of the same program, with a workspace of its own, on some rows of
   the inputs. All of them read the whole run's snapshot of the variables, which none writes. */
#include "runtime/session/replicas.h"

#include "base/integer.h"
#include "base/threads/groups.h"
#include "runtime/memory/buffer_pool.h"

typedef struct split_run {
  kiln_run *whole;
  const kiln_batch_split *split;
  int64_t batch;
  int count;
  kiln_workspace *workspaces[KILN_MAX_GROUPS];
  pthread_t caller;
  bool is_on_borrowed_threads;
  atomic_bool is_asking_host; /* A replica is running that calls the host's `interrupt`. */
  atomic_bool has_failed;
  kiln_status *failure; /* The first. */
  pthread_mutex_t lock; /* For the joined outputs' buffers. */
} split_run;

typedef struct replica {
  split_run *all;
  int64_t first_row;
  int64_t row_count;
  kiln_run run;
} replica;

int kiln_most_replicas(const kiln_settings *settings) {
  int64_t most = kiln_smaller(settings->threads.count, KILN_MAX_GROUPS);
  return (int)kiln_larger(kiln_smaller(settings->flags.replicas, most), 1);
}

/* Parts */

/* The longer parts come first, as the caller starts first. */
static int64_t first_row_of(const split_run *all, int index) {
  return all->batch / all->count * index + kiln_smaller(all->batch % all->count, index);
}

/* Narrows a tensor of the whole batch to the replica's rows. */
static kiln_tensor rows_of(const replica *part, kiln_tensor whole, int axis) {
  whole.buffer = NULL;
  if (axis == KILN_NO_BATCH_AXIS) return whole;
  int64_t per_row = whole.extents[axis] / part->all->batch;
  int64_t skipped = part->first_row * per_row * whole.strides[axis];
  if (kiln_tensor_count(&whole) > 0) {
    whole.data = (char *)whole.data + skipped * (int64_t)kiln_dtype_bytes(whole.dtype);
  }
  whole.extents[axis] = part->row_count * per_row;
  return whole;
}

static kiln_status *bind_rows(replica *part) {
  kiln_run *run = &part->run;
  const kiln_shape_binding_list *bindings = &run->workspace->program->entry->inputs;
  const kiln_tensor *inputs = part->all->whole->workspace->passed;
  for (int i = 0; i < bindings->count; i++) {
    run->workspace->passed[i] = rows_of(part, inputs[i], part->all->split->input_axes[i]);
  }
  return kiln_bind_inputs(run, NULL);
}

/* Joining */

/* Whichever replica comes to an output first makes room for all of it. */
static kiln_status *reserve_joined_output(replica *part, int position, size_t part_bytes) {
  split_run *all = part->all;
  kiln_joined_output *joined = &all->whole->workspace->joined_outputs[position];
  KILN_RETURN_IF_ERROR(kiln_run_hold(&part->run, part_bytes));
  size_t bytes = part_bytes;
  if (all->split->output_axes[position] != KILN_NO_BATCH_AXIS) {
    if (__builtin_mul_overflow(part_bytes / part->row_count, all->batch, &bytes) ||
        bytes > KILN_MAX_TENSOR_BYTES) {
      return kiln_out_of_memory();
    }
  }
  pthread_mutex_lock(&all->lock);
  kiln_status *status =
      joined->buffer != NULL ? NULL : kiln_buffer_pool_take(bytes, &joined->buffer);
  pthread_mutex_unlock(&all->lock);
  return status;
}

/* The rows of a first axis are contiguous, so kernels write them where they belong. */
static kiln_status *place_result(void *context, const kiln_step *step, int slot, size_t bytes,
                                 void **out_data) {
  replica *part = context;
  const kiln_index_list *outputs = &part->run.workspace->program->entry->outputs;
  for (int i = 0; i < outputs->count; i++) {
    if (outputs->items[i] != slot || part->all->split->output_axes[i] != 0) continue;
    KILN_RETURN_IF_ERROR(reserve_joined_output(part, i, bytes));
    char *start = part->all->whole->workspace->joined_outputs[i].buffer->data;
    *out_data = start + bytes / part->row_count * part->first_row;
    part->run.workspace->joined_outputs[i].is_in_place = true;
    break;
  }
  return NULL;
}

static kiln_status *join_output(replica *part, int position) {
  int axis = part->all->split->output_axes[position];
  bool is_first = part->first_row == 0;
  if (!kiln_output_is_live(&part->run, position) || (axis == KILN_NO_BATCH_AXIS && !is_first)) {
    return NULL;
  }
  kiln_tensor own;
  KILN_RETURN_IF_ERROR(kiln_view_output(&part->run, position, &own));
  bool is_in_place = part->run.workspace->joined_outputs[position].is_in_place;
  if (!is_in_place)
    KILN_RETURN_IF_ERROR(reserve_joined_output(part, position, kiln_tensor_bytes(&own)));

  kiln_joined_output *joined = &part->all->whole->workspace->joined_outputs[position];
  kiln_tensor whole = own;
  if (axis != KILN_NO_BATCH_AXIS) {
    whole.extents[axis] = own.extents[axis] / part->row_count * part->all->batch;
  }
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(whole.dtype, whole.rank, whole.extents, &whole));
  whole.data = joined->buffer->data;
  kiln_tensor destination = rows_of(part, whole, axis);
  if (!is_in_place) kiln_tensor_copy(&own, &destination);
  if (is_first) joined->tensor = whole;
  return NULL;
}

/* Running */

static kiln_status *compute_part(replica *part) {
  const kiln_procedure *entry = part->run.workspace->program->entry;
  KILN_RETURN_IF_ERROR(bind_rows(part));
  KILN_RETURN_IF_ERROR(kiln_run_procedure(&part->run, entry));
  for (int i = 0; i < entry->outputs.count; i++) {
    KILN_RETURN_IF_ERROR(join_output(part, i));
  }
  kiln_leave_procedure(&part->run, entry);
  return NULL;
}

static void note_failure(split_run *all, kiln_status *status) {
  if (atomic_exchange(&all->has_failed, true)) {
    kiln_status_destroy(status);
  } else {
    all->failure = status;
  }
}

/* The host expects its `interrupt` on one thread at a time, and never on one of Kiln's. */
static bool start_asking_host(split_run *all) {
  bool is_hosts_thread = all->is_on_borrowed_threads || pthread_equal(pthread_self(), all->caller);
  return is_hosts_thread && !atomic_exchange(&all->is_asking_host, true);
}

static void run_replica(void *context, int index) {
  split_run *all = context;
  int64_t first_row = first_row_of(all, index);
  replica part = {all, first_row, first_row_of(all, index + 1) - first_row};
  part.run = (kiln_run){
      .workspace = all->workspaces[index],
      .state_table = all->whole->state_table,
      .vocabulary = all->whole->vocabulary,
      .transaction = {.access = all->whole->transaction.access,
                      .view = all->whole->transaction.view},
      .watch = all->whole->watch,
      .placer = {place_result, &part},
  };
  part.run.watch.is_abandoned = &all->has_failed;
  part.run.watch.ignores_interrupt = !start_asking_host(all);
  kiln_status *status = compute_part(&part);
  if (!part.run.watch.ignores_interrupt) all->is_asking_host = false;
  if (status == NULL) return;
  kiln_abandon_run(&part.run);
  note_failure(all, status);
}

static void clear_joined_outputs(kiln_workspace *workspace) {
  for (int i = 0; i < workspace->program->entry->outputs.count; i++) {
    workspace->joined_outputs[i] = (kiln_joined_output){0};
  }
}

/* Workspaces go back in the opposite order, so that each replica gets its own again. */
static void run_all(split_run *all, kiln_entry_point *entry_point) {
  const kiln_settings *settings = all->whole->workspace->settings;
  kiln_threads threads = settings->threads;
  threads.count /= all->count;
  kiln_allowance allowance = {threads, settings->flags.memory_limit / all->count};
  int taken = 0;
  while (taken < all->count && all->failure == NULL) {
    all->failure = kiln_take_workspace(entry_point, settings, allowance, &all->workspaces[taken]);
    if (all->failure == NULL) clear_joined_outputs(all->workspaces[taken++]);
  }
  if (all->failure == NULL) {
    kiln_run_groups((kiln_groups){all->count, threads, kiln_topology_of_host()}, run_replica, all);
  }
  while (taken > 0) {
    kiln_return_workspace(entry_point, all->workspaces[--taken]);
  }
}

/* What the proof of independent rows leaves to a run */

/* 0 if the inputs' batches differ, as when one of them broadcasts. */
static int64_t batch_size(const kiln_workspace *whole, const kiln_batch_split *split) {
  int64_t batch = -1;
  for (int i = 0; i < whole->program->entry->inputs.count; i++) {
    if (split->input_axes[i] == KILN_NO_BATCH_AXIS) continue;
    int64_t extent = whole->passed[i].extents[split->input_axes[i]];
    if (batch >= 0 && extent != batch) return 0;
    batch = extent;
  }
  return batch;
}

static bool meets_requirements(const kiln_workspace *whole, const kiln_batch_split *split) {
  for (int i = 0; i < split->requirements.count; i++) {
    if (!kiln_requirement_holds(&split->requirements.items[i], whole->symbols)) return false;
  }
  return true;
}

/* Reading a fresh state gives it its sizes, which is a write. */
static bool reads_fresh_state(const kiln_transaction *transaction) {
  for (int i = 0; i < transaction->access->variables.count; i++) {
    if (transaction->view[transaction->access->variables.items[i]].is_fresh) return true;
  }
  return false;
}

kiln_status *kiln_run_replicas(kiln_run *whole, kiln_entry_point *entry_point,
                               bool is_on_borrowed_threads) {
  const kiln_batch_split *split = entry_point->batch_split;
  if (split == NULL || split->refusal != NULL || whole->profile != NULL) return NULL;
  kiln_workspace *workspace = whole->workspace;
  split_run all = {whole,
                   split,
                   batch_size(workspace, split),
                   .caller = pthread_self(),
                   .is_on_borrowed_threads = is_on_borrowed_threads,
                   .lock = PTHREAD_MUTEX_INITIALIZER};
  all.count = (int)kiln_smaller(kiln_most_replicas(workspace->settings), all.batch);
  if (all.count < 2 || !meets_requirements(workspace, split)) return NULL;
  if (reads_fresh_state(&whole->transaction)) return NULL;

  clear_joined_outputs(workspace);
  whole->joined_outputs = workspace->joined_outputs;
  run_all(&all, entry_point);
  if (all.failure == NULL) return NULL;
  kiln_release_joined_outputs(whole);
  if (kiln_status_code(all.failure) == KILN_CANCELLED) return all.failure;
  kiln_status_destroy(all.failure);
  return NULL;
}

void kiln_release_joined_outputs(kiln_run *whole) {
  if (whole->joined_outputs == NULL) return;
  for (int i = 0; i < whole->workspace->program->entry->outputs.count; i++) {
    kiln_buffer_pool_release(whole->joined_outputs[i].buffer);
  }
  whole->joined_outputs = NULL;
}
