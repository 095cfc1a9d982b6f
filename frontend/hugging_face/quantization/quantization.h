// Sizes a model's weights as its quantization_config says.
#pragma once

#include "frontend/model.h"

// What a quantised model keeps its other floats in, if it does not say.
#define QUANTISED_MODELS_FLOATS DTYPE_BF16

bool has_quantised_weights(const Graph *graph);

// Adds the keys of the configuration that `quantization_apply` will read.
void quantization_add_keys(Arena *arena, const Tree *root, StringList *keys);

// Gives the weights their formats. `root` is the configuration in the file `source`. If that is a
// config.json, ModelOpt's hf_quant_config.json beside it counts too. False after an error.
bool quantization_apply(const ModelRequest *request, const Tree *root, const Source *source,
                        Graph *graph);
