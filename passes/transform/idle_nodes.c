// A walk forwards through the trips follows the states that start empty, and a walk backwards marks
// what the loop's results need.
#include "passes/transform/idle_nodes.h"

#include "ir/ops/loops.h"

// Null for a node outside the loop.
static bool *flag_of(const IdleNodes *idle, bool *flags, const Node *node, int64_t trip) {
  int index = node->id - idle->first;
  return index >= 0 && index < idle->count ? &flags[trip * idle->count + index] : NULL;
}

static bool is_empty(const IdleNodes *idle, const Value *value, int64_t trip) {
  const bool *empty = value ? flag_of(idle, idle->empty, value->node, trip) : NULL;
  return empty && *empty;
}

// Only gradients are ever empty, and their ops are linear in them.
static bool gives_empty(const IdleNodes *idle, const Node *node, int64_t trip) {
  int count = 0;
  for (int i = 0; i < node->input_count; i++) {
    count += is_empty(idle, node->inputs[i], trip);
  }
  Primitive primitive = node->op->primitive;
  bool multiplies = primitive >= PRIMITIVE_CONTRACT ||
                    (primitive == PRIMITIVE_MAP && node->op->scalar == SCALAR_MUL);
  return count > 0 && (multiplies || count == node->input_count);
}

static void mark_empty(const IdleNodes *idle, const Graph *graph, const Node *end, int64_t trip) {
  for (int i = 0; i < loop_state_count(end); i++) {
    Carried carried = loop_carried(end, i);
    const Node *state = carried.state->node;
    *flag_of(idle, idle->empty, state, trip) =
        trip == 0 ? ((const StateAttrs *)state->attrs)->starts_empty
                  : is_empty(idle, carried.next, trip - 1);
  }
  for (int id = idle->first; id < end->id; id++) {
    const Node *node = graph->nodes.items[id];
    *flag_of(idle, idle->empty, node, trip) |= gives_empty(idle, node, trip);
  }
}

static void need(const IdleNodes *idle, const Value *value, int64_t trip) {
  bool *needed = value ? flag_of(idle, idle->needed, value->node, trip) : NULL;
  if (needed) {
    *needed = true;
  }
}

static void mark_needed(const IdleNodes *idle, const Graph *graph, const Node *end, int64_t trip) {
  for (int i = 0; i < loop_state_count(end); i++) {
    Carried carried = loop_carried(end, i);
    if (*flag_of(idle, idle->needed, carried.state->node, trip + 1)) {
      need(idle, carried.next, trip);
    }
  }
  for (int id = end->id - 1; id >= idle->first; id--) {
    const Node *node = graph->nodes.items[id];
    for (int i = 0; !node_idles(idle, node, trip) && i < node->input_count; i++) {
      need(idle, node->inputs[i], trip);
    }
  }
}

IdleNodes idle_nodes_find(Arena *arena, const Graph *graph, const Node *end,
                          const NodeList *exits) {
  int64_t trips = loop_attrs(end)->trips;
  IdleNodes idle = {.first = end->loop->id, .count = end->id - end->loop->id};
  // The states outlast the trips by one.
  idle.empty = NEW_ARRAY(arena, bool, (trips + 1) * idle.count);
  idle.needed = NEW_ARRAY(arena, bool, (trips + 1) * idle.count);
  for (int64_t trip = 0; trip < trips; trip++) {
    mark_empty(&idle, graph, end, trip);
    for (int i = 0; i < exits->count; i++) {
      const Node *exit = exits->items[i];
      need(&idle, exit->inputs[1], exit->op->primitive == PRIMITIVE_LOOP_LAST ? trips : trip);
    }
  }
  for (int64_t trip = trips - 1; trip >= 0; trip--) {
    mark_needed(&idle, graph, end, trip);
  }
  return idle;
}

bool node_idles(const IdleNodes *idle, const Node *node, int64_t trip) {
  return *flag_of(idle, idle->empty, node, trip) || !*flag_of(idle, idle->needed, node, trip);
}
