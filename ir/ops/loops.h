// Builds loops, whose primitives ir/primitive.h defines. Only decompositions and gradients do so.
// Weights must be made before the loop, since each node inside is copied when it is unrolled.
//
//   Value *loop = ir_loop(b, (LoopAttrs){.trips = steps});
//   Value *sum = ir_loop_state(b, loop, zero);
//   Value *next = ir_add(b, sum, ir_loop_slice(b, loop, x, 0));
//   Value *end = ir_loop_end(b, loop, &(Carried){sum, next}, 1);
//   Value *running_sums = ir_loop_stack(b, end, next, 0);
#pragma once

#include "ir/builder.h"

typedef struct {
  Value *state, *next;
} Carried;

Value *ir_loop(Builder *b, LoopAttrs attrs);
Value *ir_loop_slice(Builder *b, Value *loop, Value *x, int dim);
Value *ir_loop_state(Builder *b, Value *loop, Value *first);
// A state that starts as a sum of no terms. `zeros` stand for that in a loop that is not unrolled.
Value *ir_loop_empty_state(Builder *b, Value *loop, Value *zeros);
Value *ir_loop_end(Builder *b, Value *loop, const Carried *carried, int count);

Value *ir_loop_stack(Builder *b, Value *end, Value *x, int dim);
Value *ir_loop_last(Builder *b, Value *end, Value *state);
Value *ir_loop_total(Builder *b, Value *end, Value *x);

// Of a PRIMITIVE_LOOP_END node.
static inline int loop_state_count(const Node *end) {
  return end->input_count / 2;
}

static inline Carried loop_carried(const Node *end, int index) {
  return (Carried){end->inputs[1 + 2 * index], end->inputs[2 + 2 * index]};
}

// Of a slice or a stack.
static inline int loop_axis(const Node *node) {
  return (int)((const ConcatAttrs *)node->attrs)->dim;
}

// Of the loop that a loop's primitive belongs to.
static inline const LoopAttrs *loop_attrs(const Node *node) {
  return (node->loop ? node : node->inputs[0]->node)->loop->attrs;
}
