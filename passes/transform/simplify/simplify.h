// Rewrites a graph of primitives into one that gives the same results, up to rounding, for less
// work. It knows no composite op: a batch norm disappears because its scale and shift are fixed.
#pragma once

#include "ir/graph.h"

// Null after an error. Dead nodes may remain.
Graph *graph_simplify(Arena *arena, const Graph *graph, bool weights_are_fixed, Diags *diags,
                      const Limits *limits);

// Whether each value, by its id, is the same in every run.
bool *graph_fixed_values(Arena *arena, const Graph *graph, bool weights_are_fixed);

// Whether all elements are one number that is known now, and which. `number` may be null.
bool value_is_uniform(const Value *value, double *number);
bool value_is_padded_view(const Value *value);
bool node_is_contraction(const Node *node);
