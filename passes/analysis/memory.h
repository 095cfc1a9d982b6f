// The memory that a model needs as it is written: no op is fused and none works in place.
#pragma once

#include "passes/transform/gradients/backward.h"

typedef struct {
  Size *live; // By the id of a node: the bytes of the activations that are alive while it runs.
  Size peak;
  // At the current settings:
  const Node *peak_node; // Null in a graph without ops.
  ValueList peak_tensors;
} MemoryProfile;

MemoryProfile memory_profile(Calc *calc, const Graph *graph);

typedef struct {
  Size gradients, optimizer, saved_activations;
} TrainingMemory;

// `step` is `backward->graph`, perhaps at another precision.
TrainingMemory memory_of_training(Calc *calc, const Backward *backward, const Graph *step);
