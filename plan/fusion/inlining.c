// Finds the values that are never stored, because each of their readers computes them instead.
// They are cheap functions of a table of positions and of other operands that are smaller than
// the value itself. A causal mask is one: it compares a row of positions with a column of them.
#include "plan/fusion/fusion.h"

#include "ir/op.h"
#include "passes/transform/simplify/simplify.h"
#include "plan/fusion/terms.h"

enum { MOST_INLINED_TERMS = 24, MOST_INLINED_LOADS = 5 };

static bool passes_inlining_on(const Fusion *fusion, const Node *node) {
  const Value *result = node_result(node);
  return node_is_layout(node) &&
         (node->op->primitive == PRIMITIVE_VIEW ? !value_is_padded_view(result)
                                                : fusion->aliased[result->id] != result);
}

// Without the repeats of a broadcast.
static int64_t distinct_elements(const Value *value) {
  Shape shape = value->type.shape;
  if (value->node->op->primitive != PRIMITIVE_VIEW) {
    return shape_element_count(shape);
  }
  const ViewAttrs *view = value->node->attrs;
  int64_t elements = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    bool moves = false;
    for (int from = 0; from < view->start.rank; from++) {
      moves = moves || view->step.items[from * shape.rank + axis] != 0;
    }
    elements *= moves ? shape_extent(shape, axis) : 1;
  }
  return elements;
}

// What it would take to compute the map in a reader, or no terms if that does not pay.
static Inlining inlining_of_map(const Fusion *fusion, const Node *node) {
  Inlining whole = {.terms = terms_of_map(node)};
  bool has_positions = false;
  for (int i = 0; i < node->input_count; i++) {
    const Value *operand = node->inputs[i];
    Inlining part = fusion->inlining[operand->id];
    if (part.terms > 0) {
      has_positions = true;
    } else if (value_is_uniform(operand, NULL)) {
      part = (Inlining){.terms = 1};
    } else if (distinct_elements(operand) < shape_element_count(node_shape(node))) {
      has_positions = has_positions || operand->node->constant;
      part = (Inlining){.terms = 1, .loads = 1};
    } else {
      return (Inlining){0};
    }
    whole.terms += part.terms;
    whole.loads += part.loads;
  }
  bool is_cheap = term_weight(&(Term){.kind = TERM_SCALAR, .scalar = node->op->scalar}) == 1 &&
                  whole.terms <= MOST_INLINED_TERMS && whole.loads <= MOST_INLINED_LOADS;
  return has_positions && is_cheap ? whole : (Inlining){0};
}

// Whether all the users take one element at each point. Later values are already decided.
static bool users_can_compute(const Fusion *fusion, const Value *value, const bool *computable) {
  const NodeList *users = &fusion->users[value->id];
  bool can = !fusion->escapes[fusion->base[value->id]->id];
  for (int i = 0; can && i < users->count; i++) {
    const Node *user = users->items[i];
    Primitive primitive = user->op->primitive;
    can = passes_inlining_on(fusion, user)
              ? computable[node_result(user)->id]
              : (primitive == PRIMITIVE_MAP || primitive == PRIMITIVE_REDUCE) &&
                    node_belongs_in_nest(user);
  }
  return can;
}

void find_inlined_values(Fusion *fusion, const bool *live) {
  const Graph *graph = fusion->graph;
  bool *computable = NEW_ARRAY(fusion->arena, bool, graph->value_count);
  for (int id = graph->nodes.count - 1; id >= 0; id--) {
    const Value *value = node_result(graph->nodes.items[id]);
    computable[value->id] = live[id] && users_can_compute(fusion, value, computable);
  }
  for (int id = 0; id < graph->nodes.count; id++) {
    const Node *node = graph->nodes.items[id];
    Inlining *inlining = &fusion->inlining[node_result(node)->id];
    if (!computable[node_result(node)->id]) {
      continue;
    }
    if (passes_inlining_on(fusion, node)) {
      *inlining = fusion->inlining[node->inputs[0]->id];
    } else if (node->op->primitive == PRIMITIVE_MAP && node_belongs_in_nest(node)) {
      *inlining = inlining_of_map(fusion, node);
    }
  }
}
