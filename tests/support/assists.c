#include "tests/support/assists.h"

#include <immintrin.h>
#include <signal.h>
#include <ucontext.h>

enum { TRAP_MASKS = _MM_MASK_DENORM | _MM_MASK_UNDERFLOW, SINGLE_STEP = 0x100 };

static volatile sig_atomic_t is_counting;
static volatile sig_atomic_t assists;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these their names. */
uint64_t __real_kiln_cpu_standard_float_mode(bool flush_denormals);
uint64_t __wrap_kiln_cpu_standard_float_mode(bool flush_denormals);

uint64_t __wrap_kiln_cpu_standard_float_mode(bool flush_denormals) {
  uint64_t mode = __real_kiln_cpu_standard_float_mode(flush_denormals);
  return is_counting ? mode & ~(uint64_t)TRAP_MASKS : mode;
}
/* NOLINTEND(bugprone-reserved-identifier) */

typedef struct opcode {
  int map; /* 1 after the escape 0F, and 2 after 0F 38. */
  int byte;
} opcode;

static opcode decode(const uint8_t *code) {
  enum { ESCAPE = 0x0f, EVEX = 0x62, LONG_VEX = 0xc4, SHORT_VEX = 0xc5, MAP_BITS = 7 };
  for (;; code++) {
    if (code[0] == EVEX) return (opcode){code[1] & MAP_BITS, code[4]};
    if (code[0] == LONG_VEX) return (opcode){code[1] & MAP_BITS, code[3]};
    if (code[0] == SHORT_VEX) return (opcode){1, code[2]};
    if (code[0] == ESCAPE) return (opcode){1, code[1]};
  }
}

static bool multiplies(opcode trapped) {
  enum { SQRT = 0x51, MUL = 0x59, DIV = 0x5e, FIRST_FMA = 0x96, LAST_FMA = 0xbf };
  if (trapped.map == 2) return trapped.byte >= FIRST_FMA && trapped.byte <= LAST_FMA;
  return trapped.map == 1 && (trapped.byte == SQRT || trapped.byte == MUL || trapped.byte == DIV);
}

/* The instruction runs again with the traps masked, as a single step. */
static void on_trap(int number, siginfo_t *details, void *context) {
  mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
  bool flushes = machine->fpregs->mxcsr & _MM_FLUSH_ZERO_ON;
  if (!flushes && multiplies(decode(details->si_addr))) assists++;
  machine->fpregs->mxcsr |= TRAP_MASKS;
  machine->gregs[REG_EFL] |= SINGLE_STEP;
}

static void after_step(int number, siginfo_t *details, void *context) {
  mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
  machine->fpregs->mxcsr &= ~TRAP_MASKS;
  machine->gregs[REG_EFL] &= ~SINGLE_STEP;
}

static struct sigaction handle(int number, void (*handler)(int, siginfo_t *, void *)) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
  struct sigaction former;
  assert_int_equal(sigaction(number, &action, &former), 0);
  return former;
}

int count_assists(kiln_session *session, const kiln_array *inputs, int input_count,
                  kiln_array **out_outputs) {
  struct sigaction former_trap = handle(SIGFPE, on_trap);
  struct sigaction former_step = handle(SIGTRAP, after_step);
  assists = 0;
  is_counting = true;
  kiln_status *status = kiln_session_run(session, NULL, inputs, input_count, out_outputs);
  is_counting = false;
  sigaction(SIGFPE, &former_trap, NULL);
  sigaction(SIGTRAP, &former_step, NULL);
  expect_success(status);
  return assists;
}
