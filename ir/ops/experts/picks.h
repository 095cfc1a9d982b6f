// Ops in which each slot picks one of several weights by index, as the tokens of a mixture of
// experts do.
#pragma once

#include "ir/builder.h"

// (the candidates, then a vector of indices) gives [slots, a candidate's axes…].
extern const OpDef op_pick;
extern const OpDef op_picked_product, op_picked_outer;

// Each row of x, [slots, in], times the transposed matrix that a `pick` node chooses for it. Its
// gradients are counted without a copy of the weights for each slot.
Value *ir_picked_linear(Builder *b, Value *x, const Node *pick);
