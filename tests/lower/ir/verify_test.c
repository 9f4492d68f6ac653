/* Each test builds a valid kernel, and breaks one thing in it. */
#include "lower/ir/verify.h"

#include "tests/support/lowering.h"

enum { LANES = 8, ELEMENTS = 64 };

/* The parts of a kernel that sums vectors in a loop, picks the sum or zero, and stores that. */
typedef struct sample {
  kiln_loop_builder loops;
  kiln_instruction *buffer, *counter, *loaded, *added, *loop, *total, *branch, *picked;
} sample;

static kiln_instruction *last_instruction(const kiln_loop_builder *loops) {
  return loops->body->instructions.items[loops->body->instructions.count - 1];
}

static void verify(void *context) {
  kiln_loop_builder *loops = context;
  kiln_verify_kernel(loops->arena, loops->kernel, "testing");
}

static sample valid_sample(void) {
  sample made = {kiln_loop_start(&empty_module()->arena, kiln_target_named("avx2"), "sum")};
  kiln_loop_builder *loops = &made.loops;
  made.buffer = kiln_emit_argument(loops, KILN_LOOP_BUFFER, 0);
  kiln_instruction *start = kiln_emit_integer(loops, 0);
  kiln_instruction *zero =
      kiln_emit_splat(loops, kiln_emit_constant(loops, KILN_F32, (kiln_scalar){0}), LANES);

  made.total = zero;
  kiln_loop_values carried = {&made.total, 1};
  made.counter = kiln_open_for(loops, start, kiln_emit_integer(loops, ELEMENTS), LANES, 1, carried);
  made.loaded = kiln_emit_load(loops, made.buffer, made.counter, KILN_F32, LANES, NULL);
  made.total = made.added = kiln_emit(loops, KILN_OP_ADD, made.total, made.loaded);
  kiln_close_for(loops, carried);
  made.loop = last_instruction(loops);

  kiln_open_if(loops, kiln_emit_any(loops, kiln_emit(loops, KILN_OP_LESS, zero, made.total)), 1);
  kiln_open_else(loops, made.total);
  made.picked = kiln_close_if(loops, zero);
  made.branch = last_instruction(loops);
  kiln_emit_store(loops, made.buffer, start, made.picked, NULL);
  verify(loops);
  return made;
}

static void expect_fault(sample *broken, const char *part_of_message) {
  kiln_status *status = kiln_attempt(verify, &broken->loops);
  assert_int_equal(kiln_status_code(status), KILN_INTERNAL);
  expect_error(status, part_of_message);
}

static void a_fault_names_its_phase_kernel_and_instruction(void **state) {
  sample broken = valid_sample();
  broken.loaded->dtype = KILN_I32;
  expect_fault(&broken, kiln_format(broken.loops.arena,
                                    "the loop IR is invalid after testing: kernel sum: %%%d (add): "
                                    "expected f32x8, but got i32x8",
                                    broken.added->id));
}

static void operands_dominate_their_uses(void **state) {
  sample later = valid_sample();
  later.added->operands.items[1] = later.picked;
  expect_fault(&later, "does not dominate its use");

  sample itself = valid_sample();
  itself.added->operands.items[1] = itself.added;
  expect_fault(&itself, "does not dominate its use");

  sample escaped = valid_sample();
  kiln_emit_store(&escaped.loops, escaped.buffer, escaped.counter, escaped.picked, NULL);
  expect_fault(&escaped, "does not dominate its use");

  sample yielded = valid_sample();
  yielded.branch->bodies[0]->yields.items[0] = yielded.loaded;
  expect_fault(&yielded, "does not dominate its use");

  sample foreign = valid_sample();
  foreign.added->operands.items[1] = valid_sample().loaded;
  expect_fault(&foreign, "does not dominate its use");
}

static void types_and_lanes_agree(void **state) {
  sample narrow = valid_sample();
  narrow.loaded->lanes = LANES / 2;
  expect_fault(&narrow, "expected f32x8, but got f32x4");

  sample selected = valid_sample();
  kiln_emit_select(&selected.loops, selected.picked, selected.picked, selected.total);
  expect_fault(&selected, "expected boolx8, but got f32x8");

  sample recast = valid_sample();
  kiln_emit_convert(&recast.loops, KILN_OP_BITCAST, recast.picked, KILN_I64);
  expect_fault(&recast, "expected 512 bits, but got 256");

  sample halves = valid_sample();
  kiln_instruction *half = kiln_emit_convert(&halves.loops, KILN_OP_CAST, halves.total, KILN_F16);
  kiln_emit(&halves.loops, KILN_OP_ADD, half, half);
  expect_fault(&halves, "a 16-bit float may only be");

  sample wide = valid_sample();
  kiln_emit_splat(&wide.loops, wide.branch->operands.items[0], 2 * KILN_MAX_LANES);
  expect_fault(&wide, "too many lanes");

  sample extracted = valid_sample();
  kiln_emit_extract(&extracted.loops, extracted.picked, LANES - 2, 2);
  verify(&extracted.loops);
  kiln_emit_extract(&extracted.loops, extracted.picked, LANES - 1, 2);
  expect_fault(&extracted, "lanes that its operand does not have");
}

static void accesses_fit_memory(void **state) {
  sample masked = valid_sample();
  kiln_instruction *one_lane = masked.branch->operands.items[0];
  kiln_emit_load(&masked.loops, masked.buffer, kiln_emit_integer(&masked.loops, 0), KILN_F32, LANES,
                 one_lane);
  expect_fault(&masked, "expected boolx8, but got boolx1");

  sample bools = valid_sample();
  bools.loaded->dtype = KILN_BOOL;
  expect_fault(&bools, "a bool is never in memory");

  sample unmarked = valid_sample();
  unmarked.buffer->is_written = false;
  expect_fault(&unmarked, "not marked as written");
}

static void carried_values_match(void **state) {
  sample initial = valid_sample();
  initial.loop->operands.items[2] = kiln_emit_like(&initial.loops, initial.total, 0);
  expect_fault(&initial, "(for): expected f32x8, but got f32x1");

  sample yielded = valid_sample();
  yielded.loop->bodies[0]->yields.items[0] = yielded.counter;
  expect_fault(&yielded, "(for): expected f32x8, but got i64x1");

  sample dropped = valid_sample();
  dropped.loop->bodies[0]->yields.count = 0;
  expect_fault(&dropped, "expected 1 yielded values, but got 0");
}

static void branches_match(void **state) {
  sample unequal = valid_sample();
  unequal.branch->bodies[1]->yields.items[0] = kiln_emit_integer(&unequal.loops, 0);
  expect_fault(&unequal, "(if): expected f32x8, but got i64x1");

  sample one_sided = valid_sample();
  one_sided.branch->bodies[1] = NULL;
  expect_fault(&one_sided, "a body is missing");

  sample vector = valid_sample();
  vector.branch->operands.items[0] = vector.total;
  expect_fault(&vector, "(if): expected boolx1, but got f32x8");
}

static void verify_schedule(void *schedule) {
  kiln_verify_schedule(&empty_module()->arena, schedule, "testing");
}

static void a_call_passes_what_its_kernel_reads(void **state) {
  const kiln_schedule *schedule = lower_for("avx2", "%x = input f32[n]; %y = neg %x; return %y");
  schedule->pipelines.items[0].calls.items[0].buffers.count--;
  expect_error(kiln_attempt(verify_schedule, (void *)schedule),
               "(buffer): it reads argument 1, but a call passes 1");
}

static void lower_verified(void *context) {
  kiln_module *module = context;
  kiln_flags flags = kiln_flags_read(&module->arena, "--verify_ir");
  lower_entry(module, kiln_target_named("avx2"), &flags);
}

static void the_prepared_graph_is_verified(void **state) {
  kiln_module *module = parse_ir("%x = input f32[2]; %y = neg %x; return %y");
  module->entries.items[0]->inputs.count = 0;
  expect_error(kiln_attempt(lower_verified, module), "the graph is invalid after prepare: ");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_fault_names_its_phase_kernel_and_instruction),
      cmocka_unit_test(operands_dominate_their_uses),
      cmocka_unit_test(types_and_lanes_agree),
      cmocka_unit_test(accesses_fit_memory),
      cmocka_unit_test(carried_values_match),
      cmocka_unit_test(branches_match),
      cmocka_unit_test(a_call_passes_what_its_kernel_reads),
      cmocka_unit_test(the_prepared_graph_is_verified),
  };
  return RUN_TESTS(tests);
}
