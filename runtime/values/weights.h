// Supplies the values of a model's weights and inputs: from the user's files, from the model's own
// file, or at random.
#pragma once

#include "formats/tensor_file.h"
#include "ir/graph.h"

typedef struct Weights Weights;

// With a path, matches a checkpoint against the model, and lists all that is missing or misshapen
// in one error. Random values depend only on the seed and the weight's name. Null after an error.
Weights *weights_open(Arena *arena, const Graph *model, const char *path, uint64_t seed,
                      Diags *diags, const Limits *limits);
// The same for tensors in memory, which may be null. Their values are read at each fill.
Weights *weights_of_tensors(Arena *arena, const Graph *model, const TensorList *tensors,
                            Span origin, uint64_t seed, Diags *diags);

// The names of those that get random values.
StringList weights_left_random(const Weights *weights, const Graph *model);

// These write row-major elements of type `held`, which is how a plan holds the value.
// A weight or a literal.
bool weights_fill(Weights *weights, const Value *source, DType held, void *destination,
                  Diags *diags);
// Random floats lie in (-1, 1) and are never 0. Random integers are in range wherever `decomposed`,
// a graph of primitives, uses them as indices.
void input_fill_random(const Graph *decomposed, int input, uint64_t seed, DType held,
                       void *destination);
// Checks a tensor from `path` against the input's type, and converts it.
bool input_fill(const Value *input, Tensor tensor, const char *path, DType held, void *destination,
                Diags *diags);
