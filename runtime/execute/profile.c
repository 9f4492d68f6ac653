/* What a step cost: its time, the bytes that it touched and the arithmetic that it did. */
#include "base/integer.h"
#include "base/system/cpu.h"
#include "base/threads/simulation.h"
#include "runtime/execute/execute.h"

static int64_t bytes_of(const kiln_run *run, const kiln_type *type) {
  kiln_tensor tensor;
  kiln_status *status = kiln_type_evaluate(type, run->workspace->symbols, &tensor);
  bool is_valid = status == NULL;
  kiln_status_destroy(status);
  return is_valid ? (int64_t)kiln_tensor_bytes(&tensor) : 0;
}

static int64_t bytes_touched(const kiln_run *run, const kiln_step *step) {
  const kiln_slot *slots = run->workspace->program->slots.items;
  int64_t bytes = 0;
  if (step->kind == KILN_STEP_PIPELINE) {
    for (int i = 0; i < step->operands.count; i++) {
      bytes += bytes_of(run, slots[step->operands.items[i]].type);
    }
    return bytes;
  }
  for (int i = 0; i < step->operand_types.count; i++) {
    bytes += bytes_of(run, step->operand_types.items[i]);
  }
  for (int i = 0; i < step->results.count; i++) {
    bytes += bytes_of(run, slots[step->results.items[i]].type);
  }
  return bytes;
}

/* Two for each product of a contraction. */
static int64_t flops_done(const kiln_run *run, const kiln_step *step) {
  if (step->kind == KILN_STEP_PIPELINE) {
    int64_t flops = 0;
    return kiln_size_evaluate(step->pipeline->flops, run->workspace->symbols, &flops) ? flops : 0;
  }
  if (!kiln_op_has(step->operation.op, KILN_CONTRACTION)) return 0;
  const kiln_call *call = &run->workspace->steps[step->index].call;
  const kiln_tensor *weights = &call->operands[1];
  int64_t outputs = kiln_larger(weights->extents[weights->rank - 1], 1);
  int64_t depth = step->operation.op == KILN_OP_DOT ? weights->extents[weights->rank - 2]
                                                    : kiln_tensor_count(weights) / outputs;
  return 2 * kiln_tensor_count(call->results) * depth;
}

static void add_simulation(kiln_step_profile *totals, const kiln_simulation *loops,
                           int64_t step_nanoseconds) {
  totals->ranges += loops->ranges;
  totals->serial_nanoseconds += step_nanoseconds - loops->elapsed;
  totals->parallel_nanoseconds += loops->work;
  totals->longest_nanoseconds += loops->longest;
  totals->barrier_nanoseconds += loops->barriers;
}

kiln_status *kiln_profile_step(kiln_run *run, const kiln_step *step, kiln_step_runner *runner) {
  bool simulates = run->workspace->settings->flags.simulate_threads;
  int64_t start = kiln_cpu_nanoseconds();
  kiln_step_profile *totals = &run->profile[step->index];
  totals->calls++;
  totals->bytes += bytes_touched(run, step);
  totals->flops += flops_done(run, step);

  /* A simulation answers for all of the step's time, and knows that the counting is not work. */
  int64_t counting = kiln_cpu_nanoseconds() - start;
  if (!simulates) start += counting;
  kiln_simulation loops = {.elapsed = counting};
  kiln_simulation *outer_loops = kiln_simulate_loops(simulates ? &loops : NULL);
  int64_t profiled_before = run->profiled_nanoseconds;
  kiln_status *status = runner(run, step);
  int64_t elapsed = kiln_cpu_nanoseconds() - start;
  kiln_simulate_loops(outer_loops);

  int64_t own_nanoseconds = elapsed - (run->profiled_nanoseconds - profiled_before);
  totals->nanoseconds += own_nanoseconds;
  if (simulates) add_simulation(totals, &loops, own_nanoseconds);
  run->profiled_nanoseconds = profiled_before + elapsed;
  return status;
}
