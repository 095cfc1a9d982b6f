// Hands gradients back through the nodes of a graph, from the last to the first.
#pragma once

#include "ir/builder.h"

typedef struct {
  Builder *builder; // Adds to the graph that is differentiated.
  // By the id of a value of the nodes that it had before.
  const bool *needs;
  Value **gradients;
} Propagation;

// Adds a term to a value's gradient.
void gradient_accumulate(const Propagation *p, const Value *value, Value *gradient);
// Through the first `count` nodes. When a node's turn comes, all its users have had theirs, so the
// gradients of its results are complete.
void gradients_propagate(const Propagation *p, int count);

// The parts of `gradients_propagate`.

// Makes new nodes work for the gradient of this one.
void work_for_gradient(Builder *b, const Node *node);
// Gives the term for each operand's gradient, or null if no gradient reaches the node. The rule
// sees the operands and results of `seen`.
Value **apply_gradient_rule(const Propagation *p, const Node *node, const Node *seen);
// For all the nodes from a loop to its end. `exits` are those that read the end.
void propagate_through_loop(const Propagation *p, const Node *end, const NodeList *exits);
