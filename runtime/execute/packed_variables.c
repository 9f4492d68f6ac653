#include "runtime/execute/packed_variables.h"

#include <pthread.h>

#include "base/integer.h"
#include "runtime/memory/buffer_pool.h"

struct kiln_memo {
  kiln_index_list reads; /* The slots of the variables. */
  pthread_mutex_t lock;
  int64_t version;
  kiln_buffer *result;
};

static bool has_fixed_sizes(const kiln_pipeline *pipeline) {
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kiln_size_list *sizes = &pipeline->calls.items[i].sizes;
    for (int j = 0; j < sizes->count; j++) {
      if (!kiln_size_is_constant(sizes->items[j], NULL)) return false;
    }
  }
  return kiln_size_is_constant(pipeline->task_count, NULL);
}

/* Unlike other buffers, panels have only one writer. */
static bool only_packs_variables(const kiln_program *program, const kiln_step *step,
                                 const bool *is_read) {
  if (step->kind != KILN_STEP_PIPELINE || step->results.count != 1) return false;
  const kiln_schedule *schedule = step->cluster->schedule;
  for (int i = 0; i < step->operands.count; i++) {
    int slot = step->operands.items[i];
    if (slot == step->results.items[0]) {
      if (!schedule->buffers.items[step->positions.items[i]].is_packed) return false;
    } else if (!is_read[slot] && program->slots.items[slot].constant == NULL) {
      return false;
    }
  }
  return has_fixed_sizes(&schedule->pipelines.items[step->pipeline]);
}

static void destroy_memo(void *resource) {
  kiln_memo *memo = resource;
  kiln_buffer_release(memo->result);
  pthread_mutex_destroy(&memo->lock);
}

void kiln_add_memos(kiln_arena *arena, kiln_program *program) {
  bool *is_read = KILN_NEW_ARRAY(&program->function->module->scratch, bool, program->slots.count);
  for (int i = 0; i < program->steps.count; i++) {
    kiln_step *step = program->steps.items[i];
    if (step->kind == KILN_STEP_READ) is_read[step->receivers.items[0].slot] = true;
    if (!only_packs_variables(program, step, is_read)) continue;
    step->memo = KILN_NEW(arena, kiln_memo);
    pthread_mutex_init(&step->memo->lock, NULL);
    kiln_arena_defer(arena, destroy_memo, step->memo);
    for (int j = 0; j < step->operands.count; j++) {
      int slot = step->operands.items[j];
      if (is_read[slot]) KILN_APPEND(arena, &step->memo->reads, slot);
    }
    program->slots.items[step->results.items[0]].in_arena = false;
  }
}

/* Versions only rise, so the latest of them stands for all. */
static int64_t version_of(const kiln_run *run, const kiln_memo *memo) {
  int64_t latest = KILN_NO_VERSION;
  for (int i = 0; i < memo->reads.count; i++) {
    int64_t version = kiln_cell_at(run, memo->reads.items[i])->version;
    if (version == KILN_NO_VERSION) return KILN_NO_VERSION;
    latest = kiln_larger(latest, version);
  }
  return latest;
}

bool kiln_memo_recall(kiln_run *run, const kiln_step *step) {
  kiln_memo *memo = step->memo;
  int64_t version = version_of(run, memo);
  if (version == KILN_NO_VERSION) return false;
  kiln_cell *cell = kiln_cell_at(run, step->results.items[0]);
  pthread_mutex_lock(&memo->lock);
  if (memo->version == version) cell->buffer = kiln_buffer_retain(memo->result);
  pthread_mutex_unlock(&memo->lock);
  if (cell->buffer != NULL) cell->data = cell->buffer->data;
  return cell->buffer != NULL;
}

void kiln_memo_keep(kiln_run *run, const kiln_step *step) {
  kiln_memo *memo = step->memo;
  int64_t version = version_of(run, memo);
  if (version == KILN_NO_VERSION) return;
  kiln_buffer *result = kiln_buffer_retain(kiln_cell_at(run, step->results.items[0])->buffer);
  run->held_bytes -= (int64_t)result->bytes;
  pthread_mutex_lock(&memo->lock);
  kiln_buffer *stale = memo->result;
  memo->result = result;
  memo->version = version;
  pthread_mutex_unlock(&memo->lock);
  kiln_recycler_release(stale);
}
