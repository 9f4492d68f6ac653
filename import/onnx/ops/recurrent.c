/* RNN, GRU and LSTM. The inputs of all steps are projected by one dot, and then a loop runs the
   cell, whose gates come from one more. */
#include <strings.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/decompose/products.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/sequence.h"
#include "import/onnx/scope.h"

enum { INPUT_X, INPUT_W, INPUT_R, INPUT_B, INPUT_LENGTHS, INPUT_STATES, INPUT_PEEPHOLES = 7 };
enum { MAX_STATES = 2, MAX_ACTIVATIONS = 3 };

/* Activations */

typedef enum activation_kind {
  RELU,
  TANH,
  SIGMOID,
  SOFTSIGN,
  SOFTPLUS,
  LEAKY_RELU,
  THRESHOLDED_RELU,
  ELU,
  AFFINE,
  SCALED_TANH,
  HARD_SIGMOID,
} activation_kind;

typedef struct activation {
  const char *name;
  activation_kind kind;
  int parameter_count;
  double alpha;
  double beta;
} activation;

static const activation activations[] = {
    {"Relu", RELU},
    {"Tanh", TANH},
    {"Sigmoid", SIGMOID},
    {"Softsign", SOFTSIGN},
    {"Softplus", SOFTPLUS},
    {"LeakyRelu", LEAKY_RELU, 1, 0.01},
    {"ThresholdedRelu", THRESHOLDED_RELU, 1, 1},
    {"Elu", ELU, 1, 1},
    {"Affine", AFFINE, 2, 1, 0},
    {"ScaledTanh", SCALED_TANH, 2, 1, 1},
    {"HardSigmoid", HARD_SIGMOID, 2, 0.2, 0.5},
};

static kiln_value *activate(kiln_builder *builder, const activation *function, kiln_value *x) {
  switch (function->kind) {
    case RELU:
      return kiln_relu(builder, x);
    case TANH:
      return kiln_tanh(builder, x);
    case SIGMOID:
      return kiln_logistic(builder, x);
    case SOFTSIGN:
      return kiln_softsign(builder, x);
    case SOFTPLUS:
      return kiln_softplus(builder, x);
    case LEAKY_RELU:
      return kiln_leaky_relu(builder, x, kiln_number_like(builder, x, function->alpha));
    case THRESHOLDED_RELU:
      return kiln_thresholded_relu(builder, x, function->alpha);
    case ELU:
      return kiln_elu(builder, x, function->alpha);
    case AFFINE:
      return kiln_with_number(builder, KILN_OP_ADD, kiln_scale(builder, x, function->alpha),
                              function->beta);
    case SCALED_TANH:
      return kiln_scale(builder, kiln_tanh(builder, kiln_scale(builder, x, function->beta)),
                        function->alpha);
    default:
      return kiln_hard_sigmoid(builder, x, function->alpha, function->beta);
  }
}

static activation activation_named(const char *name) {
  for (int i = 0; i < KILN_COUNT_OF(activations); i++) {
    if (strcasecmp(activations[i].name, name) == 0) return activations[i];
  }
  kiln_raise(KILN_UNSUPPORTED, "the activation \"%s\" is not supported", name);
}

static double listed_real(const onnx_node *node, const char *name, int position, double fallback) {
  const onnx_attribute *list = onnx_find_attribute(node, name);
  return list != NULL && list->reals != NULL && position < list->count ? list->reals[position]
                                                                       : fallback;
}

/* Each activation in the list takes the next alpha and beta only if it has a use for them. */
static activation listed_activation(const onnx_node *node, int position, const char *fallback) {
  const onnx_attribute *names = onnx_find_attribute(node, "activations");
  if (names == NULL || names->texts == NULL) {
    onnx_ignore(node, "activation_alpha"); /* No default activation has a parameter. */
    onnx_ignore(node, "activation_beta");
    return activation_named(fallback);
  }
  if (position >= names->count) kiln_raise(KILN_INVALID_MODEL, "it lists too few activations");
  int alphas_taken = 0;
  int betas_taken = 0;
  for (int i = 0; i < position; i++) {
    alphas_taken += activation_named(names->texts[i]).parameter_count >= 1;
    betas_taken += activation_named(names->texts[i]).parameter_count >= 2;
  }
  activation function = activation_named(names->texts[position]);
  function.alpha = listed_real(node, "activation_alpha", alphas_taken, function.alpha);
  function.beta = listed_real(node, "activation_beta", betas_taken, function.beta);
  return function;
}

/* Cells */

/* One direction of a layer. */
typedef struct cell {
  const onnx_node *node;
  activation functions[MAX_ACTIVATIONS];
  kiln_value *recurrence;  /* [hidden, gates * hidden] */
  kiln_value *hidden_bias; /* A GRU's, where it cannot join the projection's; else NULL. */
  kiln_value *peepholes;   /* An LSTM's, or NULL. */
} cell;

/* Advances `states`, of which the first is the output, by one step's projected input. */
typedef void cell_step(kiln_builder *builder, const cell *weights, kiln_value *projected,
                       kiln_value **states);

typedef struct layer_kind {
  cell_step *step;
  int gate_count;
  int state_count;
  int activation_count;
  const char *default_activations[MAX_ACTIVATIONS];
} layer_kind;

static kiln_value *gate(kiln_builder *builder, const cell *weights, int function, kiln_value *x) {
  double limit = onnx_real(weights->node, "clip", 0);
  return activate(builder, &weights->functions[function],
                  limit > 0 ? kiln_clamp(builder, x, -limit, limit) : x);
}

static kiln_value *times(kiln_builder *builder, kiln_value *state, kiln_value *matrix) {
  return kiln_dot(builder, state, matrix, state->type.dtype);
}

static kiln_value *one_minus(kiln_builder *builder, kiln_value *x) {
  return kiln_sub(builder, kiln_number_like(builder, x, 1), x);
}

/* kept * state + fresh. Left alone, a state that decays would stick at the least denormal number,
   which some processors are slow to multiply. */
static kiln_value *renew(kiln_builder *builder, kiln_value *state, kiln_value *kept,
                         kiln_value *fresh) {
  state = kiln_add(builder, kiln_mul(builder, kept, state), fresh);
  kiln_value *has_decayed =
      kiln_with_number(builder, KILN_OP_LESS, kiln_abs(builder, state), kiln_least_normal(state));
  return kiln_select(builder, has_decayed, kiln_number_like(builder, state, 0), state);
}

static void rnn_step(kiln_builder *builder, const cell *weights, kiln_value *projected,
                     kiln_value **states) {
  states[0] = gate(builder, weights, 0,
                   kiln_add(builder, times(builder, states[0], weights->recurrence), projected));
}

enum { GRU_UPDATE, GRU_RESET, GRU_HIDDEN, GRU_GATES };

static kiln_value *gru_part(kiln_builder *builder, kiln_value *all, int position) {
  return kiln_part(builder, all, kiln_rank(all) - 1, position, GRU_GATES);
}

static void gru_step(kiln_builder *builder, const cell *weights, kiln_value *projected,
                     kiln_value **states) {
  bool resets_last = onnx_flag(weights->node, "linear_before_reset");
  const kiln_size *hidden_size = kiln_dimension(states[0], 1);
  int joint_gates = resets_last ? GRU_GATES : GRU_HIDDEN;
  kiln_value *joint = kiln_slice_axis(builder, weights->recurrence, 1, kiln_fixed_size(builder, 0),
                                      kiln_size_times(hidden_size, joint_gates), 1);
  kiln_value *recurrent = times(builder, states[0], joint);
  kiln_value *gates[GRU_HIDDEN];
  for (int i = 0; i < GRU_HIDDEN; i++) {
    kiln_value *own = kiln_part(builder, recurrent, 1, i, joint_gates);
    gates[i] = gate(builder, weights, 0, kiln_add(builder, own, gru_part(builder, projected, i)));
  }
  kiln_value *candidate;
  if (resets_last) {
    candidate =
        kiln_add_optional(builder, gru_part(builder, recurrent, GRU_HIDDEN), weights->hidden_bias);
    candidate = kiln_mul(builder, gates[GRU_RESET], candidate);
  } else {
    candidate = kiln_mul(builder, gates[GRU_RESET], states[0]);
    candidate = times(builder, candidate, gru_part(builder, weights->recurrence, GRU_HIDDEN));
  }
  candidate = gate(builder, weights, 1,
                   kiln_add(builder, candidate, gru_part(builder, projected, GRU_HIDDEN)));
  kiln_value *fresh = kiln_mul(builder, one_minus(builder, gates[GRU_UPDATE]), candidate);
  states[0] = renew(builder, states[0], gates[GRU_UPDATE], fresh);
}

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CELL, LSTM_GATES };

static kiln_value *lstm_gate(kiln_builder *builder, const cell *weights, kiln_value *sums,
                             int position, kiln_value *memory) {
  kiln_value *sum = kiln_part(builder, sums, 1, position, LSTM_GATES);
  if (position == LSTM_CELL) return gate(builder, weights, 1, sum);
  if (weights->peepholes != NULL) {
    kiln_value *peephole = kiln_part(builder, weights->peepholes, 0, position, LSTM_CELL);
    sum = kiln_add(builder, sum, kiln_mul(builder, memory, peephole));
  }
  return gate(builder, weights, 0, sum);
}

static void lstm_step(kiln_builder *builder, const cell *weights, kiln_value *projected,
                      kiln_value **states) {
  kiln_value *memory = states[1];
  kiln_value *sums = kiln_add(builder, times(builder, states[0], weights->recurrence), projected);
  kiln_value *input = lstm_gate(builder, weights, sums, LSTM_INPUT, memory);
  kiln_value *forget = onnx_flag(weights->node, "input_forget")
                           ? one_minus(builder, input)
                           : lstm_gate(builder, weights, sums, LSTM_FORGET, memory);
  kiln_value *fresh =
      kiln_mul(builder, input, lstm_gate(builder, weights, sums, LSTM_CELL, memory));
  states[1] = renew(builder, memory, forget, fresh);
  kiln_value *output = lstm_gate(builder, weights, sums, LSTM_OUTPUT, states[1]);
  states[0] = kiln_mul(builder, output, activate(builder, &weights->functions[2], states[1]));
}

/* Layers */

/* One direction's pass over [time, batch, gates * hidden]. */
typedef struct pass {
  const layer_kind *kind;
  cell weights;
  kiln_value *projected;
  kiln_value *lengths; /* i64[batch, 1], or NULL. */
  bool reverse;
  kiln_value *states[MAX_STATES];
} pass;

/* Runs the step at `time`, and returns its output. Past an entry's length that is zero. */
static kiln_value *advance(kiln_builder *builder, pass *run, kiln_value *time) {
  kiln_value *before[MAX_STATES] = {run->states[0], run->states[1]};
  run->kind->step(builder, &run->weights, onnx_item(builder, run->projected, time), run->states);
  if (run->lengths == NULL) return run->states[0];
  kiln_value *is_live = kiln_less(builder, time, run->lengths);
  for (int i = 0; i < run->kind->state_count; i++) {
    run->states[i] = kiln_select(builder, is_live, run->states[i], before[i]);
  }
  return kiln_select(builder, is_live, run->states[0],
                     kiln_number_like(builder, run->states[0], 0));
}

static pass captured_pass(kiln_region_builder *body, const pass *outer) {
  pass inner = *outer;
  kiln_value **values[] = {&inner.weights.recurrence, &inner.weights.hidden_bias,
                           &inner.weights.peepholes, &inner.projected, &inner.lengths};
  for (int i = 0; i < KILN_COUNT_OF(values); i++) {
    if (*values[i] != NULL) *values[i] = kiln_region_capture(body, *values[i]);
  }
  return inner;
}

/* Leaves the last states in `run`, and returns the outputs of all steps. */
static kiln_value *run_pass(kiln_builder *builder, kiln_region_builder *region, pass *run) {
  const kiln_size *steps = kiln_dimension(run->projected, 0);
  if (kiln_size_is(steps, 1)) {
    return kiln_insert_axis(builder, advance(builder, run, kiln_index_constant(builder, 0)), 0);
  }
  kiln_while_builder loop = {region, kiln_size_value(builder, steps, KILN_I64)};
  kiln_while_value *states[MAX_STATES];
  kiln_collection outputs;
  int state_count = run->kind->state_count;
  do {
    kiln_loop_begin(&loop);
    kiln_builder *inner = &loop.body.builder;
    pass step = captured_pass(&loop.body, run);
    for (int i = 0; i < state_count; i++) {
      states[i] = kiln_loop_carry(&loop, run->states[i]);
      step.states[i] = states[i]->current;
    }
    kiln_value *time = loop.counter->current;
    if (run->reverse) {
      time = kiln_sub(inner, kiln_size_value(inner, kiln_size_plus(steps, -1), KILN_I64), time);
    }
    outputs = kiln_loop_collect(&loop, advance(inner, &step, time), steps, run->reverse);
    for (int i = 0; i < state_count; i++) {
      states[i]->next = step.states[i];
    }
  } while (!kiln_loop_finish(&loop, NULL, NULL));
  for (int i = 0; i < state_count; i++) {
    run->states[i] = states[i]->final;
  }
  return kiln_loop_collected(&loop, &outputs);
}

/* With the batch first in the node's layout, the first two axes swap. */
static kiln_value *swap_layout(kiln_builder *builder, const onnx_node *node, kiln_value *value) {
  kiln_expect_rank(value, 3, "an input or a state");
  return onnx_flag(node, "layout") ? kiln_move_axis(builder, value, 0, 1) : value;
}

static kiln_value *for_direction(kiln_builder *builder, kiln_value *both, int direction, int rank) {
  if (both == NULL) return NULL;
  kiln_expect_rank(both, rank, "a weight");
  return onnx_item(builder, both, kiln_index_constant(builder, direction));
}

/* The part of the bias that can be added before the loop. */
static kiln_value *split_bias(kiln_builder *builder, pass *run, kiln_value *bias) {
  if (bias == NULL) return NULL;
  kiln_value *recurrent = kiln_part(builder, bias, 0, 1, 2);
  if (onnx_flag(run->weights.node, "linear_before_reset")) {
    kiln_value *hidden = gru_part(builder, recurrent, GRU_HIDDEN);
    kiln_value *parts[] = {gru_part(builder, recurrent, GRU_UPDATE),
                           gru_part(builder, recurrent, GRU_RESET),
                           kiln_zeros(builder, bias->type.dtype, &hidden->type.shape)};
    run->weights.hidden_bias = hidden;
    recurrent = kiln_concat(builder, parts, GRU_GATES, 0);
  }
  return kiln_add(builder, kiln_part(builder, bias, 0, 0, 2), recurrent);
}

static pass prepare_pass(kiln_builder *builder, const onnx_node *node, const layer_kind *kind,
                         int direction) {
  pass run = {kind, {node}};
  for (int i = 0; i < kind->activation_count; i++) {
    run.weights.functions[i] = listed_activation(node, direction * kind->activation_count + i,
                                                 kind->default_activations[i]);
  }
  run.weights.recurrence = kiln_transpose_matrices(
      builder, for_direction(builder, onnx_input(node, INPUT_R), direction, 3));
  run.weights.peepholes =
      for_direction(builder, onnx_optional_input(node, INPUT_PEEPHOLES), direction, 2);
  const kiln_size *hidden_size = kiln_dimension(run.weights.recurrence, 0);
  kiln_require(builder, kiln_dimension(run.weights.recurrence, 1), KILN_EQUALS,
               kiln_size_times(hidden_size, kind->gate_count), "size of the gates");
  if (onnx_find_attribute(node, "hidden_size") != NULL) {
    kiln_require(builder, kiln_fixed_size(builder, onnx_count(node, "hidden_size")), KILN_EQUALS,
                 hidden_size, "hidden_size and the size of R");
  }

  kiln_value *x = swap_layout(builder, node, onnx_input(node, INPUT_X));
  kiln_value *projection = kiln_transpose_matrices(
      builder, for_direction(builder, onnx_input(node, INPUT_W), direction, 3));
  kiln_value *bias = split_bias(
      builder, &run, for_direction(builder, onnx_optional_input(node, INPUT_B), direction, 2));
  run.projected = kiln_add_optional(builder, times(builder, x, projection), bias);

  kiln_shape shape = {2, {kiln_dimension(x, 1), hidden_size}};
  for (int i = 0; i < kind->state_count; i++) {
    kiln_value *given = onnx_optional_input(node, INPUT_STATES + i);
    run.states[i] =
        given == NULL
            ? kiln_zeros(builder, x->type.dtype, &shape)
            : kiln_reshape(builder,
                           for_direction(builder, swap_layout(builder, node, given), direction, 3),
                           &shape);
  }
  kiln_value *lengths = onnx_optional_input(node, INPUT_LENGTHS);
  if (lengths != NULL) {
    run.lengths = kiln_reshape(builder, kiln_cast(builder, lengths, KILN_I64),
                               &(kiln_shape){2, {shape.sizes[0], kiln_fixed_size(builder, 1)}});
  }
  return run;
}

/* An entry of length 0 ends in zeros, not in its initial state, as in ONNX Runtime. */
static kiln_value *last_state(kiln_builder *builder, const pass *run, int position) {
  kiln_value *state = run->states[position];
  if (run->lengths == NULL) return state;
  return kiln_select(builder, kiln_is_positive(builder, run->lengths), state,
                     kiln_number_like(builder, state, 0));
}

static kiln_value *layer(kiln_builder *builder, onnx_node *node, const layer_kind *kind) {
  enum { FORWARD, REVERSE, BOTH };
  static const char *const names[] = {
      [FORWARD] = "forward", [REVERSE] = "reverse", [BOTH] = "bidirectional", NULL};
  int directions = onnx_choice(node, "direction", names);
  onnx_ignore(node, "output_sequence"); /* Before opset 7 it said whether Y may be omitted. */
  int count = directions == BOTH ? 2 : 1;
  kiln_value *outputs[2];
  kiln_value *states[MAX_STATES][2];
  for (int direction = 0; direction < count; direction++) {
    pass run = prepare_pass(builder, node, kind, direction);
    run.reverse = directions == REVERSE || direction == 1;
    outputs[direction] = run_pass(builder, onnx_region(builder, node), &run);
    for (int i = 0; i < kind->state_count; i++) {
      states[i][direction] = last_state(builder, &run, i);
    }
  }
  for (int i = 0; i < kind->state_count; i++) {
    onnx_set_output(node, 1 + i,
                    swap_layout(builder, node, kiln_stack(builder, states[i], count, 0)));
  }
  kiln_value *all = kiln_stack(builder, outputs, count, 1);
  return onnx_flag(node, "layout") ? kiln_move_axis(builder, all, 2, 0) : all;
}

static kiln_value *rnn(kiln_builder *builder, onnx_node *node) {
  return layer(builder, node, &(layer_kind){rnn_step, 1, 1, 1, {"Tanh"}});
}

static kiln_value *gru(kiln_builder *builder, onnx_node *node) {
  return layer(builder, node, &(layer_kind){gru_step, GRU_GATES, 1, 2, {"Sigmoid", "Tanh"}});
}

static kiln_value *lstm(kiln_builder *builder, onnx_node *node) {
  return layer(builder, node,
               &(layer_kind){lstm_step, LSTM_GATES, 2, 3, {"Sigmoid", "Tanh", "Tanh"}});
}

const onnx_op onnx_recurrent_ops[] = {
    {"GRU", gru, ONNX_WIDENED},
    {"LSTM", lstm, ONNX_WIDENED},
    {"RNN", rnn, ONNX_WIDENED},
    {NULL},
};
