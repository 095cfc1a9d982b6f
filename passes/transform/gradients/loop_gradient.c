// The gradient of a loop is a loop in the other direction. A stack's gradient is sliced and a
// slice's is stacked, a state's is a state, and that of a value from outside is a total over the
// trips. The rules see the values of the first loop through stacks, of which only those that they
// read stay alive.
#include "passes/transform/gradients/propagation.h"

#include "ir/ops/loops.h"
#include "ir/ops/movement.h"

// A term in each trip for the gradient of a value from outside the loop.
typedef struct {
  const Value *of;
  Value *term;
} Outgoing;

typedef struct {
  const Propagation *p;
  Builder *b;
  const Node *begin, *end; // Of the first loop.
  const NodeList *exits;
  Value *loop;      // The one that is being built.
  int first_value;  // Of the first loop.
  Value **recalled; // By the id of its values, from that one on.
  // For each state that needs a gradient: that state, and its gradient's.
  LIST(Carried) forward, backward;
  LIST(Outgoing) outgoing;
} Reversal;

static Node *node_at(const Reversal *r, int id) {
  return r->b->graph->nodes.items[id];
}

static bool is_inside(const Reversal *r, const Value *value) {
  return value->node->id > r->begin->id && value->node->id < r->end->id;
}

static Value *gradient_of(const Reversal *r, const Value *value) {
  return r->p->gradients[value->id];
}

static Value *zeros_like(const Reversal *r, const Value *value) {
  return ir_full(r->b, value->type.dtype, value->type.shape, 0);
}

static void give(Reversal *r, const Value *value, Value *term) {
  if (is_inside(r, value)) {
    gradient_accumulate(r->p, value, term);
  } else {
    list_push(r->b->arena, &r->outgoing, (Outgoing){value, term});
  }
}

static void stack_values(Reversal *r) {
  for (int id = r->begin->id + 1; id < r->end->id; id++) {
    const Node *node = node_at(r, id);
    for (int i = 0; !node->constant && i < node->results.count; i++) {
      Value *value = node->results.items[i];
      r->recalled[value->id - r->first_value] = ir_loop_stack(r->b, node_result(r->end), value, 0);
    }
  }
}

static void slice_values(Reversal *r) {
  for (int i = 0; i < node_result(r->end)->id - r->first_value; i++) {
    r->recalled[i] = r->recalled[i] ? ir_loop_slice(r->b, r->loop, r->recalled[i], 0) : NULL;
  }
}

static Value **all_recalled(const Reversal *r, Value *const *values, int count) {
  Value **seen = COPY_ARRAY(r->b->arena, Value *, values, count);
  for (int i = 0; i < count; i++) {
    if (seen[i] && is_inside(r, seen[i]) && !seen[i]->node->constant) {
      seen[i] = r->recalled[seen[i]->id - r->first_value];
    }
  }
  return seen;
}

// The gradient that a state has after the last trip, or null.
static Value *final_gradient(const Reversal *r, const Value *state) {
  for (int i = 0; i < r->exits->count; i++) {
    const Node *exit = r->exits->items[i];
    if (exit->op->primitive == PRIMITIVE_LOOP_LAST && exit->inputs[1] == state) {
      return gradient_of(r, node_result(exit));
    }
  }
  return NULL;
}

static void take_in_exit(Reversal *r, const Node *exit) {
  Value *gradient = gradient_of(r, node_result(exit));
  if (gradient && exit->op->primitive == PRIMITIVE_LOOP_STACK) {
    give(r, exit->inputs[1], ir_loop_slice(r->b, r->loop, gradient, loop_axis(exit)));
  } else if (gradient && exit->op->primitive == PRIMITIVE_LOOP_TOTAL) {
    give(r, exit->inputs[1], gradient);
  }
}

static void begin_reversal(Reversal *r) {
  Builder *b = r->b;
  ValueList firsts = {0};
  for (int i = 0; i < loop_state_count(r->end); i++) {
    Carried carried = loop_carried(r->end, i);
    if (r->p->needs[carried.state->id]) {
      Value *final = final_gradient(r, carried.state);
      list_push(b->arena, &r->forward, carried);
      list_push(b->arena, &firsts, final ? final : zeros_like(r, carried.state));
    }
  }
  stack_values(r);
  const LoopAttrs *attrs = loop_attrs(r->end);
  r->loop = ir_loop(b, (LoopAttrs){attrs->trips, !attrs->reverse});
  slice_values(r);
  for (int i = 0; i < r->exits->count; i++) {
    take_in_exit(r, r->exits->items[i]);
  }
  for (int i = 0; i < firsts.count; i++) {
    Carried carried = r->forward.items[i];
    Value *state = final_gradient(r, carried.state)
                       ? ir_loop_state(b, r->loop, firsts.items[i])
                       : ir_loop_empty_state(b, r->loop, firsts.items[i]);
    list_push(b->arena, &r->backward, (Carried){.state = state});
    if (r->p->needs[carried.next->id]) {
      give(r, carried.next, state);
    }
  }
}

static void reverse_node(Reversal *r, const Node *node) {
  Node seen = *node;
  seen.inputs = all_recalled(r, node->inputs, node->input_count);
  seen.results.items = all_recalled(r, node->results.items, node->results.count);
  Value **terms = apply_gradient_rule(r->p, node, &seen);
  for (int i = 0; terms && i < node->input_count; i++) {
    if (terms[i]) {
      give(r, node->inputs[i], terms[i]);
    }
  }
}

static void end_reversal(Reversal *r) {
  Builder *b = r->b;
  work_for_gradient(b, r->end);
  for (int i = 0; i < r->backward.count; i++) {
    const Value *state = r->forward.items[i].state;
    r->backward.items[i].next =
        gradient_of(r, state) ? gradient_of(r, state) : zeros_like(r, state);
  }
  Value *end = ir_loop_end(b, r->loop, r->backward.items, r->backward.count);
  for (int i = 0; i < r->outgoing.count; i++) {
    Outgoing outgoing = r->outgoing.items[i];
    gradient_accumulate(r->p, outgoing.of, ir_loop_total(b, end, outgoing.term));
  }
  for (int i = 0; i < r->backward.count; i++) {
    const Value *first = r->forward.items[i].state->node->inputs[1];
    if (r->p->needs[first->id]) {
      gradient_accumulate(r->p, first, ir_loop_last(b, end, r->backward.items[i].state));
    }
  }
  for (int id = r->begin->id + 1; id < r->end->id; id++) {
    const Node *node = node_at(r, id);
    Value *gradient = gradient_of(r, node_result(node));
    if (gradient && node->op->primitive == PRIMITIVE_LOOP_SLICE) {
      gradient_accumulate(r->p, node->inputs[1], ir_loop_stack(b, end, gradient, loop_axis(node)));
    }
  }
}

void propagate_through_loop(const Propagation *p, const Node *end, const NodeList *exits) {
  Reversal r = {.p = p,
                .b = p->builder,
                .begin = end->loop,
                .end = end,
                .exits = exits,
                .first_value = node_result(end->loop)->id};
  bool reached = false;
  for (int i = 0; i < exits->count; i++) {
    reached |= gradient_of(&r, node_result(exits->items[i])) != NULL;
  }
  if (!reached) {
    return;
  }
  r.recalled = NEW_ARRAY(r.b->arena, Value *, node_result(end)->id - r.first_value);
  work_for_gradient(r.b, end);
  begin_reversal(&r);
  for (int id = end->id - 1; id > r.begin->id && !r.b->failed; id--) {
    if (!primitive_is_of_loop(node_at(&r, id)->op->primitive)) {
      reverse_node(&r, node_at(&r, id));
    }
  }
  if (!r.b->failed) {
    end_reversal(&r);
  }
}
