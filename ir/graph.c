#include "ir/graph.h"

Graph *graph_new(Arena *arena, const char *name) {
  Graph *graph = NEW(arena, Graph);
  graph->arena = arena;
  graph->name = name;
  return graph;
}

bool *graph_live_nodes(Arena *arena, const Graph *graph) {
  bool *live = NEW_ARRAY(arena, bool, graph->nodes.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    live[graph->outputs.items[i].value->node->id] = true;
  }
  for (int i = 0; i < graph->assignments.count; i++) {
    live[graph->assignments.items[i].weight->node->id] = true;
    live[graph->assignments.items[i].value->node->id] = true;
  }
  for (int n = graph->nodes.count - 1; n >= 0; n--) {
    const Node *node = graph->nodes.items[n];
    for (int i = 0; live[n] && i < node->input_count; i++) {
      if (node->inputs[i]) {
        live[node->inputs[i]->node->id] = true;
      }
    }
  }
  return live;
}

const char *phase_name(Phase phase) {
  static const char *const names[PHASE_COUNT] = {[PHASE_FORWARD] = "forward",
                                                 [PHASE_LOSS] = "loss",
                                                 [PHASE_LOSS_BACKWARD] = "loss_backward",
                                                 [PHASE_BACKWARD] = "backward",
                                                 [PHASE_UPDATE] = "update"};
  return names[phase];
}
