// Gives the values of a loop their places. A value that is stacked has a slot for each position, so
// the stack is only a view of those. A state and its next value lie in neighbouring slots of one
// buffer: a ring of two, unless either is stacked. Kernels write straight into the slots wherever
// the layout suits them, and else the loop ends with a copy.
#include "plan/cpu/planner.h"

#include "ir/ops/loops.h"
#include "plan/loops.h"

static void keep_place(const Planner *planner, const Placed **table, const Value *value,
                       Placed place) {
  table[value->id] = COPY_ARRAY(planner->arena, Placed, &place, 1);
}

// Gives slot 0, row-major.
static Placed new_slots(Plan *plan, Type type, int64_t count, bool wraps) {
  Placed slot = layout_dense(type, order_row_major(type.shape.rank));
  int64_t elements = placed_elements(&slot);
  slot.buffer = plan_buffer(plan, count * elements * (int64_t)dtype_bytes(type.dtype));
  return plan_window(plan, slot, elements, wraps);
}

// A state comes first in the direction of its loop.
static Placed other_slot(Placed slot, const LoopAttrs *loop) {
  slot.offset += loop->reverse ? -placed_elements(&slot) : placed_elements(&slot);
  return slot;
}

static bool may_be_reserved(const Planner *planner, const Value *value) {
  return value->node->loop && !primitive_is_of_loop(value->node->op->primitive) &&
         !planner->reserved[value->id];
}

static void reserve_state(Planner *planner, const LoopAttrs *loop, Carried carried,
                          const bool *stacked) {
  bool is_kept = stacked[carried.state->id] || stacked[planner->fusion.base[carried.next->id]->id];
  Placed state =
      new_slots(planner->plan, carried.state->type, is_kept ? loop->trips + 1 : 2, !is_kept);
  state.offset = loop->reverse ? placed_elements(&state) : 0;
  keep_place(planner, planner->places, carried.state, state);
  if (may_be_reserved(planner, carried.next)) {
    keep_place(planner, planner->reserved, carried.next, other_slot(state, loop));
  }
}

static void reserve_slots_of(Planner *planner, const Node *end, bool *stacked) {
  const Fusion *fusion = &planner->fusion;
  const NodeList *exits = &fusion->users[node_result(end)->id];
  for (int i = 0; i < exits->count; i++) {
    const Node *exit = exits->items[i];
    stacked[fusion->base[exit->inputs[1]->id]->id] |= exit->op->primitive == PRIMITIVE_LOOP_STACK;
  }
  for (int i = 0; i < loop_state_count(end); i++) {
    reserve_state(planner, loop_attrs(end), loop_carried(end, i), stacked);
  }
  for (int i = 0; i < exits->count; i++) {
    const Value *value = fusion->base[exits->items[i]->inputs[1]->id];
    if (stacked[value->id] && may_be_reserved(planner, value)) {
      keep_place(planner, planner->reserved, value,
                 new_slots(planner->plan, value->type, loop_attrs(end)->trips, false));
    }
  }
}

void reserve_slots(Planner *planner) {
  const Fusion *fusion = &planner->fusion;
  bool *stacked = NEW_ARRAY(planner->arena, bool, fusion->graph->value_count);
  for (int i = 0; i < fusion->order.count; i++) {
    const Node *node = fusion->order.items[i]->nodes.items[0];
    if (node->op->primitive == PRIMITIVE_LOOP_END) {
      reserve_slots_of(planner, node, stacked);
    }
  }
}

static void lower_slice(Planner *planner, const Node *node) {
  Placed slice = place_of(planner, node->inputs[1]);
  int64_t stride = slice.strides[loop_axis(node)];
  slice.rank--;
  for (int axis = loop_axis(node); axis < slice.rank; axis++) {
    slice.dims[axis] = slice.dims[axis + 1];
    slice.strides[axis] = slice.strides[axis + 1];
  }
  keep_place(planner, planner->places, node_result(node),
             stride == 0 ? slice : plan_window(planner->plan, slice, stride, false));
}

static void lower_state(Planner *planner, const Node *node) {
  Placed first =
      placed_at(place_of(planner, node_result(node)), loop_position(loop_attrs(node), 0));
  plan_copy(planner->plan, place_of(planner, node->inputs[1]), first);
}

static Placed place_stack(Planner *planner, const Node *node) {
  const Value *part = node->inputs[1];
  Placed slot = place_of(planner, part);
  if (part->node->loop && (slot.buffer->kind != BUFFER_WINDOW || slot.buffer->wraps)) {
    Placed computed = slot;
    slot = new_slots(planner->plan, part->type, loop_attrs(node)->trips, false);
    plan_copy(planner->plan, computed, slot);
  }
  Placed stack = placed_at(slot, 0);
  for (int axis = stack.rank++; axis > loop_axis(node); axis--) {
    stack.dims[axis] = stack.dims[axis - 1];
    stack.strides[axis] = stack.strides[axis - 1];
  }
  stack.dims[loop_axis(node)] = loop_attrs(node)->trips;
  stack.strides[loop_axis(node)] = slot.buffer->stride_bytes / (int64_t)dtype_bytes(slot.dtype);
  return stack;
}

static Placed place_last(Planner *planner, const Node *node) {
  const LoopAttrs *loop = loop_attrs(node);
  return placed_at(other_slot(place_of(planner, node->inputs[1]), loop),
                   loop_position(loop, loop->trips - 1));
}

// The window stands still. It only sets the adding apart from the clearing, which is done once.
static Placed place_total(Planner *planner, const Node *node) {
  Placed term = place_of(planner, node->inputs[1]);
  Placed total = place_result(planner, node_result(node), order_of(&term));
  plan_fill(planner->plan, total, 0);
  plan_accumulate(planner->plan, term, plan_window(planner->plan, total, 0, false));
  return total;
}

static void lower_end(Planner *planner, const Node *end) {
  for (int i = 0; i < loop_state_count(end); i++) {
    Carried carried = loop_carried(end, i);
    Placed next = place_of(planner, carried.next);
    Placed slot = other_slot(place_of(planner, carried.state), loop_attrs(end));
    if (!layout_equal(&next, &slot)) {
      plan_copy(planner->plan, next, slot);
    }
  }
  const NodeList *exits = &planner->fusion.users[node_result(end)->id];
  for (int i = 0; i < exits->count; i++) {
    const Node *exit = exits->items[i];
    Primitive primitive = exit->op->primitive;
    plan_begin_group(planner->plan, exit)->phase = end->phase;
    keep_place(planner, planner->places, node_result(exit),
               primitive == PRIMITIVE_LOOP_STACK  ? place_stack(planner, exit)
               : primitive == PRIMITIVE_LOOP_LAST ? place_last(planner, exit)
                                                  : place_total(planner, exit));
  }
  plan_end_loop(planner->plan);
}

void lower_part_of_loop(Planner *planner, const Node *node) {
  switch (node->op->primitive) {
  case PRIMITIVE_LOOP:
    plan_begin_loop(planner->plan, node->attrs);
    break;
  case PRIMITIVE_LOOP_SLICE:
    lower_slice(planner, node);
    break;
  case PRIMITIVE_LOOP_STATE:
    lower_state(planner, node);
    break;
  case PRIMITIVE_LOOP_END:
    lower_end(planner, node);
    break;
  default: // The exits are lowered with the end.
    break;
  }
}
