// The fast plan: decompose, narrow, simplify, fuse into clusters, and lower each. See
// docs/planner.md.
#include "plan/cpu/planner.h"

#include "passes/transform/narrow.h"
#include "passes/transform/rewrite.h"
#include "passes/transform/simplify/simplify.h"

// For the rare primitives that have no tuned kernel.
static void lower_plainly(Planner *planner, const Node *node) {
  Placed *operands = NEW_ARRAY(planner->arena, Placed, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    operands[i] = place_of(planner, node->inputs[i]);
    if (!placed_is_row_major(&operands[i])) {
      operands[i] = reordered_copy(planner, &operands[i], node_input_shape(node, i),
                                   order_row_major(operands[i].rank));
    }
  }
  Placed *result = NEW(planner->arena, Placed);
  *result = plan_tensor(planner->plan, node_result(node)->type);
  planner->places[node_result(node)->id] = result;
  plan_plain_step(planner->plan, node, operands, *result);
}

static void lower_cluster(Planner *planner, const Cluster *cluster) {
  const Node *first = cluster->nodes.items[0];
  Group *group = plan_begin_group(planner->plan, first);
  for (int i = 1; i < cluster->nodes.count; i++) {
    list_push(planner->plan->arena, &group->nodes, cluster->nodes.items[i]);
  }
  if (cluster->kind == CLUSTER_NEST) {
    lower_nest(planner, cluster);
  } else if (cluster->kind == CLUSTER_CONTRACTIONS) {
    lower_contractions(planner, cluster);
  } else if (cluster->kind == CLUSTER_ATTENTION) {
    lower_attention(planner, cluster);
  } else if (first->op->primitive == PRIMITIVE_CONCAT) {
    lower_concat(planner, first);
  } else {
    lower_plainly(planner, first);
  }
}

Plan *plan_tuned(Arena *arena, const Graph *graph, const Target *target, Diags *diags,
                 const Limits *limits) {
  bool weights_are_fixed = !graph->training;
  graph = graph_decompose(arena, graph, NULL, NULL, diags, limits);
  if (!graph || !plan_can_address(graph, diags)) {
    return NULL;
  }
  graph = graph_narrow(arena, graph, diags, limits);
  graph = graph ? graph_simplify(arena, graph, weights_are_fixed, diags, limits) : NULL;
  if (!graph) {
    return NULL;
  }
  Arena *work = arena_child(arena);
  Planner planner = {
      .plan = plan_new(arena, graph, target, weights_are_fixed),
      .arena = work,
      .clusters =
          find_clusters(work, graph, graph_fixed_values(work, graph, weights_are_fixed), target),
      .places = NEW_ARRAY(work, const Placed *, graph->value_count),
      .reserved = NEW_ARRAY(work, const Placed *, graph->value_count),
      .carrier = NEW_ARRAY(work, const Node *, graph->value_count),
      .terms = NEW_ARRAY(work, int, graph->value_count),
  };
  reserve_places(&planner);
  for (int i = 0; i < planner.clusters.order.count; i++) {
    lower_cluster(&planner, planner.clusters.order.items[i]);
  }
  deliver_results(&planner);
  plan_finish(planner.plan, true);
  arena_free(work);
  return planner.plan;
}
