// Chooses the algorithm and the tiles of matrix products and convolutions, and adds their steps.
#pragma once

#include "plan/fusion/formula.h"
#include "plan/plan.h"

// One f32 contraction with the element-wise work that follows it.
typedef struct {
  const Node *node;   // PRIMITIVE_CONTRACT or one of the three convolutions.
  Placed operands[2]; // With any strides. Fixed ones are packed ahead of time.

  // Operand 0 of the formula is the sum, and operand i is `extras[i - 1]`. The extras are f32, with
  // the result's dims. Along the result's vector axis their stride is 1 or 0.
  Formula epilogue;
  Placed extras[MAX_FORMULA_OPERANDS - 1];

  // Its vector axis has stride 1: the channels of an image or a feature map, else the last axis.
  // It may be a slice of a larger tensor.
  Placed result;
} Contraction;

// Adds the steps of a chain in which each result is operand 0 of the next contraction and has no
// other use, so that it may stay in cache and never be written. Most chains have one link.
void plan_contractions(Plan *plan, const Contraction *chain, int count);

// Whether handing both over as one chain may pay.
bool contractions_chain_well(const Cpu *cpu, const Node *first, const Node *second);
