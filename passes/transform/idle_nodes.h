// Which nodes of a loop have nothing to do in which trip. The loop of a gradient has some: no
// gradient comes back from beyond the last step, and none may be wanted before the first. Leaving
// them out gives exactly the nodes that differentiating the unrolled loop would.
#pragma once

#include "ir/graph.h"

typedef struct {
  int first, count;     // The ids of the loop's nodes.
  bool *empty, *needed; // By trip, and then by node.
} IdleNodes;

// `exits` are the nodes that read the loop's end.
IdleNodes idle_nodes_find(Arena *arena, const Graph *graph, const Node *end, const NodeList *exits);
// Whether its result is an empty sum, or nothing reads it.
bool node_idles(const IdleNodes *idle, const Node *node, int64_t trip);
