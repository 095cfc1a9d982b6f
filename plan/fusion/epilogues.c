// Gives each contraction the maps that follow it. An epilogue has one result, so it is the longest
// run of users, taken in order, in which no value but the last is needed anywhere else.
#include "plan/fusion/fusion.h"

#include "ir/op.h"
#include "passes/transform/simplify/simplify.h"
#include "plan/cpu/contraction/contraction.h"
#include "plan/fusion/terms.h"

typedef struct {
  const Node **nodes; // The contraction comes first.
  int uses_taken[MAX_FORMULA_TERMS];
  int count;
  const Value *extras[MAX_FORMULA_OPERANDS + 2];
  int extra_count, terms;
  bool any_type;
} Epilogue;

static bool is_f32(const Value *value) {
  return dtype_at_run_time(value->type.dtype) == DTYPE_F32;
}

static int member_index(const Epilogue *epilogue, const Value *value) {
  for (int i = 0; i < epilogue->count; i++) {
    if (epilogue->nodes[i] == value->node) {
      return i;
    }
  }
  return -1;
}

// The first user of the members before `end` that is not itself a member.
static const Node *next_user(const Clusters *clusters, const Epilogue *epilogue, int end) {
  const Node *first = NULL;
  for (int i = 0; i < end; i++) {
    const ClusterNodes *users = &clusters->users[node_result(epilogue->nodes[i])->id];
    if (epilogue->uses_taken[i] < users->count) {
      const Node *user = users->items[epilogue->uses_taken[i]];
      first = !first || user->id < first->id ? user : first;
    }
  }
  return first;
}

static bool add_extra(Epilogue *epilogue, const Value *value) {
  for (int i = 0; i < epilogue->extra_count; i++) {
    if (epilogue->extras[i] == value) {
      return true;
    }
  }
  epilogue->terms++;
  if (value_is_uniform(value, NULL)) {
    return true;
  }
  epilogue->extras[epilogue->extra_count++] = value;
  return (epilogue->any_type || is_f32(value)) && epilogue->extra_count < MAX_FORMULA_OPERANDS;
}

// False if the user cannot join, which ends the search.
static bool add_user(const Clusters *clusters, Epilogue *epilogue, const Node *user) {
  const Node *head = epilogue->nodes[0];
  if (user->op->primitive != PRIMITIVE_MAP || clusters->of_node[user->id] ||
      user->phase != head->phase || !shape_equal(node_shape(user), node_shape(head)) ||
      clusters->fixed[node_result(user)->id] != clusters->fixed[node_result(head)->id]) {
    return false;
  }
  for (int i = 0; i < user->input_count; i++) {
    int member = member_index(epilogue, user->inputs[i]);
    if (member >= 0) {
      epilogue->uses_taken[member]++;
    } else if (!add_extra(epilogue, user->inputs[i])) {
      return false;
    }
  }
  epilogue->terms += terms_of_map(user);
  // One term is spare, for a result that is an earlier term.
  if (epilogue->terms >= MAX_FORMULA_TERMS) {
    return false;
  }
  epilogue->nodes[epilogue->count++] = user;
  return true;
}

int find_epilogue(const Clusters *clusters, const Node *head, bool any_type, const Node **nodes) {
  nodes[0] = head;
  Epilogue epilogue = {.nodes = nodes, .count = 1, .terms = 1, .any_type = any_type};
  int length = 1;
  while (!clusters->escapes[node_result(epilogue.nodes[epilogue.count - 1])->id]) {
    const Node *user = next_user(clusters, &epilogue, epilogue.count);
    if (!user || !add_user(clusters, &epilogue, user)) {
      break;
    }
    if (is_f32(node_result(user)) && !next_user(clusters, &epilogue, epilogue.count - 1)) {
      length = epilogue.count;
    }
  }
  return length;
}

bool contraction_is_tuned(const Node *node) {
  return !node_has_empty_tensor(node) && is_f32(node->inputs[0]) && is_f32(node->inputs[1]);
}

// The chain that the contraction can continue, if any.
static Cluster *chain_before(const Clusters *clusters, const Node *node, const Target *target) {
  const Value *operand = node->inputs[0];
  Cluster *chain = clusters->of_node[operand->node->id];
  if (!chain || chain->kind != CLUSTER_CONTRACTIONS || clusters->users[operand->id].count > 1 ||
      clusters->escapes[operand->id] || operand->node->phase != node->phase ||
      clusters->fixed[operand->id]) {
    return NULL;
  }
  int last = chain->nodes.count - 1;
  while (!node_is_contraction(chain->nodes.items[last])) {
    last--;
  }
  return contractions_chain_well(target, chain->nodes.items[last], node) ? chain : NULL;
}

void cluster_contractions(Clusters *clusters, const bool *live, const Target *target) {
  for (int id = 0; id < clusters->graph->nodes.count; id++) {
    const Node *node = clusters->graph->nodes.items[id];
    if (!live[id] || !node_is_contraction(node) || !contraction_is_tuned(node) ||
        clusters->of_node[id] || cluster_attention(clusters, node, target)) {
      continue;
    }
    Cluster *cluster = chain_before(clusters, node, target);
    if (!cluster) {
      cluster = NEW(clusters->arena, Cluster);
      *cluster = (Cluster){.kind = CLUSTER_CONTRACTIONS, .closed = true};
    }
    const Node *nodes[MAX_FORMULA_TERMS];
    cluster_add(clusters, cluster, nodes, find_epilogue(clusters, node, false, nodes));
  }
}
