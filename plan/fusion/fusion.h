// Fusion: divides the nodes of a simplified graph into clusters, each of which becomes one group of
// steps. Sources, views and reshapes belong to no cluster, since they only say where elements lie.
#pragma once

#include "plan/cpu/nest/nest.h"

// A padded view may be read through its bounds if it has no more than this.
enum { MAX_BOUNDS = 4 };

typedef LIST(const Node *) ClusterNodes;

typedef enum {
  CLUSTER_NEST,
  CLUSTER_CONTRACTIONS, // A chain of contractions, each followed by the maps of its epilogue.
  CLUSTER_ATTENTION,    // A product with its epilogue, a softmax and another product.
  CLUSTER_SINGLE,       // One node with a lowering of its own.
} ClusterKind;

typedef struct {
  ClusterKind kind;
  ClusterNodes nodes; // In an order in which they can run. The last has the highest id.

  // Of a nest. Its axes are those of its largest value that have more than one position.
  int rank;
  int64_t extents[MAX_RANK];
  AxisSet inner;
  int terms, accesses, forms; // The most that it may need.
  bool closed;                // Another cluster reads it, so it can grow no more.

  // Of attention.
  int score_nodes;
  bool zero_for_nan;
} Cluster;

typedef struct {
  Arena *arena;
  const Graph *graph;
  LIST(Cluster *) order;
  Cluster **of_node;
  // By value id.
  const bool *fixed;
  ClusterNodes *users;   // In order, and once for each use.
  const Value **base;    // The value whose memory it shows: itself, unless it is a view or reshape.
  const Value **aliased; // The same, but only through reshapes that add or drop axes of size 1.
  AxisSet *axes;         // Those of its nest along which it lies.
  bool *escapes;         // It is needed outside its cluster.
} Clusters;

Clusters find_clusters(Arena *arena, const Graph *graph, const bool *fixed, const Target *target);

// The parts of `find_clusters`.

void cluster_add(Clusters *clusters, Cluster *cluster, const Node *const *nodes, int count);
// Gives each contraction its epilogue and its chain.
void cluster_contractions(Clusters *clusters, const bool *live, const Target *target);
// False unless attention starts with this contraction.
bool cluster_attention(Clusters *clusters, const Node *head, const Target *target);
// Lists a contraction and its epilogue, and gives their number. Unless `any_type`, the epilogue
// reads only f32.
int find_epilogue(const Clusters *clusters, const Node *head, bool any_type, const Node **nodes);
bool contraction_is_tuned(const Node *node);

// Gives the extents of the axes that have more than one position, and their number.
int shape_squeezed(Shape shape, int64_t *extents);
// The shape over which a node of a nest loops.
Shape node_domain(const Node *node);
// The axes of x on which a view of it, or the transpose of one, may fall outside.
AxisSet view_bounded_axes(const ViewAttrs *view, Shape x, Shape y);
// Whether it only says where elements lie.
bool node_is_layout(const Node *node);
bool node_has_empty_tensor(const Node *node);
