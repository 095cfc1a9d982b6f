// What the gradient rules of all ops share.
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"

void gradient_give(Gradients *g, const Node *node, int index, Value *gradient) {
  if (g->wanted[index]) {
    Type type = node->inputs[index]->type;
    g->of_inputs[index] =
        ir_cast(g->builder, ir_sum_to_shape(g->builder, gradient, type.shape), type.dtype);
  }
}

void gradient_none(Gradients *g, const Node *node) {
  (void)g;
  (void)node;
}
