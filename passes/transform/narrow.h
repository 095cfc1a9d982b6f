// Dead code, element by element: where only a slice of a tensor is ever read, such as one token of
// a sequence, only that slice is computed.
#pragma once

#include "ir/graph.h"

// Of a graph of primitives: whether each position along that axis of the first output is computed
// from that position alone of each input. `input_axes` has the axis of each input, or -1 for one
// that all positions share.
bool graph_runs_along(Arena *arena, const Graph *graph, int axis, const int *input_axes);

// Of a graph of primitives. Gives the graph itself if nothing is to be saved, and null after an
// error.
const Graph *graph_narrow(Arena *arena, const Graph *graph, Diags *diags, const Limits *limits);
