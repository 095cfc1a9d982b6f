// Builds the terms of a formula or a loop nest from element-wise nodes.
#pragma once

#include "ir/graph.h"
#include "plan/fusion/formula.h"

typedef struct {
  Term *terms;
  int *count;
} Terms;

// Each gives the term's position. An equal term that is already there is reused.
int terms_add(Terms list, Term term);
int terms_convert(Terms list, int term, DType dtype);
// A PRIMITIVE_MAP node, given the term of each operand.
int terms_add_map(Terms list, const Node *node, const int *operands);

// The most that `terms_add_map` adds.
int terms_of_map(const Node *node);
// Whether all elements are one known number, which then needs no load.
bool value_as_term(const Value *value, Term *term);
