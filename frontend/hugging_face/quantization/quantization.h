// Sizes a model's weights as its quantization_config says.
#pragma once

#include "frontend/model.h"

// Gives the weights their formats. `root` is the configuration in the file `path`. If that is a
// config.json, ModelOpt's hf_quant_config.json beside it counts too. False after an error.
bool quantization_apply(const ModelRequest *request, const Tree *root, const char *path,
                        Graph *graph);
