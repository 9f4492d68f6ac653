/* The text of a kernel. It is also the kernel's identity, so it leaves nothing out. */
#include <inttypes.h>

#include "lower/ir/loop.h"

static const char *const kind_names[] = {
    [KILN_LOOP_TASK] = "task",
    [KILN_LOOP_SIZE] = "size",
    [KILN_LOOP_BUFFER] = "buffer",
    [KILN_LOOP_LOCAL] = "local",
    [KILN_LOOP_FMA] = "fma",
    [KILN_LOOP_CALL] = "call",
    [KILN_LOOP_SPLAT] = "splat",
    [KILN_LOOP_PACK] = "pack",
    [KILN_LOOP_JOIN] = "join",
    [KILN_LOOP_EXTRACT] = "extract",
    [KILN_LOOP_ANY] = "any",
    [KILN_LOOP_LOAD] = "load",
    [KILN_LOOP_STORE] = "store",
    [KILN_LOOP_FOR] = "for",
    [KILN_LOOP_IF] = "if",
    [KILN_LOOP_PREFETCH] = "prefetch",
    [KILN_LOOP_FENCE] = "fence",
    [KILN_LOOP_PERMUTE] = "permute",
    [KILN_LOOP_FLUSH] = "flush",
    [KILN_LOOP_EXIT] = "exit",
    [KILN_LOOP_COMPUTE] = "",
    [KILN_LOOP_SHUFFLE] = "shuffle",
    [KILN_LOOP_INTERLEAVE] = "interleave",
    [KILN_LOOP_LANE_DOT] = "lane_dot",
    [KILN_LOOP_LOOK_UP] = "look_up",
};

const char *kiln_instruction_name(const kiln_instruction *instruction) {
  bool is_compute = instruction->kind == KILN_LOOP_COMPUTE;
  const char *name = is_compute ? kiln_op_name(instruction->op) : kind_names[instruction->kind];
  return name != NULL ? name : "value";
}

kiln_instruction_kind kiln_instruction_kind_named(const char *name) {
  for (int kind = 0; kind < KILN_COUNT_OF(kind_names); kind++) {
    if (kind_names[kind] != NULL && strcmp(kind_names[kind], name) == 0)
      return (kiln_instruction_kind)kind;
  }
  return KILN_LOOP_COMPUTE;
}

static void put(kiln_text *text, const char *string) {
  kiln_text_append(text, string, strlen(string));
}

static void print_type(kiln_text *text, const kiln_instruction *value) {
  put(text, ":");
  put(text, kiln_dtype_name(value->dtype));
  if (value->lanes > 1) kiln_text_print(text, "x%d", value->lanes);
}

static void print_value(kiln_text *text, const kiln_instruction *value) {
  if (value->kind != KILN_LOOP_CONSTANT) {
    kiln_text_print(text, "%%%d", value->id);
    return;
  }
  if (kiln_dtype_is(value->dtype, KILN_KIND_FLOAT)) {
    kiln_text_print(text, "%.17g", value->immediate.real);
  } else {
    kiln_text_print(text, "%" PRId64, value->immediate.integer);
  }
  if (value->dtype != KILN_I64 || value->lanes > 1) print_type(text, value);
}

static void print_values(kiln_text *text, const char *lead, const kiln_instruction_list *values) {
  for (int i = 0; i < values->count; i++) {
    put(text, i == 0 ? lead : ", ");
    print_value(text, values->items[i]);
  }
}

static void indent(kiln_text *text, int depth) {
  put(text, "\n");
  for (int i = 0; i < depth; i++) {
    put(text, "  ");
  }
}

static void print_body(kiln_text *text, const kiln_loop_body *body);

static void print_instruction(kiln_text *text, const kiln_instruction *instruction) {
  kiln_instruction_kind kind = instruction->kind;
  if (instruction->dtype != KILN_NO_DTYPE && kind != KILN_LOOP_STORE) {
    print_value(text, instruction);
    if (instruction->dtype != KILN_HANDLE) print_type(text, instruction);
    put(text, " = ");
  }
  put(text, kind_names[kind]);
  if (kind == KILN_LOOP_CALL) put(text, " ");
  if (instruction->op != KILN_NO_OP) put(text, kiln_op_name(instruction->op));
  if (instruction->immediate.integer != 0 || instruction->operands.count == 0) {
    kiln_text_print(text, "[%" PRId64 "]", instruction->immediate.integer);
  }
  print_values(text, " ", &instruction->operands);
  for (int i = 0; i < KILN_COUNT_OF(instruction->bodies) && instruction->bodies[i] != NULL; i++) {
    if (i > 0) put(text, " else");
    print_body(text, instruction->bodies[i]);
  }
  print_values(text, " -> ", &instruction->results);
}

static void print_body(kiln_text *text, const kiln_loop_body *body) {
  print_values(text, " as ", &body->parameters);
  put(text, " {");
  for (int i = 0; i < body->instructions.count; i++) {
    indent(text, body->depth + 1);
    print_instruction(text, body->instructions.items[i]);
  }
  if (body->yields.count > 0) indent(text, body->depth + 1);
  print_values(text, "yield ", &body->yields);
  indent(text, body->depth);
  put(text, "}");
}

const char *kiln_loop_print(kiln_arena *arena, const kiln_loop_kernel *kernel) {
  kiln_text text = {arena};
  kiln_text_print(&text, "kernel %s%s", kernel->name, kernel->may_fuse ? " may_fuse" : "");
  print_body(&text, &kernel->body);
  kiln_text_print(&text, "\n");
  return text.bytes;
}

const char *kiln_loop_kernel_name(const kiln_loop_kernel *kernel) {
  return kernel->name;
}

const char *kiln_loop_kernel_text(const kiln_loop_kernel *kernel) {
  return kernel->text;
}

kiln_buffer_use kiln_loop_kernel_use(const kiln_loop_kernel *kernel, int position) {
  for (int i = 0; i < kernel->body.instructions.count; i++) {
    const kiln_instruction *argument = kernel->body.instructions.items[i];
    if (argument->kind == KILN_LOOP_BUFFER && argument->immediate.integer == position) {
      return (kiln_buffer_use){argument->is_read, argument->is_written};
    }
  }
  return (kiln_buffer_use){0};
}
