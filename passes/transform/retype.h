// Passes that change the types of a graph's tensors and nothing else. Nodes and values keep their
// ids. Each gives the graph itself if no type changes, and null after an error.
#pragma once

#include "ir/graph.h"

// For a target that lacks the narrow types: every tensor takes `dtype_widened` of its own.
const Graph *graph_widen(Arena *arena, const Graph *graph, Diags *diags, const Limits *limits);
