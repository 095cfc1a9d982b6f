// Seeded random models of all ops, as `.net` text.
#pragma once

#include "ir/type.h"
#include "support/list.h"

// One line of a model: an input, or an expression of earlier variables.
typedef struct {
  const char *expression; // Null for an input.
  Shape shape;
  LIST(int) operands;
} Variable;

typedef struct {
  Arena *arena;
  LIST(Variable) variables;
} RandomModel;

// In a wide model, channels and features are many enough for the tiled kernels.
RandomModel random_model(Arena *arena, uint64_t seed, bool wide);

// The lines from `begin` up to `end` as a model of their own. What they use of the others is input.
const char *random_model_text(const RandomModel *model, int begin, int end);
