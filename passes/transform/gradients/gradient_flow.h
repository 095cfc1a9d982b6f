// Where gradients are needed: between the tensors that learn and the results that are
// differentiated.
#pragma once

#include "passes/transform/gradients/backward.h"

// By value id: whether a value is one of `sources`, or varies smoothly with one.
bool *values_needing_gradients(Arena *arena, const Graph *graph, ValueList sources);

// The flow through each of the model's nodes, from its first `output_count` outputs back to the
// weights and inputs that the request names. Those that it reaches go to `learners`. Null after an
// error.
GradientFlow *gradient_flow(Arena *arena, const Graph *model, const BackwardRequest *request,
                            int output_count, ValueList *learners, Diags *diags);
