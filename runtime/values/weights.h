// Supplies the values of a model's weights and inputs: from the user's files, from the model's own
// file, or at random.
#pragma once

#include "ir/graph.h"
#include "ir/tensor.h"

typedef struct Weights Weights;

// With a path, matches a checkpoint against the model, and lists all that is missing or misshapen
// in one error. Random values depend only on the seed and the weight's name. Null after an error.
Weights *weights_open(Arena *arena, const Graph *model, const char *path, uint64_t seed,
                      Diags *diags, const Limits *limits);

// Writes a weight or a literal, row-major at its run-time type.
bool weights_fill(Weights *weights, const Value *source, void *target, Diags *diags);

// Random floats lie in (-1, 1) and are never 0. Random integers are in range wherever `decomposed`,
// a graph of primitives, uses them as indices.
void input_fill_random(const Graph *decomposed, int input, uint64_t seed, void *target);
// Checks a tensor from `path` against the input's type, and converts it.
bool input_fill(const Value *input, Tensor tensor, const char *path, void *target, Diags *diags);
