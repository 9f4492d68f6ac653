#include "import/onnx/cases.h"

#include "base/integer.h"
#include "import/onnx/ops.h"

/* Branches */

typedef struct branch_side {
  const struct branch *branch;
  bool holds;
  kiln_region_builder region;
  const onnx_value *results; /* NULL if it could not be built. */
  kiln_status *failure;
} branch_side;

typedef struct branch {
  onnx_node *node;
  kiln_value *condition;
  onnx_side *build_side;
  void *context;
  bool is_case; /* It is not the model's own, and only a run can tell which side is taken. */
  int first_inner_symbol;
} branch;

static _Noreturn void raise_again(const kiln_status *status) {
  kiln_raise(kiln_status_code(status), "%s", kiln_status_message(status));
}

static bool is_left_to_run(const branch *choice) {
  return choice->is_case || onnx_leave_to_run(choice->node->scope, choice->condition);
}

static void run_side(void *context) {
  branch_side *side = context;
  const branch *choice = side->branch;
  side->results = choice->build_side(choice->context, choice->node, &side->region, side->holds);
}

/* An op that Kiln lacks in the model's own branch is reported at once, like any other. */
static bool may_wait_for_run(const branch *choice, const kiln_status *failure) {
  kiln_code code = kiln_status_code(failure);
  return code == KILN_INVALID_MODEL || (code == KILN_UNSUPPORTED && choice->is_case);
}

static void build_side(branch_side *side) {
  const branch *choice = side->branch;
  onnx_scope *scope = choice->node->scope;
  const char *name = side->holds ? "then" : "else";
  kiln_region_begin(&side->region, scope->region, name);
  side->failure = kiln_attempt(run_side, side);
  if (side->failure == NULL) return;
  kiln_builder *builder = &side->region.builder;
  kiln_status_destroy_with(kiln_scratch(builder), side->failure);
  if (scope->import->specializer.fixed_more) raise_again(side->failure);
  if (!may_wait_for_run(choice, side->failure)) {
    onnx_fix_inputs_of(scope, choice->condition);
    raise_again(side->failure);
  }
  if (!is_left_to_run(choice)) raise_again(side->failure);
  kiln_region_begin(&side->region, scope->region, name);
  kiln_assert(builder, kiln_bool_constant(builder, false), kiln_status_message(side->failure));
}

static onnx_value result_of(const branch_side *side, int position) {
  return side->results == NULL ? (onnx_value){ONNX_ABSENT} : side->results[position];
}

static onnx_form joined_form(const branch_side *sides, int position) {
  const branch *choice = sides[0].branch;
  onnx_form first = onnx_form_of(result_of(&sides[sides[0].results == NULL ? 1 : 0], position));
  onnx_form second = onnx_form_of(result_of(&sides[sides[1].results == NULL ? 0 : 1], position));
  onnx_form form = onnx_join_forms(&first, &second);
  onnx_forget_sizes(&form, choice->first_inner_symbol);
  if (form.kind != ONNX_ANY_RANK || first.ranks == second.ranks) return form;
  if (is_left_to_run(choice)) return form;
  kiln_raise(KILN_UNSUPPORTED, "the results of two branches must have one rank, but have %d and %d",
             onnx_lowest_rank(&first), onnx_lowest_rank(&second));
}

typedef struct joining {
  branch_side sides[2];
} joining;

static void join_sides(void *context) {
  branch_side *sides = ((joining *)context)->sides;
  const branch *choice = sides[0].branch;
  onnx_node *node = choice->node;
  for (int i = 0; i < node->output_count; i++) {
    onnx_form form = joined_form(sides, i);
    for (int j = 0; j < 2; j++) {
      kiln_builder *builder = &sides[j].region.builder;
      onnx_value result = onnx_conform(builder, result_of(&sides[j], i), &form);
      if (result.tensor != NULL) kiln_output(builder, NULL, result.tensor);
      if (result.layout != NULL) kiln_output(builder, NULL, result.layout);
      node->outputs[i] = result;
    }
  }
  kiln_value *next = kiln_build_if(choice->condition, &sides[0].region, &sides[1].region)->results;
  for (int i = 0; i < node->output_count; i++) {
    if (node->outputs[i].tensor != NULL) node->outputs[i].tensor = next++;
    if (node->outputs[i].layout != NULL) node->outputs[i].layout = next++;
  }
}

static void build_branch(branch *choice) {
  onnx_scope *scope = choice->node->scope;
  choice->first_inner_symbol = kiln_builder_sizes(&scope->region->builder)->symbols.count;
  /* They are too large for a stack that nests as deep as graphs do. */
  joining *both = KILN_NEW(kiln_scratch(&scope->region->builder), joining);
  for (int i = 0; i < 2; i++) {
    both->sides[i] = (branch_side){choice, .holds = i == 0};
    build_side(&both->sides[i]);
  }
  if (both->sides[0].failure != NULL && both->sides[1].failure != NULL) {
    raise_again(both->sides[0].failure);
  }
  kiln_status *status = kiln_attempt(join_sides, both);
  if (status == NULL) return;
  kiln_status_destroy_with(kiln_scratch(&scope->region->builder), status);
  bool may_fix = !choice->is_case && !scope->import->specializer.fixed_more;
  if (may_fix) onnx_fix_inputs_of(scope, choice->condition);
  raise_again(status);
}

void onnx_build_branch(onnx_node *node, kiln_value *condition, onnx_side *side, void *context) {
  build_branch(&(branch){node, condition, side, context});
}

/* Cases. Each branch asks whether a rank or a size of one input is the least that it can be. */

enum { OF_RANK = -1 };

typedef struct question {
  int input;
  int axis; /* Or OF_RANK. */
} question;

static onnx_value narrow_rank(kiln_builder *builder, onnx_value value, bool is_least) {
  unsigned least = 1U << onnx_lowest_rank(value.form);
  return onnx_narrow_ranks(builder, value, is_least ? least : value.form->ranks & ~least);
}

static onnx_value narrow_size(kiln_builder *builder, kiln_value *tensor, int axis, bool is_least) {
  kiln_shape shape = tensor->type.shape;
  const kiln_size *size = shape.sizes[axis];
  int64_t least = kiln_larger(size->bounds.low, 0) + (is_least ? 0 : 1);
  shape.sizes[axis] = kiln_fixed_size(builder, least);
  if (!is_least && least < size->bounds.high) {
    shape.sizes[axis] = kiln_size_max(size, shape.sizes[axis]);
  }
  return onnx_tensor(kiln_reshape(builder, tensor, &shape));
}

static const onnx_value *build_case(void *context, const onnx_node *node,
                                    kiln_region_builder *region, bool is_least) {
  const question *asked = context;
  kiln_builder *builder = &region->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  kiln_limit_source_nodes(++node->scope->import->built_nodes);
  onnx_value *inputs = KILN_NEW_ARRAY(scratch, onnx_value, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = onnx_capture(region, node->inputs[i]);
  }
  onnx_value original = inputs[asked->input];
  onnx_value narrowed = asked->axis == OF_RANK
                            ? narrow_rank(builder, original, is_least)
                            : narrow_size(builder, original.tensor, asked->axis, is_least);
  for (int i = 0; i < node->input_count; i++) {
    if (inputs[i].tensor == original.tensor && inputs[i].kind == original.kind) {
      inputs[i] = narrowed;
    }
  }
  onnx_scope scope = onnx_inner_scope(node->scope, region);
  onnx_node inner = *node;
  inner.inputs = inputs;
  inner.outputs = KILN_NEW_ARRAY(scratch, onnx_value, node->output_count);
  inner.scope = &scope;
  onnx_build_in_cases(&inner);
  return inner.outputs;
}

static void ask(onnx_node *node, question asked) {
  kiln_builder *builder = &node->scope->region->builder;
  onnx_value input = node->inputs[asked.input];
  kiln_value *subject = input.layout;
  int64_t least;
  if (asked.axis == OF_RANK) {
    least = onnx_lowest_rank(input.form);
  } else {
    const kiln_size *size = kiln_dimension(input.tensor, asked.axis);
    subject = kiln_size_value(builder, size, KILN_I64);
    least = kiln_larger(size->bounds.low, 0);
  }
  kiln_value *is_least = kiln_equal(builder, subject, kiln_index_constant(builder, least));
  build_branch(&(branch){node, is_least, build_case, &asked, .is_case = true});
}

static bool find_size(const onnx_node *node, const kiln_size *size, question *out_question) {
  for (int i = 0; i < node->input_count; i++) {
    const onnx_value *input = &node->inputs[i];
    for (int axis = 0; input->kind == ONNX_TENSOR && axis < kiln_rank(input->tensor); axis++) {
      *out_question = (question){i, axis};
      if (kiln_dimension(input->tensor, axis) == size) return true;
    }
  }
  return false;
}

static void build_plainly(void *context) {
  onnx_node *node = context;
  onnx_build(&node->scope->region->builder, node);
}

void onnx_build_in_cases(onnx_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i].kind != ONNX_ANY_RANK) continue;
    ask(node, (question){i, OF_RANK});
    return;
  }
  kiln_status *status = kiln_attempt(build_plainly, node);
  if (status == NULL) return;
  const kiln_size *open_size = node->scope->import->open_size;
  node->scope->import->open_size = NULL;
  question asked;
  if (!find_size(node, open_size, &asked)) kiln_raise_status(status);
  kiln_status_destroy(status);
  ask(node, asked);
}
