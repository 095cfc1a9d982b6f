// Writes a graph as `.net` source.
#pragma once

#include "ir/graph.h"

// The text has been read back, and gave the same rows, weights, inputs and outputs. Null after an
// error.
const char *net_export(Arena *arena, const Graph *graph, Diags *diags, const Limits *limits);
