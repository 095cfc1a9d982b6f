// Pairs a model's weights with a checkpoint's tensors, by name.
#pragma once

#include "formats/tensor_file.h"

#include "ir/graph.h"
#include "support/map.h"

// Fills `matched` with a NamedTensor under each weight's name. False after one error that lists
// every weight that is missing or misshapen.
bool checkpoint_match(Arena *arena, const Graph *model, const TensorList *tensors, Span file,
                      Map *matched, Diags *diags);
