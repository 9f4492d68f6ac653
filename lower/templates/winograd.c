/* Winograd's input and output transforms of one tile, a vector of channels at a time. A square goes
   down its columns and then along its rows, through the stack, which keeps the code small. */
#include "lower/emit/denormals.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/winograd_nodes.h"
#include "lower/templates/templates.h"
#include "lower/templates/winograd_check.h"

enum { VECTOR_REGISTERS = 2 };

typedef struct tile {
  kiln_emitter *emitter;
  const kiln_node *node;
  const kiln_winograd *form;
  kiln_dtype dtype;
  kiln_index index; /* [batch, tile row, tile column, channel] */
  kiln_index place; /* Of the tile in the image, and the channel. For a square that is the same. */
  const kiln_size *is_real; /* 1, or 0 for a line that only fills up the last row of tiles. */
  kiln_tile_check check;    /* If the node is checked. */
  kiln_instruction *stack;
  kiln_instruction *line[KILN_WINOGRAD_MAX_POINTS];
} tile;

static void transform_line(tile *state, const kiln_winograd_matrix factors, int result_count) {
  kiln_loop_builder *loops = state->emitter->loops;
  kiln_instruction *results[KILN_WINOGRAD_MAX_POINTS] = {0};
  for (int i = 0; i < result_count; i++) {
    for (int j = state->form->points - 1; j >= 0; j--) {
      if (factors[i][j] == 0) continue;
      kiln_instruction *factor = kiln_emit_like(loops, state->line[j], factors[i][j]);
      results[i] = results[i] == NULL ? kiln_emit(loops, KILN_OP_MUL, state->line[j], factor)
                                      : kiln_emit_fma(loops, state->line[j], factor, results[i]);
    }
  }
  memcpy((void *)state->line, (const void *)results, sizeof results);
}

static const kiln_size *stack_offset(const tile *state, const kiln_size *row,
                                     const kiln_size *column) {
  const kiln_vector *vector = &state->emitter->vector;
  const kiln_size *place = kiln_size_add(kiln_size_times(row, state->form->points), column);
  return kiln_size_add(kiln_size_times(place, vector->lanes), vector->lane);
}

static kiln_instruction *load_stacked(const tile *state, const kiln_size *row,
                                      const kiln_size *column) {
  return kiln_load(state->emitter, state->stack, state->dtype, stack_offset(state, row, column));
}

static void stack_column(const tile *state, const kiln_size *column, int count) {
  for (int i = 0; i < count; i++) {
    const kiln_size *offset = stack_offset(state, kiln_fixed_index(state->emitter, i), column);
    kiln_store(state->emitter, state->stack, state->dtype, offset, state->line[i]);
  }
}

static void load_row(tile *state, const kiln_size *row) {
  for (int j = 0; j < state->form->points; j++) {
    state->line[j] = load_stacked(state, row, kiln_fixed_index(state->emitter, j));
  }
}

static kiln_counted_loop open_count(const tile *state, const kiln_size *count) {
  return kiln_open_loop(state->emitter, kiln_fixed_index(state->emitter, 0), count,
                        (kiln_loop_values){0});
}

/* In the transformed tensor [task, point, tile, channel]. */
static kiln_index point_index(const tile *state, const kiln_size *row, const kiln_size *column) {
  kiln_emitter *emitter = state->emitter;
  kiln_shape tiles = kiln_index_shape(emitter, &state->node->attributes->shape);
  int task_rank = (int)state->node->attributes->task_rank;
  return (kiln_index){
      4,
      {kiln_flatten_axes(emitter, &tiles, 0, task_rank, &state->index),
       kiln_size_add(kiln_size_times(row, state->form->points), column),
       kiln_flatten_axes(emitter, &tiles, task_rank, 3, &state->index), state->index.sizes[3]}};
}

/* Along a spatial axis of the image, for a position in the tile. */
static const kiln_size *pixel_along(const tile *state, int axis, const kiln_size *position) {
  int64_t dilation = state->node->attributes->dilations.items[axis - 1];
  const kiln_size *number = state->place.sizes[axis];
  const kiln_size *earlier_tiles =
      kiln_size_times(kiln_size_floor_over(number, dilation), dilation);
  const kiln_size *first =
      kiln_size_add(number, kiln_size_times(earlier_tiles, state->form->outputs - 1));
  return kiln_size_add(first, kiln_size_times(position, dilation));
}

static kiln_index pixel_index(const tile *state, const kiln_size *row, const kiln_size *column) {
  kiln_index pixel = state->index;
  pixel.sizes[1] = pixel_along(state, 1, row);
  pixel.sizes[2] = pixel_along(state, 2, column);
  return pixel;
}

/* The pixel's positions count from the start of the padding. */
static kiln_instruction *padded_input(const tile *state, kiln_index pixel) {
  kiln_emitter *emitter = state->emitter;
  const kiln_value *input = kiln_operand(state->node, 0);
  kiln_instruction *is_inside = NULL;
  for (int axis = 1; axis < pixel.rank - 1; axis++) {
    const kiln_size **position = &pixel.sizes[axis];
    *position = kiln_size_subtract(
        *position, kiln_index_of_size(emitter, state->node->attributes->offsets.sizes[axis - 1]));
    is_inside = kiln_emit_inside(emitter, is_inside, *position,
                                 kiln_index_of_size(emitter, kiln_dimension(input, axis)));
  }
  kiln_instruction *zero = kiln_emit_constant(emitter->loops, input->type.dtype, (kiln_scalar){0});
  kiln_instruction *element = kiln_element_if(emitter, is_inside, input, &pixel, zero);
  element = kiln_emit_splat(emitter->loops, element, emitter->vector.lanes);
  return kiln_emit_cast(emitter->loops, element, state->dtype);
}

static void transform_square_input(tile *state) {
  kiln_emitter *emitter = state->emitter;
  int points = state->form->points;
  kiln_counted_loop columns = open_count(state, kiln_fixed_index(emitter, points));
  for (int i = 0; i < points; i++) {
    state->line[i] =
        padded_input(state, pixel_index(state, kiln_fixed_index(emitter, i), columns.counter));
  }
  transform_line(state, state->form->input, points);
  stack_column(state, columns.counter, points);
  kiln_close_loop(emitter, &columns);

  kiln_counted_loop rows = open_count(state, kiln_fixed_index(emitter, points));
  load_row(state, rows.counter);
  transform_line(state, state->form->input, points);
  for (int j = 0; j < points; j++) {
    kiln_index index = point_index(state, rows.counter, kiln_fixed_index(emitter, j));
    kiln_finish_element(emitter, &index, state->line[j]);
  }
  kiln_close_loop(emitter, &rows);
}

/* Tiles on the far edges hang over the result. */
static const kiln_size *outputs_along(const tile *state, int axis) {
  kiln_emitter *emitter = state->emitter;
  int64_t dilation = state->node->attributes->dilations.items[axis - 1];
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *outputs = kiln_fixed_index(emitter, state->form->outputs);
  const kiln_size *extent =
      kiln_index_of_size(emitter, kiln_dimension(&state->node->results[0], axis));
  if (kiln_size_is_multiple(extent, state->form->outputs * dilation)) return outputs;
  const kiln_size *room = kiln_size_subtract(extent, pixel_along(state, axis, zero));
  return kiln_size_min(outputs, kiln_size_ceil_over(kiln_size_max(room, zero), dilation));
}

static kiln_instruction *remove_multiple(const tile *state, kiln_instruction *multiple) {
  kiln_loop_builder *loops = state->emitter->loops;
  if (state->form->shift == 0) return multiple;
  kiln_instruction *shifted =
      kiln_emit_immediate(loops, KILN_OP_MUL, multiple, state->form->inverse);
  return kiln_emit_immediate(loops, KILN_OP_SHIFT_RIGHT, shifted, state->form->shift);
}

static void finish_result(const tile *state, const kiln_index *index, kiln_instruction *result) {
  result = remove_multiple(state, result);
  if (kiln_is_checked_output(state->node)) {
    result = kiln_checked_result(state->emitter, &state->check, index, result);
  }
  kiln_finish_element(state->emitter, index, result);
}

static void transform_square_output(tile *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_winograd *form = state->form;
  kiln_open_products(emitter);
  kiln_counted_loop columns = open_count(state, kiln_fixed_index(emitter, form->points));
  for (int i = 0; i < form->points; i++) {
    kiln_index index = point_index(state, kiln_fixed_index(emitter, i), columns.counter);
    state->line[i] = kiln_element(emitter, kiln_operand(state->node, 0), &index);
  }
  transform_line(state, form->output, form->outputs);
  stack_column(state, columns.counter, form->outputs);
  kiln_close_loop(emitter, &columns);

  kiln_counted_loop rows = open_count(state, outputs_along(state, 1));
  load_row(state, rows.counter);
  transform_line(state, form->output, form->outputs);
  for (int j = 0; j < form->outputs; j++) {
    const kiln_size *offset = stack_offset(state, rows.counter, kiln_fixed_index(emitter, j));
    kiln_store(emitter, state->stack, state->dtype, offset, state->line[j]);
  }
  kiln_close_loop(emitter, &rows);
  kiln_close_products(emitter);

  rows = open_count(state, outputs_along(state, 1));
  kiln_counted_loop pixels = open_count(state, outputs_along(state, 2));
  kiln_index pixel = pixel_index(state, rows.counter, pixels.counter);
  finish_result(state, &pixel, load_stacked(state, rows.counter, pixels.counter));
  kiln_close_loop(emitter, &pixels);
  kiln_close_loop(emitter, &rows);
}

/* Lines */

static kiln_shape tiles_of_line(const tile *state) {
  const kiln_size_list *counts = &state->node->attributes->tile_counts;
  kiln_shape tiles = {0};
  for (int axis = 0; axis < counts->count; axis++) {
    kiln_shape_append(&tiles, kiln_index_of_size(state->emitter, counts->items[axis]));
  }
  return tiles;
}

/* A tile that only fills up the last row stands in the last real one's place. */
static void place_line(tile *state) {
  kiln_emitter *emitter = state->emitter;
  kiln_shape rows = kiln_index_shape(emitter, &state->node->attributes->shape);
  kiln_shape tiles = tiles_of_line(state);
  const kiln_size *count = kiln_shape_count(&emitter->indices, &tiles);
  const kiln_size *number = kiln_flatten_axes(emitter, &rows, 0, 3, &state->index);
  const kiln_size *real =
      kiln_index_symbol(emitter, kiln_size_min(number, kiln_size_plus(count, -1)), count);
  state->place.rank = tiles.rank;
  kiln_unflatten(emitter, &tiles, 0, tiles.rank, real, &state->place);
  for (int axis = 0; axis < tiles.rank; axis++) {
    state->place.sizes[axis] =
        kiln_index_symbol(emitter, state->place.sizes[axis], tiles.sizes[axis]);
  }
  kiln_shape_append(&state->place, state->index.sizes[3]);
  const kiln_size *left =
      kiln_size_max(kiln_size_subtract(count, number), kiln_fixed_index(emitter, 0));
  state->is_real = kiln_size_min(left, kiln_fixed_index(emitter, 1));
}

/* `piece` has a position along each spatial axis of the filter. */
static kiln_index pixel_of_piece(const tile *state, int line_axis, const kiln_index *piece,
                                 int point) {
  kiln_index pixel = state->place;
  const kiln_attributes *attributes = state->node->attributes;
  for (int axis = 1; axis < pixel.rank - 1; axis++) {
    const kiln_size *tap = piece->sizes[axis - 1];
    if (axis == line_axis) {
      pixel.sizes[axis] =
          pixel_along(state, axis, kiln_size_plus(kiln_size_times(tap, state->form->taps), point));
    } else {
      pixel.sizes[axis] =
          kiln_size_add(kiln_size_times(pixel.sizes[axis], attributes->strides.items[axis - 1]),
                        kiln_size_times(tap, attributes->dilations.items[axis - 1]));
    }
  }
  return pixel;
}

static void transform_line_input(tile *state, int line_axis) {
  kiln_emitter *emitter = state->emitter;
  const kiln_attributes *attributes = state->node->attributes;
  kiln_shape pieces =
      kiln_shape_of_extents(&emitter->indices, attributes->strides.count, attributes->pieces.items);
  kiln_counted_loop loop = open_count(state, kiln_shape_count(&emitter->indices, &pieces));
  kiln_index piece = {pieces.rank};
  kiln_unflatten(emitter, &pieces, 0, pieces.rank, loop.counter, &piece);
  for (int i = 0; i < state->form->points; i++) {
    state->line[i] = padded_input(state, pixel_of_piece(state, line_axis, &piece, i));
  }
  transform_line(state, state->form->input, state->form->points);
  const kiln_size *earlier =
      kiln_size_multiply(loop.counter, kiln_index_of_size(emitter, attributes->shape.sizes[3]));
  for (int i = 0; i < state->form->points; i++) {
    kiln_index index =
        point_index(state, kiln_fixed_index(emitter, 0), kiln_fixed_index(emitter, i));
    index.sizes[3] = kiln_size_add(earlier, index.sizes[3]);
    kiln_finish_element(emitter, &index, state->line[i]);
  }
  kiln_close_loop(emitter, &loop);
}

static void transform_line_output(tile *state, int line_axis) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  for (int i = 0; i < state->form->points; i++) {
    kiln_index index = point_index(state, zero, kiln_fixed_index(emitter, i));
    state->line[i] = kiln_element(emitter, kiln_operand(state->node, 0), &index);
  }
  kiln_open_products(emitter);
  transform_line(state, state->form->output, state->form->outputs);
  stack_column(state, zero, state->form->outputs);
  kiln_close_products(emitter);
  kiln_counted_loop pixels =
      open_count(state, kiln_size_multiply(state->is_real, outputs_along(state, line_axis)));
  kiln_index pixel = state->place;
  pixel.sizes[line_axis] = pixel_along(state, line_axis, pixels.counter);
  finish_result(state, &pixel, load_stacked(state, pixels.counter, zero));
  kiln_close_loop(emitter, &pixels);
}

/* Both forms */

static void check_tile(tile *state, kiln_winograd_kind kind) {
  kiln_emitter *emitter = state->emitter;
  kiln_index first = state->place;
  kiln_index last = state->place;
  for (int axis = 1; axis < first.rank - 1; axis++) {
    if (!kiln_winograd_transforms(kind, axis)) continue;
    first.sizes[axis] = pixel_along(state, axis, kiln_fixed_index(emitter, 0));
    last.sizes[axis] = pixel_along(state, axis, kiln_size_plus(outputs_along(state, axis), -1));
  }
  state->check = kiln_check_tile(emitter, &first, &last);
}

static void transform_vector(tile *state, kiln_winograd_kind kind, const kiln_size *channel) {
  kiln_emitter *emitter = state->emitter;
  state->index.sizes[state->index.rank - 1] = channel;
  state->place.sizes[state->place.rank - 1] = channel;
  int64_t elements = (int64_t)state->form->points * state->form->points * emitter->vector.lanes;
  state->stack = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL,
                                    elements * (int64_t)kiln_dtype_bytes(state->dtype));
  bool is_input = state->node->op == KILN_OP_WINOGRAD_INPUT;
  if (kind.line_axis > 0) {
    (is_input ? transform_line_input : transform_line_output)(state, kind.line_axis);
  } else {
    (is_input ? transform_square_input : transform_square_output)(state);
  }
}

/* Transforms the tile at `index`, for all of its channels. */
static void transform_tile(kiln_emitter *emitter, const kiln_index *index, kiln_sweep *channels) {
  const kiln_node *node = emitter->stage->anchor;
  kiln_dtype dtype = node->results[0].type.dtype;
  kiln_winograd_kind kind = kiln_winograd_kind_of(node);
  const kiln_winograd form = kiln_winograd_form(kind, dtype);
  tile state = {emitter, node, &form, dtype, *index, *index};
  if (kind.line_axis > 0) place_line(&state);
  if (kiln_is_checked_output(node)) check_tile(&state, kind);
  while (kiln_sweep_next(emitter, channels)) {
    transform_vector(&state, kind, channels->position);
  }
}

static void emit_winograd(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_rows(emitter, nest, transform_tile);
}

static bool is_transform(const kiln_node *node) {
  return node->op == KILN_OP_WINOGRAD_INPUT || node->op == KILN_OP_WINOGRAD_OUTPUT;
}

/* Both transforms and the dot between them share a pipeline over the rows of tiles, if they go by
 * rows. */
static kiln_tasks winograd_tasks(const kiln_stage *stage) {
  const kiln_node *node = stage->anchor;
  int task_rank = (int)node->attributes->task_rank;
  return (kiln_tasks){node->attributes->shape, .finest_rank = task_rank, .only_rank = task_rank,
                      .writes_tiles = node->op == KILN_OP_WINOGRAD_OUTPUT,
                      .has_divisible_rows = true};
}

/* A tile reads several rows of an image, but only its own task's part of the products. */
static int aligned_axes(const kiln_node *node, int position) {
  bool reads_products = node->op == KILN_OP_WINOGRAD_OUTPUT && position == KILN_WINOGRAD_PRODUCTS;
  return reads_products ? (int)node->attributes->task_rank : 0;
}

static const kiln_size *winograd_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  int64_t ticks = kiln_ticks_of(fusion->target->costs->element.product);
  return kiln_cycles_with_anchor(fusion, stage,
                                 kiln_size_times(kiln_count_terms(fusion, stage), ticks));
}

static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  int channel_axis = winograd_tasks(stage).shape.rank - 1;
  kiln_offer_nest(search, (kiln_nest){channel_axis, 1});
  kiln_offer_vectors(search, channel_axis, VECTOR_REGISTERS);
}

const kiln_template kiln_winograd_template = {
    .name = "winograd",
    .matches = is_transform,
    .sums_products = is_transform,
    .tasks = winograd_tasks,
    .aligned_axes = aligned_axes,
    .cycles = winograd_cycles,
    .offer_nests = offer_nests,
    .emit = emit_winograd,
};
