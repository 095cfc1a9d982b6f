// The figure that another counting tool gives for a model, faults included. docs/conventions.md has
// the rules, and each convention is a table of them in a file of its own.
#pragma once

#include "passes/transform/gradients/backward.h"

// What a convention says of one row.
typedef struct {
  Size count;
  const char *note; // Why the tool is wrong here, or null.
  bool uncounted;   // The tool has no rule for the op, or for a part of it.
} Tally;

typedef struct {
  const char *name;
  const char *tool;        // "fvcore.nn.FlopCountAnalysis"
  const char *unit;        // "a multiply-accumulate is 1"
  int per_mac;             // What one multiply-accumulate counts.
  bool shows_feature_maps; // Its table also has each row's feature maps and neurons.
  const struct Rulebook *rulebook;
} Convention;

// Ends with null.
extern const Convention *const conventions[];

// Null if there is none.
const Convention *convention_find(const char *name);

// Each of these gives a tally for every node of the model, by its id, in `calc->arena`.

const Tally *convention_forward(const Convention *convention, Calc *calc, const Graph *model);
// Only an op that a gradient reaches has a tally, and it may have one without any backward node.
const Tally *convention_backward(const Convention *convention, Calc *calc, const Graph *model,
                                 const Backward *backward);
// The optimiser's step, under the origins of its nodes.
const Tally *convention_update(const Convention *convention, Calc *calc, const Graph *model,
                               const Backward *backward);
