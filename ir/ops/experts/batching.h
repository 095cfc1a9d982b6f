// Applies a graph to many sets of inputs at once.
#pragma once

#include "ir/builder.h"

// Each of `inputs` is `count` values of the graph's input, stacked along a new first axis. Gives
// the graph's first output, stacked likewise, with `count` times the graph's arithmetic.
Value *ir_apply_batched(Builder *b, const Graph *graph, Value *const *inputs, Size count);
