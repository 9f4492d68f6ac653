#include "kernels/picks.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/families.h"

static int first_index_of(const kiln_call *call) {
  return call->operation.op == KILN_OP_SCATTER ? 2 : 1;
}

static int count_indices(const kiln_call *call) {
  return call->operation.operand_count - first_index_of(call);
}

static int index_rank_of(const kiln_picks *picks) {
  return picks->picked->rank - picks->call->operands[0].rank + count_indices(picks->call);
}

kiln_picks kiln_describe_picks(const kiln_call *call) {
  const kiln_tensor *data = &call->operands[0];
  int axis = (int)call->operation.attributes->axis;
  int past_indexed = axis + count_indices(call);
  bool is_scatter = call->operation.op == KILN_OP_SCATTER;
  kiln_picks picks = {call, is_scatter ? &call->operands[1] : &call->results[0],
                      .outer = kiln_extent_product(data, 0, axis),
                      .addressed = kiln_extent_product(data, axis, past_indexed),
                      .slice = kiln_extent_product(data, past_indexed, data->rank)};
  picks.count = kiln_extent_product(picks.picked, axis, axis + index_rank_of(&picks));
  picks.group_count = kiln_ceil_divide(picks.count, KILN_PICKS_IN_A_GROUP);
  return picks;
}

size_t kiln_picks_bytes(const kiln_picks *picks) {
  return kiln_round_up(
      picks->count * sizeof(int64_t) + picks->group_count * sizeof(kiln_pick_group),
      KILN_ALIGNMENT);
}

/* One index, as a digit of the places. */
typedef struct digit {
  const void *indices;
  bool is_i64;
  int64_t extent;
  int64_t weight;
  int64_t least; /* Of the indices so far. */
  int64_t greatest;
} digit;

/* An index is checked only afterwards, so its arithmetic must be able to wrap. */
static inline uint64_t value_at(digit *index, int64_t offset) {
  int64_t given = index->is_i64 ? ((const int64_t *)index->indices)[offset]
                                : ((const int32_t *)index->indices)[offset];
  index->least = kiln_smaller(index->least, given);
  index->greatest = kiln_larger(index->greatest, given);
  return ((uint64_t)given + (given < 0 ? index->extent : 0)) * index->weight;
}

/* The second tensor of `walk` is the index. Its rows may be short, so they are counted off without
   divisions. */
static digit add_digit(digit index, const kiln_walk *walk, int64_t first, int64_t count,
                       uint64_t *places) {
  const int64_t *strides = walk->strides[1];
  int64_t coordinates[KILN_MAX_RANK] = {0};
  int64_t offset = 0;
  for (int axis = 0; axis < walk->rank && first > 0; axis++) {
    coordinates[axis] = first % walk->extents[axis];
    first /= walk->extents[axis];
    offset += coordinates[axis] * strides[axis];
  }
  while (count > 0) {
    int64_t length = kiln_smaller(walk->extents[0] - coordinates[0], count);
    int64_t stride = strides[0];
    if (stride == 0) {
      uint64_t repeated = value_at(&index, offset);
      for (int64_t i = 0; i < length; i++) {
        places[i] += repeated;
      }
    } else {
      for (int64_t i = 0; i < length; i++) {
        places[i] += value_at(&index, offset + i * stride);
      }
    }
    places += length;
    count -= length;
    for (int axis = 0; axis + 1 < walk->rank; axis++) {
      offset -= coordinates[axis] * strides[axis];
      coordinates[axis] = 0;
      if (coordinates[axis + 1] + 1 < walk->extents[axis + 1]) {
        coordinates[axis + 1]++;
        offset += strides[axis + 1];
        break;
      }
    }
  }
  return index;
}

static void add_index(const kiln_picks *picks, int number, int64_t first_group, int64_t end_group) {
  const kiln_call *call = picks->call;
  const kiln_attributes *attributes = call->operation.attributes;
  const kiln_tensor *data = &call->operands[0];
  int axis = (int)attributes->axis + number;
  /* The first tensor gives only the shape to broadcast to. */
  kiln_tensor tensors[] = {{.rank = index_rank_of(picks)},
                           call->operands[first_index_of(call) + number]};
  memcpy(tensors[0].extents, &picks->picked->extents[attributes->axis],
         tensors[0].rank * sizeof(int64_t));
  kiln_walk walk = kiln_walk_over(tensors, KILN_COUNT_OF(tensors));
  digit unread = {tensors[1].data,
                  tensors[1].dtype == KILN_I64,
                  data->extents[axis],
                  kiln_extent_product(data, axis + 1, (int)attributes->axis + count_indices(call)),
                  INT64_MAX,
                  INT64_MIN};
  int64_t least_allowed = attributes->from_start ? 0 : -unread.extent;
  for (int64_t i = first_group; i < end_group; i++) {
    kiln_pick_group *group = &picks->groups[i];
    int64_t first = i * KILN_PICKS_IN_A_GROUP;
    int64_t count = kiln_smaller(picks->count - first, KILN_PICKS_IN_A_GROUP);
    digit read = add_digit(unread, &walk, first, count, (uint64_t *)picks->places + first);
    if (read.least < least_allowed || read.greatest >= read.extent) {
      group->bad_axis = axis;
      group->bad_index = read.least < least_allowed ? read.least : read.greatest;
      continue;
    }
    group->least += read.weight * (read.least < 0 ? 0 : read.least);
    group->greatest += read.weight * (read.least < 0 ? read.extent - 1 : read.greatest);
  }
}

static void resolve_groups(void *context, int worker, int64_t begin, int64_t end) {
  const kiln_picks *picks = context;
  int64_t first = begin * KILN_PICKS_IN_A_GROUP;
  int64_t count = kiln_smaller(end * KILN_PICKS_IN_A_GROUP, picks->count) - first;
  memset(picks->places + first, 0, count * sizeof(int64_t));
  for (int64_t i = begin; i < end; i++) {
    picks->groups[i] = (kiln_pick_group){.bad_axis = -1};
  }
  for (int number = count_indices(picks->call) - 1; number >= 0; number--) {
    add_index(picks, number, begin, end);
  }
}

kiln_status *kiln_resolve_picks(kiln_picks *picks) {
  const kiln_call *call = picks->call;
  picks->places = call->scratch;
  picks->groups = (kiln_pick_group *)(picks->places + picks->count);
  kiln_share_work(call, picks->group_count, 2 * KILN_PICKS_IN_A_GROUP * count_indices(call),
                  resolve_groups, picks);
  for (int64_t i = 0; i < picks->group_count; i++) {
    const kiln_pick_group *group = &picks->groups[i];
    if (group->bad_axis < 0) continue;
    return kiln_error(KILN_INVALID_ARGUMENT,
                      "index %" PRId64 " is out of range for an axis of size %" PRId64,
                      group->bad_index, call->operands[0].extents[group->bad_axis]);
  }
  return NULL;
}
