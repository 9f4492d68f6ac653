/* Constant weights are reordered once, to the layout that oneDNN likes for a typical call, and
   every primitive of the contraction is then made for that layout. A call that oneDNN cannot take
   runs in C. */
#include "kernels/onednn.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/system/cpu.h"
#include "base/system/headroom.h"
#include "kernels/onednn_digits.h"
#include "kernels/onednn_loader.h"
#include "kernels/onednn_primitive.h"
#include "kernels/span.h"

enum {
  MOST_SPATIAL_AXES = 3,
  CACHED_PLANS = 16, /* For each contraction. */
  /* oneDNN's own cache lets equal layers share code. Its default of 1,024 primitives would keep
     alive what is dropped here. */
  SHARED_PRIMITIVES = 64,
};

/* How one problem runs. The cache and each call in progress hold a reference. */
typedef struct plan {
  kiln_onednn_problem problem;
  dnnl_primitive_t primitive; /* NULL if oneDNN has none for the problem. */
  kiln_onednn_wrappers wrappers;
  dnnl_primitive_t reorder; /* For a filter that is not constant, into the start of the scratch. */
  size_t filter_bytes;
  size_t scratch_bytes; /* After the filter. */
  atomic_int references;
} plan;

struct kiln_onednn_op {
  kiln_op op;
  kiln_tensor constant; /* Describes constant weights, with no data. Zeroed for any others. */
  dnnl_engine_t engine;
  dnnl_memory_desc_t packed_layout; /* Both NULL unless the weights were reordered. */
  kiln_buffer *packed;
  kiln_tensor kept; /* A copy of constant weights that were not. */
  int digit_bits;   /* For constant weights of bytes. */
  pthread_mutex_t lock;
  plan *plans[CACHED_PLANS]; /* Most recently used first. */
};

/* oneDNN's 16-bit floats need more than AVX2. */
bool kiln_onednn_supports(kiln_contraction_spec spec) {
  kiln_op op = spec.operation.op;
  bool has_floats = spec.left->dtype == KILN_F32 && spec.result->dtype == KILN_F32;
  bool has_bytes = spec.left->dtype == KILN_U8 && spec.right->dtype == KILN_I8 &&
                   spec.result->dtype == KILN_I32 && op != KILN_OP_TRANSPOSED_CONVOLUTION;
  if (!has_floats && !has_bytes) return false;
  return op == KILN_OP_DOT || spec.left->shape.rank - 2 <= MOST_SPATIAL_AXES;
}

static bool has_constant(const kiln_onednn_op *op) {
  return op->constant.dtype != KILN_NO_DTYPE;
}

static kiln_status *enter(const kiln_onednn_op *op, kiln_threads threads, kiln_onednn_body *body,
                          void *context) {
  kiln_onednn_pool pool = {threads, kiln_parallel_for};
  dnnl_status_t status = kiln_dnnl->enter(op->engine, pool, body, context);
  if (status == dnnl_success) return NULL;
  if (status == dnnl_out_of_memory) return kiln_out_of_memory();
  return kiln_error(KILN_INTERNAL, "oneDNN failed on a %s: %s", kiln_op_name(op->op),
                    kiln_dnnl->status2str(status));
}

/* For a body that generates code. */
static kiln_status *enter_with_room(const kiln_onednn_op *op, kiln_threads threads,
                                    kiln_onednn_body *body, void *context) {
  KILN_RETURN_IF_ERROR(kiln_check_headroom());
  return enter(op, threads, body, context);
}

/* Weights */

typedef struct packing {
  kiln_onednn_op *op;
  const kiln_operation *operation;
  kiln_onednn_problem typical;
  kiln_tensor source;
  bool unpacks; /* Into the source. */
} packing;

static dnnl_status_t choose_layout(void *context, dnnl_stream_t stream) {
  const packing *work = context;
  kiln_onednn_op *op = work->op;
  dnnl_status_t status =
      kiln_onednn_choose_packing(op->engine, work->operation, &work->typical, &op->packed_layout);
  return status == dnnl_unimplemented ? dnnl_success : status;
}

static dnnl_status_t run_reorder(const kiln_onednn_op *op, dnnl_stream_t stream,
                                 dnnl_primitive_t reorder, void *from, void *to) {
  kiln_onednn_argument arguments[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
  return kiln_onednn_execute(op->engine, stream, reorder, arguments, KILN_COUNT_OF(arguments),
                             NULL);
}

static dnnl_status_t reorder_weights(void *context, dnnl_stream_t stream) {
  const packing *work = context;
  const kiln_onednn_op *op = work->op;
  kiln_onednn_layout layout = kiln_onednn_weights_layout(work->operation, &work->source);
  dnnl_primitive_t reorder = NULL;
  dnnl_status_t status =
      kiln_onednn_create_reorder(op->engine, &layout, op->packed_layout, work->unpacks, &reorder);
  void *from = work->unpacks ? op->packed->data : work->source.data;
  void *to = work->unpacks ? work->source.data : op->packed->data;
  if (!status) status = run_reorder(op, stream, reorder, from, to);
  kiln_dnnl->primitive_destroy(reorder);
  return status;
}

/* The elements from a view's lowest address to its highest. */
static kiln_span footprint(const kiln_tensor *tensor) {
  int64_t lowest = 0;
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t reach = (tensor->extents[axis] - 1) * tensor->strides[axis];
    if (reach < 0) lowest += reach;
    count += llabs(reach);
  }
  return (kiln_span){tensor->dtype, kiln_address(tensor, lowest), 1, count};
}

/* oneDNN reads a dense tensor with its axes in any order, but not every other view. */
static bool is_readable_in_place(const kiln_tensor *tensor) {
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->strides[axis] <= 0) return false;
  }
  return (uintptr_t)tensor->data % kiln_dtype_bytes(tensor->dtype) == 0 &&
         footprint(tensor).count == kiln_tensor_count(tensor);
}

static kiln_status *pack_weights(kiln_onednn_op *op, const kiln_contraction_spec *spec,
                                 kiln_threads threads) {
  const kiln_tensor *literal = spec->weights;
  packing work = {op, &spec->operation, .source = *literal};
  if (literal->dtype == KILN_I8) {
    KILN_RETURN_IF_ERROR(kiln_digit_bits_for_weights(op->op, literal, &op->digit_bits));
    if (op->digit_bits == 0) return NULL;
  }
  if (!kiln_onednn_typical_problem(spec, threads, &work.typical)) return NULL;
  KILN_RETURN_IF_ERROR(enter_with_room(op, threads, choose_layout, &work));
  if (op->packed_layout == NULL) return NULL;
  KILN_RETURN_IF_ERROR(
      kiln_buffer_create(kiln_dnnl->memory_desc_get_size(op->packed_layout), &op->packed));

  work.source.buffer = NULL;
  if (!is_readable_in_place(literal)) {
    KILN_RETURN_IF_ERROR(kiln_tensor_make_dense(literal, &work.source));
  }
  kiln_status *status = enter_with_room(op, threads, reorder_weights, &work);
  kiln_buffer_release(work.source.buffer);
  kiln_span read = footprint(literal);
  kiln_buffer_evict(literal->buffer, read.data, read.count * kiln_dtype_bytes(literal->dtype));
  return status;
}

/* Plans */

typedef struct planning {
  const kiln_onednn_op *op;
  const kiln_operation *operation;
  plan *fresh;
} planning;

/* The plan copies the filter in each run, into the packing that suits its own sizes. */
static dnnl_status_t create_with_own_packing(const planning *work) {
  const kiln_onednn_op *op = work->op;
  plan *fresh = work->fresh;
  const kiln_onednn_problem *problem = &fresh->problem;
  dnnl_memory_desc_t layout = NULL;
  dnnl_status_t status = kiln_onednn_choose_packing(op->engine, work->operation, problem, &layout);
  if (!status && op->packed != NULL) {
    status = kiln_onednn_create_repacking(op->engine, op->packed_layout, layout, &fresh->reorder);
  } else if (!status) {
    status =
        kiln_onednn_create_reorder(op->engine, &problem->weights, layout, false, &fresh->reorder);
  }
  if (!status) {
    fresh->filter_bytes =
        kiln_round_up((int64_t)kiln_dnnl->memory_desc_get_size(layout), KILN_ALIGNMENT);
    status = kiln_onednn_create_contraction(op->engine, work->operation, problem, layout,
                                            &fresh->primitive, &fresh->scratch_bytes);
  }
  kiln_dnnl->memory_desc_destroy(layout);
  return status;
}

/* oneDNN has no quick convolution for a plain filter, and at some sizes none for the packing that
   it chose for typical ones. */
static dnnl_status_t create_primitives(void *context, dnnl_stream_t stream) {
  const planning *work = context;
  const kiln_onednn_op *op = work->op;
  plan *fresh = work->fresh;
  dnnl_status_t status = dnnl_unimplemented;
  if (op->packed != NULL || op->op == KILN_OP_DOT) {
    status = kiln_onednn_create_contraction(op->engine, work->operation, &fresh->problem,
                                            op->packed != NULL ? op->packed_layout : NULL,
                                            &fresh->primitive, &fresh->scratch_bytes);
  }
  if (status == dnnl_unimplemented && op->op != KILN_OP_DOT) status = create_with_own_packing(work);
  return status == dnnl_unimplemented ? dnnl_success : status;
}

static void release_plan(plan *held) {
  if (held == NULL || atomic_fetch_sub(&held->references, 1) > 1) return;
  kiln_onednn_release_wrappers(&held->wrappers);
  kiln_dnnl->primitive_destroy(held->primitive);
  kiln_dnnl->primitive_destroy(held->reorder);
  free(held);
}

/* Shifts the plans before `place` back by one, over it. The caller holds the lock. */
static void put_first(kiln_onednn_op *op, int place, plan *used) {
  memmove(&op->plans[1], &op->plans[0], place * sizeof(plan *));
  op->plans[0] = used;
  atomic_fetch_add(&used->references, 1);
}

static plan *find_plan(kiln_onednn_op *op, const kiln_onednn_problem *problem) {
  plan *found = NULL;
  pthread_mutex_lock(&op->lock);
  for (int i = 0; i < CACHED_PLANS && op->plans[i] != NULL && found == NULL; i++) {
    if (memcmp(&op->plans[i]->problem, problem, sizeof *problem) != 0) continue;
    found = op->plans[i];
    put_first(op, i, found);
  }
  pthread_mutex_unlock(&op->lock);
  return found;
}

/* How many bits of the left operand's bytes one pass takes. Floats go whole, as bytes may. */
static int digit_bits(const kiln_onednn_op *op, const kiln_call *call) {
  if (call->results[0].dtype == KILN_F32) return CHAR_BIT;
  return op->packed != NULL ? op->digit_bits : kiln_digit_bits_for_any(op->op, &call->operands[1]);
}

/* Gives NULL if the call is not for oneDNN. Two threads may both make the same plan, which is
   harmless, and better than one waiting while the other generates code. */
static kiln_status *acquire_plan(kiln_onednn_op *op, const kiln_call *call, plan **out_plan) {
  *out_plan = NULL;
  kiln_onednn_problem problem;
  if (has_constant(op) && op->packed == NULL) return NULL;
  if (!kiln_onednn_problem_of(call, has_constant(op), &problem)) return NULL;
  if (digit_bits(op, call) == 0) return NULL;
  *out_plan = find_plan(op, &problem);
  if (*out_plan != NULL) return NULL;

  plan *fresh = malloc(sizeof *fresh);
  if (fresh == NULL) return kiln_out_of_memory();
  *fresh = (plan){.problem = problem, .references = 1};
  kiln_status *status = enter_with_room(op, call->threads, create_primitives,
                                        &(planning){op, &call->operation, fresh});
  if (status != NULL) {
    release_plan(fresh);
    return status;
  }
  pthread_mutex_lock(&op->lock);
  plan *evicted = op->plans[CACHED_PLANS - 1];
  put_first(op, CACHED_PLANS - 1, fresh);
  pthread_mutex_unlock(&op->lock);
  release_plan(evicted);
  *out_plan = fresh;
  return NULL;
}

/* The interface */

static void bound_shared_cache(void) {
  int capacity = 0;
  kiln_dnnl->get_primitive_cache_capacity(&capacity);
  if (capacity > SHARED_PRIMITIVES) kiln_dnnl->set_primitive_cache_capacity(SHARED_PRIMITIVES);
}

static kiln_status *prepare(kiln_onednn_op *op, const kiln_contraction_spec *spec,
                            kiln_threads threads) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, bound_shared_cache);
  if (kiln_dnnl->engine_create(&op->engine, dnnl_cpu, 0) != dnnl_success) {
    return kiln_error(KILN_INTERNAL, "oneDNN has no CPU engine");
  }
  const kiln_tensor *literal = spec->weights;
  if (literal == NULL) return NULL;
  KILN_RETURN_IF_ERROR(
      kiln_tensor_describe(literal->dtype, literal->rank, literal->extents, &op->constant));
  KILN_RETURN_IF_ERROR(pack_weights(op, spec, threads));
  return op->packed != NULL ? NULL : kiln_tensor_make_resident(literal, &op->kept);
}

kiln_status *kiln_onednn_create(kiln_contraction_spec spec, kiln_threads threads,
                                kiln_onednn_op **out_op) {
  KILN_RETURN_IF_ERROR(kiln_onednn_load());
  kiln_onednn_op *op = malloc(sizeof *op);
  if (op == NULL) return kiln_out_of_memory();
  *op = (kiln_onednn_op){spec.operation.op, .lock = PTHREAD_MUTEX_INITIALIZER};
  kiln_status *status = prepare(op, &spec, threads);
  if (status != NULL) {
    kiln_onednn_destroy(op);
    return status;
  }
  *out_op = op;
  return NULL;
}

void kiln_onednn_destroy(kiln_onednn_op *op) {
  if (op == NULL) return;
  for (int i = 0; i < CACHED_PLANS; i++) {
    release_plan(op->plans[i]);
  }
  kiln_buffer_release(op->packed);
  kiln_buffer_release(op->kept.buffer);
  kiln_dnnl->memory_desc_destroy(op->packed_layout);
  kiln_dnnl->engine_destroy(op->engine);
  pthread_mutex_destroy(&op->lock);
  free(op);
}

kiln_status *kiln_onednn_scratch_bytes(kiln_onednn_op *op, const kiln_call *call,
                                       size_t *out_bytes) {
  plan *held;
  KILN_RETURN_IF_ERROR(acquire_plan(op, call, &held));
  *out_bytes = 0;
  if (held != NULL) {
    *out_bytes = kiln_digit_scratch_bytes(call, digit_bits(op, call)) + held->filter_bytes +
                 held->scratch_bytes;
  }
  release_plan(held);
  return NULL;
}

typedef struct running {
  const kiln_onednn_op *op;
  plan *held;
  const kiln_call *call;
  char *scratch;
} running;

static dnnl_status_t run_plan(void *context, dnnl_stream_t stream) {
  const running *work = context;
  const kiln_onednn_op *op = work->op;
  plan *held = work->held;
  void *weights = op->packed != NULL ? op->packed->data : work->call->operands[1].data;
  if (held->reorder != NULL) {
    dnnl_status_t status = run_reorder(op, stream, held->reorder, weights, work->scratch);
    if (status != dnnl_success) return status;
    weights = work->scratch;
  }
  kiln_onednn_argument arguments[] = {
      {DNNL_ARG_SRC, work->call->operands[0].data},
      {DNNL_ARG_WEIGHTS, weights},
      {DNNL_ARG_DST, work->call->results[0].data},
      {DNNL_ARG_SCRATCHPAD, held->scratch_bytes > 0 ? work->scratch + held->filter_bytes : NULL},
  };
  return kiln_onednn_execute(op->engine, stream, held->primitive, arguments,
                             KILN_COUNT_OF(arguments), &held->wrappers);
}

static kiln_status *run_pass(void *context, const kiln_call *call, void *scratch) {
  running work = *(const running *)context;
  work.call = call;
  work.scratch = scratch;
  return enter(work.op, call->threads, run_plan, &work);
}

/* The constant itself may have lain in a file, or in memory that a host has taken back. */
static kiln_status *recover_weights(kiln_onednn_op *op, const kiln_call *call,
                                    kiln_tensor *out_weights) {
  if (op->packed == NULL) return kiln_tensor_make_dense(&op->kept, out_weights);
  *out_weights = op->constant;
  KILN_RETURN_IF_ERROR(kiln_tensor_allocate(out_weights));
  packing work = {op, &call->operation, .source = *out_weights, .unpacks = true};
  return enter_with_room(op, call->threads, reorder_weights, &work);
}

static kiln_status *run_in_c(kiln_onednn_op *op, const kiln_call *call) {
  if (!has_constant(op) || kiln_tensor_count(&call->results[0]) == 0)
    return kiln_run_primitive(call);
  kiln_tensor operands[] = {call->operands[0], {0}};
  kiln_call with_weights = *call;
  with_weights.operands = operands;
  kiln_status *status = recover_weights(op, call, &operands[1]);
  if (status == NULL) status = kiln_run_primitive(&with_weights);
  kiln_buffer_release(operands[1].buffer);
  return status;
}

kiln_status *kiln_onednn_run(kiln_onednn_op *op, const kiln_call *call, void *scratch) {
  plan *held;
  KILN_RETURN_IF_ERROR(acquire_plan(op, call, &held));
  uint64_t float_mode = kiln_cpu_flush_slow_denormals();
  kiln_status *status =
      held != NULL && held->primitive != NULL
          ? kiln_run_by_digits(call, digit_bits(op, call), scratch, run_pass, &(running){op, held})
          : run_in_c(op, call);
  kiln_cpu_set_float_mode(float_mode);
  release_plan(held);
  return status;
}
