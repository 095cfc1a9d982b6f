// Contractions claim their epilogues first. The other nodes are then visited in order, and each
// joins, and so merges, the nests of those operands whose axes fit its own. Any other cluster that
// it reads is closed. An open cluster has no readers and may run as late as it likes, so ordering
// the clusters by their last nodes is always valid.
#include "plan/fusion/fusion.h"

#include "ir/op.h"
#include "passes/transform/simplify/simplify.h"
#include "plan/fusion/terms.h"

#include <string.h>

Shape node_domain(const Node *node) {
  switch (node->op->primitive) {
  case PRIMITIVE_REDUCE:
  case PRIMITIVE_UNVIEW:
    return node_input_shape(node, 0);
  case PRIMITIVE_SCATTER:
    return node_input_shape(node, 1);
  default:
    return node_shape(node);
  }
}

AxisSet view_bounded_axes(const ViewAttrs *view, Shape x, Shape y) {
  AxisSet bounded = 0;
  for (int from = 0; view->padded && from < x.rank; from++) {
    Wide least = shape_extent(view->start, from);
    Wide most = least;
    for (int axis = 0; axis < y.rank; axis++) {
      Wide reach = (Wide)view->step.items[from * y.rank + axis] * (shape_extent(y, axis) - 1);
      *(reach < 0 ? &least : &most) += reach;
    }
    bounded |= (AxisSet)(least < 0 || most >= shape_extent(x, from)) << from;
  }
  return bounded;
}

bool node_has_empty_tensor(const Node *node) {
  bool empty = shape_element_count(node_shape(node)) == 0;
  for (int i = 0; i < node->input_count; i++) {
    empty = empty || shape_element_count(node_input_shape(node, i)) == 0;
  }
  return empty;
}

static bool has_few_bounds(const ViewAttrs *view, Shape x, Shape y) {
  return __builtin_popcount(view_bounded_axes(view, x, y)) <= MAX_BOUNDS;
}

bool node_is_layout(const Node *node) {
  if (node->op->primitive == PRIMITIVE_VIEW) {
    return !node_has_empty_tensor(node) &&
           has_few_bounds(node->attrs, node_input_shape(node, 0), node_shape(node));
  }
  return node->op->primitive == PRIMITIVE_RESHAPE;
}

static bool belongs_in_nest(const Node *node) {
  switch (node_has_empty_tensor(node) ? PRIMITIVE_NONE : node->op->primitive) {
  case PRIMITIVE_MAP:
  case PRIMITIVE_GATHER:
  case PRIMITIVE_SCATTER:
    return true;
  case PRIMITIVE_REDUCE:
    return ((const ReduceAttrs *)node->attrs)->combine < COMBINE_ARGMAX;
  case PRIMITIVE_UNVIEW:
    return has_few_bounds(node->attrs, node_shape(node), node_input_shape(node, 0));
  default:
    return false;
  }
}

int shape_squeezed(Shape shape, int64_t *extents) {
  int rank = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape_extent(shape, axis) != 1) {
      extents[rank++] = shape_extent(shape, axis);
    }
  }
  return rank;
}

// Numbers the axes as `shape_squeezed` leaves them.
static AxisSet squeeze_axes(Shape shape, AxisSet axes) {
  AxisSet squeezed = 0;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    if (shape_extent(shape, axis) != 1) {
      squeezed = squeezed << 1 | axis_in(axes, axis);
    }
  }
  return squeezed;
}

static bool has_extents(Shape shape, int rank, const int64_t *extents) {
  int64_t own[MAX_RANK];
  return shape_squeezed(shape, own) == rank &&
         memcmp(own, extents, (size_t)rank * sizeof *own) == 0;
}

// The axes of y along which an unview may reach one element more than once.
static AxisSet overlapping_axes(const ViewAttrs *view, Shape x, Shape y) {
  AxisSet apart = 0;
  for (int from = 0; from < x.rank; from++) {
    AxisSet moving = 0;
    for (int axis = 0; axis < y.rank; axis++) {
      moving |= (AxisSet)(view->step.items[from * y.rank + axis] && shape_extent(y, axis) > 1)
                << axis;
    }
    apart |= __builtin_popcount(moving) == 1 ? moving : 0;
  }
  return view->overlaps ? ~apart : 0;
}

// The axes of its domain that one task must walk alone.
static AxisSet serial_axes(const Node *node) {
  AxisSet axes = 0;
  if (node->op->primitive == PRIMITIVE_REDUCE) {
    Ints reduced = ((const ReduceAttrs *)node->attrs)->axes;
    for (int i = 0; i < reduced.count; i++) {
      axes |= 1U << reduced.items[i];
    }
  } else if (node->op->primitive == PRIMITIVE_SCATTER) {
    axes = 1U << ((const IndexAttrs *)node->attrs)->dim;
  } else if (node->op->primitive == PRIMITIVE_UNVIEW) {
    axes = overlapping_axes(node->attrs, node_shape(node), node_input_shape(node, 0));
  }
  return squeeze_axes(node_domain(node), axes);
}

static AxisSet all_axes(const Cluster *cluster) {
  return (1U << cluster->rank) - 1;
}

// Whether the node addresses that operand as memory, instead of taking one element at each point.
static bool is_table(const Node *node, int index) {
  Primitive primitive = node->op->primitive;
  return index == 0 && (primitive == PRIMITIVE_GATHER || primitive == PRIMITIVE_SCATTER);
}

static Cluster *producer(const Clusters *clusters, const Value *value) {
  return clusters->of_node[clusters->base[value->id]->node->id];
}

// Whether the node can take an operand from the registers of its nest. If so, gives the axes of
// that nest over which the node loops.
static bool fits_nest(const Clusters *clusters, const Node *node, int index, AxisSet *axes) {
  const Value *operand = node->inputs[index];
  const Value *root = clusters->aliased[operand->id];
  const Cluster *nest = producer(clusters, operand);
  if (root != clusters->base[operand->id] || is_table(node, index) ||
      root->node->phase != node->phase ||
      clusters->fixed[root->id] != clusters->fixed[node_result(node)->id]) {
    return false;
  }
  Shape domain = node_domain(node);
  Shape shape = operand->type.shape;
  *axes = clusters->axes[root->id];
  if (node->op->primitive == PRIMITIVE_MAP &&
      shape_element_count(shape) == shape_element_count(domain)) {
    return true;
  }
  AxisSet spanned = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    spanned |= (AxisSet)(shape_extent(shape, axis) != 1) << (axis + domain.rank - shape.rank);
  }
  bool fits =
      has_extents(domain, nest->rank, nest->extents) && squeeze_axes(domain, spanned) == *axes;
  *axes = all_axes(nest);
  return fits;
}

void cluster_add(Clusters *clusters, Cluster *cluster, const Node *const *nodes, int count) {
  for (int i = 0; i < count; i++) {
    list_push(clusters->arena, &cluster->nodes, nodes[i]);
    clusters->of_node[nodes[i]->id] = cluster;
  }
}

// A nest with room for one node.
static Cluster *new_nest(Clusters *clusters, const Node *node) {
  Cluster *nest = NEW(clusters->arena, Cluster);
  nest->rank = shape_squeezed(node_domain(node), nest->extents);
  nest->inner = serial_axes(node);
  nest->terms = node->op->primitive == PRIMITIVE_MAP ? terms_of_map(node) : 3;
  nest->accesses = 1;
  nest->forms = node->op->primitive == PRIMITIVE_UNVIEW ? 1 + MAX_BOUNDS : 1;
  for (int i = 0; i < node->input_count; i++) {
    bool loaded = !value_is_uniform(node->inputs[i], NULL) || is_table(node, i);
    bool bounded = value_is_padded_view(node->inputs[i]);
    nest->terms += 1 + bounded;
    nest->accesses += loaded;
    nest->forms += loaded + (bounded ? MAX_BOUNDS : 0);
  }
  return nest;
}

// Moves the nodes of `from` into `to`, if the two agree on their inner axes and there is room.
static bool absorb(Clusters *clusters, Cluster *to, Cluster *from, int saved) {
  if ((to->inner && from->inner && to->inner != from->inner) ||
      to->terms + from->terms - saved > MAX_NEST_TERMS ||
      to->accesses + from->accesses - saved > MAX_NEST_ACCESSES ||
      to->forms + from->forms - saved > MAX_NEST_FORMS) {
    return false;
  }
  to->inner |= from->inner;
  to->terms += from->terms - saved;
  to->accesses += from->accesses - saved;
  to->forms += from->forms - saved;
  to->rank = from->rank;
  memcpy(to->extents, from->extents, sizeof to->extents);
  cluster_add(clusters, to, from->nodes.items, from->nodes.count);
  return true;
}

static bool same_extents(const Cluster *a, const Cluster *b) {
  return a->rank == b->rank &&
         memcmp(a->extents, b->extents, (size_t)a->rank * sizeof *a->extents) == 0;
}

// Of two operands in nests that cannot merge, the one with the larger nest should stay in
// registers.
static int leading_operand(const Clusters *clusters, const Node *node) {
  int leader = 0;
  int rank = -1;
  for (int i = 0; i < node->input_count; i++) {
    const Cluster *other = producer(clusters, node->inputs[i]);
    if (other && !other->closed && other->rank > rank) {
      leader = i;
      rank = other->rank;
    }
  }
  return leader;
}

static void join_nest(Clusters *clusters, const Node *node) {
  AxisSet axes[3] = {0};
  for (int i = 0; i < node->input_count; i++) {
    Cluster *other = producer(clusters, node->inputs[i]);
    if (other && !other->closed && !fits_nest(clusters, node, i, &axes[i])) {
      other->closed = true;
    }
  }
  Cluster *nest = new_nest(clusters, node);
  AxisSet own = all_axes(nest);
  int leader = leading_operand(clusters, node);
  for (int k = 0; k < node->input_count; k++) {
    int i = (leader + k) % node->input_count;
    Cluster *other = producer(clusters, node->inputs[i]);
    if (!other || other->closed || other == nest) {
      continue;
    }
    bool agrees = nest->nodes.count == 0 || (same_extents(nest, other) && axes[i] == own);
    // The operand is in registers, so the load that was allowed for is saved.
    if (agrees && absorb(clusters, nest, other, 1)) {
      own = axes[i];
    }
    other->closed = true;
  }
  cluster_add(clusters, nest, &node, 1);
  Primitive primitive = node->op->primitive;
  clusters->axes[node_result(node)->id] =
      primitive == PRIMITIVE_REDUCE ? own & ~serial_axes(node) : own;
  nest->closed = primitive == PRIMITIVE_SCATTER || primitive == PRIMITIVE_UNVIEW;
}

static void close_producers(const Clusters *clusters, const Node *node) {
  for (int i = 0; i < node->input_count; i++) {
    Cluster *other = producer(clusters, node->inputs[i]);
    if (other) {
      other->closed = true;
    }
  }
}

static void trace_values(Clusters *clusters, const Node *node) {
  const Value *result = node_result(node);
  clusters->base[result->id] = clusters->aliased[result->id] = result;
  if (node_is_layout(node)) {
    const Value *from = node->inputs[0];
    clusters->base[result->id] = clusters->base[from->id];
    int64_t extents[MAX_RANK];
    int rank = shape_squeezed(from->type.shape, extents);
    if (node->op->primitive == PRIMITIVE_RESHAPE && has_extents(node_shape(node), rank, extents)) {
      clusters->aliased[result->id] = clusters->aliased[from->id];
    }
  }
  for (int i = 0; i < node->input_count; i++) {
    list_push(clusters->arena, &clusters->users[node->inputs[i]->id], node);
  }
}

static void place_node(Clusters *clusters, const Node *node) {
  if (!clusters->of_node[node->id] && belongs_in_nest(node)) {
    join_nest(clusters, node);
    return;
  }
  close_producers(clusters, node);
  if (!clusters->of_node[node->id]) {
    Cluster *single = NEW(clusters->arena, Cluster);
    *single = (Cluster){.kind = CLUSTER_SINGLE, .closed = true};
    cluster_add(clusters, single, &node, 1);
  }
}

static void order_and_find_escapes(Clusters *clusters) {
  const Graph *graph = clusters->graph;
  for (int id = 0; id < graph->nodes.count; id++) {
    const Node *node = graph->nodes.items[id];
    Cluster *cluster = clusters->of_node[id];
    for (int i = 0; cluster && i < node->input_count; i++) {
      if (producer(clusters, node->inputs[i]) != cluster) {
        clusters->escapes[clusters->base[node->inputs[i]->id]->id] = true;
      }
    }
    if (cluster && cluster->nodes.items[cluster->nodes.count - 1] == node) {
      list_push(clusters->arena, &clusters->order, cluster);
    }
  }
}

static void mark_results(Clusters *clusters) {
  const Graph *graph = clusters->graph;
  for (int i = 0; i < graph->outputs.count; i++) {
    clusters->escapes[clusters->base[graph->outputs.items[i].value->id]->id] = true;
  }
  for (int i = 0; i < graph->assignments.count; i++) {
    clusters->escapes[clusters->base[graph->assignments.items[i].value->id]->id] = true;
  }
}

Clusters find_clusters(Arena *arena, const Graph *graph, const bool *fixed, const Target *target) {
  Clusters clusters = {
      .arena = arena,
      .graph = graph,
      .of_node = NEW_ARRAY(arena, Cluster *, graph->nodes.count),
      .fixed = fixed,
      .users = NEW_ARRAY(arena, ClusterNodes, graph->value_count),
      .base = NEW_ARRAY(arena, const Value *, graph->value_count),
      .aliased = NEW_ARRAY(arena, const Value *, graph->value_count),
      .axes = NEW_ARRAY(arena, AxisSet, graph->value_count),
      .escapes = NEW_ARRAY(arena, bool, graph->value_count),
  };
  const bool *live = graph_live_nodes(arena, graph);
  for (int id = 0; id < graph->nodes.count; id++) {
    if (live[id]) {
      trace_values(&clusters, graph->nodes.items[id]);
    }
  }
  mark_results(&clusters);
  cluster_contractions(&clusters, live, target);
  for (int id = 0; id < graph->nodes.count; id++) {
    const Node *node = graph->nodes.items[id];
    if (live[id] && node->op->primitive != PRIMITIVE_SOURCE && !node_is_layout(node)) {
      place_node(&clusters, node);
    }
  }
  order_and_find_escapes(&clusters);
  return clusters;
}
