/* kiln_session_run: from the caller's arrays to a program's inputs, and from its outputs back. */
#include <stdlib.h>

#include "base/system/cpu.h"
#include "base/threads/groups.h"
#include "runtime/execute/caller_outputs.h"
#include "runtime/execute/undo_log.h"
#include "runtime/memory/array.h"
#include "runtime/memory/buffer_pool.h"
#include "runtime/session/replicas.h"
#include "runtime/session/session.h"
#include "runtime/session/strings.h"
#include "runtime/state/port_names.h"

typedef struct request {
  kiln_session *session;
  kiln_run_options options;
  int entry;
  const kiln_signature *signature;
  const kiln_array *inputs;
  size_t input_count;
  kiln_array **outputs;
  size_t output_count;
  kiln_vocabulary *vocabulary;
  kiln_watch watch;
  kiln_lender *lender; /* Or NULL. */
  uint64_t number;     /* A second program takes the one that the first had. */
  bool has_number;
  bool is_misfit; /* The program has refused the inputs' shapes, before it ran any step. */
  kiln_status *status;
} request;

/* Names */

static kiln_status *find_signature(request *call) {
  const kiln_interface *interface = &call->session->model->interface;
  const char *name = call->options.signature;
  int count = interface->signatures.count;
  for (int i = 0; i < count; i++) {
    call->signature = &interface->signatures.items[i];
    call->entry = interface->entries.items[i];
    if (name == NULL || strcmp(name, call->signature->name) == 0) return NULL;
  }
  kiln_port *known = calloc(count + 1, sizeof *known);
  if (known == NULL) return kiln_out_of_memory();
  for (int i = 0; i < count; i++) {
    known[i].name = interface->signatures.items[i].name;
  }
  kiln_status *status = kiln_unknown_port("signature", known, count, name);
  free(known);
  return status;
}

/* The position in the signature of the caller's input, or -1. Most callers keep to its order. */
static int input_position(const request *call, size_t given) {
  const kiln_signature *signature = call->signature;
  const char *name = call->inputs[given].name;
  if (given < signature->input_count) {
    if (name == NULL || strcmp(name, signature->inputs[given].name) == 0) return (int)given;
  }
  return kiln_find_port(signature->inputs, signature->input_count, name);
}

static int output_position(const request *call, size_t wanted) {
  return kiln_output_position(&call->options, call->signature, wanted);
}

static kiln_status *check_outputs(request *call) {
  const kiln_signature *signature = call->signature;
  for (size_t i = 0; i < call->options.output_count; i++) {
    if (output_position(call, i) >= 0) continue;
    return kiln_unknown_port("output", signature->outputs, signature->output_count,
                             call->options.outputs == NULL ? NULL : call->options.outputs[i]);
  }
  size_t count = call->options.output_count;
  if (count == 0) count = signature->output_count;
  if (count > 0 && call->outputs == NULL) {
    return kiln_error(KILN_INVALID_ARGUMENT, "out_outputs is NULL");
  }
  for (size_t i = 0; i < count; i++) {
    call->outputs[i] = NULL;
  }
  call->output_count = count;
  return NULL;
}

/* Inputs */

static kiln_status *view_input(const request *call, size_t given, kiln_tensor *tensors) {
  const kiln_signature *signature = call->signature;
  const kiln_array *input = &call->inputs[given];
  int position = input_position(call, given);
  if (position < 0 && input->name == NULL) {
    return kiln_error(KILN_INVALID_ARGUMENT, "expected %zu inputs, got %zu", signature->input_count,
                      call->input_count);
  }
  if (position < 0) {
    return kiln_unknown_port("input", signature->inputs, signature->input_count, input->name);
  }
  const char *name = signature->inputs[position].name;
  if (tensors[position].dtype != KILN_NO_DTYPE) {
    return kiln_error(KILN_INVALID_ARGUMENT, "input \"%s\" is given twice", name);
  }
  kiln_status *status = kiln_array_view(input, &tensors[position]);
  return status == NULL ? NULL : kiln_error_in(status, "input \"%s\"", name);
}

/* Puts the inputs in the signature's order. */
static kiln_status *view_inputs(const request *call, kiln_tensor *tensors) {
  const kiln_signature *signature = call->signature;
  for (size_t i = 0; i < signature->input_count; i++) {
    tensors[i].dtype = KILN_NO_DTYPE;
  }
  for (size_t i = 0; i < call->input_count; i++) {
    KILN_RETURN_IF_ERROR(view_input(call, i, tensors));
  }
  for (size_t i = 0; i < signature->input_count; i++) {
    if (tensors[i].dtype != KILN_NO_DTYPE) continue;
    return kiln_error(KILN_INVALID_ARGUMENT, "input \"%s\" is missing: expected %s",
                      signature->inputs[i].name, kiln_spell_port(&signature->inputs[i]).text);
  }
  return NULL;
}

static kiln_status *check_ports(const request *call, const kiln_tensor *tensors) {
  for (size_t i = 0; i < call->signature->input_count; i++) {
    const kiln_port *port = &call->signature->inputs[i];
    if (kiln_port_accepts(port, &tensors[i])) continue;
    return kiln_error(KILN_INVALID_ARGUMENT, "input \"%s\": expected %s, got %s", port->name,
                      kiln_spell_port(port).text, kiln_spell_tensor(&tensors[i]).text);
  }
  return NULL;
}

/* Outputs */

/* The caller gets memory of its own. Data that is borrowed, shared or already given is copied. */
static kiln_status *give_output(const request *call, kiln_run *run, size_t wanted) {
  int position = output_position(call, wanted);
  const char *name = call->signature->outputs[position].name;
  kiln_tensor tensor = {0};
  kiln_buffer **owner;
  if (run->joined_outputs != NULL) {
    tensor = run->joined_outputs[position].tensor;
    owner = &run->joined_outputs[position].buffer;
  } else {
    if (kiln_output_is_live(run, position)) {
      KILN_RETURN_IF_ERROR(kiln_view_output(run, position, &tensor));
    }
    owner = &kiln_cell_at(run, run->workspace->program->entry->outputs.items[position])->buffer;
  }
  if (tensor.dtype == KILN_NO_DTYPE) {
    return kiln_error(KILN_INVALID_ARGUMENT,
                      "output \"%s\" is dead: it lies on a branch that was not taken", name);
  }
  if (*owner == NULL || kiln_buffer_is_shared(*owner)) {
    KILN_RETURN_IF_ERROR(kiln_run_copy_tensor(run, &tensor));
  } else {
    tensor.buffer = *owner;
    *owner = NULL;
  }
  return kiln_array_adopt(name, &tensor, &call->outputs[wanted]);
}

/* Running */

typedef struct execution {
  kiln_run *run;
  kiln_status *status;
} execution;

static void execute(void *context, int group) {
  execution *job = context;
  job->status = kiln_run_procedure(job->run, job->run->workspace->program->entry);
}

/* A host's fork and join is slow beside most loops, so a program with several of them borrows the
   threads once for all. It does so only now: it must not hold them while it waits for its turn. */
static kiln_status *execute_whole(const request *call, kiln_entry_point *entry_point,
                                  kiln_run *run) {
  execution job = {run};
  if (call->lender == NULL) {
    execute(&job, 0);
    return job.status;
  }
  call->lender->loop_count = 0;
  kiln_threads threads = run->workspace->settings->threads;
  if (threads.count == 1 || entry_point->has_few_loops) {
    execute(&job, 0);
  } else {
    kiln_run_groups((kiln_groups){1, threads}, execute, &job);
  }
  entry_point->has_few_loops = call->lender->loop_count <= 1;
  return job.status;
}

static kiln_status *give_outputs(const request *call, kiln_run *run) {
  for (size_t i = 0; i < call->output_count; i++) {
    if (call->outputs[i] == NULL) KILN_RETURN_IF_ERROR(give_output(call, run, i));
    KILN_RETURN_IF_ERROR(kiln_decode_strings(call->vocabulary, &call->outputs[i]));
  }
  return NULL;
}

static kiln_status *compute(const request *call, kiln_entry_point *entry_point, kiln_run *run) {
  KILN_RETURN_IF_ERROR(kiln_run_replicas(run, entry_point, call->lender != NULL));
  if (run->joined_outputs == NULL) {
    KILN_RETURN_IF_ERROR(execute_whole(call, entry_point, run));
    KILN_RETURN_IF_ERROR(give_outputs(call, run));
    kiln_leave_procedure(run, run->workspace->program->entry);
    return NULL;
  }
  kiln_status *status = give_outputs(call, run);
  call->session->model->counters.replicated_runs += status == NULL;
  kiln_release_joined_outputs(run);
  kiln_abandon_run(run);
  return status;
}

static kiln_status *transact(request *call, kiln_entry_point *entry_point, kiln_run *run) {
  KILN_RETURN_IF_ERROR(view_inputs(call, run->workspace->passed));
  if (entry_point->batch_split != NULL && entry_point->batch_split->is_loosened) {
    KILN_RETURN_IF_ERROR(check_ports(call, run->workspace->passed));
  }
  KILN_RETURN_IF_ERROR(kiln_bind_inputs(run, call->signature->inputs));
  KILN_RETURN_IF_ERROR(kiln_transaction_begin(&run->transaction, &run->watch));
  if (!call->has_number) call->number = atomic_fetch_add(&call->session->next_run_number, 1);
  call->has_number = true;
  run->number = call->number;
  kiln_status *status = compute(call, entry_point, run);
  kiln_end_undo_log(run, status != NULL);
  kiln_transaction_end(&run->transaction, status == NULL);
  return status;
}

static kiln_status *run_tier(request *call, const kiln_executable *executable,
                             const kiln_tier *tier) {
  kiln_model *model = call->session->model;
  kiln_entry_point *entry_point = &tier->entry_points[call->entry];
  kiln_allowance everything = {model->settings.threads, model->settings.flags.memory_limit};
  kiln_workspace *workspace;
  KILN_RETURN_IF_ERROR(kiln_take_workspace(entry_point, &model->settings, everything, &workspace));
  kiln_wanted_outputs wanted = {workspace,          &call->options, call->signature,  call->outputs,
                                call->output_count, call->inputs,   call->input_count};
  kiln_run run = {
      .workspace = workspace,
      .state_table = &executable->state_table,
      .vocabulary = call->vocabulary,
      .transaction = {call->session->store, &model->interface.accesses[call->entry],
                      workspace->view},
      .watch = call->watch,
      .profile = call->options.profile ? entry_point->profile : NULL,
      .placer = {call->options.place_output != NULL ? kiln_place_output : NULL, &wanted},
  };
  kiln_status *status = transact(call, entry_point, &run);
  if (status != NULL) kiln_abandon_run(&run);
  call->is_misfit = !run.has_begun && kiln_status_code(status) == KILN_INVALID_ARGUMENT;
  kiln_return_workspace(entry_point, workspace);
  if (status == NULL && tier->falls_back) model->counters.fallbacks++;
  return status;
}

/* The importer sees the inputs only once they are known to be what the model declares. */
static kiln_status *acquire_with(const request *call, kiln_supplier *supplier, kiln_tensor *tensors,
                                 kiln_array *arrays, const kiln_executable **out_executable) {
  KILN_RETURN_IF_ERROR(view_inputs(call, tensors));
  KILN_RETURN_IF_ERROR(check_ports(call, tensors));
  for (size_t i = 0; i < call->signature->input_count; i++) {
    const kiln_tensor *tensor = &tensors[i];
    arrays[i] = (kiln_array){call->signature->inputs[i].name, tensor->dtype, tensor->rank,
                             tensor->extents, tensor->data};
  }
  return supplier->acquire(supplier, arrays, call->signature->input_count, out_executable);
}

static kiln_status *acquire(const request *call, kiln_supplier *supplier,
                            const kiln_executable **out_executable) {
  const kiln_model *model = call->session->model;
  if (supplier == model->supplier && !model->is_specialized) {
    return supplier->acquire(supplier, NULL, 0, out_executable);
  }
  size_t count = call->signature->input_count;
  kiln_buffer *room;
  KILN_RETURN_IF_ERROR(
      kiln_buffer_pool_take(count * (sizeof(kiln_tensor) + sizeof(kiln_array)), &room));
  kiln_tensor *tensors = (kiln_tensor *)room->data;
  kiln_status *status =
      acquire_with(call, supplier, tensors, (kiln_array *)(tensors + count), out_executable);
  kiln_buffer_pool_release(room);
  return status;
}

kiln_status *kiln_session_acquire(kiln_session *session, const kiln_array *inputs,
                                  size_t input_count, const kiln_executable **out_executable) {
  request call = {session, .inputs = inputs, .input_count = input_count};
  KILN_RETURN_IF_ERROR(find_signature(&call));
  kiln_vocabulary vocabulary = {&(kiln_arena){0}, &session->model->interface.vocabulary};
  kiln_status *status = kiln_encode_strings(&vocabulary, &call.inputs, input_count);
  uint64_t host_float_mode = kiln_cpu_float_mode();
  kiln_cpu_set_float_mode(
      kiln_cpu_standard_float_mode(session->model->settings.flags.flush_denormals));
  if (status == NULL) status = acquire(&call, session->model->supplier, out_executable);
  kiln_cpu_set_float_mode(host_float_mode);
  kiln_arena_release(vocabulary.arena);
  return status;
}

static void trim_executable(void *context, const kiln_executable *executable) {
  kiln_executable_trim(executable);
}

/* Memory is given back by the runs that follow, which needs no thread and no clock. */
static void count_run(kiln_model *model) {
  enum { RUNS_BETWEEN_TRIMS = 32 };
  if (++model->counters.runs % RUNS_BETWEEN_TRIMS == 0) {
    kiln_visit_executables(model, trim_executable, NULL);
  }
  kiln_buffer_pool_count_run();
}

static kiln_status *run_from(request *call, kiln_supplier *supplier) {
  const kiln_executable *executable = NULL;
  KILN_RETURN_IF_ERROR(acquire(call, supplier, &executable));
  const kiln_tier *tier = kiln_executable_begin_run(executable);
  kiln_status *status = run_tier(call, executable, tier);
  kiln_executable_end_run(executable, tier);
  supplier->release(supplier, executable);
  return status;
}

/* Inputs that the first program cannot serve */

static bool is_given(const request *call, const char *name) {
  for (size_t i = 0; i < call->input_count; i++) {
    if (call->inputs[i].name != NULL && strcmp(call->inputs[i].name, name) == 0) return true;
  }
  return false;
}

/* The inputs that override a default join the signature for this run. */
static kiln_status *run_with_overrides(request *call, const kiln_metadata *metadata) {
  const kiln_signature *declared = call->signature;
  kiln_port *ports = calloc(declared->input_count + metadata->overridable_count, sizeof *ports);
  if (ports == NULL) return kiln_out_of_memory();
  kiln_signature widened = *declared;
  widened.inputs = ports;
  for (size_t i = 0; i < declared->input_count; i++) {
    ports[i] = declared->inputs[i];
  }
  for (size_t i = 0; i < metadata->overridable_count; i++) {
    const kiln_port *port = &metadata->overridable[i];
    if (is_given(call, port->name)) ports[widened.input_count++] = *port;
  }
  call->signature = &widened;
  kiln_status *status = run_from(call, call->session->model->second_supplier);
  call->signature = declared;
  free(ports);
  return status;
}

/* If the inputs are simply wrong, the first program's error speaks of the model's own sizes. */
static kiln_status *run_after_misfit(request *call, kiln_status *first) {
  kiln_status *second = run_from(call, call->session->model->second_supplier);
  kiln_code code = kiln_status_code(second);
  if (code == KILN_INVALID_ARGUMENT || code == KILN_INVALID_MODEL) {
    kiln_status_destroy(second);
    return first;
  }
  kiln_status *status = second;
  if (code == KILN_IO_ERROR) {
    status = kiln_error(kiln_status_code(first), "%s; %s", kiln_status_message(first),
                        kiln_status_message(second));
    kiln_status_destroy(second);
  }
  kiln_status_destroy(first);
  return status;
}

static kiln_status *run_best_program(request *call) {
  const kiln_model *model = call->session->model;
  const kiln_metadata *metadata = model->interface.metadata;
  if (model->second_supplier == NULL) return run_from(call, model->supplier);
  if (call->input_count > call->signature->input_count && metadata != NULL &&
      metadata->overridable_count > 0) {
    return run_with_overrides(call, metadata);
  }
  kiln_status *status = run_from(call, model->supplier);
  if (!call->is_misfit || model->second_supplier == model->supplier) return status;
  return run_after_misfit(call, status);
}

static void serve(void *context) {
  request *call = context;
  call->status = kiln_encode_strings(call->vocabulary, &call->inputs, call->input_count);
  if (call->status == NULL) call->status = run_best_program(call);
  if (call->status == NULL) count_run(call->session->model);
}

static void serve_on_borrowed_threads(request *call) {
  kiln_lender lender = {call->options.parallel_loop, call->options.parallel_loop_context,
                        call->watch.host_float_mode};
  call->lender = &lender;
  kiln_borrow_threads(&lender, serve, call);
  call->lender = NULL;
}

kiln_status *kiln_session_run(kiln_session *session, const kiln_run_options *options,
                              const kiln_array *inputs, size_t input_count,
                              kiln_array **out_outputs) {
  if (session == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "the session is NULL");
  if (inputs == NULL && input_count > 0) return kiln_error(KILN_INVALID_ARGUMENT, "inputs is NULL");
  request call = {session, .inputs = inputs, .input_count = input_count, .outputs = out_outputs};
  KILN_RETURN_IF_ERROR(kiln_read_options(options, &call.options, sizeof call.options));
  KILN_RETURN_IF_ERROR(find_signature(&call));
  KILN_RETURN_IF_ERROR(check_outputs(&call));

  call.vocabulary = &(kiln_vocabulary){&(kiln_arena){0}, &session->model->interface.vocabulary};
  call.watch = kiln_watch_start(&call.options);
  bool flush_denormals = session->model->settings.flags.flush_denormals;
  kiln_cpu_set_float_mode(kiln_cpu_standard_float_mode(flush_denormals));
  if (call.options.parallel_loop == NULL) {
    serve(&call);
  } else {
    serve_on_borrowed_threads(&call);
  }
  kiln_cpu_set_float_mode(call.watch.host_float_mode);
  kiln_arena_release(call.vocabulary->arena);

  for (size_t i = 0; call.status != NULL && i < call.output_count; i++) {
    kiln_array_destroy(out_outputs[i]);
    out_outputs[i] = NULL;
  }
  return call.status;
}
